"""Finding the narrowest relaxation of the contract whose bound explains some failures."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.table import PAST_ROUNDING, relaxations
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.case import Case
from oracles.contract import PRESETS, Contract, allows_more
from oracles.formats import FORMATS
from oracles.formats.rounding import decode, encode
from oracles.libraries import PROMOTED
from oracles.programs.evaluate import evaluate
from oracles.programs.program import Program
from oracles.programs.simulation import rounding_after

_LEAST_COVERED = 0.9
"""A relaxation must explain this share of the failures that look like the minimal one."""
_LEAST_USED = 0.05
"""Errors must reach this share of the relaxed bound, since any small error fits under a loose enough one."""
_MOST_SIMULATED = 24
_ANYTHING = -math.inf, math.inf
_HABITS_IN_PROGRAMS = ({"inputs": "tf32"}, {"extra_roundings": 1}, PROMOTED)
_LIBRARIES = {"torch": ("pytorch", "triton"), "jax": ("jax",), "cupy": ("cublas",)}


def _shown(relaxation: Relaxation, failure: Measurement, contract: Contract) -> bool:
    """Whether a failure that it excuses is what such arithmetic does, rather than merely something that it allows.

    A narrower format also allows an overflow, and flushing also allows the least subnormal to be rounded down.
    """
    if relaxation.simulation:
        # Keeping fewer bits than the output would show on ordinary results, so a 0 or an Inf alone proves nothing.
        coarse = relaxation.simulation.fmt.precision < FORMATS[failure.case.out].precision
        return _reproduces(relaxation, failure) and not (coarse and _out_of_range(failure))
    if not relaxation.loose:
        return failure.max_ratio >= PAST_ROUNDING
    line = failure.worst_line()
    if failure.kind != "inaccurate" or _ratio(line, relaxation.of(contract)) < _LEAST_USED:
        return False
    return not (relaxation.fields.keys() <= {"inputs", "exp_ulps"} and _off_by_one_factor(line))


def _reproduces(relaxation: Relaxation, failure: Measurement) -> bool:
    """Whether a failure's results are legal for a kernel that rounds as the relaxation's simulation does."""
    case, simulation = failure.case, relaxation.simulation
    if not (simulation and case.program):
        return True
    for program in (rounding_after(case.program, each) for each in simulation.variants(case.program)):
        if not measure(replace(case, op=replace(case.op, program=program)), failure.got, failure.contract).kind:
            ends = _ends(failure, failure.contract, program)
            # A simulation that overflows allows too much to show anything about a finite result.
            return not any(map(math.isinf, ends)) or (failure.kind == "nonfinite" and ends != _ANYTHING)
    return False


def _ends(failure: Measurement, contract: Contract, program: Program) -> tuple[float, float]:
    """What is legal for the worst element. It may be anything, after an overflow in a narrow format."""
    assert failure.worst
    output, index = failure.worst
    x = evaluate(program, failure.case.operands, contract)[output][0]
    return x.low[index], x.high[index]


def _out_of_range(failure: Measurement) -> bool:
    assert failure.worst
    output, index = failure.worst
    return failure.kind == "nonfinite" or not decode(np.asarray(failure.got[output][index])).any()


def preset_that_accepts(
    fields: Mapping[str, Any], case: Case, arrays: str | None, passes: Callable[[Contract], bool]
) -> str | None:
    """A note on a relaxation, if it is a habit of a library that takes such arrays, and the case passes as that."""
    for name in _LIBRARIES.get(arrays or "", ()):
        own = case.op.specific(case, PRESETS[name])
        habit = not any(allows_more(field, value, getattr(own, field)) for field, value in fields.items())
        if (fields in _HABITS_IN_PROGRAMS if case.op.program else habit) and passes(PRESETS[name]):
            return f'contract="{name}" accepts it too, with all else that that library does by default'
    return None


def excusing(
    failure: Measurement, contract: Contract, loose: bool = True, on: Measurement | None = None
) -> list[Relaxation]:
    """The relaxations under which one failure passes, the narrowest first. Simulated ones come before the rest.

    Their widths are measured `on` a result of ordinary values, or else on the failure itself.
    """
    case = failure.case
    steps = ("", *(() if case.program else case.op.steps))
    offered = [each for each in relaxations(case, contract) if each.step in steps and (loose or not each.loose)]
    excuses = [each for each in offered if _excuses(each, failure, contract) and _reproduces(each, failure)]
    if program := case.program:
        excuses = [each for each in excuses if _ends(failure, each.of(contract), program) != _ANYTHING]
    return sorted(excuses, key=lambda x: (x.loose, not x.simulation, x.loose and _width(on or failure, x.of(contract))))


def _width(result: Measurement, contract: Contract) -> int:
    """The power of two nearest to the error that a contract usually allows, over the size of the results."""
    slacks: list[float] = []
    measure(result.case, result.got, contract, watch=lambda each: slacks.append(float(np.median(each.slack))))
    return round(math.log2(min(max(np.nan_to_num(max(slacks, default=0), nan=1), 2.0**-200), 2.0**200)))


@dataclass
class Evidence:
    """Failures, by how surely they come from the bug that is being explained."""

    certain: list[Measurement]
    likely: list[Measurement] = field(default_factory=list)
    possible: list[Measurement] = field(default_factory=list)
    witnesses: int = 1
    """How many must show a relaxation at work."""


def best_explanation(excuses: Sequence[Relaxation], evidence: Evidence, contract: Contract) -> Relaxation | None:
    """The smallest excuse that explains every certain failure and nearly every likely one.

    A larger one is taken if it explains a possible failure too, rather than being so loose as to say nothing about it.
    """
    best, left = None, evidence.possible
    for relaxation in excuses:
        if not all(_excuses(relaxation, each, contract) for each in evidence.certain):
            continue
        explained = evidence.certain + [each for each in evidence.likely if _excuses(relaxation, each, contract)]
        if len(explained) < _LEAST_COVERED * (len(evidence.certain) + len(evidence.likely)):
            continue
        if not all(_reproduces(relaxation, each) for each in explained[:_MOST_SIMULATED]):
            continue
        if max((each.max_ratio for each in explained), default=0.0) < relaxation.excess:
            continue
        gained: list[Measurement] = []
        rest: list[Measurement] = []
        for each in left:
            (gained if _excuses(relaxation, each, contract) else rest).append(each)
        witnesses, needed = (gained, 1) if best else (explained, evidence.witnesses)
        if len(list(islice((each for each in witnesses if _shown(relaxation, each, contract)), needed))) == needed:
            best, left = relaxation, rest
        if best and (best.simulation or not left):
            break
    return best


def _off_by_one_factor(line: Measurement) -> bool:
    """Whether a common factor mends a whole line, as it does a wrong denominator, and not an error in each entry."""
    if not line.worst or (got := line.got[output := line.worst[0]]).size == 1 or got.dtype.kind == "c":
        return False
    with np.errstate(all="ignore"):
        (values,) = decode(got)
        mended = encode(values * (line.truth(output).sum() / values.sum()), line.case.format_of(output))
    return not measure(line.case, {**line.got, output: mended}, line.contract).kind


def _excuses(relaxation: Relaxation, failure: Measurement, contract: Contract) -> bool:
    resembles = not relaxation.resembles or relaxation.resembles(failure)
    return resembles and _ratio(failure, relaxation.of(contract)) <= 1


def _ratio(failure: Measurement, contract: Contract) -> float:
    return failure.under(contract).max_ratio
