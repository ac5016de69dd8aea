"""Rotary position embeddings in NumPy, on pairs of neighbours."""

import numpy as np

import auditor

TABLE = auditor.Tensor("context half", dtype="float32", between=(-1, 1))


def turn(x, cos, sin):
    even, odd = x[..., 0::2].astype(np.float32), x[..., 1::2].astype(np.float32)
    return np.stack([even * cos - odd * sin, even * sin + odd * cos], axis=-1).reshape(x.shape).astype(x.dtype)


@auditor.op("numpy", x="tokens heads 2*half", positions=auditor.Tensor("tokens", below="context"), cos=TABLE, sin=TABLE)
def cached_rope(x, positions, cos, sin):
    return turn(x, cos[positions][:, None], sin[positions][:, None])


@auditor.op("numpy", x="seq 2*half", frequencies=auditor.Tensor("half", dtype="float32", between=(0, 1)))
def computed_rope(x, frequencies):
    angles = np.arange(len(x), dtype=np.float32)[:, None] * frequencies
    return turn(x, np.cos(angles), np.sin(angles))
