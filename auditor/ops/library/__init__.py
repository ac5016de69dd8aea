"""The built-in ops, one file each. The engine imports none of them."""

from auditor.errors import UsageError
from auditor.ops.library.gemm import GEMM
from auditor.ops.library.gemmi import GEMMI
from auditor.ops.library.gemv import GEMV
from auditor.ops.library.softmax import SOFTMAX
from auditor.ops.op import Op

OPS: dict[str, Op] = {op.name: op for op in (GEMM, GEMV, GEMMI, SOFTMAX)}


def op_named(name: object) -> Op:
    """The built-in op of this name. An op stands for itself."""
    if isinstance(name, Op):
        return name
    if not isinstance(name, str) or name not in OPS:
        raise UsageError(f"unknown op {name!r}; the ops are {', '.join(OPS)}")
    return OPS[name]
