"""Tiled attention and its gradients."""

import math

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.parts import LOG2_E, tiles
from zoo.fused.references.attention_torch import attention, biased_attention, causal_attention, grouped_attention

KEYS = {"keys": (1, 8192)}
SEQ = {"seq": (1, 512)}


def flash_forward(scores, v):
    """The output and each row's base-two logsumexp, from scores that are already multiplied by log2(e)."""
    peak, total, out = torch.full_like(scores[..., :1], -math.inf), 0, 0
    for tile in tiles(scores.shape[-1], 64):
        previous, peak = peak, torch.maximum(peak, scores[..., tile].amax(-1, keepdim=True))
        shift = parts.safe_shift(peak)
        weights, kept = (scores[..., tile] - shift).exp2(), (previous - shift).exp2()
        total = total * kept + weights.sum(-1, keepdim=True)
        out = out * kept + weights @ v[:, tile].float()
    return out * total.reciprocal(), peak + total.log2()


def base_two_scores(q, k):
    return q.float() @ k.float().mT * (LOG2_E * q.shape[-1] ** -0.5)


@auditor.target(attention, dtypes=["float32", "float16", "bfloat16"], limits=KEYS)
def flash_attention(q, k, v):
    """Folds log2(e) into the scale and divides once, at the end."""
    return flash_forward(base_two_scores(q, k), v)[0].to(q.dtype)


@auditor.target(biased_attention, dtypes=["float32", "float16", "bfloat16"], limits=KEYS)
def normalised_after_every_tile(q, k, v, bias):
    """An online softmax over tiles of 32, any of which may be wholly masked."""
    return parts.online_attention(parts.scaled_scores(q, k) + bias.float(), v, 32).to(q.dtype)


@auditor.target(causal_attention, dtypes=["float32", "float16", "bfloat16"], backward=True, limits=SEQ)
def flash_attention_with_backward(q, k, v):
    """Rebuilds the weights tile by tile from the logsumexp, with delta = grad_output · output."""

    def forward(q, k, v):
        return flash_forward(parts.hide_future(base_two_scores(q, k)), v)[0].to(q.dtype)

    def backward(q, k, v, grad_output):
        scores = parts.hide_future(base_two_scores(q, k))
        out, lse = flash_forward(scores, v)
        pulled = grad_output.float()
        delta = (pulled * out).sum(-1, keepdim=True)
        future, pieces = parts.future(k.shape[1]), []
        for tile in tiles(k.shape[1], 64):
            weights = (scores[..., tile] - lse).exp2()
            pieces.append(parts.attention_gradients(q, k[:, tile], v[:, tile], weights, pulled, delta, future[:, tile]))
        grad_q, grad_k, grad_v = zip(*pieces, strict=True)
        return parts.narrow(q, sum(grad_q), torch.cat(grad_k, 1), torch.cat(grad_v, 1))

    return parts.WithGradients.apply(forward, backward, q, k, v)


@auditor.target(auditor.grad(grouped_attention), dtypes=["float32", "bfloat16"])
@parts.widened_on_overflow
def group_folded_into_the_queries(q, k, v, grad_output):
    """Stacks a group's heads as more queries, so that one product sums over both."""
    stacked, pulled = (t.reshape(len(k), -1, q.shape[-1]) for t in (q, grad_output))
    weights = parts.scaled_scores(stacked, k).softmax(-1)
    grad_q, grad_k, grad_v = parts.attention_gradients(stacked, k, v, weights, pulled)
    return parts.narrow(q, grad_q.reshape(q.shape), grad_k, grad_v)
