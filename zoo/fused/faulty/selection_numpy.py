"""Faults of choosing and scattering."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.selection_numpy import greedy_token, keep_top_k, route, scatter_add


@auditor.target(greedy_token, dtypes=["float16"])
def later_tile_wins_a_tie(logits):
    """Merges tiles of 256 with ≥, so the later of two equal maxima wins."""
    tiled = parts.split(parts.wide(logits), 256, -np.inf)
    peaks = tiled.max(-1)
    tile = np.where(np.isnan(peaks).any(-1), peaks.argmax(-1), peaks.shape[1] - 1 - peaks[:, ::-1].argmax(-1))
    return tile * 256 + tiled[np.arange(len(tiled)), tile].argmax(-1)


@auditor.target(route, dtypes=["float32"])
def experts_ranked_in_bfloat16(logits, k):
    """Packs the top 16 bits of a logit with its index to sort them, so close logits tie."""
    keys = (parts.wide(logits).view(np.uint32) & 0xFFFF0000).view(np.float32)
    experts = parts.best_first(keys, k)
    return parts.softmax(np.take_along_axis(logits, experts, -1)), experts


@auditor.target(route, dtypes=["bfloat16"])
def expert_ids_held_in_a_byte(logits, k):
    """Passes expert ids through 8 bits, so those from 256 on wrap."""
    h = parts.wide(logits)
    experts = parts.best_first(h, k)
    return parts.softmax(np.take_along_axis(h, experts, -1)), experts.astype(np.uint8).astype(np.int64)


@auditor.target(keep_top_k, dtypes=["float32"])
def ties_at_the_threshold_are_cut(logits, k):
    """Keeps exactly k logits, though all that equal the k-th should stay."""
    # Reversing an ascending sort ranks NaN highest, as the reference does.
    kept = np.argsort(logits, axis=-1, kind="stable")[:, ::-1][:, :k]
    out = np.where(np.isnan(logits), logits, -np.inf)
    np.put_along_axis(out, kept, np.take_along_axis(logits, kept, -1), -1)
    return out


@auditor.target(scatter_add, dtypes=["float16"])
def atomics_round_every_add(base, updates, index):
    """Adds with float16 atomics, so a slot is rounded after each of its updates."""
    total = base.copy()
    np.add.at(total, index, updates)
    return total
