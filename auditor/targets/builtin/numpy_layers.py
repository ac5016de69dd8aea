"""NumPy's reductions and functions of one value."""

from typing import Any

import numpy as np

from auditor.targets.builtin.functions import ELEMENTARY, function_targets
from auditor.targets.declare import target

_LINES: dict[str, Any] = {"dtypes": ["float64", "float32", "float16"], "ranks": (1, 4)}


@target("sum", **_LINES)
def sum(x: Any, axis: int, keepdims: bool) -> Any:
    return x.sum(axis, keepdims=keepdims)


@target("mean", **_LINES)
def mean(x: Any, axis: int, keepdims: bool) -> Any:
    return x.mean(axis, keepdims=keepdims)


@target("variance", **_LINES)
def variance(x: Any, axis: int, keepdims: bool, correction: int) -> Any:
    return x.var(axis, ddof=correction, keepdims=keepdims)


@target("nrm2", **_LINES)
def nrm2(x: Any, axis: int, keepdims: bool) -> Any:
    return np.linalg.norm(x, axis=axis, keepdims=keepdims)


@target("cumsum", **_LINES)
def cumsum(x: Any, axis: int) -> Any:
    return x.cumsum(axis)


_FUNCTIONS = {name: f"numpy.{name}" for name in ELEMENTARY}
globals().update(function_targets(_FUNCTIONS, dtypes=_LINES["dtypes"]))
