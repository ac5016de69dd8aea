"""Losses in NumPy, in other forms."""

import math

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.parts import LOG2_E
from zoo.fused.references.losses_numpy import huber_loss, log_softmax


@auditor.target(log_softmax, dtypes=["float32", "bfloat16", "float64"])
def log_softmax_in_base_two(x):
    """Uses exp2 and log2, and sums from the far end."""
    shifted = parts.wide(x) - parts.wide(x).max(-1, keepdims=True)
    total = np.exp2(shifted * LOG2_E)[:, ::-1].sum(-1, keepdims=True)
    return (shifted - np.log2(total) * math.log(2)).astype(x.dtype)


@auditor.target(huber_loss, dtypes=["float32", "float16"])
def huber_without_a_branch(predicted, wanted, delta):
    """Both pieces are c · (e − c / 2), with c the error capped at delta."""
    error = np.abs(parts.wide(predicted) - parts.wide(wanted))
    capped = np.minimum(error, delta)
    return (capped * (error - 0.5 * capped)).mean(-1)
