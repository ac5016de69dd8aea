"""cuSPARSE. CUDA no longer has a gemmi routine, so this is SpMM on the transposed problem."""

from contextlib import ExitStack
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from auditor.errors import Unsupported
from auditor.targets.builtin.nvidia import DATA_TYPES, library
from auditor.targets.declare import target

PACKAGES = ("numba_cuda",)
NEEDS_GPU = True

_INDEX_32I, _BASE_ZERO, _ORDER_ROW, _NON_TRANSPOSE, _ALG_DEFAULT = 2, 0, 2, 0, 0


@target(
    "gemmi", dtypes=["float64", "float32"], other_dtypes=["complex64", "complex128"], arrays="numba", scalars="both"
)
def gemmi(
    m: int, n: int, k: int, nnz: int,
    alpha: Any, a: Any, lda: int, values: Any, col_ptr: Any, row_ind: Any, beta: Any, c: Any, ldc: int,
) -> None:  # fmt: skip
    """cᵀ = alpha·Bᵀ@aᵀ + beta·cᵀ. B in CSC is Bᵀ in CSR, and a matrix by columns is its transpose by rows."""
    from auditor.kernels.device import cuda

    cusparse, kind = library("cusparse"), DATA_TYPES[a.dtype.name]
    if nnz > 1:
        columns = np.repeat(np.arange(n), np.diff(col_ptr.copy_to_host()[: n + 1]))
        if len(np.unique(columns * k + row_ind.copy_to_host()[:nnz])) < nnz:
            raise Unsupported("cuSPARSE's documentation excludes an entry that is stored twice")
    cusparse.expect_scalars_like(alpha)
    with ExitStack() as stack:

        def matrix(create: str, destroy: str, sizes: tuple[int, ...], *arguments: Any) -> c_void_p:
            cusparse.call(create, byref(descriptor := c_void_p()), *map(c_int64, sizes), *arguments)
            stack.callback(cusparse.call, destroy, descriptor)
            return descriptor

        indexing = _INDEX_32I, _INDEX_32I, _BASE_ZERO
        sparse = matrix("CreateCsr", "DestroySpMat", (n, k, nnz), col_ptr, row_ind, values, *indexing, kind)
        dense = matrix("CreateDnMat", "DestroyDnMat", (k, m, lda), a, kind, _ORDER_ROW)
        output = matrix("CreateDnMat", "DestroyDnMat", (n, m, ldc), c, kind, _ORDER_ROW)
        product = (
            cusparse.handle,
            _NON_TRANSPOSE,
            _NON_TRANSPOSE,
            alpha,
            sparse,
            dense,
            beta,
            output,
            kind,
            _ALG_DEFAULT,
        )
        cusparse.call("SpMM_bufferSize", *product, byref(size := c_size_t()))
        workspace = cuda.device_array(max(size.value, 1), "uint8")
        cusparse.call("SpMM", *product, workspace)
        cuda.synchronize()  # the workspace must outlive the kernel
