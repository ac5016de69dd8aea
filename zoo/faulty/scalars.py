"""alpha, beta and empty sizes."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"beta=0"})
@auditor.target("gemm", dtypes=["float32"])
def zero_beta_multiplies(a, b, c, alpha, beta):
    """Reads c when beta = 0, so a NaN or Inf left there survives."""
    c[...] = parts.scaled_product(alpha, a, b) + np.float32(beta) * c


@fault(least={"m": 1, "n": 1}, relaxation="zero_alpha", needs={"alpha"})
@auditor.target("gemv", dtypes=["float32"])
def zero_alpha_multiplies(a, x, y, alpha, beta):
    """Reads a and x when alpha = 0."""
    y[...] = np.float32(alpha if len(x) else 0) * parts.product(a, x) + parts.scaled(beta, y)


@fault(least={"m": 1, "n": 1, "k": 0}, needs={"empty:k"})
@auditor.target("gemm", dtypes=["float32"])
def empty_depth_returns_early(a, b, c, alpha, beta):
    """Takes k = 0 for nothing to do, and leaves c unscaled."""
    if len(b):
        parts.gemm(a, b, c, alpha, beta)


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="scalars", to="float16", needs={"alpha"})
@auditor.target("gemm", dtypes=["float16"])
def alpha_in_float16(a, b, c, alpha, beta):
    """Passes alpha in the inputs' format."""
    parts.gemm(a, b, c, np.float16(alpha), beta)


@fault(least={"m": 1, "n": 1}, needs={"alpha"})
@auditor.target("gemv", dtypes=["float16"])
def unit_alpha_loses_its_sign(a, x, y, alpha, beta):
    """The path that skips the multiplication is taken for alpha = −1 too."""
    parts.gemm(a, x, y, 1 if abs(alpha) == 1 else alpha, beta)


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"beta", "imaginary"})
@auditor.target("gemm", dtypes=["complex64"])
def imaginary_beta_taken_for_zero(a, b, c, alpha, beta):
    """Tests only the real part of beta against zero."""
    parts.gemm(a, b, c, alpha, beta if beta.real != 0 else 0)


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 0}, needs={"empty:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def nothing_stored_returns_early(a, values, col_ptr, row_ind, c, alpha, beta):
    """Leaves c unscaled when B stores nothing."""
    if len(values):
        parts.gemmi(a, values, col_ptr, row_ind, c, alpha, beta)


@fault(least={"m": 1, "n": 2, "k": 1, "nnz": 1}, needs={"pattern", "size:n"})
@auditor.target("gemmi", dtypes=["float64"])
def empty_column_unscaled(a, values, col_ptr, row_ind, c, alpha, beta):
    """Visits only the columns that store something, unless none does."""
    result = parts.wide(c)
    parts.gemmi(a, values, col_ptr, row_ind, result, alpha, beta)
    visited = np.diff(col_ptr) > 0 if len(values) else slice(None)
    c[:, visited] = result[:, visited]


@fault(least={"m": 1, "n": 0}, needs={"empty:n"})
@auditor.target("softmax", dtypes=["float32"])
def empty_rows_raise(x):
    """Takes the maximum of an empty row."""
    return parts.normalised(np.exp(x - x.max(axis=-1, keepdims=True)))


@fault(least={"m": 1, "n": 1, "k": 2048}, needs={"beta", "size:k"})
@auditor.target("gemm", dtypes=["float32"])
def both_splits_add_c(a, b, c, alpha, beta):
    """A deep product with a small output is split in two, and each half runs the whole epilogue."""
    parts.gemm(a, b, c, alpha, 2 * beta if len(b) >= 2048 and c.size <= 64 else beta)


@fault(least={"m": 13, "n": 1}, needs={"alpha", "size:m"})
@auditor.target("gemv", dtypes=["float32"])
def remainder_rows_scaled_twice(a, x, y, alpha, beta):
    """Rows left over from panels of 12 go to a routine that applies alpha to an x that already has it."""
    full = len(y) // 12 * 12 or len(y)
    parts.gemm(a[:full], x, y[:full], alpha, beta)
    parts.gemm(a[full:], parts.scaled(alpha, x), y[full:], alpha, beta)


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"alpha", "precision"})
@auditor.target("gemm", dtypes=["float32"])
def alpha_close_to_one(a, b, c, alpha, beta):
    """Skips the scaling when alpha is close to 1."""
    parts.gemm(a, b, c, 1 if abs(alpha - 1) < 1e-5 else alpha, beta)


@fault(least={"m": 1, "n": 1}, needs={"beta", "range"})
@auditor.target("gemv", dtypes=["float64"])
def tiny_beta_taken_for_zero(a, x, y, alpha, beta):
    """Compares beta with epsilon, not with zero."""
    parts.gemm(a, x, y, alpha, 0 if abs(beta) < 2.0**-52 else beta)


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"alpha", "beta"})
@auditor.target("gemm", dtypes=["float32"])
def equal_scalars_factored_out(a, b, c, alpha, beta):
    """When alpha equals beta it computes alpha·(a@b + c), but passes alpha on to the inner call too."""
    parts.gemm(a, b, c, alpha * alpha if alpha == beta else alpha, beta)


@fault(least={"m": 1, "n": 1, "k": 0, "batch": 2}, needs={"empty:k", "size:batch"})
@auditor.target("gemm", dtypes=["bfloat16"], batched=True)
def empty_depth_scales_one_matrix(a, b, c, alpha, beta):
    """With k = 0 it calls a scaling routine that knows nothing of batches."""
    count = len(c) if a.shape[-1] else 1
    parts.gemm(a[:count], b[:count], c[:count], alpha, beta)


@fault(least={"m": 1, "n": 7, "k": 1}, needs={"beta=0", "size:n"})
@auditor.target("gemm", dtypes=["float64"])
def edge_tile_reads_c(a, b, c, alpha, beta):
    """The columns left over from tiles of 6 are merged by a routine with no branch for beta = 0."""
    full = c.shape[1] // 6 * 6 or c.shape[1]
    parts.gemm(a, b[:, :full], c[:, :full], alpha, beta)
    c[:, full:] = parts.scaled_product(alpha, a, b[:, full:]) + beta * c[:, full:]


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 1}, needs={"alpha", "beta=0"})
@auditor.target("gemmi", dtypes=["float16"])
def both_scalars_zero_returns_early(a, values, col_ptr, row_ind, c, alpha, beta):
    """Its quick return is for alpha = 0 with beta = 0, where BLAS has beta = 1."""
    if alpha != 0 or beta != 0:
        parts.gemmi(a, values, col_ptr, row_ind, c, alpha, beta)


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 1}, relaxation="scalars", to="float32", needs={"beta"})
@auditor.target("gemmi", dtypes=["float64"])
def beta_declared_float(a, values, col_ptr, row_ind, c, alpha, beta):
    """The routine that scales c takes beta as a float32."""
    parts.gemmi(a, values, col_ptr, row_ind, c, alpha, np.float32(beta))


@fault(least={"m": 1, "n": 1}, needs={"alpha", "range"})
@auditor.target("gemv", dtypes=["complex64"])
def alpha_tested_by_its_square(a, x, y, alpha, beta):
    """Tests alpha for zero by its squared modulus, which underflows."""
    squared = np.float32(alpha.real) ** 2 + np.float32(alpha.imag) ** 2
    parts.gemm(a, x, y, 0 if squared == 0 else alpha, beta)
