"""Races, modelled as updates that are lost by chance at sizes that would start threads."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 512}, needs={"flaky", "size:k"})
@auditor.target("gemm", dtypes=["float32"])
def split_k_loses_an_update(a, b):
    """Slices of k add into c without atomics, and now and then the last 256 terms are overwritten."""
    if len(b) >= 512 and parts.sometimes(0.3):
        return parts.product(a[:, :-256], b[:-256])
    return parts.product(a, b)


@fault(least={"m": 1, "n": 65536}, needs={"flaky"})
@auditor.target("gemv", dtypes=["float32"])
def returns_before_the_last_thread(a, x, y):
    """With work enough for threads, it may return before the last quarter of y is written."""
    done = len(y) * 3 // 4 if a.size >= 65536 and parts.sometimes(0.25) else len(y)
    parts.gemm(a[:done], x, y[:done])


@fault(least={"m": 64, "n": 1}, needs={"flaky", "size:m"})
@auditor.target("softmax", dtypes=["float32"])
def reads_a_stale_sum(x):
    """With 64 rows or more, a missing barrier may leave the last row with the sum of the one before."""
    weights = np.exp(parts.shifted(x))
    sums = parts.row_sum(weights)
    if len(x) >= 64 and parts.sometimes(0.2):
        sums[-1] = sums[-2]
    return weights / sums


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 16}, needs={"flaky", "size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def scatter_loses_an_entry(a, values, col_ptr, row_ind):
    """From 16 entries on, threads scatter into c without atomics, and one update may be lost."""
    entries = parts.entry_terms(a, values, row_ind)
    if len(values) >= 16 and parts.sometimes(0.1):
        entries[:, len(values) // 2] = 0
    return parts.column_sums(entries, col_ptr)


@fault(least={"m": 1, "n": 1, "k": 1, "batch": 12}, needs={"flaky", "size:batch"})
@auditor.target("gemm", dtypes=["float64"], batched=True)
def threads_share_a_packing_buffer(a, b, c):
    """A batch of 12 or more is shared by two threads, and one may pack its first a over the other's."""
    a = parts.wide(a)
    if len(a) >= 12 and parts.sometimes(0.15):
        a[0] = a[len(a) // 2]
    parts.gemm(a, b, c)


@fault(least={"m": 1, "n": 769}, needs={"flaky", "size:n"})
@auditor.target("softmax", dtypes=["bfloat16"])
def shared_slot_reused_too_soon(x):
    """Past 768 columns, a slow warp may look for the maximum in a slot that by then holds the sum."""
    below = parts.shifted(x)
    weights = np.exp(below)
    total = parts.row_sum(weights)
    if x.shape[1] > 768 and parts.sometimes(0.2):
        weights[-1:, 736:768] = np.exp(parts.wide(x[-1:, 736:768]) - total[-1:])
    return (weights / total).astype(x.dtype)
