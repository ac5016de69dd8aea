"""Cross-entropy over classes."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from auditor.errors import UsageError
from auditor.ops.arguments import Tensor
from auditor.ops.library.formulas import ready_made, stored, wide
from auditor.ops.library.formulas.reductions import log_softmax


def _ignored_labels(entries: Mapping[str, Any], named: Collection[str]) -> dict[str, Any]:
    """Only a kernel that knows of `ignore_index` is given that label."""
    if len(ignored := entries["ignore_index"]) > 1:
        raise UsageError("ignore_index takes one value in options, since the labels depend on it")
    return {"labels": Tensor("rows", below="classes", also=ignored)} if "ignore_index" in named else {}


@ready_made(
    _ignored_labels,
    logits="rows classes",
    labels=Tensor("rows", below="classes"),
    weight=Tensor("classes", between=(2.0**-6, 64), optional=True, requires_grad=False),
    ignore_index=[-100],
    label_smoothing=[0.0, 0.1, 1.0],
    reduction=["mean", "sum", "none"],
)
def cross_entropy(
    logits: Any, labels: Any, weight: Any, ignore_index: int, label_smoothing: float, reduction: str
) -> Any:
    """−log_softmax(logits)[label] for each row, or the mean or the sum of those.

    A kernel may round the log-probabilities to the logits' format, as PyTorch does.
    """
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
    if labels.shape != logits.shape[:-1]:
        raise ValueError(f"the classes lie along the last axis, so the labels must have shape {logits.shape[:-1]}")
    logs, counted = wide(log_softmax(logits)), labels != ignore_index
    logs, labels = logs if weight is None else logs * wide(weight), np.where(counted, labels, 0)
    losses = -np.take_along_axis(logs, labels[..., None], -1)[..., 0]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * logs.mean(-1)
    losses = np.where(counted, losses, 0)
    if reduction != "mean":
        return stored(losses.sum() if reduction == "sum" else losses, logits)
    shares = counted.astype(losses.dtype) if weight is None else np.where(counted, np.take(wide(weight), labels), 0)
    return stored(losses.sum() / shares.sum(), logits)
