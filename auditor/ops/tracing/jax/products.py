"""JAX's matrix products, convolutions and reductions over windows."""

import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from auditor.ops.tracing.builder import INDEX, Value
from auditor.ops.tracing.jax.table import RULES, format_of, rule
from auditor.ops.tracing.operations import moves, products, reductions
from auditor.ops.tracing.operations.products import Padding
from auditor.ops.tracing.refusal import Refusal

_PLAIN_ALGORITHMS = ("DEFAULT", "F32_F32_F32", "F64_F64_F64")


def _operands(a: Value, b: Value, out: Any, precision: Any) -> tuple[Value, Value]:
    """The factors, in the result's format. A precision only asks for speed, but an algorithm changes their formats."""
    if precision is not None and not isinstance(precision, tuple) and str(precision) not in _PLAIN_ALGORITHMS:
        raise Refusal.no_rule(f"the dot algorithm {precision}")
    fmt = INDEX if out.dtype == bool else format_of(out.dtype)
    if fmt.integer and not (a.fmt.integer or b.fmt.integer):  # it is the sum that is cast, and not the factors
        fmt = format_of(jnp.promote_types(a.fmt.dtype, b.fmt.dtype))
    return a.to(fmt), b.to(fmt)


@rule("dot_general")
def dot_general(
    a: Value, b: Value, dimension_numbers: Any, out: Any, precision: Any = None, preferred_element_type: Any = None
) -> Value:
    (inner_a, inner_b), (batch_a, batch_b) = dimension_numbers
    left, spare = string.ascii_letters[: a.ndim], string.ascii_letters[a.ndim :]
    shared = {right: left[axis] for axis, right in zip((*inner_a, *batch_a), (*inner_b, *batch_b), strict=True)}
    right = "".join(shared.get(axis, spare[axis]) for axis in range(b.ndim))
    wanted = "".join([*(left[axis] for axis in batch_a), *(x for x in left + right if x not in shared.values())])
    a, b = _operands(a, b, out, precision)
    result, letters = products.contract(a, left, b, right, wanted)
    return moves.transpose(result, [letters.index(letter) for letter in wanted])


def _spread(padding: Padding, dilations: Sequence[int]) -> Padding:
    return [(int(before), int(after), each - 1) for (before, after), each in zip(padding, dilations, strict=True)]


@rule("conv_general_dilated")
def convolution(
    x: Value,
    weight: Value,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    out: Any,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Value:
    if batch_group_count != 1:
        raise Refusal.no_rule("a convolution with batch_group_count")
    x, weight = _operands(x, weight, out, precision)
    x, weight = moves.transpose(x, dimension_numbers.lhs_spec), moves.transpose(weight, dimension_numbers.rhs_spec)
    spread = _spread(padding, lhs_dilation)
    result = products.convolution(x, weight, None, window_strides, spread, rhs_dilation, feature_group_count)
    return moves.transpose(result, np.argsort(dimension_numbers.out_spec).tolist())


def _over_windows(reduce: Callable[..., Value], neutral: float) -> Callable[..., Value]:
    def of(
        x: Value, window_dimensions: Any, window_strides: Any, padding: Any, base_dilation: Any, window_dilation: Any
    ) -> Value:
        fill = min(max(neutral, x.fmt.lowest), x.fmt.largest) if x.fmt.integer else neutral
        spread = _spread(padding, base_dilation)
        return reduce(products.pooling_windows(x, window_dimensions, window_strides, spread, window_dilation, fill), -1)

    return of


RULES.update(
    reduce_window_sum=_over_windows(reductions.total, 0),
    reduce_window_max=_over_windows(reductions.greatest, -math.inf),
    reduce_window_min=_over_windows(reductions.least, math.inf),
)
