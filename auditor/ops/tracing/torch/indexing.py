"""PyTorch's operators that gather and look up."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import BOOL, INDEX, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, reductions
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.torch.table import (
    RULES,
    promoted,
    rule,
)
from oracles.formats import FORMATS

RULES["gather"] = lambda x, dim, index, sparse_grad=False: indexing.take_along(x, index, dim)
RULES["index_select"] = lambda x, dim, index: indexing.take(x, index.reshape([index.size]), dim) if x.ndim else x


def _is_mask(index: Value) -> bool:
    return index.fmt.name in ("bool", "uint8")


def _as_indices(x: Value, indices: Sequence[Value | None]) -> list[Value | None]:
    """A mask whose values are known stands for the places where it is set."""
    found: list[Value | None] = []
    for index in indices:
        if index is not None and _is_mask(index):
            if index.shape != x.shape[len(found) : len(found) + index.ndim]:
                raise IndexError(f"a mask of shape {index.shape} does not suit a tensor of shape {x.shape}")
            found += [index.builder.constant(each, INDEX) for each in np.nonzero(index.builder.concrete(index))]
        else:
            found.append(index)
    return found


@rule("index", "_unsafe_index")
def index(x: Value, indices: Sequence[Value | None]) -> Value:
    return indexing.subscript(x, _as_indices(x, indices))


@rule("index_put", "_index_put_impl", "_unsafe_index_put")
def index_put(x: Value, indices: Sequence[Any], values: Value, accumulate: bool = False, unsafe: bool = False) -> Value:
    *whole, mask = indices
    if mask is not None and mask.is_bool and values.size == 1 and all(each is None for each in whole):
        mask, values = mask.reshape([*mask.shape, *[1] * (x.ndim - len(whole) - mask.ndim)]), values.reshape([])
        return ew.where(mask, x + values.to(x.fmt) if accumulate else values.to(x.fmt), x)
    return indexing.assign(x, _as_indices(x, indices), values.to(x.fmt), "scatter_add" if accumulate else "scatter")


@rule("masked_select")
def masked_select(x: Value, mask: Value) -> Value:
    shape = np.broadcast_shapes(x.shape, mask.shape, (1,))
    return index(moves.broadcast(x, shape), [moves.broadcast(mask, shape)])


@rule("one_hot")
def one_hot(labels: Value, classes: int = -1) -> Value:
    count = int(labels.builder.concrete(labels).max()) + 1 if classes < 0 else classes
    return labels.reshape([*labels.shape, 1]).equals(labels.builder.arange(count)).to(INDEX)


@rule("embedding")
def embedding(
    table: Value, indices: Value, padding: int = -1, by_frequency: bool = False, sparse: bool = False
) -> Value:
    rows = indexing.take(table, indices, 0)
    if by_frequency:
        counts = indexing.take(_uses(table, indices), indices, 0).to(rows.fmt)
        rows = table.builder.with_gradient(plain := rows, [plain], lambda grad: [grad / counts])
    return (
        rows if padding < 0 else ew.where(indices.reshape([*indices.shape, 1]).equals(padding), ew.detach(rows), rows)
    )


def _uses(table: Value, indices: Value) -> Value:
    """How often each row is looked up, as a column."""
    none = moves.full(table.builder, (table.shape[0], 1), 0, INDEX)
    return indexing.assign(none, [indices.reshape([indices.size])], none.like(1), "scatter_add")


@rule("embedding_renorm")
def embedding_renorm(table: Value, indices: Value, most: float, order: float) -> Value:
    """The rows that are looked up are scaled down to a norm of `most`."""
    norms = reductions.norm(table, order, 1, True)
    return ew.where((_uses(table, indices) > 0) & (norms > most), table * (most / (norms + 1e-7)), table)


@rule("embedding_bag")
def embedding_bag(
    table: Value,
    indices: Value,
    offsets: Value,
    by_frequency: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Value | None = None,
    ends: bool = False,
    padding: int | None = None,
) -> tuple[Value, None, None, None]:
    """The modes are the sum, the mean and the maximum. An empty bag gives zeros."""
    builder, count = table.builder, offsets.size - ends
    rows = ew.widened(embedding(table, indices, -1, by_frequency))
    rows = rows if weights is None else rows * ew.widened(weights).reshape([indices.size, 1])
    bags = _run_of(builder.arange(indices.size), offsets.to(INDEX)) - 1
    bags = bags if padding is None else ew.where(indices.equals(padding % table.shape[0]), count, bags)
    members = bags.equals(builder.arange(count).reshape([count, 1]))
    sizes = reductions.total(members.to(INDEX), 1, True)
    if mode == 2:
        candidates = ew.where(members.reshape([*members.shape, 1]), rows, -math.inf)
        result = ew.where(sizes > 0, reductions.greatest(candidates, 1), 0)
    else:
        empty = moves.full(builder, (count, table.shape[1]), 0, rows.fmt)
        result = indexing.scatter(empty, [bags], rows, "scatter_add", drop=True)
    return (result / ew.maximum(sizes, 1).to(rows.fmt) if mode == 1 else result).to(table.fmt), None, None, None


@rule("searchsorted")
def searchsorted(
    edges: Value, x: Any, out_int32: bool = False, right: bool = False, side: str | None = None, sorter: Any = None
) -> Value:
    """How many edges come before each element. If they are out of order, a search may stop wherever they cross it."""
    edges, x = promoted(edges if sorter is None else indexing.take_along(edges, sorter, -1), x)
    x, length = x.reshape([*x.shape, 1]), edges.shape[-1]
    edges = edges if edges.ndim == 1 else edges.reshape([*edges.shape[:-1], 1, length])
    before, places = edges <= x if right or side == "right" else edges < x, x.builder.arange(length)
    first = reductions.least(moves.pad(ew.where(before, length, places), [(0, 1)], length), -1)
    last = reductions.greatest(moves.pad(ew.where(before, places + 1, 0), [(0, 1)], 0), -1)
    return ew.either(first, last).to(FORMATS["int32"] if out_int32 else INDEX)


def _run_of(places: Value, ends: Value) -> Value:
    """For each place, how many of the ends it has reached."""
    return reductions.total((ends <= places.reshape([*places.shape, 1])).to(INDEX), -1)


RULES["bucketize"] = lambda x, edges, **options: searchsorted(edges, x, **options)


@rule("repeat_interleave.Tensor")
def repeated_places(counts: Value, output_size: int | None = None) -> Value:
    size = int(counts.builder.concrete(counts).sum()) if output_size is None else output_size
    ends = reductions.scan("cumulative_sum", counts.to(INDEX), 0)
    return _run_of(counts.builder.arange(size), ends).to(counts.fmt)


@rule("nonzero", "nonzero_static")
def nonzero(x: Value, size: int | None = None, fill_value: int = -1) -> Value:
    places = x.builder.constant(np.argwhere(x.builder.concrete(x.to(BOOL))), INDEX)
    return places if size is None else moves.pad(places, [(0, size - places.shape[0]), (0, 0)], fill_value)


@rule("_unique2")
def unique(x: Value, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    if not x.fmt.integer:
        raise Refusal.reads_data()
    values, inverse, counts = np.unique(x.builder.concrete(x), return_inverse=True, return_counts=True)
    others = inverse.reshape(x.shape), counts
    return x.builder.constant(values, x.fmt), *(x.builder.constant(each, INDEX) for each in others)


@rule("bincount")
def bincount(x: Value, weights: Value | None = None, minlength: int = 0) -> Value:
    if weights is not None:
        raise Refusal.no_rule("bincount with weights")
    return x.builder.constant(np.bincount(x.builder.concrete(x), minlength=minlength), INDEX)
