"""The functions that join arrays, or copy their elements to new places."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.numpy.array import TracedArray, cast, lifted, mapped, new, result_of
from auditor.ops.tracing.numpy.factories import above_diagonal
from auditor.ops.tracing.numpy.table import RULES, rule
from auditor.ops.tracing.operations import moves
from auditor.ops.tracing.operations.elementwise import where
from auditor.ops.tracing.refusal import Refusal


def _numbers(tree: Any) -> Any:
    return mapped(tree, TracedArray, TracedArray.concrete)


@rule(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Any:
    parts: list[Any] = [np.ravel(lifted(x)) if axis is None else lifted(x) for x in arrays]
    dtype = np.concatenate([np.empty(0, x.dtype) for x in parts], dtype=dtype).dtype
    joined = moves.concatenate([cast(x, dtype) for x in parts], normalize_axis_index(axis or 0, parts[0].ndim))
    return new(joined, all(x.in_order for x in parts))


@rule(np.stack)
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    parts = [lifted(x) for x in arrays]
    if len({x.shape for x in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return concatenate([np.expand_dims(x, axis) for x in parts], axis, dtype=dtype)


@rule(np.hstack)
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [np.atleast_1d(lifted(x)) for x in tup]
    return concatenate(parts, int(parts[0].ndim > 1), dtype=dtype)


RULES[np.vstack] = lambda tup, *, dtype=None: concatenate([np.atleast_2d(lifted(x)) for x in tup], 0, dtype=dtype)
RULES[np.dstack] = lambda tup: concatenate([np.atleast_3d(lifted(x)) for x in tup], 2)
RULES[np.column_stack] = lambda tup: concatenate([x if x.ndim > 1 else x.reshape(-1, 1) for x in map(lifted, tup)], 1)
RULES[np.append] = lambda arr, values, axis=None: concatenate([arr, values], axis)


def _chosen_by(function: Any, a: Any, choice: Any, axis: int | None = None) -> Any:
    """What repeat or delete gives, by what it does to the places along the axis."""
    a = lifted(a)
    return np.take(a, function(np.arange(a.size if axis is None else a.shape[axis]), _numbers(choice)), axis)


RULES[np.repeat] = lambda a, repeats, axis=None: _chosen_by(np.repeat, a, repeats, axis)
RULES[np.delete] = lambda arr, obj, axis=None: _chosen_by(np.delete, arr, obj, axis)


@rule(np.tile)
def tile(A: Any, reps: Any) -> Value:
    x, counts = lifted(A).value, np.atleast_1d(_numbers(reps)).tolist()
    return moves.tile(x, [1] * (x.ndim - len(counts)) + counts)


@rule(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Value:
    x = a.value.reshape([a.size]) if axis is None else a.value
    axes = normalize_axis_tuple(0 if axis is None else axis, x.ndim, allow_duplicate=True)
    for count, along in np.broadcast(_numbers(shift), axes):
        x = moves.roll(x, int(count), int(along))
    return x.reshape(a.shape)


@rule(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise Refusal.no_rule(f"pad with mode={mode!r}")
    widths = np.broadcast_to(_numbers(pad_width), (array.ndim, 2))
    if widths.dtype.kind != "i" or np.any(widths < 0):
        raise ValueError("the widths must be integers that are not negative")
    if mode == "constant" and np.ndim(constant_values) == 0:
        return moves.pad(array.value, widths.tolist(), cast(constant_values, array.dtype))
    fills = np.broadcast_to(constant_values, (array.ndim, 2))
    for axis, ((before, after), (first, last)) in enumerate(zip(widths.tolist(), fills, strict=True)):
        if mode == "constant":
            rest = [(0, 0)] * (array.ndim - axis - 1)
            x = moves.pad(array.value, [(before, 0), *rest], cast(first, array.dtype))
            array = result_of(moves.pad(x, [(0, after), *rest], cast(last, array.dtype)), array.in_order)
        else:
            array = np.take(array, np.pad(np.arange(array.shape[axis]), (before, after), mode), axis)
    return array.value


def _triangle(lower: bool, m: Any, k: Any = 0) -> Value:
    distance = above_diagonal(*(m.shape * 2)[-2:])
    return where(distance <= int(k) if lower else distance >= int(k), m.value, 0)


RULES.update({np.tril: partial(_triangle, True), np.triu: partial(_triangle, False)})


@rule(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    if v.ndim == 2:
        return np.diagonal(v, k)
    size = len(v) + abs(k)
    zeros = moves.broadcast(cast(0, v.dtype), (size, size))
    return moves.overwrite(zeros, v.value, [size + 1], k if k > 0 else -k * size)


@rule(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or np.size(val) not in (1, min(a.shape)):
        raise Refusal.no_rule("fill_diagonal with these shapes")
    a[(np.arange(min(a.shape)),) * 2] = val


@rule(np.meshgrid)
def meshgrid(*axes: Any, indexing: str = "xy") -> tuple[Any, ...]:
    order = list(range(len(axes)))
    order[:2] = order[:2][:: {"xy": -1, "ij": 1}[indexing]]
    lines = [lifted(x).reshape([-1, *[1] * (len(axes) - 1 - at)]) for x, at in zip(axes, order, strict=True)]
    return tuple(lifted(x).value for x in np.broadcast_arrays(*lines))
