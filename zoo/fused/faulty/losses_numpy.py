"""Faults of losses in NumPy."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.losses_numpy import huber_loss, log_softmax


@auditor.target(log_softmax, dtypes=["float32"])
def maximum_starts_at_zero(x):
    """The running maximum starts at 0, so a row far below 0 underflows."""
    shifted = parts.wide(x) - x.max(-1, keepdims=True, initial=0)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@auditor.target(log_softmax, dtypes=["bfloat16"])
def log_taken_after_the_softmax(x):
    """Takes the logarithm of the probabilities, which is −Inf where they underflow."""
    return np.log(parts.softmax(parts.wide(x))).astype(x.dtype)


@auditor.target(huber_loss, dtypes=["float32"])
def knee_fixed_at_one(predicted, wanted, delta):
    """Changes from the square to the line at 1, whatever delta is."""
    error = np.abs(parts.wide(predicted) - parts.wide(wanted))
    return np.where(error < 1, 0.5 * error * error, delta * (error - 0.5 * delta)).mean(-1)
