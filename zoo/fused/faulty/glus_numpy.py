"""Faults of gated activations in NumPy."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.glus_numpy import clamped_swiglu, softplus_glu


@auditor.target(clamped_swiglu, dtypes=["bfloat16"])
def gate_clamped_on_both_sides(gate, up, limit):
    """Clamps the gate from below too, though only up has a lower limit."""
    g, u = np.clip(parts.wide(gate), -limit, limit), np.clip(parts.wide(up), -limit, limit)
    return (g * parts.sigmoid(1.702 * g) * (u + 1)).astype(gate.dtype)


@auditor.target(softplus_glu, dtypes=["float32"])
def softplus_without_log1p(gate, up):
    """Takes log(1 + e) with a plain logarithm, which loses everything for very negative gates."""
    return (np.maximum(gate, 0) + np.log(1 + np.exp(-np.abs(gate)))) * up
