"""The built-in ops. Four have oracles of their own, and the rest are references in `formulas/`.

The engine imports none of them.
"""

import difflib
from typing import Any

from auditor.errors import UsageError
from auditor.ops.library.formulas import ready_made_ops
from auditor.ops.library.gemm import GEMM
from auditor.ops.library.gemmi import GEMMI
from auditor.ops.library.gemv import GEMV
from auditor.ops.library.references import REFERENCES
from auditor.ops.library.softmax import SOFTMAX
from auditor.ops.op import Op
from auditor.ops.reference import Reference

OPS: dict[str, Op] = {op.name: op for op in (GEMM, GEMV, GEMMI, SOFTMAX)}

_ALSO_CALLED = {
    "gemm": "matmul linear mm bmm addmm baddbmm dense scaled_mm int_mm scaled_gemm sgemm dgemm hgemm einsum",
    "gemv": "mv addmv matvec dot sgemv dgemv",
    "gemmi": "spmm sparse_mm",
    "attention": "sdpa scaled_dot_product_attention dot_product_attention flash_attention flash_attn mha gqa",
    "cross_entropy": "ce xent cross_entropy_loss softmax_cross_entropy nll_loss",
    "rope": "rotary rotary_embedding rotary_emb apply_rotary_pos_emb",
    "nrm2": "norm l2_norm vector_norm",
    "variance": "var",
    "mean": "average avg",
    "sum": "reduce_sum",
    "cumsum": "scan prefix_sum cumulative_sum",
    "logsumexp": "lse",
    "silu": "swish",
    "swiglu": "silu_and_mul silu_mul glu",
    "conv2d": "conv convolution",
    "quantize": "quant quantise",
}


def resolved(op: Any) -> Any:
    """The reference of a ready-made op that is given by its name. Anything else stands for itself."""
    return ready_made_ops().get(op, op) if isinstance(op, str) and op not in OPS else op


def op_named(name: object) -> Op:
    """The built-in op of this name, among those that have an oracle of their own. An op stands for itself."""
    if isinstance(name, Op):
        return name
    if not isinstance(name, str) or name not in OPS:
        shown = repr(name) if isinstance(name, str) else getattr(name, "__name__", f"of type {type(name).__name__}")
        names = [*OPS, *ready_made_ops()]
        if callable(name):
            raise UsageError(f"{shown} is not an op yet: declare its arguments with @auditor.op")
        if isinstance(name, str) and (meant := _meant_by(name, names)):
            raise UsageError(f'unknown op {shown}; did you mean "{meant}"? `auditor list` shows all the ops')
        raise UsageError(
            f"unknown op {shown}; the ops are {', '.join(names)}, and any reference that @auditor.op declares"
        )
    return OPS[name]


def _meant_by(name: str, names: list[str]) -> str | None:
    """The op that another library calls by this name, or that it misspells."""
    known = {other: op for op, others in _ALSO_CALLED.items() for other in others.split()} | {x: x for x in names}
    nearest = difflib.get_close_matches(name.lower().rpartition(".")[2], known, n=1, cutoff=0.85)
    return known[nearest[0]] if nearest else None


def reference_named(name: object) -> Reference:
    """A built-in op as a reference, which is what its gradient is taken of."""
    if (name := op_named(name).name) not in REFERENCES:
        raise UsageError(f"{name} has no gradient: write it as a reference with @auditor.op")
    return REFERENCES[name]
