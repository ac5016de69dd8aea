"""Choosing and scattering, in other forms."""

import numpy as np

import auditor
from zoo.fused import parts_numpy as parts
from zoo.fused.references.selection_numpy import greedy_token, keep_top_k, scatter_add


@auditor.target(greedy_token, dtypes=["float32", "float16", "float64"])
def least_index_of_the_maximum(logits):
    """Finds the maximum, then the least index that holds it or a NaN."""
    h = parts.wide(logits)
    winners = (h == h.max(-1, keepdims=True)) | np.isnan(h)
    return np.where(winners, np.arange(h.shape[1]), h.shape[1]).min(-1)


@auditor.target(keep_top_k, dtypes=["float32", "bfloat16"])
def threshold_from_tile_finalists(logits, k):
    """Finds the k-th highest among the k highest of each tile of 128."""
    h, k = parts.wide(logits), min(k, logits.shape[1])
    finalists = np.sort(parts.split(h, 128, -np.inf), -1)[..., -k:].reshape(len(h), -1)
    return np.where(h < np.partition(finalists, -k, -1)[:, -k, None], -np.inf, h).astype(logits.dtype)


@auditor.target(scatter_add, dtypes=["float32", "float16"])
def sorted_runs_summed_once(base, updates, index):
    """Sorts the updates by slot, and adds each run's float64 sum to the base."""
    order = np.argsort(index, kind="stable")
    slots, firsts = np.unique(index[order], return_index=True)
    total = base.astype(np.float64)
    total[slots] += np.add.reduceat(updates[order].astype(np.float64), firsts)
    return total.astype(base.dtype)
