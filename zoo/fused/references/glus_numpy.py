"""Gated activations in NumPy."""

import numpy as np

import auditor


@auditor.op("numpy", gate="rows n", up="rows n", limit=[7.0])
def clamped_swiglu(gate, up, limit):
    g = np.minimum(gate.astype(np.float32), limit)
    u = np.clip(up.astype(np.float32), -limit, limit)
    return (g / (1 + np.exp(-1.702 * g)) * (u + 1)).astype(gate.dtype)


@auditor.op("numpy", gate="rows n", up="rows n")
def softplus_glu(gate, up):
    return (np.logaddexp(gate.astype(np.float32), 0) * up.astype(np.float32)).astype(gate.dtype)
