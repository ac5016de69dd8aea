"""Gathering and scattering by arrays of indices."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from auditor.ops.tracing.builder import INDEX, Value
from auditor.ops.tracing.operations import moves, reductions
from auditor.ops.tracing.operations.elementwise import where

Combine = Literal["scatter", "scatter_add", "scatter_add_in_place", "scatter_max", "scatter_min", "scatter_multiply"]
Indices = Sequence[Value | None]
"""For each of the first axes, an array of indices, or None to keep the axis whole. They combine as NumPy's do."""


def gather(x: Value, indices: Sequence[Value]) -> Value:
    """x[i, j, ...], where the indices are in range."""
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    return x.builder.emit("gather", [x, *indices], shape + x.shape[len(indices) :], x.fmt)


def scatter(base: Value, indices: Sequence[Value], updates: Value, combine: Combine, drop: bool = False) -> Value:
    """The base after base[i, j, ...] is set to the updates, or combined with them. `drop` skips those out of range."""
    if combine == "scatter_min":
        return scatter(base.apply("negate"), indices, updates.apply("negate"), "scatter_max", drop).apply("negate")
    shape = np.broadcast_shapes(*(index.shape for index in indices)) + base.shape[len(indices) :]
    if combine == "scatter_multiply":
        return _multiplied(base, indices, moves.broadcast(updates, shape))
    args = [base, moves.broadcast(updates, shape), *indices]
    return base.builder.emit(combine, args, base.shape, base.fmt, ("drop",) * drop)


def _multiplied(base: Value, indices: Sequence[Value], updates: Value) -> Value:
    """Each place has every update for a factor, and those that go elsewhere count as 1."""
    places = base.builder.arange(base.size)
    hits = gather(places.reshape(base.shape), indices).reshape([updates.size]).equals(places.reshape([base.size, 1]))
    return base * reductions.product(where(hits, updates.reshape([updates.size]), 1), -1).reshape(base.shape)


def wrapped(index: Value, size: int) -> Value:
    """Turn negative indices, which count from the end, into ones that count from the start."""
    index = index.to(INDEX)
    return where(index < 0, index + size, index)


def along(index: Value, shape: Sequence[int], axis: int) -> list[Value]:
    """Indices for every axis: `index` for one of them, and each element's own place for the others."""
    return [index if at == axis % len(shape) else moves.places(index.builder, shape, at) for at in range(len(shape))]


def take_along(x: Value, index: Value, axis: int) -> Value:
    """Pick one element along an axis for each index. The result has the index's shape."""
    return gather(x, along(index, index.shape, axis)) if x.ndim else x.reshape(index.shape)


def take(x: Value, index: Value, axis: int) -> Value:
    """Pick whole slices along an axis, which is replaced by the index's axes."""
    return subscript(x, [*[None] * moves.axis_of(x, axis), index], wrap=False)


def subscript(x: Value, indices: Indices, wrap: bool = True) -> Value:
    order, arrays, result_order = _plan(x, indices, wrap)
    return moves.transpose(gather(moves.transpose(x, order), arrays), result_order)


def assign(x: Value, indices: Indices, updates: Value, combine: Combine = "scatter", wrap: bool = True) -> Value:
    """x after x[indices] is set to the updates, or combined with them."""
    order, arrays, result_order = _plan(x, indices, wrap)
    front = moves.transpose(x, order)
    shape = np.broadcast_shapes(*(index.shape for index in arrays)) + front.shape[len(arrays) :]
    updates = moves.broadcast(updates, [shape[axis] for axis in result_order])
    changed = scatter(front, arrays, moves.transpose(updates, np.argsort(result_order).tolist()), combine)
    return moves.transpose(changed, np.argsort(order).tolist())


def _plan(x: Value, indices: Indices, wrap: bool) -> tuple[list[int], list[Value], list[int]]:
    """The order that brings the indexed axes to the front, their indices, and the order of the result's axes.

    The indices' own axes stand where the indexed ones stood if those were neighbours, and otherwise first.
    """
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if len(indices) > x.ndim:
        raise IndexError(f"too many indices for shape {x.shape}")
    arrays = [wrapped(index, x.shape[axis]) if wrap else index for axis, index in given.items()]
    rank, rest = max(index.ndim for index in arrays), x.ndim - len(given)
    before = min(given) if max(given) - min(given) < len(given) else 0
    result_order = [*range(rank, rank + before), *range(rank), *range(rank + before, rank + rest)]
    return [*given, *(axis for axis in range(x.ndim) if axis not in given)], arrays, result_order


def top(x: Value, count: int, axis: int, largest: bool = True, ties: str = "any") -> tuple[Value, Value]:
    """The first few values of a sort, and their indices. Ties go to the "first" or to "any", or all is "unsorted"."""
    if not 0 <= count <= x.shape[axis]:
        raise ValueError(f"cannot take {count} of {x.shape[axis]} elements")
    order = reductions.scan("argsort", x.apply("negate") if largest else x, axis, ties, *[count] * (ties != "first"))
    indices = moves.sliced(order, axis, 0, count)
    if ties == "unsorted" or x.builder.reading.way:  # the values must go with another order than the true one
        return take_along(x, indices, axis), indices
    return moves.sliced(reductions.sort(x, axis, largest), axis, 0, count), indices
