"""Elementary and special functions of one value."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from oracles.arithmetic.error_function import erf
from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array
from oracles.backends.host import HOST, Backend, Tensor
from oracles.programs.enclosure import Enclosure, ceiling
from oracles.programs.exact import from_float
from oracles.programs.noise.decisions import of_exponential
from oracles.programs.noise.steps import of_function
from oracles.programs.primitive import Kind
from oracles.programs.primitives.families import pointwise
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding, flushed

_IN_SCIPY = ("erf", "erfc", "erfinv", "i0", "gammaln", "digamma")
_FAR = 2**20
"""Past this, mpmath would spend its time on an exponential that no working precision holds."""
_MOST_BITS = 4096
"""An angle with more before its point is past every ceiling, so its sine is void, and would take mpmath minutes."""


@dataclass(frozen=True)
class Function:
    """A function that is monotone on either side of its turning point, or else moves no faster than its argument."""

    fast: Callable[[Any, Tensor], Tensor] | str
    """Its name in NumPy or in SciPy, or a function of the array library and the argument."""
    exact: Callable[[Exact], Exact]
    slope: Callable[[Any, Any], Any] | None
    """Its derivative, as steps, from its argument x and its result y. A tuple is factors, to be applied in order."""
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

    kinds: tuple[Kind, ...] = ()

    @property
    def in_scipy(self) -> bool:
        return isinstance(self.fast, str) and self.fast in _IN_SCIPY

    def value(self, backend: Backend, x: Tensor) -> Tensor:
        if not isinstance(self.fast, str):
            return self.fast(backend.xp, x)
        if not self.in_scipy:
            return getattr(backend.xp, self.fast)(x)
        result = backend.special(self.fast)(x)
        return backend.xp.where(abs(x) == math.inf, math.inf, result) if self.minimum else result  # i0(Inf) is NaN

    def __call__(self, x: Array) -> Array:
        if x.dtype == np.float64 or not self.in_scipy:
            return self.value(HOST, x)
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


def _cube_root(xp: Any, x: Tensor) -> Tensor:
    return xp.cbrt(x) if hasattr(xp, "cbrt") else xp.sign(x) * abs(x) ** (1 / 3)  # PyTorch has none


_POSITIVE, _UNIT = (0.0, math.inf), (-1.0, 1.0)
_ROOT_PI = math.sqrt(math.pi)
_EXPONENTIAL: dict[str, Any] = {"kinds": ("exponential",)}
_SIGMOIDAL: dict[str, Any] = {"kinds": ("sigmoidal",)}
_BLIND: dict[str, Any] = {"kinds": ("blind to NaN",)}

FUNCTIONS = {
    "exp": Function("exp", _bounded(mp.exp), lambda x, y: y, **_EXPONENTIAL),
    "exp2": Function("exp2", _bounded(lambda x: mp.exp(x * mp.ln2)), lambda x, y: (y, math.log(2)), **_EXPONENTIAL),
    "expm1": Function("expm1", _bounded(lambda x: mp.exp(x) - 1 if mp.isinf(x) else mp.expm1(x)), lambda x, y: y + 1),
    "log": Function("log", mp.ln, lambda x, y: 1 / x, _POSITIVE, **_BLIND),
    "log2": Function(
        "log2",
        lambda x: mp.mpf(mp.frexp(x)[1] - 1) if mp.isfinite(x) and mp.frexp(x)[0] == 0.5 else mp.ln(x) / mp.ln2,
        lambda x, y: 1 / (x * math.log(2)),
        _POSITIVE,
        kinds=("blind to NaN", "whole at powers of two"),
    ),
    "log10": Function("log10", lambda x: mp.ln(x) / mp.ln10, lambda x, y: 1 / (x * math.log(10)), _POSITIVE, **_BLIND),
    "log1p": Function(
        "log1p", lambda x: x if mp.isinf(x) else mp.log1p(x), lambda x, y: 1 / (x + 1), (-1.0, math.inf), **_BLIND
    ),
    "sqrt": Function("sqrt", mp.sqrt, lambda x, y: 1 / (2 * y), _POSITIVE),
    "rsqrt": Function(
        lambda xp, x: 1 / xp.sqrt(x),
        lambda x: 1 / mp.sqrt(x) if x else mp.inf,
        lambda x, y: -0.5 * (y * y * y),
        _POSITIVE,
        pole=True,
    ),
    "cbrt": Function(_cube_root, lambda x: mp.sign(x) * mp.cbrt(abs(x)), lambda x, y: 1 / (3 * (y * y))),
    "sigmoid": Function(
        lambda xp, x: 1 / (1 + xp.exp(-x)), _bounded(lambda x: 1 / (1 + mp.exp(-x))), lambda x, y: y * (1 - y), errors=2
    ),
    "tanh": Function("tanh", _bounded(mp.tanh), lambda x, y: 1 - y * y, **_SIGMOIDAL),
    "sinh": Function("sinh", _bounded(mp.sinh), lambda x, y: x.apply("cosh")),
    "cosh": Function("cosh", _bounded(mp.cosh), lambda x, y: x.apply("sinh"), minimum=(0.0, 1.0)),
    "asinh": Function("arcsinh", lambda x: x if mp.isinf(x) else mp.asinh(x), lambda x, y: (x * x + 1).apply("rsqrt")),
    "acosh": Function(
        "arccosh", lambda x: x if mp.isinf(x) else mp.acosh(x), lambda x, y: (x * x - 1).apply("rsqrt"), (1.0, math.inf)
    ),
    "atanh": Function("arctanh", mp.atanh, lambda x, y: 1 / (1 - x * x), _UNIT, **_BLIND),
    "sin": Function("sin", mp.sin, lambda x, y: x.apply("cos"), periodic=True),
    "cos": Function("cos", mp.cos, lambda x, y: -x.apply("sin"), periodic=True),
    "asin": Function("arcsin", mp.asin, lambda x, y: (1 - x * x).apply("rsqrt"), _UNIT),
    "acos": Function("arccos", mp.acos, lambda x, y: -(1 - x * x).apply("rsqrt"), _UNIT),
    "atan": Function("arctan", mp.atan, lambda x, y: 1 / (x * x + 1)),
    "erf": Function(
        "erf", _bounded(mp.erf), lambda x, y: (2 / _ROOT_PI) * (-(x * x)).apply("exp"), wide=erf, **_SIGMOIDAL
    ),
    "erfc": Function("erfc", _bounded(mp.erfc), lambda x, y: (-2 / _ROOT_PI) * (-(x * x)).apply("exp"), errors=2),
    "erfinv": Function("erfinv", mp.erfinv, lambda x, y: (_ROOT_PI / 2) * (y * y).apply("exp"), _UNIT, errors=2),
    "i0": Function(
        "i0", _bounded(lambda x: abs(x) if mp.isinf(x) else mp.besseli(0, abs(x))), None, minimum=(0.0, 1.0), errors=2
    ),
    "lgamma": Function(
        "gammaln",
        lambda x: mp.loggamma(x) if 0 < x < mp.inf else mp.inf,
        lambda x, y: x.apply("digamma"),
        _POSITIVE,
        minimum=(1.4616321449683623, -0.1214862905358497),
        pole=True,
        errors=2,
    ),
    "digamma": Function(
        "digamma", lambda x: mp.digamma(x) if 0 < x < mp.inf else x or -mp.inf, None, _POSITIVE, pole=True, errors=2
    ),
}
_BESIDE_ONE = ("expm1", "log1p", "sigmoid", "tanh", "sinh", "asinh", "atanh", "sin", "cos", "erf", "erfc")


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
    exponential = "exponential" in step.kinds
    ordinary = (x.size > 0) | (rounding.contract.flushes and exponential and x.high == -np.inf)
    low, high = flushed(*_off_by(ulps, rounding, low, high, ordinary), rounding.arithmetic.fmt, exponential)
    if (bits := rounding.contract.absolute_bits) and "beside one" in step.kinds:
        low, high = low - 2.0**-bits, high + 2.0**-bits
    if "whole at powers of two" in step.kinds and rounding.counted:
        whole = (x.low == x.high) & (np.frexp(x.low)[0] == 0.5)
        low, high = (np.where(whole, np.rint(function(x.low)), end) for end in (low, high))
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


def _derivative(slope: Callable[[Any, Any], Any], ops: Any, grad: Any, y: Any, x: Any) -> list[Any]:
    factors = slope(x, y)
    return [reduce(operator.mul, factors if isinstance(factors, tuple) else [factors], grad)]


for _name, _function in FUNCTIONS.items():
    _flags: dict[Kind, Any] = {"pole": _function.pole, "special": _function.in_scipy and not _function.wide}
    _flags["beside one"] = _name in _BESIDE_ONE
    pointwise(
        _name,
        _function.at,
        _function.value,
        *_function.kinds,
        *filter(_flags.get, _flags),
        noise=partial(of_exponential if "exponential" in _function.kinds else of_function, _function.errors),
        derivative=_function.slope and partial(_derivative, _function.slope),
        effect="scales",
        rounds=True,
    )(partial(_rule, _function))
