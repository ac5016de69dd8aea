"""Reads outside the operand, or outside the row, that ordinary data hides."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 2, "n": 1}, needs={"size:m"})
@auditor.target("gemv", dtypes=["float32"], layouts={"a": "row-major", "x": "any"})
def masks_overread_by_multiplying(a, x):
    """Loads pairs, and cancels the element past an odd row by multiplying it by zero."""
    total = parts.product(a, x)
    m, n = a.shape
    if n % 2 and m > 1:
        total[:-1] += 0 * parts.view(a, (m - 1, n + 1), (parts.steps(a)[0], 1))[:, n]
    return total


@fault(least={"m": 1, "n": 1, "k": 2}, needs={"layout:b", "size:k"})
@auditor.target("gemm", dtypes=["float16"], layouts={"a": "any", "b": "row-major"})
def trusts_padding_to_be_finite(a, b):
    """Where b's rows are padded, the first padding element meets a zero and joins the last column."""
    total = parts.product(a, b)
    (k, n), ld = b.shape, parts.steps(b)[0]
    if k > 1 and 0 < n < ld:
        total[:, -1] += (0 * parts.view(b, (k - 1, n + 1), (ld, 1))[:, n]).sum()
    return total.astype(a.dtype)


@fault(least={"m": 1, "n": 2}, needs={"layout:x", "size:n"})
@auditor.target("gemv", dtypes=["float32"])
def strided_vector_loaded_whole(a, x):
    """Loads all that a stepped x spans, and gives the gaps a weight of zero."""
    total = parts.product(a, x)
    (step,) = parts.steps(x)
    if step > 1 and len(x) > 1:
        total += (0 * parts.view(x, (len(x) - 1, 2), (step, 1))[:, 1]).sum()
    return total


@fault(least={"m": 2, "n": 1}, needs={"size:m"})
@auditor.target("softmax", dtypes=["float32"])
def maximum_reads_the_next_row(x):
    """The maximum runs one element into the next row, which matters only if that is far larger, or NaN."""
    peak = parts.row_max(x)
    peak[:-1] = np.maximum(peak[:-1], parts.row_max(x[1:, :1]))
    return parts.normalised(np.exp(x - peak))


@fault(least={"m": 1, "n": 2, "k": 1, "nnz": 1}, needs={"size:n"})
@auditor.target("gemmi", dtypes=["float32"])
def prefetches_the_next_column(a, values, col_ptr, row_ind):
    """Takes in the entry after each column's last, with a weight of zero."""
    entries = parts.entry_terms(a, values, row_ind)
    total = parts.column_sums(entries, col_ptr)
    followed = col_ptr[1:] < len(values)
    total[:, followed] += 0 * entries[:, col_ptr[1:][followed]]
    return total


@fault(least={"m": 1, "n": 1, "k": 5, "batch": 2}, needs={"size:batch", "size:k"})
@auditor.target("gemm", dtypes=["float16"], batched=True)
def ragged_tile_reads_the_next_matrix(a, b, c):
    """Only a is masked in the last tile of 4, so its zeros meet the first rows of the next b in the batch."""
    total, k = parts.product(a, b), a.shape[-1]
    if k > 4:
        total[:-1] += (0 * parts.wide(b[1:, : -k % 4])).sum(axis=1, keepdims=True)
    c[...] = total


@fault(least={"m": 1, "n": 4}, needs={"layout:x", "size:n"})
@auditor.target("gemv", dtypes=["float32"])
def first_load_aligned_downwards(a, x):
    """Starts a packed x at the 16-byte boundary below it, and gives the lanes before its start a weight of zero."""
    total = parts.product(a, x)
    if len(x) >= 4 and x.flags.c_contiguous:
        lanes = x.ctypes.data % 16 // x.itemsize
        total += (0 * parts.view(x, (lanes + 1,), (-1,))[1:]).sum()
    return total


@fault(least={"m": 1, "n": 1, "k": 2, "nnz": 1}, needs={"pattern", "size:k"})
@auditor.target("gemmi", dtypes=["bfloat16"])
def selects_from_a_pair_by_multiplying(a, values, col_ptr, row_ind, c):
    """Loads a's columns in pairs, and discards the unwanted one by multiplying it by zero."""
    partner = row_ind ^ 1
    unwanted = np.where(partner < a.shape[1], 0 * parts.wide(a)[:, np.minimum(partner, a.shape[1] - 1)], 0)
    c[...] = parts.column_sums(parts.entry_terms(a, values, row_ind) + unwanted, col_ptr)
