"""Faults of blocked scans."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.scans_numpy import gated_recurrence, prefix_sum, segmented_sum

# The references loop over the steps in Python.
STEPS = {"steps": (1, 512)}


@auditor.target(prefix_sum, dtypes=["float16"])
def carry_read_back_from_the_output(x):
    """Each tile of 128 starts from the last output of the one before, already rounded to float16."""
    sums = np.cumsum(parts.split(parts.wide(x), 128), -1)
    for tile in range(1, sums.shape[1]):
        sums[:, tile] += sums[:, tile - 1, -1:].astype(x.dtype)
    return parts.join(sums, x.shape[1]).astype(x.dtype)


@auditor.target(prefix_sum, dtypes=["float32"])
def third_level_of_the_scan_is_missing(x):
    """Scans the totals of tiles of 64 in groups of 64, and carries nothing between those groups."""
    sums = np.cumsum(parts.split(parts.wide(x), 64), -1)
    carries = parts.join(parts.exclusive_sums(parts.split(sums[..., -1], 64)), sums.shape[1])
    return parts.join(sums + carries[..., None], x.shape[1])


@auditor.target(segmented_sum, dtypes=["float32"], limits=STEPS)
def segments_by_subtraction(x, starts):
    """Subtracts the running total at each start, so earlier segments leak their rounding into later ones."""
    sums = np.cumsum(parts.wide(x), -1)
    first = np.maximum.accumulate(np.where(starts, np.arange(x.shape[1]), 0), -1)
    return sums - np.take_along_axis(parts.pad_last(sums, 1, 0), first, -1)


@auditor.target(gated_recurrence, dtypes=["float32"], limits=STEPS)
def state_crosses_one_chunk_only(x, decay):
    """Hands on each chunk's own last state, without what came into that chunk of 32."""
    products, states = parts.scan_affine(parts.split(parts.wide(decay), 32), parts.split(parts.wide(x), 32))
    carries = parts.pad_last(states[:, :-1, -1], 1, 0)
    return parts.join(states + products * carries[..., None], x.shape[1])


@auditor.target(gated_recurrence, dtypes=["bfloat16"], limits=STEPS)
def decays_as_differences_of_logs(x, decay):
    """Takes products of decays from a running sum of logarithms, which is NaN after a decay of 0."""
    logs = np.cumsum(np.log(decay.astype(np.float64)), -1)
    # Wide logarithms leave the zero as the only fault.
    steps = np.exp(np.diff(logs, axis=-1, prepend=0)).astype(np.float32)
    return parts.scan_affine(steps, parts.wide(x))[1].astype(x.dtype)
