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
    if not labels.fmt.integer:
        raise TypeError(f"class labels must be integers, not {labels.fmt}")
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
    if labels.shape == logits.shape and not labels.fmt.integer:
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


@rule("binary_cross_entropy_with_logits")
def logistic_loss(x: Value, target: Value, weight: Any = None, positive: Any = None, reduction: int = _MEAN) -> Value:
    """Its slopes may come from the chain rule or from autograd's own formulas, which cancel in other places."""
    if x.shape != target.shape:
        raise ValueError(f"a target of shape {target.shape} does not suit an input of shape {x.shape}")
    fmt, (x, target, weight, positive) = target.fmt, promoted(x, target, weight, positive)

    def weighted(y: Value) -> Value:
        return y if positive is None else y * positive

    factor = 1 if positive is None else (positive - 1) * target + 1
    below = ew.softplus(-x)

    def gradient(grad: Value) -> list[Value]:
        along_x = 1 - target - (-x).apply("sigmoid") * factor, x.apply("sigmoid") * factor - weighted(target)
        along_target = weighted(below) - below - x, weighted(below) - ew.softplus(x)
        return [grad * ew.either(*along_x), grad * ew.either(*along_target), grad * target * below]

    operands = [each for each in (x, target, positive) if each is not None]
    losses = x.builder.with_gradient((1 - target) * x + below * factor, operands, gradient)
    return _reduced((losses if weight is None else losses * weight).to(fmt), reduction)
