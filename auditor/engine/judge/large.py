"""In the kernel's process: judging a large case where its arrays lie."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from auditor.engine.exhibit import observation
from auditor.engine.judge.grades import is_mild
from auditor.engine.judge.values import Witness
from auditor.engine.judge.verdict import judge
from auditor.float_mode import default_float_mode
from auditor.model.cause import VALUES, Severity
from auditor.model.finding import Kind
from auditor.model.result import OwnShape
from auditor.ops.case import Case
from auditor.targets.call import Call, call_of
from auditor.targets.invoke import Invoker, describe, lacks_memory
from auditor.targets.settings import first_difference
from oracles.arrays import Array
from oracles.backends.choice import backend_among
from oracles.backends.host import Backend
from oracles.contract import Contract
from strategies.settings import OF_ONE_CALL


@dataclass(frozen=True)
class Judged:
    faults: dict[str, tuple[Kind, str]] = field(default_factory=dict)
    """By symptom. Values that are only minor are none."""
    severity: Severity | None = None
    witness: Witness | None = None
    """Of wrong values."""
    constrained: dict[str, float] = field(default_factory=dict)
    """By output."""
    declined: str | None = None
    compiling: float = 0.0


Calling = Callable[[OwnShape], AbstractContextManager[None]]
"""Marks a solution's call at these sizes, so that it is blamed if the process then ends or stops answering."""


def judge_large(
    invoker: Invoker,
    second: Invoker,
    call: Call,
    case: Case,
    results: Mapping[str, Array],
    contract: Contract | None,
    statistical: bool,
) -> Judged:
    """The second invoker's arena gets the operands as they were before the call."""
    target, views = invoker.target, call_of(case, invoker.target)[1].views
    inputs = {name: x for name, x in case.operands.items() if case.signature.tensors[name].use != "out"}
    large = [name for name in inputs if name in case.repeating]
    kept = [x for x in large if x not in (*case.signature.outputs, *target.overwrites) and case.setting in OF_ONE_CALL]
    try:
        second.place(call)
        before, after = (
            {x: each.arrays.held(each.arrays.view(views[x]), case.format_of(x), copy=False) for x in names}
            for each, names in ((second, large), (invoker, kept))
        )
        with default_float_mode():
            if change := first_difference(after, before):
                return Judged({"memory:input": ("memory", f"changed its input {change[0]}")})
            if not contract:
                return Judged()
            resident = replace(case, operands=inputs | before, layouts={})
            return judged_in_place(resident, results, contract, statistical, backend_among({**before, **results}))
    except Exception as error:
        if not lacks_memory(describe(error)):
            raise
        return Judged(declined="out of memory")


def judged_in_place(
    case: Case, got: Mapping[str, Array], contract: Contract, statistical: bool, backend: Backend
) -> Judged:
    """The values are ordinary, so a NaN that is proved wrong needs no grading, which would take them to the host."""
    found = judge(case, got, contract, statistical, backend)
    kind: Kind = (found.proof and found.proof.measurement.kind) or "suspect"
    is_gross = kind == "nonfinite" and not (found.first and any(x.nan for x in found.first.surveys.values()))
    if found.ok or (not is_gross and found.is_minor):
        return Judged(constrained=found.constrained())
    is_slight = not is_gross and (found.grade.excuse or is_mild(found.result, found.grade))
    assert found.witness
    seen = observation(found.witness, case, typical=not found.proved)
    return Judged({VALUES: (kind, seen)}, "precision" if is_slight else "wrong", found.witness)
