"""Where values come from, and changes of format."""

from dataclasses import replace

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array, every
from oracles.formats import FORMATS, STORAGE, Format
from oracles.formats.rounding import significant_bits
from oracles.programs.enclosure import Enclosure
from oracles.programs.exact import ExactValues
from oracles.programs.primitive import Elementwise, primitive
from oracles.programs.program import Step
from oracles.programs.rounding import MARGIN, Rounding, flushed, on_grid
from oracles.programs.rules.integers import MOST_EXACT

_CONSTANT_ROUNDINGS = 4
"""A kernel may work out a constant for itself, as rsqrt(d) with an error of 2 ULP."""
_FEW_BITS = 3
_FLOAT32 = FORMATS["float32"]


def held_format(rounding: Rounding, step: Step) -> Format:
    """The format to which a kernel may round this step."""
    formats = STORAGE[step.fmt], rounding.arithmetic.fmt
    return formats[0] if rounding.contract.intermediates == "reference" else max(formats, key=lambda x: x.precision)


def _stored(values: ExactValues, array: Array, place: int) -> Exact:
    element = array[np.unravel_index(place, array.shape) if array.ndim > 1 else place] if array.ndim else array[()]
    return mp.mpf(int(element) if array.dtype.kind in "iu" else float(element))


@primitive(
    lambda values, step, place: _stored(values, values.inputs[step.options[0]], place),
    "decides",
    rounds=True,
    name="input",
)
def given(rounding: Rounding, step: Step, values: Array) -> Enclosure:
    x, fmt, contract = Enclosure.exactly(values), STORAGE[step.fmt], rounding.contract
    if fmt.integer:
        return _integers(x)
    if contract.flushes and np.any((x.size > 0) & (x.size < fmt.least_normal)):
        x = Enclosure.between(values, *flushed(values, values, fmt))
    return _as_an_input(rounding, x)


def _as_an_input(rounding: Rounding, x: Enclosure) -> Enclosure:
    # tf32 exists only inside matrix products, which narrow their own operands.
    if (name := rounding.contract.inputs) and FORMATS[name].stored:
        return rounding.narrowed(x, FORMATS[name], chops=True, relative=False)
    return x


@primitive(lambda values, step, place: _stored(values, values.program.constants[step.options[0]], place), "decides")
def constant(rounding: Rounding, step: Step, values: Array) -> Enclosure:
    """An array that the reference holds, or a number that it spells out, which may be rounded to the step's format."""
    x, fmt = Enclosure.exactly(values), STORAGE[step.fmt]
    if fmt.integer:
        return _integers(x)
    if not values.ndim and x.size > 0:
        number = np.asarray(values, np.float64)
        formats = [held_format(rounding, step), *[FORMATS[name] for name in [rounding.contract.scalars] if name]]
        if number % 1 and significant_bits(number) > _FEW_BITS:
            # A library may have rounded it already, so the number that was meant is anywhere within a rounding.
            unit = max(each.unit for each in formats) * MARGIN + _CONSTANT_ROUNDINGS * rounding.unit
            x = rounding.rounded(x, unit * x.size + rounding.underflow)
        for each in formats:
            x = rounding.narrowed(x, each, chops=each.name == rounding.contract.scalars, relative=False)
    return _in_the_accumulator(rounding, _as_an_input(rounding, x) if values.ndim else x, fmt)


def _integers(x: Enclosure) -> Enclosure:
    """Widen integers from 2⁵³ up to take in their neighbours, since float64 may not hold them."""
    if x.size.max(initial=0) < MOST_EXACT:
        return x
    doubt = x.size * (x.size >= MOST_EXACT) * 2.0**-52
    return Enclosure.between(x.value, x.low - doubt, x.high + doubt)


def _in_the_accumulator(rounding: Rounding, x: Enclosure, fmt: Format) -> Enclosure:
    """A value of a format that is more precise than a kernel need be. It keeps that format's range."""
    if fmt.precision <= rounding.arithmetic.fmt.precision:
        return x
    return rounding.narrowed(x, replace(rounding.arithmetic.fmt, largest=fmt.largest), chops=True, relative=False)


@primitive(lambda values, step, place: mp.mpf(place), "decides")
def arange(rounding: Rounding, step: Step, values: Array) -> Enclosure:
    return Enclosure.exactly(values)


@primitive(Elementwise(lambda x: x), "passes", rounds=True)
def widen(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """A cast that changes no value, but for the wrapping of an integer."""
    fmt = STORAGE[step.fmt]
    return x if fmt.integer or not x.exact else _in_the_accumulator(rounding, x, fmt)


@primitive(Elementwise(lambda x: x), "passes", rounds=True)
def narrow(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """A cast to a floating-point format that lacks some of the operand's values. Whole numbers are cast as they are."""
    held, whole = held_format(rounding, step), step.options == ("integers",)
    if held.precision < _FLOAT32.precision and (whole or x.low.dtype != np.float64):  # libraries go by way of float32
        x = rounding.narrowed(x, _FLOAT32, relative=False)
    return _in_the_accumulator(rounding, rounding.narrowed(x, held, relative=False if whole else None), held)


@primitive(Elementwise(lambda x: x), "decides", rounds=True)
def to_integer(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """A cast of whole floating-point numbers. C leaves it undefined outside the format's range."""
    fmt = STORAGE[step.fmt]
    return x.voided(~((x.low >= fmt.lowest) & (x.high <= fmt.largest)) | x.nan)


def _as_bits(values: Array, source: Format, fmt: Format) -> Array:
    return np.asarray(values, np.float64).astype(source.dtype).view(fmt.dtype).astype(np.float64)


def _exact_bits(values: ExactValues, step: Step, place: int) -> Exact:
    source = STORAGE[values.program.steps[step.args[0]].fmt]
    return mp.mpf(float(_as_bits(np.array(float(values.at(step.args[0], place))), source, STORAGE[step.fmt])))


@primitive(_exact_bits, "decides", rounds=True)
def bitcast(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """The same bits in another format of the same width. Among numbers of one sign, the bits rise with the size."""
    source, fmt = STORAGE[step.options[0]], STORAGE[step.fmt]
    inner = [end if source.integer else on_grid(end, source) for end in (x.value, x.low, x.high)]
    value, *ends = (_as_bits(end, source, fmt).astype(x.low.dtype) for end in inner)
    low, high = np.minimum(*ends), np.maximum(*ends)
    # The sign of a zero and the payload of a NaN are not followed.
    one_sign = (x.low > 0) | (x.high < 0) | (source.integer and x.low == x.high)
    known = one_sign & np.logical_not(x.nan) & (np.signbit(ends[0]) == np.signbit(ends[1])) & ~np.isnan(low)
    known &= ~x.infinite | (x.low == x.high)
    return Enclosure.between(value, low, low if every(low == high) else high).voided(~known)


@primitive(Elementwise(lambda x: mp.mpf(mp.frexp(x)[1]) if mp.isfinite(x) else mp.nan), "decides")
def exponent(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """The exponent that frexp gives, of a size."""
    value, low, high = (np.frexp(end)[1].astype(x.low.dtype) for end in (x.value, x.low, x.high))
    unknown = x.infinite | x.nan | (x.may_be_zero & (x.size > 0))
    return Enclosure.between(value, low, low if every(low == high) else high).voided(unknown)
