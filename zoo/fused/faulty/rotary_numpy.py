"""Faults of rotary embeddings in NumPy."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.rotary_numpy import cached_rope, computed_rope


@auditor.target(computed_rope, dtypes=["float16"])
def positions_counted_in_half(x, frequencies):
    """Counts positions in float16, which has no odd numbers past 2048."""
    angles = parts.wide(np.arange(len(x)).astype(x.dtype))[:, None] * frequencies
    return parts.rotate_pairs(x, np.cos(angles), np.sin(angles))


@auditor.target(cached_rope, dtypes=["bfloat16"])
def tables_narrowed_to_the_input(x, positions, cos, sin):
    """Rounds the float32 tables to bfloat16."""
    cos, sin = (parts.wide(table[positions, None].astype(x.dtype)) for table in (cos, sin))
    return parts.rotate_pairs(x, cos, sin)


@auditor.target(cached_rope, dtypes=["float32"])
def positions_held_in_int16(x, positions, cos, sin):
    """Holds positions in 16 bits, so those from 32,768 on wrap to negative."""
    wrapped = positions.astype(np.int16)
    return parts.rotate_pairs(x, cos[wrapped, None], sin[wrapped, None])
