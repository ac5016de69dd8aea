"""Giving each case of a reference its own program. The kernel's process traces, since only it runs the user's code."""

import hashlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from auditor.engine.processes.kernel_client import KernelClient
from auditor.errors import Unsupported, UsageError
from auditor.ops.case import Case
from auditor.ops.examples import shapes_of
from auditor.ops.inference import require_outputs
from auditor.ops.reference import Reference
from auditor.ops.traced import TracedOp
from auditor.targets.references import made_tensors
from auditor.targets.target import Target
from oracles.arrays import Array
from oracles.programs.oracle import too_large
from oracles.programs.program import Program

_MOST_KEPT, _MOST_BYTES, _BYTES_A_STEP = 256, 1 << 28, 400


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
        self._kept: dict[Hashable, Program | str] = {}
        self._bytes, self._casts = 0, dict[str, str]()
        self._reads: frozenset[str] = frozenset()
        """The inputs whose values the reference has been seen to read."""

    def completed(self, case: Case) -> Case:
        """The case with its program and the tensors that are derived. Raises Unsupported if it has none.

        A built-in op writes any program that it needs, and an op that came from a saved case has its own.
        """
        op = self._target.op
        if not isinstance(op, TracedOp) or op.program:
            if not (op.program or case.is_large) and case.program and (reason := too_large(case.program)):
                raise Unsupported(reason)
            return case
        tensors, case = op.signature.tensors, op.aligned(case)
        if any(tensor.made for tensor in tensors.values()):
            case = case.with_operands(
                **self._kernel.ask("make", self._target.source, replace(case, op=op.along(case.dims, case.params)))
            )
        inputs = {name: values for name, values in case.operands.items() if tensors[name].use != "out"}
        if isinstance(program := self._kept.get(self._key(case, inputs)) or self._traced(case, inputs), str):
            raise Unsupported(program)
        return op.with_program(case, program)

    def in_formats_of(self, case: Case, formats: Mapping[str, str]) -> Case:
        """The case with its outputs rounded to any narrower formats that a kernel gave, as all later cases will be."""
        if narrower := {name: fmt for name, fmt in formats.items() if fmt != case.format_of(name).dtype.name}:
            self._casts, self._kept = self._casts | narrower, {}
            return self.completed(case)
        return case

    def _key(self, case: Case, inputs: Mapping[str, Array]) -> Hashable:
        """Parameters go by their reprs, which tell 1 from True."""
        read = [hashlib.sha256(inputs[name].tobytes()).digest() for name in sorted(self._reads & inputs.keys())]
        params = [repr(case.params[name]) for name in self._target.op.signature.params]
        return *shapes_of(inputs).items(), *params, *read, case.out, case.is_large

    def _traced(self, case: Case, inputs: Mapping[str, Array]) -> Program | str:
        """Get the program, or why there is none."""
        target, casts = self._target, self._casts | ({"": case.out} if self._target.outputs else {})
        params, contract = {x: case.params[x] for x in target.op.signature.params}, target.contract_for(case.formats)
        changes = tuple(name for name in target.op.signature.outputs if name in inputs)
        try:
            readable = {name: x for name, x in inputs.items() if name not in case.repeating}
            call = shapes_of(inputs), params, casts, readable, contract, changes
            program = self._kernel.ask("trace", target.source, *call)
        except (Unsupported, UsageError) as error:
            if (
                isinstance(error, UsageError) and not case.is_large
            ):  # whose numbers the reference may have wanted to read
                raise
            found: Program | str = str(error)
        else:
            require_outputs(target.op.name, list(target.op.signature.outputs), program)
            self._reads |= program.reads
            self._bytes += sum(constant.nbytes for constant in program.constants) + _BYTES_A_STEP * len(program.steps)
            found = (not case.is_large and too_large(program)) or program
        if self._bytes > _MOST_BYTES:  # each program of a model has a copy of its weights
            self._kept, self._bytes = {}, 0
        if len(self._kept) >= _MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        self._kept[self._key(case, inputs)] = found
        return found
