"""Rotary embeddings in NumPy, in other forms."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.rotary_numpy import cached_rope, computed_rope


@auditor.target(cached_rope, dtypes=["float32", "float16", "bfloat16"])
def pairs_as_complex_numbers(x, positions, cos, sin):
    """Multiplies each pair by cos + i·sin."""
    turns = np.ascontiguousarray(np.stack([cos[positions], sin[positions]], -1)).view(np.complex64)
    return (parts.wide(x).view(np.complex64) * turns[:, None, :, 0]).view(np.float32).astype(x.dtype)


@auditor.target(computed_rope, dtypes=["float32", "float16"])
def angles_reduced_in_float64(x, frequencies):
    """Forms the angles exactly, and takes whole turns out of them."""
    angles = np.arange(len(x))[:, None] * frequencies.astype(np.float64) % (2 * np.pi)
    return parts.rotate_pairs(x, np.cos(angles), np.sin(angles))
