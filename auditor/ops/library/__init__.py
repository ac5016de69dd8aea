"""The built-in ops, one file each. The engine imports none of them."""

from auditor.errors import UsageError
from auditor.ops.library.gemm import GEMM
from auditor.ops.library.gemmi import GEMMI
from auditor.ops.library.gemv import GEMV
from auditor.ops.library.references import REFERENCES
from auditor.ops.library.softmax import SOFTMAX
from auditor.ops.op import Op
from auditor.ops.reference import Reference

OPS: dict[str, Op] = {op.name: op for op in (GEMM, GEMV, GEMMI, SOFTMAX)}


def op_named(name: object) -> Op:
    """The built-in op of this name. An op stands for itself."""
    if isinstance(name, Op):
        return name
    if not isinstance(name, str) or name not in OPS:
        shown = repr(name) if isinstance(name, str) else getattr(name, "__name__", f"of type {type(name).__name__}")
        raise UsageError(
            f"unknown op {shown}; the ops are {', '.join(OPS)}, and any reference that @auditor.op declares"
        )
    return OPS[name]


def reference_named(name: object) -> Reference:
    """A built-in op as a reference, which is what its gradient is taken of."""
    if (name := op_named(name).name) not in REFERENCES:
        raise UsageError(f"{name} has no gradient: write it as a reference with @auditor.op")
    return REFERENCES[name]
