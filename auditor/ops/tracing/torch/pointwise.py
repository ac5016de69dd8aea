"""PyTorch's elementwise operators and casts."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from auditor.ops.tracing.builder import BOOL, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import moves
from auditor.ops.tracing.torch.table import RULES, as_dtype, held_in, promoted, rule
from oracles.programs.primitives.functions import FUNCTIONS

_OF_FLOATS: dict[str, Callable[..., Value]] = {
    **{name: ew.primitive(name) for name in FUNCTIONS},
    "reciprocal": lambda x: 1 / x,
    "tan": ew.tan,
    "special_erfcx": ew.fused(lambda x: (x * x).apply("exp") * x.apply("erfc")),
    "special_i0e": ew.fused(lambda x: (-abs(x)).apply("exp") * x.apply("i0")),
    "special_modified_bessel_i0": ew.primitive("i0"),
    "special_ndtri": ew.fused(lambda x: (2 * x - 1).apply("erfinv") * math.sqrt(2)),
    "angle": lambda x: ew.where(ew.isnan(x), ew.detach(x), ew.where(x < 0, x.like(math.pi), 0)),
    "atan2": ew.atan2,
    "hypot": ew.hypot,
    "copysign": ew.copysign,
    "logaddexp": ew.logaddexp,
    "silu": ew.silu,
    "log_sigmoid": lambda x: -ew.softplus(-x),
    "mish": ew.fused(lambda x: x * ew.softplus(x).apply("tanh")),
    "xlogy": ew.fused(lambda x, y: ew.where(ew.isnan(y), y, ew.xlogy(x, y.apply("log")))),
    "special_xlog1py": ew.fused(lambda x, y: ew.where(ew.isnan(y), y, ew.xlogy(x, y.apply("log1p")))),
}
_OF_ANY: dict[str, Callable[..., Value]] = {
    "mul": operator.mul,
    "neg": operator.neg,
    "abs": abs,
    "eq": Value.equals,
    "ne": lambda a, b: ~a.equals(b),
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "bitwise_not": operator.invert,
    **dict.fromkeys(["bitwise_left_shift", "__lshift__"], ew.primitive("shift_left")),
    **dict.fromkeys(["bitwise_right_shift", "__rshift__"], ew.primitive("shift_right")),
    **dict.fromkeys(["maximum", "clamp_min"], ew.maximum),
    **dict.fromkeys(["minimum", "clamp_max"], ew.minimum),
    "fmax": ew.skipping_nan(ew.maximum),
    "fmin": ew.skipping_nan(ew.minimum),
    "relu": lambda x: ew.maximum(x, 0),
    "floor": ew.primitive("floor"),
    "ceil": ew.ceil,
    "trunc": ew.primitive("truncate"),
    "round.default": ew.primitive("round_half_even"),
    **dict.fromkeys(["sign", "sgn"], ew.sign),
    "signbit": lambda x: x < 0 if x.fmt.integer else ew.above(x.like(0), x),
    "floor_divide": ew.floor_divide,
    "remainder": ew.remainder,
    "fmod": ew.fmod,
    "isnan": ew.isnan,
    "isinf": ew.isinf,
}
_OF_FLAGS: dict[str, Callable[..., Value]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
}


def _promoting(operation: Callable[..., Value], floating: bool, *operands: Any) -> Value:
    return operation(*promoted(*operands, floating=floating))


def _logical(operation: Callable[..., Value], *operands: Value) -> Value:
    return operation(*(x.to(BOOL) for x in operands))


RULES.update({name: partial(_promoting, operation, True) for name, operation in _OF_FLOATS.items()})
RULES.update({name: partial(_promoting, operation, False) for name, operation in _OF_ANY.items()})
RULES.update({f"logical_{name}": partial(_logical, operation) for name, operation in _OF_FLAGS.items()})
RULES.update({"nan_to_num": ew.nan_to_num, "frexp": ew.frexp})


@rule("add")
def add(a: Any, b: Any, alpha: float = 1) -> Value:
    a, b = promoted(a, b)
    return a + b if alpha == 1 else ew.fused(lambda x, y: x + y * alpha)(a, b)


@rule("sub")
def sub(a: Any, b: Any, alpha: float = 1) -> Value:
    return operator.sub(*promoted(a, b)) if alpha == 1 else add(a, b, -alpha)


@rule("rsub")
def rsub(a: Any, b: Any, alpha: float = 1) -> Value:
    return sub(b, a, alpha)


@rule("div")
def div(a: Any, b: Any, rounding_mode: str | None = None) -> Value:
    divide: Any = {None: operator.truediv, "floor": ew.floor_divide, "trunc": ew.truncated_divide}[rounding_mode]
    return divide(*promoted(a, b, floating=rounding_mode is None))


@rule("pow")
def power(x: Any, exponent: Any) -> Value:
    base, held = promoted(x, exponent)
    if base.fmt.integer and not isinstance(exponent, Value) and exponent < 0:
        raise ValueError("integers have no negative powers")
    return ew.power(base, held if isinstance(exponent, Value) else exponent)


@rule("clamp")
def clamp(x: Value, min: Any = None, max: Any = None) -> Value:
    return ew.clamp(*promoted(x, min, max))


RULES["hardtanh"] = lambda x, low=-1, high=1: ew.clamp(x, low, high)


@rule("where.self", "where.self_out")
def where(flags: Value, a: Any, b: Any) -> Value:
    return ew.where(flags.to(BOOL), *promoted(a, b))


@rule("masked_fill")
def masked_fill(x: Value, mask: Value, fill: Any) -> Value:
    return ew.where(mask, held_in(x.builder, fill, x.fmt), x)


@rule("gelu")
def gelu(x: Value, approximate: str = "none") -> Value:
    return ew.gelu(x, tanh=approximate == "tanh")


@rule("softplus")
def softplus(x: Value, beta: float = 1, threshold: float = 20) -> Value:
    @ew.fused
    def formula(x: Value) -> Value:
        scaled = x if beta == 1 else x * beta
        return ew.where(ew.above(scaled, threshold), x, ew.softplus(scaled) / beta)

    return formula(x)


@rule("leaky_relu")
def leaky_relu(x: Value, slope: float = 0.01) -> Value:
    return ew.where(ew.above(x, 0), x, x * slope)


@rule("elu")
def elu(x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    @ew.fused
    def formula(x: Value) -> Value:
        return ew.where(ew.above(x, 0), x, (ew.minimum(x, 0) * input_scale).apply("expm1") * alpha) * scale

    return formula(x)


@rule("_to_copy", "convert_element_type", "clone", "lift_fresh_copy")
def cast(x: Value, dtype: Any = None) -> Value:
    return as_dtype(x, dtype)


@rule("copy", "fill")
def copy(x: Value, source: Any, non_blocking: bool = False) -> Value:
    return moves.broadcast(held_in(x.builder, source, x.fmt), x.shape)
