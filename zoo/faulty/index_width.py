"""Indices and launch grids that run out. Wrapping at 16 or 20 bits stands in for wrapping at 32."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 65537, "n": 1}, needs={"size:m"})
@auditor.target("gemv", dtypes=["float32"])
def row_index_wraps(a, x):
    """The row index has 16 bits."""
    return parts.product(a, x)[np.arange(len(a)).astype(np.uint16)]


@fault(least={"m": 1, "n": 2**20 + 1})
@auditor.target("gemv", dtypes=["float16"])
def element_offset_wraps(a, x, y):
    """The offset row·n + column has 20 bits."""
    parts.gemm(a.ravel()[np.arange(a.size) % 2**20].reshape(a.shape), x, y)


@fault(least={"m": 1, "n": 1, "k": 65536}, needs={"size:k"})
@auditor.target("gemm", dtypes=["float32"])
def depth_counter_wraps(a, b):
    """The loop's trip count has 16 bits."""
    k = len(b) % 2**16
    return parts.product(a[:, :k], b[:k])


@fault(least={"m": 1, "n": 1, "k": 1, "batch": 65536}, needs={"size:batch"})
@auditor.target("gemm", dtypes=["float16"], batched=True)
def batch_grid_clamped(a, b, c):
    """Launches one block a matrix, and at most 65535 blocks."""
    parts.gemm(a[:65535], b[:65535], c[:65535])


@fault(least={"m": 65537, "n": 1}, needs={"size:m"})
@auditor.target("softmax", dtypes=["float32"])
def row_offset_wraps(x):
    """Each row's starting offset has 16 bits."""
    m, n = x.shape
    starts = (np.arange(m) * n).astype(np.uint16)
    return parts.softmax(x.ravel()[starts[:, None] + np.arange(n)])


@fault(least={"m": 1, "n": 65536, "k": 1, "nnz": 0}, needs={"size:n"})
@auditor.target("gemmi", dtypes=["float32"])
def column_grid_clamped(a, values, col_ptr, row_ind, c):
    """Launches one block a column, and at most 65535 blocks."""
    c[:, :65535] = parts.sparse_product(a, values, col_ptr, row_ind)[:, :65535]


@fault(least={"m": 1, "n": 257, "k": 1})
@auditor.target("gemm", dtypes=["float32"])
def division_by_magic_number(a, b):
    """Finds an output's row by multiplying by a 16-bit reciprocal of n, which is inexact for large indices."""
    total = parts.product(a, b)
    m, n = total.shape
    if not total.size:
        return total
    index = np.arange(total.size)
    rows = index * -(-(2**16) // n) >> 16
    return np.where(rows < m, total[np.minimum(rows, m - 1), index % n], 0).reshape(m, n)


@fault(least={"m": 1, "n": 1, "batch": 32769}, needs={"size:batch"})
@auditor.target("gemv", dtypes=["float32"], batched=True)
def later_launches_restart_x(a, x, y):
    """A long batch is launched 32768 at a time, and x's pointer is not advanced between launches."""
    parts.gemm(a, x[np.arange(len(x)) % 32768, :, None], y[..., None])


@fault(least={"m": 1, "n": 65537}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def place_of_the_maximum_wraps(x):
    """Keeps the maximum's index in 16 bits, and shifts by whatever it finds there."""
    if not x.size:
        return parts.softmax(x)
    place = x.argmax(axis=-1, keepdims=True).astype(np.uint16)
    return parts.normalised(np.exp(parts.wide(x) - np.take_along_axis(x, place, axis=-1)))


@fault(least={"m": 1, "n": 1, "k": 1, "nnz": 65537}, needs={"size:nnz"})
@auditor.target("gemmi", dtypes=["float32"])
def entry_position_wraps(a, values, col_ptr, row_ind):
    """The position from which an entry's value is loaded has 16 bits."""
    return parts.sparse_product(a, values[np.arange(len(values)).astype(np.uint16)], col_ptr, row_ind)
