"""The BLAS form of a call: flat buffers, with transposes, leading dimensions, increments and batch strides."""

from collections.abc import Collection
from typing import Any

from auditor.ops.case import Case
from strategies.buffers import Arena
from strategies.layouts import FAMILIES, Order

PARAMETERS = {
    "gemm": ("transa", "transb", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c", "batch_count"),
    "gemv": ("transa", "lda", "incx", "incy", "stride_a", "stride_x", "stride_y", "batch_count"),
    "gemmi": ("lda", "ldc"),
}
"""The further parameters of each op that has this form. A kernel chooses the form by naming lda."""

INVALID = dict.fromkeys(("m", "n", "k", "nnz", "batch_count"), -1) | {"incx": 0, "incy": 0}
"""Values that no call may have. A leading dimension may also be one too short, and a buffer None."""
LEADING_DIMENSIONS = ("lda", "ldb", "ldc")


def allowed_layouts(family: str, name: str, parameters: Collection[str]) -> set[str]:
    """What an operand's layout may vary in: only that for which the kernel has a parameter."""
    prefixes = {"order": "trans", "pad": "ld", "increment": "inc", "gap": "stride_"}
    allowed = FAMILIES[family] & {"offset", *(aspect for aspect, x in prefixes.items() if x + name in parameters)}
    return {*allowed, *(more for more, given in (("conjugated", "order"), ("shared", "gap")) if given in allowed)}


def arguments(case: Case, arena: Arena, order: Order) -> tuple[dict[str, Any], dict[str, int]]:
    """The arguments in BLAS form, and for each leading dimension the value that is one too short."""
    given: dict[str, Any] = {}
    short, batched = {}, bool(case.signature.batch_dims)
    for name in (name for name in case.operands if case.signature.tensors[name].strided):
        view, layout = arena.views[name], case.layouts[name]
        given |= {name: view.flat(), f"stride_{name}": view.strides[0] if batched else view.flat().shape[0]}
        if len(view.shape) - batched == 1:
            given[f"inc{name}"] = view.strides[-1]
            continue
        inner, outer = layout.nesting(2)
        short[f"ld{name}"] = view.shape[inner] - 1
        trans = "N" if layout.order == order else "C" if layout.conjugated else "T"
        given |= {f"ld{name}": view.strides[outer], f"trans{name}": trans}
    if case.op.name == "gemv" and given["transa"] != "N":  # its m and n are the shape of a as it is stored
        given |= {"m": case.dims["n"], "n": case.dims["m"]}
    return given, short
