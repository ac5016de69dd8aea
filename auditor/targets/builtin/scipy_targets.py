"""SciPy: its BLAS wrappers, its sparse product and its softmax."""

from typing import Any

from auditor.targets.declare import target

PACKAGES = ("scipy",)

_LINEAR: dict[str, Any] = {"dtypes": ["float64", "float32"], "other_dtypes": ["complex64", "complex128"]}
_NOT_EMPTY = (1, None)
"""SciPy raises ValueError for an empty vector, or for the maximum of an empty row."""


@target("gemm", limits={"m": _NOT_EMPTY, "n": _NOT_EMPTY}, **_LINEAR)
def gemm(alpha: complex, a: Any, b: Any, beta: complex, c: Any) -> None:
    from scipy.linalg import get_blas_funcs

    c[...] = get_blas_funcs("gemm", (a, b))(alpha, a, b, beta, c, overwrite_c=True)


@target("gemv", limits={"m": _NOT_EMPTY, "n": _NOT_EMPTY}, **_LINEAR)
def gemv(alpha: complex, a: Any, x: Any, beta: complex, y: Any) -> None:
    from scipy.linalg import get_blas_funcs

    y[...] = get_blas_funcs("gemv", (a, x))(alpha, a, x, beta, y, overwrite_y=True)


@target("gemmi", **_LINEAR)
def gemmi(a: Any, values: Any, col_ptr: Any, row_ind: Any, n: int, k: int) -> Any:
    from scipy.sparse import csc_array

    return a @ csc_array((values, row_ind, col_ptr), shape=(k, n))


@target(
    "softmax",
    dtypes=["float64", "float32", "float16"],
    limits=dict.fromkeys(["m", "n", "batch"], _NOT_EMPTY),
    ranks=(1, 7),
)
def softmax(x: Any, axis: int) -> Any:
    from scipy import special

    return special.softmax(x, axis)
