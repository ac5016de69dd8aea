"""Layer norm and RMS norm."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from auditor.ops.arguments import Axis, Tensor
from auditor.ops.library.formulas import MATRIX, ready_made, stored, wide
from auditor.ops.tracing.numpy.composites import saved

_NORM: dict[str, Any] = {
    "x": MATRIX,
    "weight": Tensor("n", optional=True),
    "bias": Tensor("n", optional=True),
    "residual": Tensor(MATRIX, optional=True),
    "axis": Axis("x", "weight", "bias"),
    "statistics": [False],
}


@ready_made(**_NORM, eps=[1e-5, 1e-6, 1e-12, 0.01])
def layer_norm(x: Any, weight: Any, bias: Any, eps: float, residual: Any, axis: Any, statistics: bool) -> Any:
    """(x − mean) / √(variance + eps) · weight + bias."""
    total = _with_residual(x, residual)
    mean = wide(total).mean(axis, keepdims=True)
    rstd = 1 / np.sqrt(wide(total).var(axis, keepdims=True) + eps)
    out = stored(_affine((wide(total) - mean) * rstd, weight, bias, axis), x)
    return _outputs(out, total, residual, [mean, rstd] * statistics, axis)


@ready_made(**_NORM, eps=[1e-6, 1e-5, 1e-12, 0.01])
def rms_norm(x: Any, weight: Any, eps: float, bias: Any, residual: Any, axis: Any, statistics: bool) -> Any:
    """x / √(mean(x²) + eps) · weight + bias.

    Llama's kernels round before they apply the weight, and others do not, so both are legal.
    """
    total = _with_residual(x, residual)
    rstd = 1 / np.sqrt(np.square(wide(total)).mean(axis, keepdims=True) + eps)
    out = wide(total) * rstd
    out = out if weight is None and bias is None else _affine(wide(stored(out, x)), weight, bias, axis)
    return _outputs(stored(out, x), total, residual, [rstd] * statistics, axis)


def _with_residual(x: Any, residual: Any) -> Any:
    """The sum has the residual's format, and a kernel may normalise it as it is stored or as it was computed."""
    return x if residual is None else stored(wide(x) + wide(residual), residual)


def _affine(x: Any, weight: Any, bias: Any, axis: Any) -> Any:
    along = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    shape = [size if at in along else 1 for at, size in enumerate(x.shape)]
    x = x if weight is None else x * wide(weight).reshape(shape)
    return x if bias is None else x + wide(bias).reshape(shape)


def _outputs(out: Any, total: Any, residual: Any, statistics: list[Any], axis: Any) -> Any:
    further = [total] * (residual is not None) + [saved(each.squeeze(axis)) for each in statistics]
    return (out, *further) if further else out
