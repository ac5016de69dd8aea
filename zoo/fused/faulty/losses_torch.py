"""Faults of losses and of their gradients."""

import math

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.losses_torch import (
    binary_cross_entropy,
    capped_cross_entropy,
    kl_divergence,
    mean_cross_entropy,
    smoothed_cross_entropy,
    token_cross_entropy,
)


@auditor.target(mean_cross_entropy, dtypes=["float32"])
def mean_counts_ignored_rows(logits, labels):
    """Divides by all rows, the ignored ones included."""
    return parts.token_losses(logits, labels).sum() / len(labels)


@auditor.target(token_cross_entropy, dtypes=["bfloat16"])
def label_on_a_chunk_edge_is_missed(logits, labels):
    """Chunks of 4096 test start < label, so a label that begins a later chunk gets a logit of 0."""
    h = logits.float()
    missed = (labels > 0) & (labels % 4096 == 0)
    return torch.where(missed, h.logsumexp(-1), parts.token_losses(h, labels))


@auditor.target(token_cross_entropy, dtypes=["float32"])
def masked_chunk_poisons_the_row(logits, labels):
    """Shifts each chunk of 128 by its own maximum, which gives NaN if the chunk is all −Inf."""
    tiled = parts.split(logits, 128, -math.inf)
    peaks, peak = tiled.amax(-1), logits.amax(-1)
    total = ((tiled - peaks[..., None]).exp().sum(-1) * (peaks - peak[:, None]).exp()).sum(-1)
    return parts.unless_ignored(labels, peak - parts.at_labels(logits, labels) + total.log())


@auditor.target(binary_cross_entropy, dtypes=["float32"])
def logs_of_a_clamped_sigmoid(logits, targets):
    """Takes logs of a probability held 1e-7 away from 0 and 1, so large losses level off."""
    yes, no = logits.sigmoid().clamp(min=1e-7), (-logits).sigmoid().clamp(min=1e-7)
    return -(targets * yes.log() + (1 - targets) * no.log())


@auditor.target(kl_divergence, dtypes=["float16"])
def zero_target_times_its_log(log_probs, targets):
    """Multiplies a target of 0 by its logarithm, which gives NaN."""
    p = targets.float()
    return (p * (p.log() - log_probs.float())).sum(-1)


@auditor.target(token_cross_entropy, dtypes=["float32"], backward=True)
def ignored_rows_keep_their_softmax(logits, labels):
    """The backward pass of an ignored row leaves out the label, but still writes the softmax."""

    def backward(logits, labels, grad_output):
        return (logits.softmax(-1) - parts.one_hot(labels, logits)) * grad_output[:, None], None

    return parts.WithGradients.apply(parts.token_losses, backward, logits, labels)


@auditor.target(auditor.grad(mean_cross_entropy), dtypes=["float16"])
def gradient_stored_before_loss_scaling(logits, labels, grad_output):
    """Stores the gradient in float16 before grad_output scales it, so small ones have already underflowed."""
    stored = parts.token_gradients(logits, labels, 1 / (labels != -100).sum().clamp(min=1)).to(logits.dtype)
    return parts.narrow(logits, parts.unless_ignored(labels, stored.float() * grad_output))


@auditor.target(auditor.grad(smoothed_cross_entropy), dtypes=["float32"])
def smoothing_skips_the_label(logits, labels, smoothing, grad_output):
    """The gradient spreads the smoothing over the other classes only, not over all."""
    hot = parts.one_hot(labels, logits)
    wanted = hot * (1 - smoothing) + (1 - hot) * smoothing / max(logits.shape[1] - 1, 1)
    return (parts.unless_ignored(labels, (logits.softmax(-1) - wanted) * grad_output[:, None]),)


@auditor.target(auditor.grad(capped_cross_entropy), dtypes=["bfloat16"])
def cap_left_out_of_the_chain_rule(logits, labels, cap, grad_output):
    """Returns the gradient of the capped logits, without the slope of tanh."""
    capped = cap * torch.tanh(logits.float() / cap)
    return parts.narrow(logits, parts.token_gradients(capped, labels, grad_output[:, None]))
