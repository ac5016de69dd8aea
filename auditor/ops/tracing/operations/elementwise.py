"""Elementwise operations that are more than one primitive."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from auditor.ops.tracing.builder import BOOL, INDEX, Operand, Value
from auditor.ops.tracing.operations.moves import broadcast
from auditor.ops.tracing.refusal import Refusal
from oracles.formats import FORMATS, Format

F = TypeVar("F", bound=Callable[..., Any])

_MOST_MULTIPLIED = 64
_POW_ROUNDINGS = 8
_FLOAT64 = FORMATS["float64"]


def primitive(name: str) -> Callable[..., Value]:
    """Make the operation that is just this elementwise primitive."""
    return lambda first, *others: first.apply(name, *others)


def widened(x: Value) -> Value:
    return x if x.fmt.integer else x.to(x.fmt.accumulator)


def fused(operation: F) -> F:
    """Make an operation compute in its accumulator's format and round once, as a library's kernel for it does."""

    @functools.wraps(operation)
    def run(first: Value, *args: Any, **kwargs: Any) -> Value:
        wide = [widened(x) if isinstance(x, Value) else x for x in (first, *args)]
        return operation(*wide, **kwargs).to(first.fmt)

    return cast(F, run)


def no_gradient(grad: Value) -> list[Value]:
    return []


def detach(x: Value) -> Value:
    return x if x.fmt.integer else x.builder.with_gradient(x, [], no_gradient)


def _no_seed(grad: Value) -> list[Value]:
    return []


def saved(x: Value) -> Value:
    """An output that is kept for later use, such as a statistic or a scale, and is given no `grad_output`."""
    return x.builder.with_gradient(x, [], _no_seed)


def is_saved(x: Value) -> bool:
    return x.builder.gradients.get(x.number, ((), None))[1] is _no_seed


def unrounded(x: Value) -> Value:
    """x without its last rounding to a narrower format, if it ends in one."""
    builder, step = x.builder, x.builder.steps[x.number]
    while "reshape" in step.kinds:
        step = builder.steps[step.args[0]]
    return builder.values[step.args[0]].reshape(x.shape) if "narrowing" in step.kinds else x


def either(a: Value, b: Value) -> Value:
    """a, where b and anything between the two is legal as well."""
    return where(above(a.like(0), 0), b, a)


def unspecified(flags: Value, x: Value) -> Value:
    """x, with any result at all legal where the flags are set."""
    anything = (x.builder.constant(0, _FLOAT64) / 0).to(x.fmt)
    return where(flags, anything, x)


def slope_unspecified(flags: Value, x: Value) -> Value:
    """x in the shape of the flags, with any gradient at all legal where they are set."""
    x = broadcast(x, flags.shape)
    return x.builder.with_gradient(x, [x], lambda grad: [unspecified(flags, grad)])


def or_nan(x: Value, result: Operand) -> Value:
    """The result, with NaN legal as well where x is NaN."""
    return where(isnan(x) & (x > 0), detach(x), result)  # a comparison with NaN is unsure


def allowing(x: Value, size: Value, roundings: float, fmt: Format | None = None) -> Value:
    """x, where another algorithm may err by this many more roundings of `size`, in x's format or the one given."""
    return x.apply("allow", size, options=(math.ceil(roundings), (fmt or x.fmt).name))


def where(flags: Value, a: Operand, b: Operand) -> Value:
    """Choose a where the flags are set, and b elsewhere. At least one of the two must be a tensor."""
    model = a if isinstance(a, Value) else cast(Value, b)
    return flags.apply("select", model.like(a), model.like(b), fmt=model.fmt)


def above(a: Value, b: Operand) -> Value:
    """a > b, except that a tie may go either way. A gradient may take either side at a kink."""
    return a.like(b).apply("less_or_tie", a, fmt=BOOL)


def maximum(a: Value, b: Operand) -> Value:
    return a.apply("maximum", b)


def minimum(a: Value, b: Operand) -> Value:
    return a.apply("negate").apply("maximum", a.like(b).apply("negate")).apply("negate")


def skipping_nan(choose: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    return lambda a, b: where(isnan(b), a, where(isnan(a), b, choose(a, b)))


def clamp(x: Value, low: "Operand | None", high: "Operand | None") -> Value:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def isnan(x: Value) -> Value:
    return x.apply("isnan", fmt=BOOL)


def isinf(x: Value) -> Value:
    return (abs(x).equals(math.inf) if x.fmt.has_inf and not x.fmt.integer else isnan(x)) & ~isnan(x)


def isfinite(x: Value) -> Value:
    return ~(isinf(x) | isnan(x))


def nan_to_num(x: Value, nan: float | None = None, high: float | None = None, low: float | None = None) -> Value:
    if x.fmt.integer:
        return x
    high, low = x.fmt.largest if high is None else high, x.fmt.lowest if low is None else low
    return where(isnan(x), nan or 0, where(x.equals(math.inf), high, where(x.equals(-math.inf), low, x)))


def sign(x: Value) -> Value:
    """−1, 0 or 1. For a NaN, NumPy gives NaN and PyTorch gives 0, so both are legal."""
    signs = (x > 0).to(x.fmt) - (x < 0).to(x.fmt)
    return signs if x.fmt.integer else or_nan(x, signs)


def copysign(x: Value, signs: Operand) -> Value:
    """x with these signs. The sign of a zero is not followed, so either is legal there."""
    return where(above(x.like(0), signs), -abs(x), abs(x))


def ceil(x: Value) -> Value:
    return -(-x).apply("floor")


@fused
def floor_divide(a: Value, b: Operand) -> Value:
    """Python takes a quotient by an Inf of the other sign as −1, and C as −0, so that is left open."""
    return a.apply("floor_divide", b) if a.fmt.integer else unspecified(isinf(a.like(b)), (a / b).apply("floor"))


@fused
def truncated_divide(a: Value, b: Operand) -> Value:
    if not a.fmt.integer:
        return (a / b).apply("truncate")
    quotient = abs(a.to(INDEX)).apply("floor_divide", abs(a.like(b).to(INDEX)))
    return where((a < 0) ^ (a.like(b) < 0), -quotient, quotient)


@fused
def remainder(a: Value, b: Operand) -> Value:
    """The remainder with the sign of b, as in Python."""
    return a - floor_divide(a, b) * b


@fused
def fmod(a: Value, b: Operand) -> Value:
    """The remainder with the sign of a, as in C."""
    return a - truncated_divide(a, b) * b


def power(x: Value, exponent: Operand) -> Value:
    """A small whole power is a product. Any other is exp(y·log x), where libraries round y to the format of x."""
    y, number = x.like(exponent), math.nan if isinstance(exponent, Value) else exponent
    if isinstance(exponent, Value) and not y.shape and not x.builder.varies[y.number]:
        number = float(x.builder.concrete(y))
    if abs(number) <= _MOST_MULTIPLIED and number * 2 % 1 == 0:
        return _small_power(x, number)
    if x.fmt.integer:
        return _any_power(x.to(_FLOAT64), y.to(_FLOAT64)).apply("round_half_even").to(x.fmt)
    return _fractional_power(x, y) if number % 1 > 0 else _any_power(x, y)


@fused
def _small_power(x: Value, exponent: float) -> Value:
    """A power that is a multiple of ½."""
    if abs(exponent) == 0.5:
        return x.apply("sqrt" if exponent > 0 else "rsqrt")
    if exponent % 1:
        return power(x.apply("sqrt" if exponent > 0 else "rsqrt"), abs(2 * exponent))
    if exponent < 0:
        return 1 / power(x, -exponent)
    if exponent < 2:
        return x if exponent else or_nan(x, 1)  # IEEE 754 gives 1 only for a quiet NaN
    half = power(x, exponent // 2)
    result = half * half * x if exponent % 2 else half * half
    return result if exponent == 2 or x.fmt.integer else allowing(result, result, _POW_ROUNDINGS)


@fused
def _fractional_power(x: Value, y: Value) -> Value:
    return (x.apply("log") * y).apply("exp")


@fused
def _any_power(x: Value, y: Value) -> Value:
    """A finite negative number has a power only if y is whole, and so has no slope along y. A zero may be −0."""
    whole = y.apply("floor").equals(y)
    undefined = (x < 0) & ~whole & ~isinf(x)
    negative, odd = broadcast(x < 0, undefined.shape), whole & (y.to(INDEX) & 1).to(BOOL)
    size = slope_unspecified(undefined, _fractional_power(abs(x), slope_unspecified(negative, y)))
    signed = where(above(x.like(0), x) & odd, -size, size)
    return where(undefined, math.nan, where(x.equals(0) & y.equals(0), 1, signed))


@fused
def tan(x: Value) -> Value:
    return x.apply("sin") / x.apply("cos")


@fused
def atan2(y: Value, x: Value) -> Value:
    steep = (x / y).apply("atan")
    flat = (y / x).apply("atan")
    half_turn = copysign(where(above(x.like(0), x), x.like(math.pi), 0), y)
    return where(abs(y) > abs(x), copysign(y.like(math.pi / 2), y) - steep, flat + half_turn)


@fused
def hypot(a: Value, b: Value) -> Value:
    """An Inf wins over a NaN, as IEEE 754 has it."""
    return where(isinf(a) | isinf(b), math.inf, (a * a + b * b).apply("sqrt"))


def frexp(x: Value) -> tuple[Value, Value]:
    """The fraction, and the exponent as an int32."""
    exponent = abs(x).apply("exponent", fmt=INDEX.accumulator)
    return ldexp(x, -exponent), exponent


def ldexp(x: Value, exponent: Value) -> Value:
    return (x.to(_FLOAT64) * exponent.to(_FLOAT64).apply("exp2")).to(x.fmt)


def bitcast(x: Value, fmt: Format) -> Value:
    if fmt.dtype.itemsize != x.fmt.dtype.itemsize:
        raise Refusal.no_rule(f"a view of {x.fmt} as {fmt}, of another width")
    if fmt.integer and x.fmt.integer and fmt.bits == 64:  # wrapping keeps all the bits
        return x.to(fmt)
    return x if fmt == x.fmt else x.apply("bitcast", fmt=fmt, options=(x.fmt.name,))


@fused
def logaddexp(a: Value, b: Value) -> Value:
    result = maximum(a, b) + (-abs(a - b)).apply("exp").apply("log1p")
    shares = [(a, b), (b, a)]
    return a.builder.with_gradient(result, [a, b], lambda grad: [grad * (x - y).apply("sigmoid") for x, y in shares])


@fused
def softplus(x: Value) -> Value:
    result = maximum(x, 0) + (-abs(x)).apply("exp").apply("log1p")
    return x.builder.with_gradient(result, [x], lambda grad: [grad * x.apply("sigmoid")])


@fused
def silu(x: Value) -> Value:
    return x * x.apply("sigmoid")


@fused
def gelu(x: Value, tanh: bool = False) -> Value:
    """GELU as it is defined, with the cancellation in 1 + erf that its kernels have."""
    if tanh:
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).apply("tanh"))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).apply("erf"))


def xlogy(x: Value, logarithm: Value) -> Value:
    """x times a logarithm, which is zero where x is. The slope along x there is the logarithm, or 0 for −Inf."""

    def gradient(grad: Value) -> list[Value]:
        return [where(x.equals(0) & logarithm.equals(-math.inf), 0, grad * logarithm), grad * x]

    return x.builder.with_gradient(where(x.equals(0), 0, x * logarithm), [x, logarithm], gradient)
