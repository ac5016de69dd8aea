"""A stride or a layout ignored."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 2, "n": 1, "k": 1}, needs={"layout:a", "size:m"})
@auditor.target("gemm", dtypes=["float32"], layouts="row-major")
def assumes_packed_rows(a, b):
    """Takes k for a's leading dimension."""
    return parts.product(parts.view(a, a.shape, (a.shape[1], 1)), b)


@fault(least={"m": 1, "n": 2}, needs={"layout:x", "size:n"})
@auditor.target("gemv", dtypes=["float32"])
def reversed_vector_read_forwards(a, x):
    """Walks x from its lowest address, whatever the sign of its stride."""
    return parts.product(a, x[::-1] if x.strides[0] < 0 else x)


@fault(least={"m": 2, "n": 2, "k": 1}, needs={"layout:c", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["float16"])
def dense_output_taken_for_row_major(a, b, c):
    """Any output without gaps is written row by row, even a column-major one."""
    total = parts.product(a, b)
    if c.flags.f_contiguous and not c.flags.c_contiguous:
        c.T[...] = total.reshape(c.T.shape)
    else:
        c[...] = total


@fault(least={"m": 2, "n": 2}, needs={"layout:x", "size:m", "size:n"})
@auditor.target("softmax", dtypes=["float32"], layouts="blas")
def normalises_in_memory_order(x):
    """Packs x in memory order, so the rows of a column-major input are mixed."""
    return parts.softmax(x.ravel(order="K").reshape(x.shape))


@fault(least={"m": 1, "n": 1, "k": 1, "batch": 2}, needs={"layout:b", "size:batch"})
@auditor.target("gemm", dtypes=["float32"], batched=True)
def broadcast_b_freezes_a(a, b, c):
    """When b is broadcast over the batch, a's pointer stops advancing too."""
    parts.gemm(a[:1] if b.strides[0] == 0 else a, b, c)


@fault(least={"m": 1, "n": 2}, needs={"layout:a", "size:n"})
@auditor.target("gemv", dtypes=["float64"], layouts={"a": "column-major", "x": "any"})
def single_row_taken_for_packed(a, x):
    """One row goes to a dot product with increment 1, though its elements are lda apart."""
    return parts.product(parts.view(a, a.shape, (1, 1)) if len(a) == 1 else a, x)


@fault(least={"m": 1, "n": 2, "k": 1, "nnz": 0}, needs={"alpha", "layout:c", "size:n"})
@auditor.target("gemmi", dtypes=["float32"], layouts={"a": "column-major", "c": "column-major"})
def scaling_path_ignores_ldc(a, values, col_ptr, row_ind, c, alpha, beta):
    """With alpha = 0, scales c as m·n packed elements."""
    if alpha == 0:
        c = parts.view(c, c.shape, (1, len(c)))
    parts.gemmi(a, values, col_ptr, row_ind, c, alpha, beta)


@fault(least={"m": 2, "n": 1024}, needs={"size:m", "size:n"})
@auditor.target("gemv", dtypes=["float32"], layouts="contiguous")
def page_stride_copy_is_skewed(a, x):
    """Rows a whole number of pages apart are repacked against cache aliasing, and read back one element off."""
    if a.size and a.shape[1] % 1024 == 0:
        a = np.vstack([a[:1], np.roll(a[1:], 1, axis=1)])
    return parts.product(a, x)
