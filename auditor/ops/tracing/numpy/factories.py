"""The functions that make arrays, so that what a reference makes for itself is traced too."""

from typing import Any

import numpy as np

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.numpy.array import TracedArray, cast, lifted, mapped, new, traced_among
from auditor.ops.tracing.numpy.table import RULES, active, format_of, has_format, rule, stand_in
from auditor.ops.tracing.numpy.views import astype
from auditor.ops.tracing.operations import moves


def _kept(array: Any) -> Any:
    return lifted(array) if has_format(array.dtype) else array


def _filled(shape: Any, fill: Any, dtype: Any, row_major: bool) -> Any:
    shape = np.broadcast_to(0, shape).shape
    if not has_format(np.dtype(dtype)):
        return np.full(shape, fill, dtype)
    return new(moves.broadcast(cast(fill, dtype), shape), row_major)


@stand_in("numpy", "zeros", "ones", "empty")
def uniform(real: Any, shape: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _filled(shape, int(real.__name__ == "ones"), np.dtype(dtype), order == "C")


@stand_in("numpy", "full")
def full(real: Any, shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    return _filled(shape, fill_value, lifted(fill_value).dtype if dtype is None else dtype, order == "C")


@stand_in("numpy", "full_like")
def full_like(real: Any, a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    a = lifted(a)
    row_major = order == "C" or (order != "F" and a.in_order)
    return _filled(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype, row_major)


@stand_in("numpy", "zeros_like", "ones_like", "empty_like")
def uniform_like(real: Any, a: Any, dtype: Any = None, order: Any = "K", *, shape: Any = None) -> Any:
    return full_like(real, a, int(real.__name__ == "ones_like"), dtype, order, shape=shape)


@stand_in("numpy", "array")
def array(real: Any, source: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Any:
    if not traced_among(source):
        return _kept(np.array(source, dtype, copy=copy, order=order, ndmin=ndmin))
    x = lifted(source)
    x = new(x.value) if x.is_scalar else x
    x = astype(x, x.dtype if dtype is None else dtype, order or "K", copy=bool(copy))
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


@stand_in("numpy", "asarray", "asanyarray")
def asarray(real: Any, a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    return array(real, a, dtype, copy=copy, order=order)


@stand_in("numpy", "ascontiguousarray", "asfortranarray")
def contiguous(real: Any, a: Any, dtype: Any = None) -> Any:
    return array(real, a, dtype, copy=None, order="F" if real.__name__ == "asfortranarray" else "C", ndmin=1)


@stand_in("numpy", "arange")
def arange(real: Any, start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start or 0, stop)
    start, stop, step = mapped((start, stop, 1 if step is None else step), TracedArray, lambda x: x.concrete()[()])
    numbers = real(start, stop, step, dtype=dtype)
    fmt, places = format_of(numbers.dtype), active().arange(len(numbers))
    if start % 1 or step % 1:
        if fmt.integer:
            return lifted(numbers)
        places = places.to(fmt.accumulator)
    return (places if (start, step) == (0, 1) else places * float(step) + float(start)).to(fmt)


@stand_in("numpy", "linspace")
def linspace(real: Any, start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    if dtype is not None and format_of(dtype).integer:
        return lifted(real(np.asarray(start), np.asarray(stop), num, endpoint, dtype=dtype))
    ends = [x if type(x) in (int, float) else lifted(x) for x in (start, stop)]
    own = real(*(np.zeros((), x.dtype) if traced_among(x) else x for x in ends), min(num, 1)).dtype
    first, last = (cast(x, own) for x in ends)
    span = last - first
    places = active().arange(num).to(span.fmt).reshape([num, *[1] * span.ndim])
    return (places * (span / max(num - endpoint, 1)) + first).to(format_of(own if dtype is None else dtype))


def above_diagonal(rows: int, columns: int) -> Value:
    return active().arange(columns) - active().arange(rows).reshape([rows, 1])


@stand_in("numpy", "eye", "tri")
def eye(real: Any, N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Value:
    distance = above_diagonal(int(N), int(N if M is None else M))
    return (distance.equals(int(k)) if real.__name__ == "eye" else distance <= int(k)).to(format_of(dtype))


@stand_in("numpy", "identity")
def identity(real: Any, n: Any, dtype: Any = None) -> Value:
    return eye(np.eye, n, dtype=np.dtype(dtype))


@rule(np.ndarray.fill)
def fill(x: Any, value: Any) -> None:
    x[...] = value


RULES[np.full_like] = lambda a, fill_value, dtype=None: full_like(np.full_like, a, fill_value, dtype)
RULES[np.ones_like] = lambda a, dtype=None: full_like(np.ones_like, a, 1, dtype)
RULES[np.zeros_like] = RULES[np.empty_like] = lambda a, dtype=None: full_like(np.zeros_like, a, 0, dtype)
