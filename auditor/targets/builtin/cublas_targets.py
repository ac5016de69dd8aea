"""cuBLAS in its default math mode, in BLAS form and with both pointer modes."""

from ctypes import c_longlong
from typing import Any

from auditor.targets.builtin.nvidia import DATA_TYPES, library
from auditor.targets.declare import target

PACKAGES = ("numba_cuda",)
NEEDS_GPU = True

_BLAS: dict[str, Any] = {"arrays": "numba", "scalars": "both"}
_TYPED: dict[str, Any] = {"dtypes": ["float64", "float32"], "other_dtypes": ["complex64", "complex128"], **_BLAS}
_LETTERS = {"float32": "S", "float64": "D", "complex64": "C", "complex128": "Z"}
_OPERATIONS = {"N": 0, "T": 1, "C": 2}
_COMPUTE_32F, _COMPUTE_64F, _GEMM_DEFAULT = 68, 70, -1

Array = Any
Scalar = Any


def _call(routine: str, alpha: Scalar, *arguments: Any) -> None:
    cublas = library("cublas")
    cublas.expect_scalars_like(alpha)
    cublas.call(routine, cublas.handle, *arguments)


@target("gemm", **_TYPED)
def gemm(
    transa: str, transb: str, m: int, n: int, k: int,
    alpha: Scalar, a: Array, lda: int, b: Array, ldb: int, beta: Scalar, c: Array, ldc: int,
) -> None:  # fmt: skip
    problem = _OPERATIONS[transa], _OPERATIONS[transb], m, n, k
    _call(f"{_LETTERS[a.dtype.name]}gemm_v2", alpha, *problem, alpha, a, lda, b, ldb, beta, c, ldc)


@target(
    "gemm",
    dtypes=["float64", "float32", "float16", "bfloat16"]
    + [{"a": half, "b": half, "out": "float32"} for half in ("float16", "bfloat16")],
    other_dtypes=["complex64", "complex128"],
    **_BLAS,
)
def gemm_ex(
    transa: str, transb: str, m: int, n: int, k: int,
    alpha: Scalar, a: Array, lda: int, b: Array, ldb: int, beta: Scalar, c: Array, ldc: int, formats: dict[str, str],
) -> None:  # fmt: skip
    problem = _OPERATIONS[transa], _OPERATIONS[transb], m, n, k
    a_type, b_type, c_type = (DATA_TYPES[formats[name]] for name in ("a", "b", "out"))
    compute = _COMPUTE_64F if formats["a"] in ("float64", "complex128") else _COMPUTE_32F
    operands = alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc
    _call("GemmEx", alpha, *problem, *operands, compute, _GEMM_DEFAULT)


@target("gemv", **_TYPED)
def gemv_strided_batched(
    transa: str, m: int, n: int, alpha: Scalar, a: Array, lda: int, stride_a: int, x: Array, incx: int, stride_x: int,
    beta: Scalar, y: Array, incy: int, stride_y: int, batch_count: int,
) -> None:  # fmt: skip
    inputs = alpha, a, lda, c_longlong(stride_a), x, incx, c_longlong(stride_x)
    output = beta, y, incy, c_longlong(stride_y)
    routine = f"{_LETTERS[a.dtype.name]}gemvStridedBatched"
    _call(routine, alpha, _OPERATIONS[transa], m, n, *inputs, *output, batch_count)
