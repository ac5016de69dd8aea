"""Misreadings of BLAS's arguments."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 2, "n": 1}, needs={"layout:y", "size:m"})
@auditor.target("gemv", dtypes=["float32"])
def negative_incy_walks_forwards(transa, m, n, alpha, a, lda, x, incx, beta, y, incy):
    """Takes the magnitude of incy."""
    parts.blas_gemv(transa, m, n, alpha, a, lda, x, incx, beta, y, abs(incy))


@fault(least={"m": 1, "n": 1, "k": 2}, needs={"layout:b", "size:k"})
@auditor.target("gemm", dtypes=["float32"])
def transposed_b_ignores_ldb(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    """Takes a transposed b to be packed."""
    parts.blas_gemm(transa, transb, m, n, k, alpha, a, lda, b, ldb if transb == "N" else n, beta, c, ldc)


@fault(least={"m": 1, "n": 1, "k": 1, "batch": 2}, needs={"layout:a", "size:batch"})
@auditor.target("gemm", dtypes=["float16"])
def gap_between_matrices_ignored(m, n, k, a, lda, stride_a, b, ldb, stride_b, c, ldc, stride_c, batch_count):
    """Steps through a's batch by at most lda·k."""
    parts.gemm(
        parts.matrices(a, m, k, lda, min(stride_a, lda * k), batch_count),
        parts.matrices(b, k, n, ldb, stride_b, batch_count),
        parts.matrices(c, m, n, ldc, stride_c, batch_count),
    )


@fault(least={"m": 1, "n": 1, "k": 1}, needs={"imaginary", "layout:a"})
@auditor.target("gemm", dtypes=["complex64"])
def conjugate_taken_for_transpose(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    """Treats transa = "C" as "T"."""
    parts.blas_gemm(transa.replace("C", "T"), transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)


@fault(least={"m": 2, "n": 1}, needs={"layout:a", "size:m"})
@auditor.target("gemv", dtypes=["float64"])
def transposed_scales_too_little_of_y(transa, m, n, alpha, a, lda, x, incx, beta, y, incy):
    """Applies beta to the first m elements of y, even where the transpose makes y longer."""
    if m and n:
        result = parts.vector(y, m if transa == "N" else n, incy)
        result[:m] = parts.scaled(beta, result[:m])
        parts.blas_gemv(transa, m, n, alpha, a, lda, x, incx, 1, y, incy)


@fault(least={"m": 1, "n": 1}, needs={"alpha", "imaginary", "layout:a"})
@auditor.target("gemv", dtypes=["complex64"])
def conjugates_alpha_too(transa, m, n, alpha, a, lda, x, incx, beta, y, incy):
    """Does the conjugate transpose by conjugating x and the result, and alpha is caught in between."""
    parts.blas_gemv(transa, m, n, alpha.conjugate() if transa == "C" else alpha, a, lda, x, incx, beta, y, incy)


@fault(least={"m": 1, "n": 2, "k": 1}, needs={"layout:a", "layout:b", "size:n"})
@auditor.target("gemm", dtypes=["float64"])
def both_transposed_reverses_pairs(transa, transb, m, n, k, a, lda, b, ldb, c, ldc):
    """The kernel for two transposes swaps the last two columns of an even c."""
    parts.blas_gemm(transa, transb, m, n, k, 1, a, lda, b, ldb, 0, c, ldc)
    if "N" not in (transa, transb) and n and n % 2 == 0:
        result = parts.matrix(c, m, n, ldc)
        result[:, [-2, -1]] = result[:, [-1, -2]]


@fault(least={"m": 1, "n": 65}, needs={"layout:x", "size:n"})
@auditor.target("gemv", dtypes=["float64"])
def panels_of_a_backward_vector(transa, m, n, alpha, a, lda, x, incx, beta, y, incy):
    """Steps through x in panels of 64 by |incx|, so a negative increment reverses each panel but not their order."""
    length = n if transa == "N" else m
    if incx < 0:
        index = np.arange(length)
        start = index // 64 * 64
        x, incx = parts.vector(x, length, -incx)[np.minimum(start + 64, length) - 1 - index % 64], 1
    parts.blas_gemv(transa, m, n, alpha, a, lda, x, incx, beta, y, incy)


@fault(least={"m": 1, "n": 1, "k": 1, "batch": 2}, needs={"layout:a", "layout:b", "size:batch"})
@auditor.target("gemm", dtypes=["float32"])
def batch_folded_into_columns(m, n, k, a, lda, stride_a, b, ldb, stride_b, c, ldc, stride_c, batch_count):
    """With one a for the whole batch, reads b as a single wide matrix, though there may be gaps between its parts."""
    parts.gemm(
        parts.matrices(a, m, k, lda, stride_a, batch_count),
        parts.matrices(b, k, n, ldb, stride_b if stride_a else min(stride_b, ldb * n), batch_count),
        parts.matrices(c, m, n, ldc, stride_c, batch_count),
    )


@fault(least={"m": 2, "n": 1, "k": 1}, needs={"imaginary", "layout:b", "size:m"})
@auditor.target("gemm", dtypes=["complex128"])
def forwarding_to_gemv_loses_a_conjugate(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    """A single column of several rows is forwarded to gemv, which cannot conjugate its vector."""
    if n == 1 and m > 1:
        transb = transb.replace("C", "T")
    parts.blas_gemm(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
