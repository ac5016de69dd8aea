"""Gated activations in NumPy, in other forms."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.glus_numpy import clamped_swiglu, softplus_glu


@auditor.target(clamped_swiglu, dtypes=["float32", "bfloat16"])
def shifted_up_multiplied_out(gate, up, limit):
    """Computes a · u + a for a · (u + 1)."""
    g = np.minimum(parts.wide(gate), limit)
    active = g * parts.sigmoid(1.702 * g)
    return (active * np.clip(parts.wide(up), -limit, limit) + active).astype(gate.dtype)


@auditor.target(softplus_glu, dtypes=["float32", "float16"])
def softplus_is_linear_past_twenty(gate, up):
    """Returns the gate itself above 20, where the rest is far below half a unit of float32."""
    g = parts.wide(gate)
    return (np.where(g > 20, g, np.log1p(np.exp(np.minimum(g, 20)))) * parts.wide(up)).astype(gate.dtype)
