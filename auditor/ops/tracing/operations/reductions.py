"""Reductions, scans and sorting, along any axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from auditor.ops.tracing.builder import BOOL, INDEX, Value
from auditor.ops.tracing.operations import moves
from auditor.ops.tracing.operations.elementwise import (
    allowing,
    detach,
    either,
    fused,
    isfinite,
    isinf,
    or_nan,
    power,
    where,
    widened,
)

Axes: TypeAlias = int | Sequence[int] | None
"""None stands for all of them."""


def axes_of(x: Value, axes: Axes) -> list[int]:
    chosen = range(x.ndim) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    return sorted({moves.axis_of(x, axis) for axis in chosen} & set(range(x.ndim)))


def count_of(x: Value, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes_of(x, axes))


def reduced(x: Value, axes: Axes, keep: bool, reduction: Callable[[Value], Value]) -> Value:
    """Apply a reduction of the last axis to any axes."""
    chosen = axes_of(x, axes)
    others = [axis for axis in range(x.ndim) if axis not in chosen]
    lines = moves.transpose(x, others + chosen).reshape([*(x.shape[axis] for axis in others), count_of(x, axes)])
    result = reduction(lines)
    return result.reshape([1 if axis in chosen else size for axis, size in enumerate(x.shape)]) if keep else result


def of_lines(primitive: str, *options: str) -> Callable[[Value], Value]:
    def emit(x: Value) -> Value:
        if primitive != "sum" and not x.shape[-1]:
            raise ValueError("an empty axis has no maximum")
        return x.builder.emit(primitive, [x], x.shape[:-1], INDEX if primitive == "argmax" else x.fmt, options)

    return emit


def scan(primitive: str, x: Value, axis: int, *options: Any) -> Value:
    """cumulative_sum, cumulative_product, cumulative_max, sort or argsort, along any axis."""
    lines = moves.move_axis(x, axis, -1) if x.ndim else x.reshape([1])
    result = x.builder.emit(primitive, [lines], lines.shape, INDEX if primitive == "argsort" else x.fmt, options)
    return moves.move_axis(result, -1, axis).reshape(x.shape)


def total(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return reduced(x, axes, keep, of_lines("sum"))


@fused
def mean(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return total(x, axes, keep) / count_of(x, axes)


def product(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    def last(lines: Value) -> Value:
        products = scan("cumulative_product", moves.pad(lines, [(int(not lines.shape[-1]), 0)], 1), -1)
        return moves.sliced(products, -1, -1).reshape(lines.shape[:-1])

    return reduced(x, axes, keep, last)


def greatest(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return reduced(x, axes, keep, of_lines("max"))


def least(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return greatest(x.apply("negate"), axes, keep).apply("negate")


def argmax(x: Value, axes: Axes = None, keep: bool = False, first: bool = True) -> Value:
    """The place of the maximum. Unless `first`, any of several equal maxima is legal."""
    return reduced(x, axes, keep, of_lines("argmax", "first" if first else "any"))


def argmin(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return argmax(x.apply("negate"), axes, keep)


def any_of(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return total(x.to(BOOL).to(INDEX), axes, keep) > 0


def all_of(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    return ~any_of(~x.to(BOOL), axes, keep)


def sort(x: Value, axis: int, descending: bool = False) -> Value:
    return scan("sort", x.apply("negate"), axis).apply("negate") if descending else scan("sort", x, axis)


def argsort(x: Value, axis: int, descending: bool = False, stable: bool = False) -> Value:
    return scan("argsort", x.apply("negate") if descending else x, axis, "first" if stable else "any")


@fused
def variance(x: Value, axes: Axes = None, keep: bool = False, correction: float = 0) -> Value:
    """The variance by two passes. Its bound covers Welford's updates too, and not E[x²] − E[x]²."""
    deviations = x - detach(mean(x, axes, True))
    squares = total(deviations * deviations, axes, keep)
    count = max(count_of(x, axes) - correction, 0)

    def gradient(grad: Value) -> list[Value]:
        return [grad.reshape(mean(x, axes, True).shape) * deviations * 2 / count]

    # Two partial results are merged with δ²·n₁·n₂/n, whose numerator can be n times the whole sum.
    result = where(isinf(squares / count * (count * count_of(x, axes))), math.inf, squares / count)
    return x.builder.with_gradient(result, [x], gradient)


@fused
def deviation(x: Value, axes: Axes = None, keep: bool = False, correction: float = 0) -> Value:
    return variance(x, axes, keep, correction).apply("sqrt")


@fused
def norm(x: Value, order: float = 2, axes: Axes = None, keep: bool = False) -> Value:
    if math.isinf(order):
        return (greatest if order > 0 else least)(abs(x), axes, keep)
    if order == 0:
        return total(or_nan(x, x.to(BOOL).to(x.fmt)), axes, keep)
    return power(total(power(x if order == 2 else abs(x), order), axes, keep), 1 / order)


def scaled_norm(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """The Euclidean norm, scaled by the largest entry so that no square overflows or underflows.

    A running scale, or a chain of hypot, costs three more roundings a term. The gradient may use the stored result.
    """
    wide, count = widened(x), count_of(x, axes)
    top = (greatest if count else total)(abs(wide), axes, True)
    scale = where(isfinite(top) & (top > 0), top, 1)
    ratios = (abs(wide) / scale).apply("maximum", 0)  # no factor moves past a maximum, so the division comes first
    result = scale * total(ratios * ratios, axes, True).apply("sqrt")
    result = allowing(result, result, 3 * count).to(x.fmt)
    result = x.builder.with_gradient(result, [x], lambda grad: [widened(grad) * (wide / widened(result))])
    return result if keep else result.reshape(total(x, axes).shape)


def _shifted(x: Value, axes: Axes) -> tuple[Value, Value, Value]:
    """The maximum, x less that, and the sum of the exponentials of those."""
    top = (greatest if count_of(x, axes) else total)(x, axes, True)
    gaps = x - (top := where(isinf(top), 0, top))
    return top, gaps, total(gaps.apply("exp"), axes, True)


def logsumexp(x: Value, axes: Axes = None, keep: bool = False) -> Value:
    """log Σ exp(x). Partial results may be merged by logaddexp, which rounds the whole result once for each."""
    top, _, weights = _shifted(widened(x), axes)
    result = top + weights.apply("log")
    result = allowing(result, result, max(count_of(x, axes) - 1, 0)).to(x.fmt)
    result = x.builder.with_gradient(result, [x], lambda grad: [grad * (x - result).apply("exp")])
    return result if keep else result.reshape(total(x, axes).shape)


def softmax(x: Value, axes: Axes = -1) -> Value:
    """exp(x) / Σ exp(x). The gradient is taken from the stored result. PyTorch also stores its product with `grad`."""
    _, gaps, weights = _shifted(widened(x), axes)
    result = (gaps.apply("exp") / weights).to(x.fmt)

    @fused
    def gradient(grad: Value, stored: Value) -> Value:
        product = grad * stored
        slope = stored * (grad - total(widened(product.to(x.fmt)), axes, True))
        slope = either(slope, grad.like(0)) if count_of(x, axes) == 1 else slope  # a kernel may know that it is 0
        return slope if x.fmt == slope.fmt else allowing(slope, product, 1, x.fmt)

    return x.builder.with_gradient(result, [x], lambda grad: [gradient(grad, result)])


def log_softmax(x: Value, axes: Axes = -1) -> Value:
    _, gaps, weights = _shifted(widened(x), axes)
    result = (gaps - weights.apply("log")).to(x.fmt)

    @fused
    def gradient(grad: Value, stored: Value) -> Value:
        return grad - stored.apply("exp") * total(grad, axes, True)

    return x.builder.with_gradient(result, [x], lambda grad: [gradient(grad, result)])
