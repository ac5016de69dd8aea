"""Tracing NumPy's functions by the protocols through which they ask their arguments."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.numpy import (  # noqa: F401  (they fill the table)
    choices,
    contractions,
    factories,
    rearranging,
    statistics,
    subscripts,
    ufuncs,
    views,
)
from auditor.ops.tracing.numpy.array import lifted, new
from auditor.ops.tracing.numpy.interception import intercepting
from auditor.ops.tracing.numpy.strided import NEEDS_A_REAL_ARRAY
from auditor.ops.tracing.numpy.table import THREAD
from auditor.ops.tracing.refusal import Refusal, Untraceable
from auditor.ops.tracing.trace import Traced

_HARMLESS = {"__new__", "__init__", "__doc__", "__repr__", "__str__", "__array_finalize__", "__array_priority__"}
"""What a subclass may override without changing any result."""

ARRAY, values_of, in_float64 = np.ndarray, np.asarray, nullcontext


def copy_of(array: Any, like: Any = None) -> Any:
    return np.array(array, order="K", subok=True)


def trace(builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    before = THREAD.builder, THREAD.in_rule
    THREAD.builder, THREAD.in_rule = builder, False
    try:
        arrays = {
            name: _stand_in(x, builder.call.originals.get(name))
            for name, x in arguments.items()
            if isinstance(x, Value)
        }
        with intercepting(function):
            returned = function(**{**arguments, **arrays})
        changed = {name: x.value for name, x in arrays.items() if x.value is not arguments[name]}
        return Traced(_values(returned), changed)
    except ValueError as error:
        if isinstance(error.__cause__, Refusal):  # NumPy wraps whatever stops it from setting an element
            raise Untraceable(NEEDS_A_REAL_ARRAY).with_traceback(error.__traceback__) from None
        raise
    finally:
        THREAD.builder, THREAD.in_rule = before


def _stand_in(value: Value, original: Any) -> Any:
    if not isinstance(original, np.ndarray):
        return new(value)
    owners = (kind for kind in type(original).__mro__ if kind not in (np.ndarray, np.memmap, object))
    if any(vars(kind).keys() & vars(np.ndarray).keys() - _HARMLESS for kind in owners):
        raise Refusal(f"takes a {type(original).__name__}, whose operations are its own: pass plain arrays")
    array = new(value, original.flags.c_contiguous)
    steps = [abs(stride) for stride, size in zip(original.strides, original.shape, strict=True) if stride and size > 1]
    array.buffer.in_order = steps == sorted(steps, reverse=True)
    return array


def _values(tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(map(_values, tree))
    return lifted(tree).value if isinstance(tree, np.ndarray | np.generic) else tree
