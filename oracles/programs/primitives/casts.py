"""Where values come from, and changes of format."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array, every
from oracles.backends.host import Backend, Tensor
from oracles.formats import FORMATS, STORAGE, Format
from oracles.formats.rounding import significant_bits
from oracles.programs import needs
from oracles.programs.enclosure import Enclosure
from oracles.programs.exact import ExactValues
from oracles.programs.noise import decisions
from oracles.programs.noise.runs import Noisy
from oracles.programs.noise.steps import WIDE_RANGE, Site, carried, stored
from oracles.programs.primitive import primitive
from oracles.programs.primitives.families import flat, passed_on, pointwise, same, wrapping
from oracles.programs.program import Step
from oracles.programs.rounding import MARGIN, Rounding, flushed, lacks, on_grid
from oracles.programs.words import around

_CONSTANT_ROUNDINGS = 4
"""A kernel may work out a constant for itself, as rsqrt(d) with an error of 2 ULP."""
_FEW_BITS = 3
_FLOAT32 = FORMATS["float32"]


def held_format(rounding: Rounding, step: Step) -> Format:
    """The format to which a kernel may round this step."""
    formats = STORAGE[step.fmt], rounding.arithmetic.fmt
    return formats[0] if rounding.contract.intermediates == "reference" else max(formats, key=lambda x: x.precision)


def _stored(values: ExactValues, step: Step, place: int) -> Exact:
    array = values.once(step, lambda: np.asarray(values.program.source(step, values.inputs)))
    element = array[np.unravel_index(place, array.shape) if array.ndim > 1 else place] if array.ndim else array[()]
    return mp.mpf(int(element) if array.dtype.kind in "iu" else float(element))


def _source(name: str, *kinds: Any, **facts: Any) -> Any:
    """Register a step that has no operands. Its rule and its noise take its stored values in their place."""
    return primitive(name, *kinds, exact=_stored, value=None, derivative=None, effect="decides", **facts)


def _noisy_array(at: Site, x: Noisy) -> Noisy:
    """An array that the contract may let a kernel flush or narrow."""
    fmt, contract, runs = STORAGE[at.step.fmt], at.rounding.contract, at.runs
    if fmt.integer:
        return x
    if contract.flushes and fmt.largest < WIDE_RANGE:
        x.rows = at.backend.xp.where((abs(x.rows) < fmt.least_normal) & runs.chosen(x.rows.ndim, "other"), 0.0, x.rows)
    if (name := contract.inputs) and FORMATS[name].stored and lacks(FORMATS[name], fmt):
        return stored(at, x, FORMATS[name], chops=True)
    return _noisy_cast(at, x, fmt)


def _noisy_constant(at: Site, x: Noisy) -> Noisy:
    if at.step.shape:
        return _noisy_array(at, x)
    return Noisy(x.rows, _doubt(at.rounding, at.step._replace(options=(), origin=0), at.number_given))


@lru_cache(1 << 12)
@np.errstate(all="ignore")
def _doubt(rounding: Rounding, step: Step, number: float) -> float:
    """The share by which the proved rule lets a number move."""
    x = constant(rounding, step, np.array(number))
    share = float(max(number - x.low, x.high - number) / np.abs(number))
    return share if math.isfinite(share) else 0.0


def _noisy_cast(at: Site, x: Noisy, fmt: Format) -> Noisy:
    narrower = at.rounding.arithmetic.fmt
    return stored(at, x, narrower, chops=True) if not fmt.integer and fmt.precision > narrower.precision else x


@_source("input", "input", "cast", noise=_noisy_array, needs=needs.facing, rounds=True)
def given(rounding: Rounding, step: Step, values: Array) -> Enclosure:
    x, fmt, contract = Enclosure.exactly(values), STORAGE[step.fmt], rounding.contract
    if fmt.integer:
        return around(values)
    if contract.flushes and np.any((x.size > 0) & (x.size < fmt.least_normal)):
        x = Enclosure.between(values, *flushed(values, values, fmt))
    return _as_an_input(rounding, x)


def _as_an_input(rounding: Rounding, x: Enclosure) -> Enclosure:
    # tf32 exists only inside matrix products, which narrow their own operands.
    if (name := rounding.contract.inputs) and FORMATS[name].stored:
        return rounding.narrowed(x, FORMATS[name], chops=True, relative=False)
    return x


@_source("constant", "constant", noise=_noisy_constant, needs=needs.facing)
def constant(rounding: Rounding, step: Step, values: Array) -> Enclosure:
    """An array that the reference holds, or a number that it spells out, which may be rounded to the step's format."""
    x, fmt = Enclosure.exactly(values), STORAGE[step.fmt]
    if fmt.integer:
        return around(values)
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


def _in_the_accumulator(rounding: Rounding, x: Enclosure, fmt: Format) -> Enclosure:
    """A value of a format that is more precise than a kernel need be. It keeps that format's range."""
    if fmt.precision <= rounding.arithmetic.fmt.precision:
        return x
    return rounding.narrowed(x, replace(rounding.arithmetic.fmt, largest=fmt.largest), chops=True, relative=False)


@_source("arange", "range", noise=lambda at, x: x, needs=needs.everything)
def arange(rounding: Rounding, step: Step, values: Array) -> Enclosure:
    return Enclosure.exactly(values)


def _cast(name: str, *kinds: Any, **facts: Any) -> Any:
    return pointwise(name, lambda x: x, same, *kinds, rounds=True, **facts)


def _noisy_narrowing(at: Site, x: Noisy) -> Noisy:
    """Libraries go by way of float32."""
    held, twice = held_format(at.rounding, at.step), at.formats[0].precision > _FLOAT32.precision
    x = stored(at, x, _FLOAT32) if twice else x
    return x if at.is_last(held) or not lacks(held, at.formats[0]) else stored(at, x, held)


@_cast(
    "widen",
    "cast",
    "widening",
    "carries",
    noise=carried,
    derivative=passed_on,
    effect="passes",
    in_integers=wrapping(np.asarray),
)
def widen(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """A cast that changes no value, but for the wrapping of an integer."""
    fmt = STORAGE[step.fmt]
    return x if fmt.integer or not x.exact else _in_the_accumulator(rounding, x, fmt)


@_cast("narrow", "cast", "narrowing", "carries", noise=_noisy_narrowing, derivative=passed_on, effect="passes")
def narrow(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """A cast to a floating-point format that lacks some of the operand's values. Whole numbers are cast as they are."""
    held, whole = held_format(rounding, step), step.options == ("integers",)
    if held.precision < _FLOAT32.precision and (whole or x.low.dtype != np.float64):  # libraries go by way of float32
        x = rounding.narrowed(x, _FLOAT32, relative=False)
    return _in_the_accumulator(rounding, rounding.narrowed(x, held, relative=False if whole else None), held)


def _exact_quantised(values: ExactValues, step: Step, place: int) -> Exact:
    x, fmt = values.at(step.args[0], place), STORAGE[step.fmt]
    if not mp.isfinite(x):
        return x
    spacing = mp.ldexp(1, max(mp.frexp(x)[1], fmt.emin + 1) - fmt.precision)
    return mp.nint(x / spacing) * spacing


def _noisy_quantised(at: Site, x: Noisy) -> Noisy:
    fmt, contract, backend, xp = STORAGE[at.step.fmt], at.rounding.contract, at.backend, at.backend.xp
    true = at.value(x.true)
    if contract.skip_casts:
        x = stored(at, x, fmt)
        return replace(x, rows=xp.where(at.runs.chosen(true.ndim, "every"), x.rows, true))
    x = stored(at, x, _FLOAT32) if at.formats[0].precision > _FLOAT32.precision else x
    rows = at.value(moved := decisions.before_quantising(at, x, fmt))
    if contract.rounding == "any" or not fmt.signed:
        down, up = (backend.on_grid(abs(moved), fmt, way) * xp.sign(moved) for way in ("floor", "ceil"))
        rows = xp.where(
            at.runs.chosen(rows.ndim, "other"), down, xp.where(at.runs.chosen(rows.ndim, "every"), up, rows)
        )
    if contract.flushes:
        rows = xp.where((abs(moved) < fmt.least_normal) & at.runs.chosen(rows.ndim, "other"), 0.0, rows)
    if (
        not backend.extent(rows) <= fmt.largest
    ):  # a push alone overflows nothing, since scales aim at the largest number
        past = ~(abs(at.value(x.rows)) <= fmt.largest)
        rows = at.runs.voided(xp.where(past, rows, rows.clip(-fmt.largest, fmt.largest)), past)
    return Noisy(rows)


@primitive(
    "quantise",
    "pointwise",
    "cast",
    "narrowing",
    "quantiser",
    exact=_exact_quantised,
    value=lambda backend, step, x: backend.on_grid(x, STORAGE[step.fmt]),
    noise=_noisy_quantised,
    needs=needs.facing,
    derivative=passed_on,
    effect="decides",
)
def quantise(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """A cast that cannot be skipped. Both neighbours are legal only where its operand may be on each side of a tie."""
    fmt, contract = STORAGE[step.fmt], rounding.contract
    value, x = on_grid(x.value, fmt), rounding.narrowed(x, _FLOAT32, relative=False)
    if contract.skip_casts:
        return replace(rounding.narrowed(x, fmt), value=value)
    ways = (np.floor, np.ceil) if contract.rounding == "any" or not fmt.signed else (np.rint, np.rint)
    ends = flushed(x.low, x.high, fmt) if contract.flushes else (x.low, x.high)
    low, high = (on_grid(end, fmt, way) for end, way in zip(ends, ways, strict=True))
    result = Enclosure.between(value, low, low if every(low == high) else high, x.nan)
    return rounding.narrowed(result, fmt, relative=False)  # for what lies past the range


def _noisy_integers(at: Site, x: Noisy) -> Noisy:
    fmt, rows = STORAGE[at.step.fmt], at.value(x.rows)
    outside = ~((rows >= fmt.lowest) & (rows <= fmt.largest))
    return Noisy(at.runs.voided(rows, outside) if outside.any() else rows)


@pointwise(
    "to_integer",
    lambda x: x,
    lambda backend, x: backend.xp.round(x),
    noise=_noisy_integers,
    derivative=flat,
    effect="decides",
    rounds=True,
)
def to_integer(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """A cast of whole floating-point numbers. C leaves it undefined outside the format's range."""
    fmt, low, high = STORAGE[step.fmt], np.ceil(x.low), np.floor(x.high)
    whole = Enclosure.between(x.value, low, low if every(low == high) else high, x.nan)
    return whole.voided(~((low >= fmt.lowest) & (high <= fmt.largest)) | x.nan)


def _as_bits(values: Array, source: Format, fmt: Format) -> Array:
    return np.asarray(values, np.float64).astype(source.dtype).view(fmt.dtype).astype(np.float64)


def _exact_bits(values: ExactValues, step: Step, place: int) -> Exact:
    source = STORAGE[values.program.steps[step.args[0]].fmt]
    return mp.mpf(float(_as_bits(np.array(float(values.at(step.args[0], place))), source, STORAGE[step.fmt])))


def _bits_in(backend: Backend, step: Step, x: Tensor) -> Tensor:
    """Few libraries have every format, so the host does it."""
    values = backend.fetch(x)
    bits = _as_bits(values, STORAGE[step.options[0]], STORAGE[step.fmt])
    return backend.upload(np.where(np.isnan(values), np.nan, bits))


def _noisy_bits(at: Site, x: Noisy) -> Noisy:
    """The sign of a zero is not followed."""
    rows, zeros = decisions.of_staircase(at, x, math.inf).rows, (x.true == 0) & (not at.formats[0].integer)
    return Noisy(at.runs.voided(rows, zeros) if zeros.any() else rows)


@primitive(
    "bitcast",
    "pointwise",
    "cast",
    exact=_exact_bits,
    value=_bits_in,
    noise=_noisy_bits,
    needs=needs.facing,
    derivative=flat,
    effect="decides",
    rounds=True,
)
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


@pointwise(
    "exponent",
    lambda x: mp.mpf(mp.frexp(x)[1]) if mp.isfinite(x) else mp.nan,
    lambda backend, x: backend.xp.frexp(x)[1] + 0 * x,
    noise=lambda at, x: decisions.of_staircase(at, x, math.inf),
    derivative=flat,
    effect="decides",
)
def exponent(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """The exponent that frexp gives, of a size."""
    value, low, high = (np.frexp(end)[1].astype(x.low.dtype) for end in (x.value, x.low, x.high))
    unknown = x.infinite | x.nan | (x.may_be_zero & (x.size > 0))
    return Enclosure.between(value, low, low if every(low == high) else high).voided(unknown)
