"""Blocked and doubling scans.

A sum from the middle of a row can overflow where no prefix does, so each accumulator has more range than its input.
"""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.scans_numpy import gated_recurrence, prefix_sum, segmented_sum

# The references loop over the steps in Python.
STEPS = {"steps": (1, 512)}


def roomy(x):
    return x.astype(np.float32 if x.dtype == np.float16 else np.float64)


@auditor.target(prefix_sum, dtypes=["float32", "float16", "bfloat16"])
def scan_of_tile_totals(x):
    """Scans tiles of 64 apart, then adds the scan of their totals."""
    sums = np.cumsum(parts.split(roomy(x), 64), -1)
    return parts.join(sums + parts.exclusive_sums(sums[..., -1])[..., None], x.shape[1]).astype(x.dtype)


@auditor.target(segmented_sum, dtypes=["float32", "float16"], limits=STEPS)
def segments_by_doubling(x, starts):
    """Adds the sum from 1, 2, 4 … steps back, unless a start lies between."""
    return parts.scan_segments(roomy(x), starts).astype(x.dtype)


@auditor.target(gated_recurrence, dtypes=["float32", "float16"], limits=STEPS)
def recurrence_as_composed_maps(x, decay):
    """Composes the maps h → decay · h + x by doubling."""
    return parts.scan_affine(roomy(decay), roomy(x))[1].astype(x.dtype)
