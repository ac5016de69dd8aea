"""Faults of tiled attention and of its gradients."""

import math

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.parts import tiles
from zoo.fused.references.attention_torch import attention, biased_attention, causal_attention, grouped_attention

KEYS = {"keys": (1, 8192)}
SEQ = {"seq": (1, 512)}


@auditor.target(attention, dtypes=["float16"], limits=KEYS)
def lazy_rescale_forgets_the_total(q, k, v):
    """Rescales only when the maximum grows by over 8, and then rescales the output but not the total."""
    scores = parts.scaled_scores(q, k)
    peak, total, out = scores[..., :64].amax(-1, keepdim=True), 0, 0
    for tile in tiles(k.shape[1], 64):
        highest = scores[..., tile].amax(-1, keepdim=True)
        previous, peak = peak, torch.where(highest > peak + 8, highest, peak)
        weights = (scores[..., tile] - parts.safe_shift(peak)).exp()
        out = out * (previous - parts.safe_shift(peak)).exp() + weights @ v[:, tile].float()
        total = total + weights.sum(-1, keepdim=True)
    return (out / total).to(q.dtype)


@auditor.target(attention, dtypes=["bfloat16"])
def keys_past_the_end_score_zero(q, k, v):
    """With more than one tile of 64, keys past the end are loaded as 0 and left unmasked."""
    keys = k.shape[1]
    scores = parts.split(parts.scaled_scores(q, k), 64).flatten(-2)
    return (scores.softmax(-1)[..., :keys] @ v.float()).to(q.dtype)


@auditor.target(attention, dtypes=["float16"])
def scores_stored_in_half(q, k, v):
    """Rounds q·k to float16 before it is scaled."""
    scores = (q.float() @ k.float().mT).to(q.dtype).float() * q.shape[-1] ** -0.5
    return (scores.softmax(-1) @ v.float()).to(q.dtype)


@auditor.target(biased_attention, dtypes=["float32"], limits=KEYS)
def masked_first_tile_gives_nan(q, k, v, bias):
    """Subtracts a running maximum of −Inf when a row's first 32 keys are all masked."""
    return parts.online_attention(parts.scaled_scores(q, k) + bias, v, 32, shift=lambda peak: peak)


@auditor.target(grouped_attention, dtypes=["float16"])
def heads_mapped_by_remainder(q, k, v):
    """Finds a query head's keys at head % kv_heads, not at head // group."""
    shared = torch.arange(len(q)) % len(k)
    return (parts.scaled_scores(q, k[shared]).softmax(-1) @ v[shared].float()).to(q.dtype)


@auditor.target(causal_attention, dtypes=["float32"], limits=SEQ)
def finite_causal_mask(q, k, v):
    """Masks the future with −1000, which a row of very low scores falls below."""
    scores = parts.scaled_scores(q, k)
    return scores.masked_fill(parts.future(k.shape[1]), -1000).softmax(-1) @ v


@auditor.target(auditor.grad(attention), dtypes=["float32"])
def delta_covers_one_tile_of_the_head(q, k, v, grad_output):
    """Sums grad_output · output over the first 128 lanes of the head only."""
    weights = parts.scaled_scores(q, k).softmax(-1)
    delta = (grad_output * (weights @ v))[..., :128].sum(-1, keepdim=True)
    return parts.attention_gradients(q, k, v, weights, grad_output, delta)


@auditor.target(causal_attention, dtypes=["float16"], backward=True, limits=SEQ)
def logsumexp_saved_in_half(q, k, v):
    """Saves each row's logsumexp for the backward pass in float16."""

    def forward(q, k, v):
        return (parts.hide_future(parts.scaled_scores(q, k)).softmax(-1) @ v.float()).to(q.dtype)

    def backward(q, k, v, grad_output):
        scores = parts.hide_future(parts.scaled_scores(q, k))
        weights = (scores - scores.logsumexp(-1, keepdim=True).to(q.dtype)).exp()
        return parts.narrow(
            q, *parts.attention_gradients(q, k, v, weights, grad_output, hidden=parts.future(k.shape[1]))
        )

    return parts.WithGradients.apply(forward, backward, q, k, v)


@auditor.target(auditor.grad(causal_attention), dtypes=["bfloat16"], limits=SEQ)
def backward_skips_a_lone_diagonal_tile(q, k, v, grad_output):
    """Counts key tiles from the last index, so a last tile of 32 with one key in it gets no gradient."""
    weights = parts.hide_future(parts.scaled_scores(q, k)).softmax(-1)
    grad_q, grad_k, grad_v = parts.attention_gradients(q, k, v, weights, grad_output, hidden=parts.future(k.shape[1]))
    covered = max(math.ceil((k.shape[1] - 1) / 32), 1) * 32
    grad_k[:, covered:] = grad_v[:, covered:] = 0
    return parts.narrow(q, grad_q, grad_k, grad_v)


@auditor.target(auditor.grad(grouped_attention), dtypes=["float32"])
def large_groups_overwrite_their_sum(q, k, v, grad_output):
    """Takes a group's heads 8 at a time, and each pass overwrites the gradient of v instead of adding to it."""
    group = len(q) // len(k)
    k, v = k.repeat_interleave(group, 0), v.repeat_interleave(group, 0)
    grad_q, grad_k, grad_v = parts.attention_gradients(q, k, v, parts.scaled_scores(q, k).softmax(-1), grad_output)
    last_pass = tiles(group, 8)[-1]
    return grad_q, grad_k.unflatten(0, (-1, group)).sum(1), grad_v.unflatten(0, (-1, group))[:, last_pass].sum(1)
