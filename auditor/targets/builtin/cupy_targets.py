"""CuPy."""

from typing import Any

from auditor.targets.declare import target

PACKAGES = ("cupy",)
NEEDS_GPU = True

_WIDE = ["float64", "float32"]
_COMPLEX = ["complex64", "complex128"]


@target("gemm", dtypes=[*_WIDE, "float16"], other_dtypes=[*_COMPLEX, "bfloat16"], arrays="cupy")
def gemm(a: Any, b: Any) -> Any:
    return a @ b


@target("gemv", dtypes=[*_WIDE, "float16"], other_dtypes=[*_COMPLEX, "bfloat16"], arrays="cupy")
def gemv(a: Any, x: Any) -> Any:
    return a @ x


@target(
    "softmax",
    dtypes=_WIDE,
    other_dtypes=["float16"],
    arrays="cupy",
    limits=dict.fromkeys(["m", "n", "batch"], (1, None)),
    ranks=(1, 7),
)
def softmax(x: Any, axis: int) -> Any:
    from cupyx.scipy import special

    return special.softmax(x, axis)
