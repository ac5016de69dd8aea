"""JAX's elementwise primitives and casts."""

import math
from typing import Any

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.jax.table import RULES, format_of, rule
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.refusal import Refusal
from oracles.formats import STORAGE
from oracles.programs.primitives.functions import FUNCTIONS

_BY_WIDTHS = {(11, 52): "float64", (8, 23): "float32", (8, 7): "bfloat16", (5, 10): "float16", (5, 2): "float8_e5m2"}
"""The formats that have these numbers of exponent and mantissa bits."""


RULES.update({name: ew.primitive(name) for name in (*FUNCTIONS, "floor", "shift_left")})
RULES.update(
    {
        "erf_inv": ew.primitive("erfinv"),
        "tan": ew.tan,
        "atan2": ew.atan2,
        **dict.fromkeys(["add", "add_any"], lambda a, b: a + b),
        "sub": lambda a, b: a - b,
        "div": lambda a, b: ew.truncated_divide(a, b) if a.fmt.integer else a / b,
        "rem": ew.fmod,
        "neg": lambda x: -x,
        "abs": lambda x: abs(x),
        "square": lambda x: x * x,
        "integer_pow": lambda x, y: ew.power(x, y),
        "max": ew.maximum,
        "min": ew.minimum,
        "clamp": lambda low, x, high: ew.clamp(x, low, high),
        "ceil": ew.ceil,
        "round": lambda x, rounding_method: x.apply("round_half_even" if rounding_method else "round_half_away"),
        "sign": lambda x: ew.sign(x) if x.fmt.integer else ew.where(ew.isnan(x), ew.detach(x), ew.sign(x)),
        "is_finite": ew.isfinite,
        "eq": Value.equals,
        "ne": lambda a, b: ~a.equals(b),
        "lt": lambda a, b: a < b,
        "le": lambda a, b: a <= b,
        "gt": lambda a, b: a > b,
        "ge": lambda a, b: a >= b,
        "and": lambda a, b: a & b,
        "or": lambda a, b: a | b,
        "xor": lambda a, b: a ^ b,
        "not": lambda x: ~x,
        "shift_right_logical": lambda x, count: x.to(STORAGE[f"uint{x.fmt.bits}"]).apply("shift_right", count),
        "shift_right_arithmetic": lambda x, count: x.to(STORAGE[f"int{x.fmt.bits}"]).apply("shift_right", count),
        "convert_element_type": lambda x, new_dtype: x.to(format_of(new_dtype)),
        "bitcast_convert_type": lambda x, new_dtype: ew.bitcast(x, format_of(new_dtype)),
        "stop_gradient": ew.detach,
    }
)


@rule("copy", "stage", "device_put", "name", "optimization_barrier", "sharding_constraint", "reshard")
def unchanged(*operands: Value) -> list[Value]:
    return list(operands)


@rule("mul")
def multiply(a: Value, b: Value, out: Any, out_dtype: Any = None) -> Value:
    return a.to(format_of(out.dtype)) * b.to(format_of(out.dtype))


@rule("logistic")
def logistic(x: Value) -> Value:
    """The sigmoid. JAX compiles it to its formula, so in 16 bits each step of that rounds."""
    if x.fmt == x.fmt.accumulator:
        return x.apply("sigmoid")
    result = 1 / (1 + (-x).apply("exp"))
    return x.builder.with_gradient(result, [x], lambda grad: [grad * (result * (1 - result))])


@rule("exp2")
def exp2(x: Value) -> Value:
    """2 to the power x. JAX compiles it to exp(x·log 2), so in 16 bits the product rounds."""
    return x.apply("exp2") if x.fmt == x.fmt.accumulator else (x * math.log(2)).apply("exp")


@rule("pow")
def power(x: Value, exponent: Value) -> Value:
    return ew.power(x, exponent.to(x.fmt.accumulator) if exponent.fmt.integer else exponent)


@rule("select_n")
def select(which: Value, first: Value, *others: Value) -> Value:
    for at, choice in enumerate(others, 1):
        first = ew.where(which if which.is_bool else which >= at, choice, first)
    return first


@rule("reduce_precision")
def reduce_precision(x: Value, exponent_bits: int, mantissa_bits: int) -> Value:
    """A cast there and back, which may also flush the narrower format's subnormals."""
    if (exponent_bits, mantissa_bits) not in _BY_WIDTHS:
        raise Refusal.no_rule(f"reduce_precision to {exponent_bits} exponent and {mantissa_bits} mantissa bits")
    fmt = STORAGE[_BY_WIDTHS[exponent_bits, mantissa_bits]]
    result = x.to(fmt).to(x.fmt)
    if fmt.least_normal <= x.fmt.least_normal:
        return result
    return ew.allowing(result, ew.where(abs(x) < fmt.least_normal, ew.detach(x) / fmt.unit, 0), 1, fmt)
