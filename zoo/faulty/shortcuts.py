"""Shortcuts that are taken on too little evidence."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 3, "n": 3}, needs={"size:m", "size:n"})
@auditor.target("gemv", dtypes=["float32"])
def triangle_judged_by_one_diagonal(a, x):
    """Takes a square matrix for upper triangular if its first subdiagonal is zero."""
    if a.shape[0] == a.shape[1] and not np.diagonal(a, -1).any():
        a = np.triu(a)
    return parts.product(a, x)


@fault(least={"m": 1, "n": 1, "k": 2, "batch": 2}, needs={"size:batch", "size:k"})
@auditor.target("gemm", dtypes=["float16"], batched=True)
def packed_b_cached_by_first_row(a, b, c):
    """Reuses the first packed b for any matrix of the batch with the same first row."""
    same = (b[:, :1] == b[:1, :1]).all(axis=(1, 2))
    parts.gemm(a, np.where(same[:, None, None], b[:1], b), c)


@fault(least={"m": 1, "n": 2, "batch": 2}, needs={"size:batch", "size:n"})
@auditor.target("gemv", dtypes=["float32"], batched=True)
def square_batch_guessed_transposed(a, x):
    """Guesses x's batch axis from its shape, and guesses wrong when the batch equals n."""
    return parts.product(a, (x.T if x.shape[0] == x.shape[1] else x)[..., None])[..., 0]


@fault(least={"m": 2, "n": 1, "k": 1}, needs={"imaginary", "size:m"})
@auditor.target("gemm", dtypes=["complex64"])
def realness_judged_by_first_row(a, b):
    """Takes the cheaper real-by-complex path if a's first row is real."""
    return parts.product(a if a[:1].imag.any() else a.real.astype(a.dtype), b)


@fault(least={"m": 1, "n": 65}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def small_rescales_skipped(x):
    """Does not rescale the first 64 elements' sum when the maximum then rises by less than 0.01."""
    peak, early = parts.row_max(x), parts.row_max(x[:, :64])
    head = np.exp(x[:, :64] - np.where(peak - early < 0.01, early, peak))
    weights = np.exp(x - peak)
    return weights / (parts.row_sum(head) + parts.row_sum(weights[:, 64:]))


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float16"])
def negligible_terms_not_summed(x):
    """Leaves terms below 2^-14 out of the sum."""
    weights = np.exp(parts.shifted(x))
    return (weights / parts.row_sum(np.where(weights < 2.0**-14, 0, weights))).astype(x.dtype)


@fault(least={"m": 1, "n": 1}, needs={"nan"})
@auditor.target("softmax", dtypes=["bfloat16"])
def single_column_is_one(x):
    """Returns ones for rows of one element without reading them."""
    return np.ones(x.shape, x.dtype) if x.shape[1] == 1 else parts.softmax(x).astype(x.dtype)


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 3}, needs={"size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def uniform_values_judged_by_the_ends(a, values, col_ptr, row_ind):
    """Takes all values for equal if the first and the last are."""
    if len(values) and values[0] == values[-1]:
        values = np.full_like(values, values[0])
    return parts.sparse_product(a, values, col_ptr, row_ind)


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 1}, needs={"range"})
@auditor.target("gemmi", dtypes=["float32"])
def prunes_small_values(a, values, col_ptr, row_ind):
    """Treats stored values below 1e-12 as zero."""
    return parts.sparse_product(a, np.where(np.abs(values) < 1e-12, 0, values), col_ptr, row_ind)


@fault(least={"m": 1, "n": 33}, needs={"inf", "size:n"})
@auditor.target("softmax", dtypes=["float16"])
def stops_at_a_masked_block(x):
    """Takes every mask for causal, and stops at the first wholly masked block of 16 that follows a live one."""
    logits = parts.wide(x)
    masked = np.isneginf(parts.blocks(logits, 16, -np.inf)).all(axis=-1)
    stopped = np.logical_or.accumulate(masked & np.logical_or.accumulate(~masked, axis=-1), axis=-1)
    return parts.softmax(np.where(stopped[:, np.arange(x.shape[1]) // 16], -np.inf, logits)).astype(x.dtype)


@fault(least={"m": 1, "n": 2})
@auditor.target("softmax", dtypes=["float32"])
def negative_axis_taken_for_last(x, axis):
    """Takes any negative axis for −1."""
    return parts.softmax(x.T).T if axis == 0 else parts.softmax(x)


@fault(least={"m": 1, "n": 1, "k": 4}, relaxation="skip_zeros", needs={"size:k"})
@auditor.target("gemm", dtypes=["float32"])
def zero_panels_skipped(a, b):
    """Skips each full panel of four rows of b that is all zero, whatever a holds opposite it."""
    full = len(b) // 4
    live = np.ones(len(b), bool)
    live[: 4 * full] = np.repeat(b[: 4 * full].any(axis=1).reshape(full, 4).any(axis=1), 4)
    return parts.product(a[:, live], b[live])
