"""PyTorch's losses over classes. Its other losses decompose into elementwise steps."""

import operator
from typing import Any

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import indexing, moves, reductions
from auditor.ops.tracing.torch.norms import affine
from auditor.ops.tracing.torch.table import (
    promoted,
    rule,
)

_NONE, _MEAN = 0, 1
"""PyTorch's codes for a loss's reduction. The third is the sum."""


@rule("nll_loss_nd", "nll_loss")
@ew.fused
def nll_loss(
    x: Value, labels: Value, weight: Value | None = None, reduction: int = _MEAN, ignored: int = -100
) -> Value:
    counted, axis = ~labels.equals(ignored), min(x.ndim - 1, 1)
    if labels.shape != x.shape[:axis] + x.shape[axis + 1 :]:
        raise ValueError(f"labels of shape {labels.shape} do not suit an input of shape {x.shape}")
    labels = ew.where(counted, labels, 0)
    picked = -indexing.take_along(moves.move_axis(x, axis, -1), labels.reshape([*labels.shape, 1]), -1).reshape(
        labels.shape
    )
    weights = counted.to(x.fmt) if weight is None else ew.where(counted, indexing.take(weight, labels, 0), 0)
    losses = ew.where(counted, picked if weight is None else picked * weights, 0)
    if reduction == _NONE:
        return losses
    return (
        reductions.total(losses) / ew.detach(reductions.total(weights))
        if reduction == _MEAN
        else reductions.total(losses)
    )


@rule("cross_entropy_loss")
def cross_entropy(
    logits: Value,
    labels: Value,
    weight: Any = None,
    reduction: int = _MEAN,
    ignored: int = -100,
    smoothing: float = 0.0,
) -> Value:
    axis = min(logits.ndim - 1, 1)
    logs, classes = reductions.log_softmax(logits, axis), logits.shape[axis]
    weighted = affine(logs, weight, None, logits.ndim - 1 - axis)
    if not labels.fmt.integer:
        shares = labels * (1 - smoothing) + smoothing / classes if smoothing else labels
        losses = -reductions.total(operator.mul(*promoted(weighted, shares)), axis)
        return _reduced(losses, reduction)
    loss = nll_loss(logs, labels, weight, reduction, ignored)
    if not smoothing:
        return loss
    uniform = ew.where(labels.equals(ignored), 0, -reductions.total(weighted, axis))
    uniform = uniform if reduction == _NONE else reductions.total(uniform)
    if reduction == _MEAN:
        uniform = uniform / nll_loss(moves.full(logs.builder, logs.shape, -1, logs.fmt), labels, weight, 2, ignored)
    return loss * (1 - smoothing) + uniform * (smoothing / classes)


def _reduced(losses: Value, reduction: int) -> Value:
    return losses if reduction == _NONE else (reductions.mean if reduction == _MEAN else reductions.total)(losses)


@rule("mse_loss")
def mse_loss(x: Value, y: Value, reduction: int = _MEAN) -> Value:
    x, y = promoted(x, y)
    return _reduced((x - y) * (x - y), reduction)
