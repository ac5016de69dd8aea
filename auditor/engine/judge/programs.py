"""Giving each case of a reference its own program. The kernel's process traces, since only it runs the user's code."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from auditor.engine.processes.kernel_client import KernelClient
from auditor.errors import Unsupported
from auditor.ops.case import Case
from auditor.ops.inference import require_outputs
from auditor.ops.reference import Reference
from auditor.ops.traced import TracedOp
from auditor.targets.references import made_tensors
from auditor.targets.target import Target
from oracles.programs.oracle import too_large
from oracles.programs.program import Program

_MOST_KEPT, _MOST_BYTES = 256, 1 << 28


@dataclass(frozen=True)
class LocalReference:
    """Traces a reference in this process. It stands in for a kernel's process where no kernel is to be called."""

    reference: Reference | None

    def ask(self, method: str, source: str, *args: Any) -> Any:
        assert self.reference
        return self.reference.program(*args) if method == "trace" else made_tensors(self.reference, *args)


class Programs:
    def __init__(self, kernel: KernelClient | LocalReference, target: Target) -> None:
        self._kernel, self._target = kernel, target
        self._traced, self._bytes = lru_cache(_MOST_KEPT)(self._trace), 0

    def completed(self, case: Case) -> Case:
        """The case with its program and the tensors that are derived. Raises Unsupported if it has none.

        A built-in op writes any program that it needs, and an op that came from a saved case has its own.
        """
        op = self._target.op
        if not isinstance(op, TracedOp) or op.program:
            if not op.program and case.program and (reason := too_large(case.program)):
                raise Unsupported(reason)
            return case
        tensors, case = op.signature.tensors, op.aligned(case)
        shapes = tuple(
            (x, (values.shape, values.dtype.name)) for x, values in case.operands.items() if not tensors[x].argument
        )
        program = self._traced(
            shapes, tuple((x, repr(case.params[x]), case.params[x]) for x in op.signature.params), case.out
        )
        if isinstance(program, str):
            raise Unsupported(program)
        if any(tensor.made for tensor in tensors.values()):
            case = case.with_operands(
                **self._kernel.ask("make", self._target.source, replace(case, op=op.along(case.dims, case.params)))
            )
        return op.with_program(case, program)

    def _trace(self, shapes: Any, params: Any, out: str) -> Program | str:
        """Get the program, or why there is none. Parameters come with their reprs, so the cache tells 1 from True."""
        target, casts = self._target, {"": out} if self._target.outputs else {}
        try:
            program: Program = self._kernel.ask(
                "trace", target.source, dict(shapes), {x: value for x, _, value in params}, casts
            )
        except Unsupported as error:
            return str(error)
        require_outputs(target.op.name, list(target.op.signature.outputs), program)
        self._bytes += sum(constant.nbytes for constant in program.constants)
        if self._bytes > _MOST_BYTES:  # each program of a model has a copy of its weights
            self._traced.cache_clear()
            self._bytes = 0
        return too_large(program) or program
