"""PyTorch, with its default settings, on the CPU or on a GPU."""

from typing import Any

from auditor.errors import Unavailable
from auditor.targets.declare import target

PACKAGES = ("torch",)

_REAL = ["float64", "float32", "float16", "bfloat16"]
_LINEAR: dict[str, Any] = {"dtypes": _REAL, "other_dtypes": ["complex64", "complex128"], "arrays": "torch"}


@target("gemm", **_LINEAR)
def matmul(a: Any, b: Any) -> Any:
    return a @ b


@target("gemm", **_LINEAR)
def gemm(alpha: complex, a: Any, b: Any, beta: complex, c: Any) -> None:
    c.addmm_(a, b, alpha=alpha, beta=beta)


@target("gemm", batched=True, **_LINEAR)
def gemm_batched(alpha: complex, a: Any, b: Any, beta: complex, c: Any) -> None:
    c.baddbmm_(a, b, alpha=alpha, beta=beta)


@target("gemm", dtypes=_REAL, arrays="torch", backward=True)
def linear(a: Any, b: Any, bias: Any) -> Any:
    import torch

    return torch.nn.functional.linear(a, b.mT, bias)


_TENSOR_CORES: dict[str, Any] = {
    "arrays": "torch",
    "align": 16,
    "layouts": {"a": "contiguous", "b": "column-major"},
}
_SIXTEENS = {"n": 16, "k": 16}
_FLOAT8: dict[str, Any] = _TENSOR_CORES | {
    "dtypes": ["float8_e4m3fn"],
    "other_dtypes": ["float8_e4m3fn", "float8_e5m2"],
    "out_dtype": "bfloat16",
    "limits": dict.fromkeys("mnk", (1, None)),
}


def _scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any, formats: Any, bias: Any = None) -> Any:
    import torch

    return torch._scaled_mm(a, b, scale_a, scale_b, bias, out_dtype=getattr(torch, formats["out"]))


@target("gemm", multiple_of=_SIXTEENS, **_FLOAT8)
def scaled_mm(a: Any, b: Any, scale_a: Any, scale_b: Any, bias: Any, formats: Any) -> Any:
    return _scaled_mm(a, b, scale_a, scale_b, formats, bias)


@target("gemm", scales="row", multiple_of=_SIXTEENS, **_FLOAT8)
def scaled_mm_row(a: Any, b: Any, scale_a: Any, scale_b: Any, formats: Any) -> Any:
    return _scaled_mm(a, b, scale_a[:, None], scale_b[None], formats)


@target("gemm", scales="block", multiple_of={"m": 4, "n": 128, "k": 512}, **_FLOAT8)
def scaled_mm_block(a: Any, b: Any, scale_a: Any, scale_b: Any, formats: Any) -> Any:
    """cuBLAS wants both scales stored by columns, and those of b in columns of a multiple of four."""
    if not a.is_cuda:
        raise Unavailable("PyTorch takes scales by block only on a GPU")
    return _scaled_mm(a, b, scale_a.mT.contiguous().mT, scale_b.mT.contiguous().mT, formats)


@target(
    "gemm",
    dtypes=["int8"],
    limits={"m": (17, None), "n": (1, None), "k": (1, None)},
    multiple_of=_SIXTEENS,
    **_TENSOR_CORES,
)
def int_mm(a: Any, b: Any) -> Any:
    import torch

    return torch._int_mm(a, b)


@target("gemv", **_LINEAR)
def gemv(alpha: complex, a: Any, x: Any, beta: complex, y: Any) -> None:
    y.addmv_(a, x, alpha=alpha, beta=beta)


@target("softmax", dtypes=_REAL, arrays="torch", ranks=(1, 7))
def softmax(x: Any, axis: int) -> Any:
    return x.softmax(axis)
