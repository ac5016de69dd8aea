"""Normalisation layers in NumPy."""

import numpy as np

import auditor


@auditor.op("numpy", x="rows hidden", weight="hidden", bias="hidden", eps=[1e-5, 1e-6])
def standard_norm(x, weight, bias, eps):
    h = x.astype(np.promote_types(x.dtype, np.float32))
    h = h - h.mean(-1, keepdims=True)
    return (h / np.sqrt((h * h).mean(-1, keepdims=True) + eps) * weight + bias).astype(x.dtype)


@auditor.op("numpy", x="samples channels")
def batch_statistics(x):
    h = x.astype(np.float32)
    return h.mean(0), h.var(0)


@auditor.op("numpy", x="rows hidden", eps=[1e-12, 1e-6])
def l2_normalise(x, eps):
    h = x.astype(np.float32)
    return (h / np.maximum(np.sqrt(np.sum(h**2, axis=-1, keepdims=True)), eps)).astype(x.dtype)
