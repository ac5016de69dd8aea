"""Assumptions about a sparse operand's pattern that it need not meet."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 2}, needs={"pattern", "size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def duplicates_overwrite(a, values, col_ptr, row_ind):
    """Of neighbouring entries in the same place, only the last counts."""
    entries = parts.entry_terms(a, values, row_ind)
    repeated = (np.diff(row_ind) == 0) & (np.diff(parts.entry_columns(col_ptr)) == 0)
    entries[:, np.flatnonzero(repeated)] = 0
    return parts.column_sums(entries, col_ptr)


@fault(least={"m": 1, "n": 1, "k": 65, "nnz": 2}, needs={"pattern", "size:k", "size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def panels_assume_sorted_rows(a, values, col_ptr, row_ind):
    """Walks k in panels of 64 with one cursor a column, and misses entries that belong to an earlier panel."""
    panel = parts.entry_columns(col_ptr) * a.shape[1] + row_ind // 64
    entries = parts.entry_terms(a, values, row_ind)
    return parts.column_sums(np.where(panel == np.maximum.accumulate(panel), entries, 0), col_ptr)


@fault(least={"m": 1, "n": 1, "k": 2, "nnz": 2}, needs={"pattern", "size:k", "size:nnz"})
@auditor.target("gemmi", dtypes=["float64"])
def full_column_taken_for_dense(a, values, col_ptr, row_ind):
    """A column with k entries is taken to hold rows 0 to k − 1 in order."""
    full = np.diff(col_ptr)[parts.entry_columns(col_ptr)] == a.shape[1]
    return parts.sparse_product(a, values, col_ptr, np.where(full, parts.entry_ranks(col_ptr), row_ind))


@fault(least={"m": 1, "n": 3, "k": 1, "nnz": 2}, needs={"pattern", "size:n", "size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def cursor_advances_one_column(a, values, col_ptr, row_ind):
    """Moves to the next column with `if`, not `while`, so the entry after an inner empty column lands early."""
    starts = col_ptr.copy()
    inner = (col_ptr[1:-1] == col_ptr[:-2]) & (col_ptr[1:-1] > 0) & (col_ptr[2:] > col_ptr[1:-1])
    starts[1:-1] += inner
    return parts.sparse_product(a, values, starts, row_ind)


@fault(least={"m": 1, "n": 5, "k": 1, "nnz": 5}, needs={"pattern", "size:n", "size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def slots_sized_by_the_mean_column(a, values, col_ptr, row_ind):
    """Repacks the columns into slots of four times their mean length, and drops what does not fit."""
    width = 4 * -(-len(values) // max(len(col_ptr) - 1, 1))
    entries = parts.entry_terms(a, values, row_ind)
    return parts.column_sums(np.where(parts.entry_ranks(col_ptr) < width, entries, 0), col_ptr)
