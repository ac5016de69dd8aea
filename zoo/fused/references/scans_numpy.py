"""Scans in NumPy."""

import numpy as np

import auditor


@auditor.op("numpy", x="rows steps")
def prefix_sum(x):
    return np.cumsum(x.astype(np.float32), axis=-1).astype(x.dtype)


@auditor.op("numpy", x="rows steps", starts=auditor.Tensor("rows steps", dtype="bool"))
def segmented_sum(x, starts):
    total, totals = np.zeros(len(x), np.float32), []
    for step in range(x.shape[1]):
        total = np.where(starts[:, step], 0, total) + x[:, step].astype(np.float32)
        totals.append(total)
    return np.stack(totals, axis=1).astype(x.dtype)


@auditor.op("numpy", x="rows steps", decay=auditor.Tensor("rows steps", between=(0, 1)))
def gated_recurrence(x, decay):
    state, states = np.zeros(len(x), np.float32), []
    for step in range(x.shape[1]):
        state = decay[:, step].astype(np.float32) * state + x[:, step].astype(np.float32)
        states.append(state)
    return np.stack(states, axis=1).astype(x.dtype)
