"""The functions that give views, and those that give a view or a copy as the layout allows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.numpy.array import TracedArray, lifted, mapped, new
from auditor.ops.tracing.numpy.table import RULES, format_of, rule
from auditor.ops.tracing.operations.elementwise import bitcast
from auditor.ops.tracing.refusal import Refusal

_VIEWS: list[Any] = [
    *(np.transpose, np.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.ndarray.transpose),
    *(np.expand_dims, np.squeeze, np.broadcast_to, np.diagonal, np.real, sliding_window_view),
    *(np.flip, np.fliplr, np.flipud, np.rot90, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit),
]
_FACTS: list[Any] = [
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj),
    *(np.tril_indices_from, np.triu_indices_from, np.diag_indices_from),
]
"""The functions that look only at shapes and dtypes."""


def view_by(function: Callable[..., Any], x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What a function gives that only makes views of its first argument."""
    x = lifted(x)
    twins = function(x.twin, *mapped(args, TracedArray, TracedArray.concrete), **kwargs)
    return x.value if isinstance(twins, np.generic) else mapped(twins, np.ndarray, x.viewed)


def _fact(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return function(*mapped(args, TracedArray, lambda x: x.twin), **kwargs)


def _of_each(function: Callable[..., Any], /, *arrays: Any) -> Any:
    views = tuple(view_by(function, x) for x in arrays)
    return views[0] if len(views) == 1 else views


RULES.update({function: partial(view_by, function) for function in _VIEWS})
RULES.update({function: partial(_fact, function) for function in _FACTS})
RULES.update({function: partial(_of_each, function) for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})
RULES[np.unstack] = lambda x, *, axis=0: tuple(np.moveaxis(x, axis, 0))


@rule(np.broadcast_arrays)
def broadcast_arrays(*arrays: Any) -> tuple[Any, ...]:
    arrays = tuple(map(lifted, arrays))
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays)


def perhaps_view(x: Any, value: Value) -> Any:
    """A copy of x, where NumPy's result is a view in some layouts that x may have."""
    result = new(value, row_major=False)
    result.buffer.may_share(x.buffer)
    return result


def _row_major(order: Any) -> bool:
    if order not in ("C", "F", None):
        raise Refusal.no_rule(f'order="{order}", which depends on the layout')
    return bool(order != "F")


@rule(np.reshape)
def reshape(a: Any, shape: Any, order: Any = "C") -> Any:
    shape = np.broadcast_to(0, a.shape).reshape(shape).shape
    if not _row_major(order):
        return reshape(a.T, shape[::-1]).T
    if not a.buffer.row_major:
        return perhaps_view(a, a.value.reshape(shape))
    try:
        return a.viewed(np.reshape(a.twin, shape, copy=False))
    except ValueError:
        return new(a.value.reshape(shape))


@rule(np.ravel)
def ravel(a: Any, order: Any = "C") -> Any:
    a = a if _row_major(order) else a.T
    return (
        new(a.value.reshape([a.size])) if a.buffer.row_major and not a.twin.flags.c_contiguous else reshape(a, a.size)
    )


RULES[np.ndarray.reshape] = lambda a, *shape, order="C": reshape(a, shape[0] if len(shape) == 1 else shape, order)
RULES[np.ndarray.flatten] = lambda a, order="C": ravel(a, order).value


@rule(np.copy)
def copied(a: Any, order: Any = "K") -> Any:
    return new(a.value, order == "C" or (order != "F" and a.in_order))


RULES[np.ndarray.copy] = lambda a, order="C": a.value if a.is_scalar else copied(a, order)


@rule(np.astype, np.ndarray.astype)
def astype(x: Any, dtype: Any, order: Any = "K", casting: Any = "unsafe", *, copy: bool = True) -> Any:
    dtype = np.empty(0, x.dtype).astype(dtype, order, casting).dtype
    if not copy and dtype == x.dtype:
        if order in ("K", "A") or (x.buffer.row_major and x.twin.flags[order]):
            return x
        if not x.buffer.row_major:
            return perhaps_view(x, x.value)
    value = x.value.to(format_of(dtype))
    return value if x.is_scalar else new(value, order == "C" or (order != "F" and x.in_order))


@rule(np.ndarray.view)
def view(x: Any, dtype: Any = None) -> Any:
    dtype = x.dtype if dtype is None or dtype is np.ndarray else dtype
    value = bitcast(x.value, format_of(dtype))  # it refuses another width
    return value if x.is_scalar else x.viewed(x.twin.view(dtype))
