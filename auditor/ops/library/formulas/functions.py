"""Elementary functions of one value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from auditor.ops.library.formulas import MATRIX, ready_made, special, stored, wide


def _function(name: str, summary: str, formula: Callable[[Any], Any]) -> Callable[..., Any]:
    def function(x: Any) -> Any:
        return stored(formula(wide(x)), x)

    function.__name__, function.__doc__ = name, summary
    return ready_made(x=MATRIX)(function)


exp = _function("exp", "e to the power x", np.exp)
exp2 = _function("exp2", "2 to the power x", np.exp2)
expm1 = _function("expm1", "exp(x) − 1", np.expm1)
log = _function("log", "The natural logarithm", np.log)
log2 = _function("log2", "The logarithm to base 2", np.log2)
log1p = _function("log1p", "log(1 + x)", np.log1p)
sqrt = _function("sqrt", "The square root", np.sqrt)
rsqrt = _function("rsqrt", "1 / √x", lambda x: x**-0.5)
sin = _function("sin", "The sine", np.sin)
cos = _function("cos", "The cosine", np.cos)
tanh = _function("tanh", "The hyperbolic tangent", np.tanh)
sigmoid = _function("sigmoid", "1 / (1 + exp(−x))", lambda x: special().expit(x))
erf = _function("erf", "The error function", lambda x: special().erf(x))
