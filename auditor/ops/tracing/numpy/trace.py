"""Tracing NumPy's functions by the protocols through which they ask their arguments."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import Builder, Refusal, Value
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
from auditor.ops.tracing.trace import Traced


def trace(builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    before = THREAD.builder, THREAD.in_rule
    THREAD.builder, THREAD.in_rule = builder, False
    try:
        arrays = {name: new(x) for name, x in arguments.items() if isinstance(x, Value)}
        with intercepting(function):
            returned = function(**{**arguments, **arrays})
        changed = {name: x.value for name, x in arrays.items() if x.value is not arguments[name]}
        return Traced(_values(returned), changed)
    except ValueError as error:
        if isinstance(error.__cause__, Refusal):  # NumPy wraps whatever stops it from setting an element
            raise Refusal(NEEDS_A_REAL_ARRAY).with_traceback(error.__traceback__) from None
        raise
    finally:
        THREAD.builder, THREAD.in_rule = before


def _values(tree: Any) -> Any:
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(map(_values, tree))
    return lifted(tree).value if isinstance(tree, np.ndarray | np.generic) else tree
