"""Losses and their pieces in NumPy."""

import numpy as np

import auditor


@auditor.op("numpy", x="rows vocab")
def log_softmax(x):
    h = x.astype(np.promote_types(x.dtype, np.float32))
    h = h - h.max(-1, keepdims=True)
    return (h - np.log(np.exp(h).sum(-1, keepdims=True))).astype(x.dtype)


@auditor.op("numpy", predicted="rows n", wanted="rows n", delta=[1.0, 0.5, 2.0])
def huber_loss(predicted, wanted, delta):
    error = np.abs(predicted.astype(np.float32) - wanted.astype(np.float32))
    return np.where(error < delta, 0.5 * error**2, delta * (error - 0.5 * delta)).mean(-1)
