"""Elementary and special functions of one value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oracles.arithmetic.error_function import erf
from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array
from oracles.programs.enclosure import Enclosure, ceiling
from oracles.programs.exact import from_float
from oracles.programs.primitive import Elementwise, primitive
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding, flushed

_FAR = 2**20
"""Past this, mpmath would spend its time on an exponential that no working precision holds."""
_MOST_BITS = 4096
"""An angle with more before its point is past every ceiling, so its sine is void, and would take mpmath minutes."""


@dataclass(frozen=True)
class Function:
    """A function that is monotone on either side of its turning point, or else moves no faster than its argument."""

    fast: Callable[[Array], Array] | str
    """NumPy's, or the name of SciPy's."""
    exact: Callable[[Exact], Exact]
    domain: tuple[float, float] = (-math.inf, math.inf)
    minimum: tuple[float, float] | None = None
    """Where it turns, and a lower limit on its value there."""
    periodic: bool = False
    pole: bool = False
    """Whether it is unbounded at the start of its domain, with other values at −0 or below. Those are not followed."""
    errors: int = 1
    """How many times the contract's `exp_ulps` it may be off."""
    wide: Callable[[Array], Array] | None = None
    """One in long double, for a function of SciPy's. Without it, mpmath serves."""

    def __call__(self, x: Array) -> Array:
        if callable(self.fast):
            return self.fast(x)
        if x.dtype == np.float64:
            from scipy import special

            result = getattr(special, self.fast)(x)
            return np.where(np.isinf(x), np.inf, result) if self.minimum else result  # its i0(Inf) is NaN
        if self.wide:
            return self.wide(x)
        with mp.workprec(96):  # SciPy has nothing wider than float64
            return np.vectorize(lambda each: _widest(self.at(from_float(each))), [x.dtype])(x)

    def at(self, x: Exact) -> Exact:
        if self.periodic and mp.mag(x) > _MOST_BITS:
            return mp.nan
        return self.exact(x) if self.domain[0] <= x <= self.domain[1] else mp.nan


def _widest(x: Exact) -> Any:
    fraction, exponent = mp.frexp(x) if mp.isfinite(x) else (x, 0)
    rest = float(fraction - float(fraction)) if mp.isfinite(x) else 0.0
    return np.ldexp(np.longdouble(float(fraction)) + rest, max(min(exponent, _FAR), -_FAR))


def _bounded(function: Callable[[Exact], Exact]) -> Callable[[Exact], Exact]:
    return lambda x: function(x if mp.isinf(x) else max(min(x, mp.mpf(_FAR)), mp.mpf(-_FAR)))


_POSITIVE, _UNIT = (0.0, math.inf), (-1.0, 1.0)

FUNCTIONS = {
    "exp": Function(np.exp, _bounded(mp.exp)),
    "exp2": Function(np.exp2, _bounded(lambda x: mp.exp(x * mp.ln2))),
    "expm1": Function(np.expm1, _bounded(lambda x: mp.exp(x) - 1 if mp.isinf(x) else mp.expm1(x))),
    "log": Function(np.log, mp.ln, _POSITIVE),
    "log2": Function(np.log2, lambda x: mp.ln(x) / mp.ln2, _POSITIVE),
    "log10": Function(np.log10, lambda x: mp.ln(x) / mp.ln10, _POSITIVE),
    "log1p": Function(np.log1p, lambda x: x if mp.isinf(x) else mp.log1p(x), (-1.0, math.inf)),
    "sqrt": Function(np.sqrt, mp.sqrt, _POSITIVE),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), lambda x: 1 / mp.sqrt(x) if x else mp.inf, _POSITIVE, pole=True),
    "cbrt": Function(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x)), _bounded(lambda x: 1 / (1 + mp.exp(-x))), errors=2),
    "tanh": Function(np.tanh, _bounded(mp.tanh)),
    "sinh": Function(np.sinh, _bounded(mp.sinh)),
    "cosh": Function(np.cosh, _bounded(mp.cosh), minimum=(0.0, 1.0)),
    "asinh": Function(np.arcsinh, lambda x: x if mp.isinf(x) else mp.asinh(x)),
    "acosh": Function(np.arccosh, lambda x: x if mp.isinf(x) else mp.acosh(x), (1.0, math.inf)),
    "atanh": Function(np.arctanh, mp.atanh, _UNIT),
    "sin": Function(np.sin, mp.sin, periodic=True),
    "cos": Function(np.cos, mp.cos, periodic=True),
    "asin": Function(np.arcsin, mp.asin, _UNIT),
    "acos": Function(np.arccos, mp.acos, _UNIT),
    "atan": Function(np.arctan, mp.atan),
    "erf": Function("erf", _bounded(mp.erf), wide=erf),
    "erfc": Function("erfc", _bounded(mp.erfc), errors=2),
    "erfinv": Function("erfinv", mp.erfinv, _UNIT, errors=2),
    "i0": Function(
        "i0",
        _bounded(lambda x: abs(x) if mp.isinf(x) else mp.besseli(0, abs(x))),
        minimum=(0.0, 1.0),
        errors=2,
    ),
    "lgamma": Function(
        "gammaln",
        lambda x: mp.loggamma(x) if 0 < x < mp.inf else mp.inf,
        _POSITIVE,
        minimum=(1.4616321449683623, -0.1214862905358497),
        pole=True,
        errors=2,
    ),
    "digamma": Function(
        "psi", lambda x: mp.digamma(x) if 0 < x < mp.inf else x or -mp.inf, _POSITIVE, pole=True, errors=2
    ),
}


def _rule(function: Function, rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Enclose a function. Its argument may be off by a few roundings, and then its result by `exp_ulps`."""
    ulps, (least, most) = rounding.contract.exp_ulps * function.errors, function.domain
    moved = (min(rounding.contract.exp_ulps, 8) - 1) * rounding.unit
    low, high = x.low * (1 - np.copysign(moved, x.low)), x.high * (1 + np.copysign(moved, x.high))
    nan: Any = x.nan
    undefined: Any = False
    if function.periodic:
        middle, radius = function((low + high) / 2), (high - low) / 2
        low, high, undefined = np.maximum(middle - radius, -1), np.minimum(middle + radius, 1), x.infinite
    else:
        if least > -math.inf:
            undefined = x.low <= least if function.pole else (x.high < least) | (x.low > most)
            outside = (x.low < least) | (x.high > most)
            nan = nan | outside if outside.any() else nan
            low, high = np.minimum(np.maximum(low, least), most), np.minimum(np.maximum(high, least), most)
        low, high = _image(function, low, high)
    # An exponential that flushes may also clamp its argument, so that −Inf is like any other.
    exponential = step.primitive in ("exp", "exp2")
    ordinary = (x.size > 0) | (rounding.contract.flushes and exponential and x.high == -np.inf)
    low, high = flushed(*_off_by(ulps, rounding, low, high, ordinary), rounding.arithmetic.fmt, exponential)
    result = Enclosure.between(function(x.value), low, high, nan)
    return rounding.rounded(result, 0).voided(undefined)


def _image(function: Function, low: Array, high: Array) -> tuple[Array, Array]:
    """The least and the greatest value of a function that has at most one turning point, between these ends."""
    ends = function(low), function(high)
    least = np.minimum(*ends)
    if function.minimum:
        place, value = function.minimum
        least = np.where((low <= place) & (place <= high), value, least)
    return least, np.maximum(*ends)


def _off_by(ulps: float, rounding: Rounding, low: Array, high: Array, ordinary: Array) -> tuple[Array, Array]:
    """The ends, once a result may be off by so many ULPs but keeps its sign.

    Of an `ordinary` argument, a 0 or an Inf may be the working precision's own underflow or overflow, so it is not
    exact. Such a zero still has the sign of what it stands for.
    """
    top, relative = ceiling(low), 2 * ulps * rounding.unit
    positive, negative = ~np.signbit(low), np.signbit(high)
    floor = 2 * ulps * rounding.underflow * (ordinary | (low != 0))
    low, high = np.where(ordinary, np.minimum(low, top), low), np.where(ordinary, np.maximum(high, -top), high)
    low = low * np.maximum(1 - np.copysign(relative, low), rounding.underflow) - floor
    high = high * np.maximum(1 + np.copysign(relative, high), rounding.underflow) + floor
    return np.where(positive & (low < 0), 0, low), np.where(negative & (high > 0), 0, high)


for _name, _function in FUNCTIONS.items():
    primitive(Elementwise(_function.at), "scales", rounds=True, name=_name)(partial(_rule, _function))
