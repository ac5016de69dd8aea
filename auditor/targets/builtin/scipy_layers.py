"""SciPy's BLAS norm, and its special functions."""

from typing import Any

from auditor.targets.builtin.functions import function_targets
from auditor.targets.declare import target

_LINES: dict[str, Any] = {"dtypes": ["float64", "float32", "float16"], "ranks": (1, 4)}


@target("nrm2", dtypes=["float64", "float32"], ranks=(1, 1))
def nrm2(x: Any) -> Any:
    from scipy.linalg import get_blas_funcs

    return x.dtype.type(get_blas_funcs("nrm2", (x,))(x))


@target("logsumexp", **_LINES)
def logsumexp(x: Any, axis: int, keepdims: bool) -> Any:
    from scipy import special

    return special.logsumexp(x, axis, keepdims=keepdims)


@target("log_softmax", **_LINES)
def log_softmax(x: Any, axis: int) -> Any:
    from scipy import special

    return special.log_softmax(x, axis)


_FUNCTIONS = {"sigmoid": "scipy.special.expit", "erf": "scipy.special.erf"}
globals().update(function_targets(_FUNCTIONS, dtypes=["float64", "float32"]))
