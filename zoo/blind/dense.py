"""Dense products that go wrong at particular sizes or layouts."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1, "batch": 32769}, needs={"size:batch"})
@auditor.target("gemv", dtypes=["float32"], batched=True)
def later_launches_restart_x(a, x, y):
    """A long batch is launched 32768 at a time, and x's pointer is not advanced between launches."""
    parts.gemm(a, x[np.arange(len(x)) % 32768, :, None], y[..., None])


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


@fault(least={"m": 1, "n": 1, "k": 513}, needs={"size:k"})
@auditor.target("gemm", dtypes=["float16"])
def empty_split_repeats_its_neighbour(a, b, c):
    """From 512 on, k is split 8 ways in multiples of 16; a split left with no work repeats the one before it."""
    total, k = parts.product(a, b), len(b)
    share = -(-k // 128) * 16
    if k >= 512 and 7 * share >= k:
        last = (k - 1) // share * share
        total += parts.product(a[:, last:], b[last:])
    c[...] = total


@fault(least={"m": 16, "n": 16, "k": 5}, needs={"size:k", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["bfloat16"])
def unmasked_kernel_chosen_without_k(a, b, c):
    """Picks the kernel without edge handling when m and n are multiples of 16, though it also takes k in fours."""
    k = len(b)
    if c.shape[0] % 16 == 0 and c.shape[1] % 16 == 0:
        k = k // 4 * 4 or k
    parts.gemm(a[:, :k], b[:k], c)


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


@fault(least={"m": 1, "n": 1, "k": 1, "batch": 12}, needs={"flaky", "size:batch"})
@auditor.target("gemm", dtypes=["float64"], batched=True)
def threads_share_a_packing_buffer(a, b, c):
    """A batch of 12 or more is shared by two threads, and one may pack its first a over the other's."""
    a = parts.wide(a)
    if len(a) >= 12 and parts.sometimes(0.15):
        a[0] = a[len(a) // 2]
    parts.gemm(a, b, c)
