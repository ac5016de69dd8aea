"""JAX's primitives that make, move, reduce and sort arrays."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.jax.table import RULES, format_of, rule
from auditor.ops.tracing.operations import indexing, moves, products, reductions
from auditor.ops.tracing.refusal import Refusal
from oracles.programs.needs import strides_of

RULES.update(
    {
        "squeeze": lambda x, dimensions, out: x.reshape(out.shape),
        "transpose": lambda x, permutation: moves.transpose(x, permutation),
        "rev": lambda x, dimensions: moves.flip(x, dimensions),
        "concatenate": lambda *parts, dimension: moves.concatenate(parts, dimension),
        "stack": lambda *parts, axis: moves.stack(parts, axis),
        "tile": lambda x, reps: moves.tile(x, reps),
        "pad": lambda x, fill, padding_config: moves.pad(x, padding_config, fill),
    }
)


@rule("iota")
def iota(builder: Builder, dtype: Any, shape: Sequence[int], dimension: int) -> Value:
    return moves.broadcast(moves.places(builder, shape, dimension).to(format_of(dtype)), shape)


@rule("empty", "empty2")
def empty(builder: Builder, out: Any, shape: Any = None, dtype: Any = None, memory_space: Any = None) -> Value:
    return moves.full(builder, out.shape, 0, format_of(out.dtype))


@rule("broadcast_in_dim")
def broadcast_in_dim(x: Value, shape: Sequence[int], broadcast_dimensions: Sequence[int]) -> Value:
    strides = [0] * len(shape)
    for axis, size, stride in zip(broadcast_dimensions, x.shape, strides_of(x.shape), strict=True):
        strides[axis] = stride * (size != 1)
    return moves.view(x, shape, strides)


@rule("reshape")
def reshape(x: Value, new_sizes: Sequence[int], dimensions: Sequence[int] | None = None) -> Value:
    return (x if dimensions is None else moves.transpose(x, dimensions)).reshape(new_sizes)


@rule("slice")
def sliced(x: Value, start_indices: Sequence[int], limit_indices: Sequence[int], strides: Any) -> Value:
    for axis, ends in enumerate(zip(start_indices, limit_indices, strides or [1] * x.ndim, strict=True)):
        x = moves.sliced(x, axis, *ends)
    return x


@rule("split")
def split(x: Value, sizes: Sequence[int], axis: int) -> list[Value]:
    return [moves.sliced(x, axis, *ends) for ends in pairwise(accumulate(map(int, sizes), initial=0))]


@rule("unstack")
def unstack(x: Value, axis: int, out: Any) -> list[Value]:
    return [part.reshape(out.shape) for part in split(x, [1] * x.shape[axis], axis)]


def _reduction(reduce: Callable[..., Value]) -> Callable[..., Value]:
    return lambda x, axes, index_dtype=None: reduce(x, list(axes))


def _of_flags(name: str, reduce: Callable[..., Value]) -> Callable[..., Value]:
    def of(x: Value, axes: Sequence[int]) -> Value:
        if not x.is_bool:
            raise Refusal.no_rule(f"{name} of integers")
        return reduce(x, list(axes))

    return of


def _running(scan: Callable[[Value, int], Value]) -> Callable[..., Value]:
    def of(x: Value, axis: int, reverse: bool) -> Value:
        return moves.flip(scan(moves.flip(x, [axis] * reverse), axis), [axis] * reverse)

    return of


RULES.update(
    reduce_sum=_reduction(reductions.total),
    reduce_prod=_reduction(reductions.product),
    reduce_max=_reduction(reductions.greatest),
    reduce_min=_reduction(reductions.least),
    argmax=_reduction(reductions.argmax),
    argmin=_reduction(reductions.argmin),
    reduce_or=_of_flags("reduce_or", reductions.any_of),
    reduce_and=_of_flags("reduce_and", reductions.all_of),
    cumsum=_running(lambda x, axis: reductions.scan("cumulative_sum", x, axis)),
    cumprod=_running(lambda x, axis: reductions.scan("cumulative_product", x, axis)),
    cummax=_running(lambda x, axis: reductions.scan("cumulative_max", x, axis)),
    cummin=_running(lambda x, axis: reductions.scan("cumulative_max", x.apply("negate"), axis).apply("negate")),
    cumlogsumexp=_running(products.running_logsumexp),
)


@rule("sort")
def sort(keys: Value, *others: Value, dimension: int, is_stable: bool, num_keys: int) -> list[Value]:
    if num_keys > 1:
        raise Refusal.no_rule("a sort by several keys")
    order = reductions.argsort(keys, dimension, stable=is_stable)
    return [reductions.sort(keys, dimension), *(indexing.take_along(x, order, dimension) for x in others)]


@rule("top_k")
def top_k(x: Value, k: int, axis: int = -1, is_stable: bool = True) -> tuple[Value, Value]:
    return indexing.top(x, k, axis, ties="first" if is_stable else "any")
