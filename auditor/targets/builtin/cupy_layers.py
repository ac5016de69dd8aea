"""CuPy's reductions and functions. Where its arrays have NumPy's methods, the kernels are those of `numpy_layers`."""

from typing import Any

from auditor.targets.builtin import numpy_layers
from auditor.targets.builtin.functions import ELEMENTARY, function_targets
from auditor.targets.declare import target

_LINES: dict[str, Any] = {"dtypes": ["float64", "float32", "float16"], "arrays": "cupy", "ranks": (1, 4)}

sum = target("sum", **_LINES)(numpy_layers.sum)
mean = target("mean", **_LINES)(numpy_layers.mean)
variance = target("variance", **_LINES)(numpy_layers.variance)
cumsum = target("cumsum", **_LINES)(numpy_layers.cumsum)


@target("nrm2", **_LINES)
def nrm2(x: Any, axis: int, keepdims: bool) -> Any:
    import cupy

    return cupy.linalg.norm(x, axis=axis, keepdims=keepdims)


@target("logsumexp", **_LINES)
def logsumexp(x: Any, axis: int, keepdims: bool) -> Any:
    from cupyx.scipy import special

    return special.logsumexp(x, axis, keepdims=keepdims)


@target("log_softmax", **_LINES)
def log_softmax(x: Any, axis: int) -> Any:
    from cupyx.scipy import special

    return special.log_softmax(x, axis)


_FUNCTIONS = {name: f"cupy.{name}" for name in ELEMENTARY} | {"erf": "cupyx.scipy.special.erf"}
globals().update(function_targets(_FUNCTIONS, dtypes=_LINES["dtypes"], arrays="cupy"))
