"""The kernels whose run is stored in this folder. Neither they nor the stored files may change."""

import random

import numpy as np

import auditor

SMALL = {"m": (0, 9), "n": (0, 9), "k": (0, 70)}
LENGTHS = {}


@auditor.target("gemm", limits=SMALL, layouts="contiguous")
def caches_k(a, b):
    k = LENGTHS.setdefault((len(a), b.shape[1]), len(b))
    return a[:, :k] @ b[:k]


@auditor.target("gemv", limits={"m": (0, 4), "n": (0, 1100)}, layouts="contiguous")
def stops_at_600(a, x):
    return a[:, :600] @ x[:600]


@auditor.target("gemv", limits={"m": (0, 9), "n": (0, 9)}, dtypes=["complex64"])
def ignores_a_reversal(a, x, y, alpha):
    y[...] = a @ (x[::-1] if x.strides[0] < 0 else x) * np.complex64(alpha) if alpha else 0


@auditor.target("gemv", limits={"m": (0, 9), "n": (0, 70)}, dtypes=["float16"], layouts="contiguous")
def narrow_sum(a, x):
    total = np.zeros(len(a), np.float16)
    for column, factor in zip(a.T, x, strict=True):
        total += column * factor
    return total


@auditor.target("gemv", limits={"m": (0, 9), "n": (0, 9)}, layouts="contiguous")
def seldom_raises(a, x):
    if random.random() < 0.3:
        raise BufferError("busy")
    return a @ x


@auditor.target("gemv", limits={"m": (0, 9), "n": (0, 9)}, layouts="contiguous")
def widens_one_row(a, x):
    return (a @ x).astype(np.float64 if len(a) == 1 else np.float32)


@auditor.target("softmax", ranks=(1, 5), layouts="contiguous")
def loses_the_axis_at_rank_4(x, axis):
    axis = -1 if x.ndim >= 4 else axis
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)
