"""Reading and writing x[key], and the functions that do the same by another name."""

import operator
from functools import partial
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import INDEX, Value
from auditor.ops.tracing.numpy.array import TracedArray, cast, lifted, result_of, store, traced_among
from auditor.ops.tracing.numpy.buffers import Selection
from auditor.ops.tracing.numpy.table import RULES, active, format_of, rule
from auditor.ops.tracing.operations import indexing, moves
from auditor.ops.tracing.operations.elementwise import clamp, remainder, where
from auditor.ops.tracing.refusal import Refusal

_WHOLE = slice(None)


def _entry(index: Any) -> Any:
    """One index as None, an ellipsis, a slice, an integer, a real array, or a traced one that depends on an input."""
    if index is None or index is ... or type(index) in (slice, int):
        return index
    if any(x.varies for x in traced_among(index)):
        array = lifted(index)
    elif isinstance(index, np.integer):
        return int(index)
    else:
        array = np.asarray(index)
        array = array.astype(np.intp) if not array.size and not isinstance(index, np.ndarray) else array
    if array.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    if array.dtype == bool and not array.ndim:
        raise Refusal.no_rule("True or False as an index")
    return array


def _entries(key: Any) -> list[Any]:
    return [_entry(index) for index in (key if isinstance(key, tuple) else [key])]


def _is_array(entry: Any) -> bool:
    return type(entry) in (TracedArray, np.ndarray)


def _is_mask(entry: Any) -> bool:
    return _is_array(entry) and entry.dtype == bool


def _basic(x: Any, entries: list[Any]) -> Any:
    return x.viewed(x.twin[(*entries, *[...] * all(entry is not ... for entry in entries))])


def _split(x: Any, entries: list[Any]) -> tuple[Any, list[Any]]:
    """The view that the slices give, and for each of its axes an index or None. A mask stands at its first axis."""
    widths = [entry.ndim if _is_mask(entry) else int(entry is not None and entry is not ...) for entry in entries]
    chosen = [at for at, entry in enumerate(entries) if _is_array(entry) or type(entry) is int]
    spare, basic, indices = x.ndim - sum(widths), list[Any](), list[Any]()
    for at, (entry, width) in enumerate(zip(entries, widths, strict=True)):
        basic += [_WHOLE] * width if at in chosen else [entry]
        indices += [entry, *[None] * (width - 1)] if at in chosen else [None] * (spare if entry is ... else 1)
    if not spare and any(entry is ... for entry in entries[chosen[0] : chosen[-1]]):
        basic, indices = [None, *basic], [0, *indices]  # even an empty ellipsis sends the indices' axes to the front
    view = _basic(x, basic)
    for axis, index in enumerate(indices):
        if _is_mask(index) and index.shape != view.shape[axis : axis + index.ndim]:
            raise IndexError(f"a mask of shape {index.shape} does not match an array of shape {view.shape}")
    return view, indices


def _places(view: Any, indices: list[Any]) -> list[Value | None]:
    """The indices as Values that are not negative. A mask stands for the places where it is set."""
    indices = list(indices)
    for axis, index in enumerate(indices):
        if _is_mask(index):
            indices[axis : axis + index.ndim] = np.nonzero(index)
    return [None if index is None else _place(index, size) for index, size in zip(indices, view.shape, strict=False)]


def _place(index: Any, size: int) -> Value:
    if type(index) is TracedArray:
        return indexing.wrapped(index.value, size)
    index = np.asarray(index, np.int64)
    if np.any((index < -size) | (index >= size)):
        raise IndexError(f"an index is out of bounds for an axis of size {size}")
    return active().constant(np.where(index < 0, index + size, index), INDEX)


@rule(operator.getitem)
def read(x: Any, key: Any) -> Any:
    entries = _entries(key)
    one_number = len(entries) == x.ndim and not any(entry is ... for entry in entries)
    if not (arrays := list(filter(_is_array, entries))):
        view = _basic(x, entries)
        return view.value if one_number and not view.ndim else view
    view, indices = _split(x, entries)
    places = _places(view, indices)

    def gather() -> Value:
        return indexing.subscript(view.value, places, wrap=False)

    def scatter(values: Value) -> None:
        view.write(indexing.assign(view.value, places, values, wrap=False))

    if gather().ndim and all(type(array) is TracedArray and array.is_scalar for array in arrays):
        return TracedArray(Selection(x.buffer, gather, scatter))
    return result_of(gather(), places[0] is not None and all(each.in_order for each in traced_among([view, arrays])))


@rule(operator.setitem)
def write(x: Any, key: Any, values: Any) -> None:
    update(x, key, cast(values, x.dtype), "scatter")


def update(x: Any, key: Any, values: Value, combine: indexing.Combine) -> None:
    """Set x[key] to the values, or combine it with them."""
    if x.is_scalar:
        raise TypeError("a scalar does not support item assignment")
    entries = _entries(key)
    if not any(map(_is_array, entries)):
        if combine == "scatter":
            return _basic(x, entries).write(values)
        x, entries = _basic(x, [None, *entries]), [np.array(0)]
    view, indices = _split(x, entries)
    while values.ndim and values.shape[0] == 1:
        values = values.reshape(values.shape[1:])
    if combine == "scatter" and any(_is_mask(index) and type(index) is TracedArray for index in indices):
        return _fill(view, indices, values)
    return view.write(indexing.assign(view.value, _places(view, indices), values, combine, wrap=False))


def _fill(view: Any, indices: list[Any], values: Value) -> None:
    """Write under a mask that depends on an input. The values must not depend on how many places it selects."""
    (axis, mask), *others = [(axis, index) for axis, index in enumerate(indices) if _is_array(index)]
    after = view.ndim - axis - mask.ndim
    if others or values.ndim > after * (not any(type(index) is int for index in indices)):
        raise Refusal.reads_data()
    flags = moves.broadcast(mask.value.reshape([*mask.shape, *[1] * after]), view.shape)
    key = [index if type(index) is int else _WHOLE for index in indices]
    part = _basic(view, key)
    part.write(where(_basic(result_of(flags), key).value, values, part.value))


@rule(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = (np.ravel(lifted(a)), 0) if axis is None else (lifted(a), axis)
    size, index = a.shape[axis], cast(_entry(indices), np.intp)
    if mode != "raise":
        index = {"wrap": remainder(index, size), "clip": clamp(index, 0, size - 1)}[mode]
    return indexing.take(a.value, _place(_entry(result_of(index)), size), axis)


def _along(array: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    if indices.ndim != array.ndim or not format_of(indices.dtype).integer or indices.dtype == bool:
        raise ValueError("the indices must be integers, with as many axes as the array")
    key = list(np.ix_(*map(range, array.shape)))
    key[axis] = indices
    return tuple(key)


@rule(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr = lifted(arr) if axis is not None else np.ravel(lifted(arr))
    return arr[_along(arr, indices, axis or 0)]


@rule(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        raise Refusal.no_rule("put_along_axis with axis=None")
    arr[_along(arr, indices, axis)] = values


@rule(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    np.copyto(np.empty((), dst.dtype), src if type(src) in (int, float) else np.zeros((), lifted(src).dtype), casting)
    values = cast(src, dst.dtype)
    store(dst, values if where is True else np.where(where, result_of(values), dst).value)


def _sized_by_data(function: Any, array: Any, *args: Any, **kwargs: Any) -> Any:
    return function(array.concrete(), *args, **kwargs)


RULES.update({each: partial(_sized_by_data, each) for each in (np.nonzero, np.flatnonzero, np.argwhere, np.unique)})
