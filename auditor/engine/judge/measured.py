"""The measured verdict on a case: whether its errors are many times those that rounding really makes."""

from collections.abc import Mapping

from auditor.engine.judge.values import Measurement, Witness
from auditor.ops.case import Case
from oracles.arrays import Array
from oracles.backends.host import HOST, Backend
from oracles.contract import Contract
from oracles.judging.confirm import estimated
from oracles.measured.verdict import Measured, Result, carefully, quickly

SHORT_SUM = 16
"""Up to this many terms, the worst case is about as tight as what rounding really does."""


def result_of(case: Case, got: Mapping[str, Array], contract: Contract, backend: Backend = HOST) -> Result | None:
    """A case's outputs beside its program. None if there is nothing to measure, or no program says it."""
    if not any(x.size for x in got.values()) or case.op.excused(case, got):
        return None
    written = case.op.written(case, got, case.op.specific(case, contract))
    return written and Result(*written, case.op.specific(case, contract), backend)


def measured(case: Case, got: Mapping[str, Array], contract: Contract) -> Measured | None:
    """Judge a case on the host."""
    result = result_of(case, got, contract)
    return carefully(result, quickly(result)) if result and may_be_measured(case, result) else None


def may_be_measured(case: Case, result: Result) -> bool:
    """A built-in op's own oracle is tight on a short sum, and knows an integer result exactly."""
    if case.program:
        return True
    steps = result.program.steps
    sums = (
        steps[step.args[0]].size if "scatter" in step.kinds else steps[step.args[0]].shape[-1]
        for step in steps
        if "sum" in step.kinds
    )
    return max(sums, default=0) > SHORT_SUM and not case.format_of(case.signature.outputs[0]).integer


def witness_of(found: Measured, case: Case) -> Witness:
    """The element that shows best what is wrong."""
    output, worst = _output(found.output, case), found.worst
    element = estimated(worst.got, worst.true, worst.allowance, case.format_of(output).real, not found.rejects)
    return Witness(output, worst.place, [element], found.output.removeprefix(output))


def constrained_shares(
    case: Case, proved: Measurement | None, found: Measured | None, by_line: bool = False
) -> dict[str, float]:
    """For each output, the share that the stricter verdict constrains. `by_line` is for an error in a whole line."""
    shares: dict[str, float] = {}
    for name, survey in found.surveys.items() if found else ():
        share = float((survey.sums.constrained_in_line if by_line else survey.sums.constrained) / survey.sums.elements)
        shares[_output(name, case)] = min(share, shares.get(_output(name, case), 1.0))
    for name, (elements, count) in proved.constrained.items() if proved else ():
        shares[name] = max(count / elements, shares.get(name, 0.0))
    return shares


def _output(name: str, case: Case) -> str:
    """The case's name for an output of its program, which may be one part of a complex one."""
    return name if name in case.signature.outputs else name.partition(".")[0]
