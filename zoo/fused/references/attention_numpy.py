"""Attention in NumPy."""

import numpy as np

import auditor


def masked_attention(q, k, v, visible):
    scores = q.astype(np.float32) @ k.astype(np.float32).swapaxes(-1, -2) / q.shape[-1] ** 0.5
    scores = np.where(visible, scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ v.astype(np.float32)).astype(q.dtype)


@auditor.op("numpy", q="seq d", k="seq d", v="seq d", window=[4, 16, 50])
def window_attention(q, k, v, window):
    behind = np.arange(len(q))[:, None] - np.arange(len(k))
    return masked_attention(q, k, v, (behind >= 0) & (behind < window))


def cache_lengths(batch, keys, rng):
    return rng.integers(1, keys + 1, batch)


@auditor.op(
    "numpy",
    q="batch 1 d",
    k="batch keys d",
    v="batch keys d",
    lengths=auditor.Tensor("batch", dtype="int64", make=cache_lengths),
)
def decode_attention(q, k, v, lengths):
    return masked_attention(q, k, v, np.arange(k.shape[1]) < lengths[:, None, None])


@auditor.op("numpy", partial="splits rows d", lse=auditor.Tensor("splits rows", dtype="float32"))
def merge_attention(partial, lse):
    weights = np.exp(lse - lse.max(0))
    weights = weights / weights.sum(0)
    return (weights[..., None] * partial.astype(np.float32)).sum(0).astype(partial.dtype)
