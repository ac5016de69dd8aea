"""Reductions and scans along any axis."""

from typing import Any

import numpy as np

from auditor.ops.arguments import Axis
from auditor.ops.library.formulas import MATRIX, ready_made, special, stored, wide
from auditor.ops.tracing.numpy.composites import traced_as
from auditor.ops.tracing.operations import reductions

_LINES: dict[str, Any] = {"x": MATRIX, "axis": Axis("x"), "keepdims": [False, True]}


@ready_made(**_LINES)
def sum(x: Any, axis: Any = -1, keepdims: bool = False) -> Any:
    """Σ x along an axis."""
    return stored(wide(x).sum(axis, keepdims=keepdims), x)


@ready_made(**_LINES)
def mean(x: Any, axis: Any = -1, keepdims: bool = False) -> Any:
    """Σ x / n along an axis."""
    return stored(wide(x).mean(axis, keepdims=keepdims), x)


@ready_made(**_LINES, correction=[0, 1])
def variance(x: Any, axis: Any = -1, keepdims: bool = False, correction: float = 0) -> Any:
    """Σ (x − mean)² / (n − correction) along an axis."""
    return stored(wide(x).var(axis, ddof=correction, keepdims=keepdims), x)


@ready_made(**_LINES)
def nrm2(x: Any, axis: Any = -1, keepdims: bool = False) -> Any:
    """√(Σ x²) along an axis, with no overflow or underflow on the way."""
    return _norm(x, axis, keepdims)


@ready_made(**_LINES)
def cumsum(x: Any, axis: Any = -1) -> Any:
    """The running sum along an axis."""
    return stored(wide(x).cumsum(axis), x)


@ready_made(**_LINES)
def logsumexp(x: Any, axis: Any = -1, keepdims: bool = False) -> Any:
    """log Σ exp(x) along an axis."""
    return _logsumexp(x, axis, keepdims)


@ready_made(**_LINES)
def log_softmax(x: Any, axis: Any = -1) -> Any:
    """x − log Σ exp(x) along an axis."""
    return _log_softmax(x, axis)


@traced_as(reductions.scaled_norm)
def _norm(x: Any, axis: Any, keepdims: bool) -> Any:
    top = np.abs(wide(x)).max(axis, keepdims=True, initial=0)
    scale = np.where(np.isfinite(top) & (top > 0), top, 1)
    result = scale * np.sqrt(np.square(wide(x) / scale).sum(axis, keepdims=True))
    return stored(result if keepdims else result.squeeze(axis), x)


@traced_as(reductions.logsumexp)
def _logsumexp(x: Any, axis: Any, keepdims: bool) -> Any:
    return stored(special().logsumexp(wide(x), axis, keepdims=keepdims), x)


@traced_as(reductions.log_softmax)
def _log_softmax(x: Any, axis: Any) -> Any:
    return stored(special().log_softmax(wide(x), axis), x)
