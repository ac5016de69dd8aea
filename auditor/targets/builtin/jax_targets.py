"""JAX, with its default settings, on the CPU or on a GPU. It compiles each new shape, so these audits are slow."""

from typing import Any

from auditor.targets.declare import target

PACKAGES = ("jax",)

_REAL = ["float64", "float32", "float16", "bfloat16"]
_COMPLEX = ["complex64", "complex128"]


@target("gemm", dtypes=_REAL, other_dtypes=_COMPLEX, arrays="jax")
def gemm(a: Any, b: Any) -> Any:
    return a @ b


@target("gemv", dtypes=_REAL, other_dtypes=_COMPLEX, arrays="jax")
def gemv(a: Any, x: Any) -> Any:
    return a @ x


@target("softmax", dtypes=_REAL, arrays="jax", ranks=(1, 7))
def softmax(x: Any, axis: int) -> Any:
    import jax

    return jax.jit(jax.nn.softmax, static_argnums=1)(x, axis)
