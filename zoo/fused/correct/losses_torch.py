"""Losses and their gradients, in other forms."""

import math

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.parts import LOG2_E, shares
from zoo.fused.references.losses_torch import (
    binary_cross_entropy,
    capped_cross_entropy,
    mean_cross_entropy,
    smoothed_cross_entropy,
    token_cross_entropy,
)


@auditor.target(token_cross_entropy, dtypes=["float32", "float16", "bfloat16"])
def online_cross_entropy(logits, labels):
    """Keeps a running maximum and a rescaled total over eight chunks of the vocabulary."""
    h = logits.float()
    peak, total = torch.full((len(h),), -math.inf), 0
    for share in shares(h.shape[1], 8):
        previous, peak = peak, torch.maximum(peak, h[:, share].amax(-1))
        shift = parts.safe_shift(peak)
        total = total * (previous - shift).exp() + (h[:, share] - shift[:, None]).exp().sum(-1)
    return parts.unless_ignored(labels, peak - parts.at_labels(h, labels) + total.log())


@auditor.target(binary_cross_entropy, dtypes=["float32", "bfloat16"])
def binary_loss_split_by_sign(logits, targets):
    """Weights the logit by the target or its complement, as its sign says, so nothing cancels."""
    z, t = logits.float(), targets.float()
    return z * torch.where(z < 0, -t, 1 - t) + (-z.abs()).exp().log1p()


@auditor.target(mean_cross_entropy, dtypes=["float32", "bfloat16"], backward=True)
def mean_folded_into_each_row(logits, labels):
    """Multiplies each row by the reciprocal of the count, in both passes."""
    share = 1 / (labels != -100).sum().clamp(min=1)

    def forward(logits):
        return (parts.token_losses(logits, labels) * share).flip(0).sum()

    def backward(logits, grad_output):
        return parts.narrow(logits, parts.token_gradients(logits, labels, grad_output * share))

    return parts.WithGradients.apply(forward, backward, logits)


@auditor.target(auditor.grad(smoothed_cross_entropy), dtypes=["float32", "float16"])
def smoothed_gradient_in_base_two(logits, labels, smoothing, grad_output):
    """Subtracts the smoothed target from a softmax taken with exp2."""
    h = logits.float()
    weights = ((h - h.amax(-1, keepdim=True)) * LOG2_E).exp2()
    wanted = parts.one_hot(labels, h) * (1 - smoothing) + smoothing / h.shape[1]
    gradient = (weights / weights.sum(-1, keepdim=True) - wanted) * grad_output[:, None]
    return parts.narrow(logits, parts.unless_ignored(labels, gradient))


@auditor.target(auditor.grad(capped_cross_entropy), dtypes=["float32", "bfloat16"])
def cap_slope_from_cosh(logits, labels, cap, grad_output):
    """Takes the slope of tanh as 1 / cosh², which does not cancel as 1 − tanh² does."""
    scaled = logits.float() / cap
    gradient = parts.token_gradients(cap * scaled.tanh(), labels, grad_output[:, None])
    return parts.narrow(logits, gradient * scaled.cosh().reciprocal().square())
