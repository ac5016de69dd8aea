"""Elementary and special functions of one value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array
from oracles.programs.enclosure import Enclosure
from oracles.programs.exact import from_float
from oracles.programs.primitive import elementwise, primitive
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding, flushed

_FAR = 2**20
"""Past this, mpmath would spend its time on an exponential that no working precision holds."""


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
    errors: int = 1
    """How many times the contract's `exp_ulps` it may be off."""

    def __call__(self, x: Array) -> Array:
        if callable(self.fast):
            return self.fast(x)
        if x.dtype == np.float64:
            from scipy import special

            return getattr(special, self.fast)(x)
        with mp.workprec(96):  # SciPy has nothing wider than float64
            return np.vectorize(lambda each: _widest(self.at(from_float(each))), [x.dtype])(x)

    def at(self, x: Exact) -> Exact:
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
    "rsqrt": Function(lambda x: 1 / np.sqrt(np.abs(x)), lambda x: 1 / mp.sqrt(x) if x else mp.inf, _POSITIVE),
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
    "erf": Function("erf", _bounded(mp.erf)),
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
        errors=2,
    ),
    "digamma": Function("psi", lambda x: mp.digamma(x) if 0 < x < mp.inf else x or -mp.inf, _POSITIVE, errors=2),
}


def _rule(function: Function, rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """The argument may be off by a few roundings, as in exp2(x·log₂e), and then the result by `exp_ulps`."""
    ulps, (least, most) = rounding.contract.exp_ulps * function.errors, function.domain
    moved = (min(rounding.contract.exp_ulps, 8) - 1) * rounding.unit
    low, high = x.low * (1 - np.copysign(moved, x.low)), x.high * (1 + np.copysign(moved, x.high))
    nan, undefined = x.nan, False
    if function.periodic:
        middle, radius = function((low + high) / 2), (high - low) / 2
        low, high, undefined = np.maximum(middle - radius, -1), np.minimum(middle + radius, 1), x.infinite
    else:
        if least > -math.inf:
            outside, undefined = (x.low < least) | (x.high > most), (x.high < least) | (x.low > most)
            low, high, nan = (
                np.clip(low, least, most),
                np.clip(high, least, most),
                nan | outside if outside.any() else nan,
            )
        ends = function(low), function(high)
        turns = function.minimum and (low <= function.minimum[0]) & (high >= function.minimum[0])
        low, high = np.minimum(*ends), np.maximum(*ends)
        low = np.where(turns, function.minimum[1], low) if function.minimum else low  # type: ignore[arg-type]
    result = Enclosure.between(function(x.value), *flushed(low, high, rounding.arithmetic.fmt), nan)
    # The working precision may itself underflow or overflow, so only an exact 0 or Inf gives an exact one.
    if np.any(lost := (result.size == 0) & (x.size > 0)):
        result.size = np.where(lost, np.where(low == 0, rounding.underflow, rounding.largest), result.size)
    error = 2 * ulps * (rounding.unit * result.size + rounding.underflow)
    # A zero that stands for something smaller has that thing's sign, and no other.
    signs = ~np.signbit(low), (high < 0) | ((high == 0) & np.signbit(high))
    return rounding.rounded(result, error, signs=signs).voided(undefined)


for _name, _function in FUNCTIONS.items():
    primitive(elementwise(_function.at), "scales", rounds=True, name=_name)(partial(_rule, _function))
