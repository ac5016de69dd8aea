"""Our own Numba CUDA kernels. The linear ones are in BLAS form, check their arguments and take both pointer modes."""

import importlib
from collections.abc import Callable
from typing import Any

from auditor.ops.functions import taking
from auditor.targets.declare import target
from oracles.formats import FORMATS

PACKAGES = ("numba_cuda",)

_REAL = ["float64", "float32", "float16", "bfloat16"]
_COMPLEX = ["complex64", "complex128"]
_NARROW = [fmt.name for fmt in FORMATS.values() if fmt.bits <= 8 and not fmt.integer]
_BLAS: dict[str, Any] = {"arrays": "numba", "scalars": "both", "validates": True}
_GEMM = "transa transb m n k alpha a lda stride_a b ldb stride_b beta c ldc stride_c batch_count formats"


def _kernel(op: str, parameters: str, **fixed: Any) -> Callable[..., None]:
    """The host function in `auditor.kernels`, imported at its first call so that listing targets needs no Numba."""

    def launch(**arguments: Any) -> None:
        getattr(importlib.import_module(f"auditor.kernels.{op}"), op)(**arguments, **fixed)

    return taking(op, parameters.split(), launch)


gemm = target(
    "gemm",
    dtypes=_REAL,
    other_dtypes=[fmt.name for fmt in FORMATS.values() if fmt.stored and not (fmt.integer and fmt.bits < 8)],
    out_dtype=dict.fromkeys(_NARROW, "float32"),
    **_BLAS,
)(_kernel("gemm", _GEMM))

scaled_gemm = target(
    "gemm",
    dtypes=["float8_e4m3fn", {"a": "float8_e4m3fn", "b": "float8_e5m2"}],
    other_dtypes=_NARROW + _REAL,
    out_dtype=dict.fromkeys(_NARROW, "bfloat16"),
    scales="row",
    **_BLAS,
)(_kernel("gemm", f"{_GEMM} scale_a scale_b"))

gemm_epilogue = target(
    "gemm", dtypes=_REAL, other_dtypes=_NARROW + _REAL, out_dtype=dict.fromkeys(_NARROW, "float32"), **_BLAS
)(_kernel("gemm", f"{_GEMM} bias activation"))


def _quantized(scales: str, dtypes: list[Any], **fixed: Any) -> Callable[..., None]:
    """A product with scales and an epilogue."""
    narrow = [*_NARROW, "int8", "uint8"]
    keywords: dict[str, Any] = _BLAS | {"other_dtypes": narrow + _REAL, "out_dtype": dict.fromkeys(narrow, "bfloat16")}
    kernel = _kernel("gemm", f"{_GEMM} scale_a scale_b bias activation", **fixed)
    return target("gemm", dtypes=dtypes, scales=scales, **keywords)(kernel)


scaled_gemm_epilogue = _quantized("row", ["float8_e4m3fn", "int8", {"a": "float16", "b": "int8"}])
scaled_gemm_block = _quantized("block", ["float8_e4m3fn"], tiles=((1, 128), (128, 128)))
scaled_gemm_mx = _quantized("mx", ["float8_e4m3fn", "float4_e2m1fn"], tiles=((1, 32),) * 2, scale_format="e8m0")
scaled_gemm_nvfp4 = _quantized("nvfp4", ["float4_e2m1fn"], tiles=((1, 16),) * 2, scale_format="e4m3")

gemv = target("gemv", dtypes=_REAL, other_dtypes=_REAL + _COMPLEX, **_BLAS)(
    _kernel("gemv", "transa m n alpha a lda stride_a x incx stride_x beta y incy stride_y batch_count formats")
)

gemmi = target("gemmi", dtypes=_REAL, other_dtypes=_REAL + _COMPLEX, **_BLAS)(
    _kernel("gemmi", "m n k nnz alpha a lda values col_ptr row_ind beta c ldc formats")
)

softmax = target("softmax", dtypes=_REAL, other_dtypes=_REAL, arrays="numba")(_kernel("softmax", "x out formats"))
