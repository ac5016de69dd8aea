"""PyTorch, with its default settings, on the CPU or on a GPU."""

from typing import Any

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


@target("gemv", **_LINEAR)
def gemv(alpha: complex, a: Any, x: Any, beta: complex, y: Any) -> None:
    y.addmv_(a, x, alpha=alpha, beta=beta)


@target("softmax", dtypes=_REAL, arrays="torch", ranks=(1, 7))
def softmax(x: Any, axis: int) -> Any:
    return x.softmax(axis)
