"""Asking NumPy itself which dtype a call gives, and whether it accepts the call at all."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from auditor.ops.tracing.numpy.array import TracedArray, lifted, mapped


def operand(x: Any) -> Any:
    """A traced array, or a Python number, which takes its dtype from the other operands."""
    return x if x is None or type(x) in (bool, int, float) else lifted(x)


def probed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The dtype that the function gives when a tiny real array takes the place of each traced one."""
    tiny = mapped(args, TracedArray, lambda x: np.ones([min(size, 2) for size in x.shape], x.dtype))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return np.asarray(function(*tiny, **kwargs)).dtype
