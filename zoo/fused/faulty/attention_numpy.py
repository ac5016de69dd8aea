"""Faults of windowed, cached and split attention."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.attention_numpy import decode_attention, merge_attention, window_attention


@auditor.target(window_attention, dtypes=["float16"], limits={"seq": (1, 1024)})
def window_loses_its_oldest_tile(q, k, v, window):
    """Starts the loop over tiles of 64 one key late, so a window that begins on a tile's last key loses it."""
    behind, index = parts.distances(len(q)), np.arange(len(q))
    first = (index[:, None] - window + 2) // 64 * 64
    return parts.attend(parts.scaled_scores(q, k), (behind >= 0) & (behind < window) & (index >= first), v)


@auditor.target(decode_attention, dtypes=["float16"])
def full_last_page_is_masked(q, k, v, lengths):
    """Takes length % 16 as the keys in the last page, so a later page that is exactly full counts as empty."""
    seen = np.where((lengths > 16) & (lengths % 16 == 0), lengths - 16, lengths)
    return parts.attend(parts.scaled_scores(q, k), np.arange(k.shape[1]) < seen[:, None, None], v)


@auditor.target(decode_attention, dtypes=["float32"])
def maximum_includes_stale_keys(q, k, v, lengths):
    """Masks after the exponential, so a high score past the length makes the live weights underflow."""
    scores = parts.scaled_scores(q, k)
    live = np.arange(k.shape[1]) < lengths[:, None, None]
    weights = np.where(live, np.exp(scores - scores.max(-1, keepdims=True)), 0)
    return weights / weights.sum(-1, keepdims=True) @ parts.wide(v)


@auditor.target(merge_attention, dtypes=["bfloat16"])
def merge_shifts_by_the_first_split(partial, lse):
    """Shifts by the first split's logsumexp, not by the largest."""
    weights = np.exp(lse - lse[0])
    return ((weights / weights.sum(0))[..., None] * parts.wide(partial)).sum(0).astype(partial.dtype)
