"""PyTorch's operators that write into a tensor at indices, or under a mask."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from auditor.ops.tracing.builder import INDEX, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, reductions
from auditor.ops.tracing.torch.table import RULES, held_in, rule

_COMBINE: dict[str | None, indexing.Combine] = {
    None: "scatter",
    "amax": "scatter_max",
    "amin": "scatter_min",
    "multiply": "scatter_multiply",
    "prod": "scatter_multiply",
}
_NEUTRAL = {"amax": -math.inf, "amin": math.inf, "prod": 1}


def _adding(x: Value) -> indexing.Combine:
    """On a GPU each update is an atomic addition, so a 16-bit total is rounded after every one."""
    return "scatter_add_in_place" if x.fmt.bits == 16 and not x.fmt.integer else "scatter_add"


@rule("scatter", "scatter_reduce")
def scatter(
    x: Value, dim: int, index: Value, source: Any, reduce: str | None = None, include_self: bool = True
) -> Value:
    if not index.size:
        return x
    shape, updates = x.shape, held_in(x.builder, source, x.fmt)
    x, index = (each.reshape(each.shape or [1]) for each in (x, index))
    places = indexing.along(index, index.shape, dim)
    for axis in range(updates.ndim):
        updates = moves.sliced(updates, axis, 0, index.shape[axis])
    if not include_self:
        x = indexing.scatter(x, places, x.like(_NEUTRAL.get(str(reduce), 0)), "scatter")
    result = indexing.scatter(x, places, updates, _adding(x) if reduce in ("add", "sum", "mean") else _COMBINE[reduce])
    if reduce == "mean":
        counts = moves.full(x.builder, x.shape, include_self, INDEX)
        counts = ew.maximum(indexing.scatter(counts, places, counts.like(1), "scatter_add"), 1).to(x.fmt)
        result = ew.floor_divide(result, counts) if x.fmt.integer else result / counts
    return result.reshape(shape)


RULES["scatter_add"] = partial(scatter, reduce="add")


@rule("index_reduce")
def index_reduce(x: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool = True) -> Value:
    along = index.reshape([index.size, *[1] * (source.ndim - 1 - moves.axis_of(x, dim))])
    return scatter(x, dim, moves.broadcast(along, source.shape or [1]), source, reduce, include_self)


@rule("index_add")
def index_add(x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    indices, updates = (
        [*[None] * moves.axis_of(x, dim), index.reshape([index.size])],
        source if alpha == 1 else source * alpha,
    )
    return indexing.assign(x.reshape(x.shape or [1]), indices, updates, _adding(x), wrap=False).reshape(x.shape)


@rule("put")
def put(x: Value, index: Value, source: Value, accumulate: bool = False) -> Value:
    whole, places, updates = (each.reshape([each.size]) for each in (x, index, source))
    return indexing.assign(whole, [places], updates, _adding(x) if accumulate else "scatter").reshape(x.shape)


@rule("masked_scatter")
def masked_scatter(x: Value, mask: Value, source: Value) -> Value:
    """Each place that is set takes the next element of the source."""
    flags = moves.broadcast(mask, (x + mask.to(x.fmt)).shape)
    counts = reductions.scan("cumulative_sum", flags.reshape([flags.size]).to(INDEX), 0).reshape(flags.shape)
    return ew.where(flags, indexing.take(source.reshape([source.size]), ew.maximum(counts - 1, 0), 0), x)


@rule("as_strided_scatter")
def as_strided_scatter(x: Value, source: Value, shape: Any, strides: Sequence[int], offset: int | None = None) -> Value:
    return moves.overwrite(x, source, strides, offset or 0)
