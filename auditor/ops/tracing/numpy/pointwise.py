"""What each of NumPy's and SciPy's ufuncs computes, from operands that already have the dtypes of its loop."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import BOOL, INDEX, Operand, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import products
from auditor.ops.tracing.refusal import Refusal


def _logical(operation: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *operands: operation(*(x.to(BOOL) for x in operands))


def _whole(operation: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: x if x.fmt.integer else operation(x)


def counted(x: Value) -> Value:
    """Flags as integers, whose sums do not wrap."""
    return x.to(INDEX) if x.is_bool else x


def _known(x: Value) -> Any:
    return None if x.builder.varies[x.number] else x.builder.concrete(x)


def _power(x: Value, exponent: Operand) -> Value:
    exponents = _known(exponent) if isinstance(exponent, Value) else exponent
    if x.fmt.integer and exponents is not None:
        if np.any(exponents < 0):
            raise ValueError("Integers to negative integer powers are not allowed.")
        if (bases := _known(x)) is not None:
            return x.builder.constant(bases**exponents, x.fmt)
    return ew.power(x, exponent)


def _reciprocal(x: Value) -> Value:
    if x.fmt.integer:
        raise Refusal.no_rule("the reciprocal of integers")
    return 1 / x


def _matmul(a: Value, b: Value) -> Value:
    return products.matmul(counted(a), counted(b))


def _contraction(equation: str) -> Callable[[Value, Value], Value]:
    def contract(a: Value, b: Value) -> Value:
        if a.shape[-1] != b.shape[-2 if "ji" in equation else -1]:
            raise ValueError(f"cannot multiply the shapes {a.shape} and {b.shape}")
        return products.einsum(equation, counted(a), counted(b))

    return contract


_SAME_NAME = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos sinh cosh tanh erf erfc erfinv i0"

UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: ew.primitive(name) for name in _SAME_NAME.split()},
    **{f"arc{name}": ew.primitive(f"a{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    **dict.fromkeys(["positive", "conjugate"], lambda x: x),
    **dict.fromkeys(["absolute", "fabs"], abs),
    "square": lambda x: x * x,
    "reciprocal": _reciprocal,
    **dict.fromkeys(["power", "float_power"], _power),
    "floor_divide": ew.floor_divide,
    "remainder": ew.remainder,
    "fmod": ew.fmod,
    "divmod": lambda a, b: (ew.floor_divide(a, b), ew.remainder(a, b)),
    "modf": lambda x: (x - x.apply("truncate"), x.apply("truncate")),
    "floor": _whole(ew.primitive("floor")),
    "ceil": _whole(ew.ceil),
    "trunc": _whole(ew.primitive("truncate")),
    "rint": ew.primitive("round_half_even"),
    "frexp": ew.frexp,
    "ldexp": ew.ldexp,
    "sign": lambda x: ew.where(ew.isnan(x), ew.detach(x), ew.sign(x)),
    "signbit": lambda x: ew.above(x.like(0), x),
    "copysign": ew.copysign,
    "heaviside": lambda x, at_zero: ew.where(ew.isnan(x), x, ew.where(x.equals(0), at_zero, (x > 0).to(x.fmt))),
    "tan": ew.tan,
    "arctan2": ew.atan2,
    "hypot": ew.hypot,
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    "logaddexp": ew.logaddexp,
    "logaddexp2": ew.fused(lambda a, b: ew.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2)),
    "maximum": ew.maximum,
    "minimum": ew.minimum,
    "fmax": ew.skipping_nan(ew.maximum),
    "fmin": ew.skipping_nan(ew.minimum),
    "equal": Value.equals,
    "not_equal": lambda a, b: ~a.equals(b),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "isnan": ew.isnan,
    "isinf": ew.isinf,
    "isfinite": ew.isfinite,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "left_shift": ew.primitive("shift_left"),
    "right_shift": ew.primitive("shift_right"),
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.invert),
    "matmul": _matmul,
    "vecdot": _contraction("...j,...j->..."),
    "matvec": _contraction("...ij,...j->...i"),
    "vecmat": _contraction("...j,...ji->...i"),
    "expit": ew.primitive("sigmoid"),
    "log_expit": lambda x: -ew.softplus(-x),
    "logit": lambda x: (x / (1 - x)).apply("log"),
    "xlogy": lambda x, y: ew.where(ew.isnan(y), y, ew.xlogy(x, y.apply("log"))),
    "xlog1py": lambda x, y: ew.where(ew.isnan(y), y, ew.xlogy(x, y.apply("log1p"))),
    "gammaln": ew.primitive("lgamma"),
    "psi": ew.primitive("digamma"),
    "ndtr": lambda x: 0.5 * (x * -math.sqrt(0.5)).apply("erfc"),
}
"""By the ufunc's own name."""
