"""Sparse products."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 65537}, needs={"size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def entry_position_wraps(a, values, col_ptr, row_ind):
    """The position from which an entry's value is loaded has 16 bits."""
    return parts.sparse_product(a, values[np.arange(len(values)).astype(np.uint16)], col_ptr, row_ind)


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 1}, needs={"alpha", "beta=0"})
@auditor.target("gemmi", dtypes=["float16"])
def both_scalars_zero_returns_early(a, values, col_ptr, row_ind, c, alpha, beta):
    """Its quick return is for alpha = 0 with beta = 0, where BLAS has beta = 1."""
    if alpha != 0 or beta != 0:
        parts.gemmi(a, values, col_ptr, row_ind, c, alpha, beta)


@fault(least={"m": 1, "n": 5, "k": 1, "nnz": 5}, needs={"pattern", "size:n", "size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def slots_sized_by_the_mean_column(a, values, col_ptr, row_ind):
    """Repacks the columns into slots of four times their mean length, and drops what does not fit."""
    width = 4 * -(-len(values) // max(len(col_ptr) - 1, 1))
    entries = parts.entry_terms(a, values, row_ind)
    return parts.column_sums(np.where(parts.entry_ranks(col_ptr) < width, entries, 0), col_ptr)


@fault(least={"m": 1, "n": 1, "k": 2, "nnz": 1}, needs={"pattern", "size:k"})
@auditor.target("gemmi", dtypes=["bfloat16"])
def selects_from_a_pair_by_multiplying(a, values, col_ptr, row_ind, c):
    """Loads a's columns in pairs, and discards the unwanted one by multiplying it by zero."""
    partner = row_ind ^ 1
    unwanted = np.where(partner < a.shape[1], 0 * parts.wide(a)[:, np.minimum(partner, a.shape[1] - 1)], 0)
    c[...] = parts.column_sums(parts.entry_terms(a, values, row_ind) + unwanted, col_ptr)


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 1}, relaxation="scalars", to="float32", needs={"beta"})
@auditor.target("gemmi", dtypes=["float64"])
def beta_declared_float(a, values, col_ptr, row_ind, c, alpha, beta):
    """The routine that scales c takes beta as a float32."""
    parts.gemmi(a, values, col_ptr, row_ind, c, alpha, np.float32(beta))
