"""Naming the cause of a minimal failure, by experiment."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace as replace_struct

from auditor.engine.causes.conditions import needs_of
from auditor.engine.causes.duplicates import Attribution
from auditor.engine.causes.features import FEW, changed_where, numeric, previous_size, resized, trait_of
from auditor.engine.causes.relaxations import Evidence, Relaxation, best_explanation, excusing
from auditor.engine.causes.similar_cases import similar_cases
from auditor.engine.judge.trial import VALUES, Trial
from auditor.engine.shrink.experiment import Experiment
from auditor.model.case import Case
from auditor.model.finding import Cause, Need
from oracles.formats.rounding import decode

_WITNESSES = 3
_PERVASIVE = 0.15
_SUMMING = {"accumulate", "accumulate_bits", "extra_roundings", "rounding"}
_SYMPTOMS = {
    "memory:outside": "writes outside its output",
    "memory:input": "changes an input",
    "arguments:refused": "refuses a valid call",
    "crash": "crashes",
    "hang": "hangs",
}


@dataclass(frozen=True)
class Explanation:
    cause: Cause
    passing: str | None
    """The nearest case that passes."""


def explain(experiment: Experiment, minimal: Trial, rate: float | None, known: Attribution) -> Explanation:
    case, family = minimal.case, experiment.family
    slight = family == VALUES and not minimal.gross
    experiment.excused = lambda trial: known.left_over(trial, family, minimal)
    needs = needs_of(experiment, case, slight)
    relaxation = _relaxation(experiment, minimal, needs, known) if family == VALUES and rate is None else None
    unwritten = experiment.runner.op.output if family == VALUES and _unwritten(experiment, minimal) else None
    # A sum must be long before its rounding shows, so its length says nothing about a relaxation of the sum.
    summing = relaxation and _SUMMING & relaxation.fields.keys()
    lengths = [(experiment.runner.op.reduction_of(case.options),), ("nnz",)] if summing else []
    text = _text(family, relaxation, [need for need in needs if need.subjects not in lengths], rate, slight, unwritten)
    cause = Cause(family, text, relaxation.fields if relaxation else {}, tuple(needs), slight, rate)
    return Explanation(cause, _passing(experiment, case, needs))


def _relaxation(experiment: Experiment, minimal: Trial, needs: list[Need], known: Attribution) -> Relaxation | None:
    """One minimal case fits under many relaxations, so they are held against a similar_cases of cases like it."""
    assert minimal.measurement
    if not (excuses := excusing(minimal.measurement, experiment.contract)):
        return None
    excuses = [each for each in excuses if "subnormals" not in each.fields or _flushed(experiment, minimal)]
    extreme = any(need.feature == "range" for need in needs)
    evidence = Evidence([minimal.measurement], witnesses=_WITNESSES)
    fixed = [dim for need in needs if need.feature == "one" for dim in need.subjects]
    tried, failed = Counter[str](), Counter[str]()
    for case, sort in similar_cases(experiment, minimal.case, fixed) if excuses else ():
        trial = experiment.run(case)
        tried[sort] += 1
        if VALUES in trial.faults and trial.measurement and not known.suspects(trial, VALUES):
            failed[sort] += 1
            near = sort in ("neighbour", "near") or (sort == "scaled" and extreme)
            if not trial.gross and (near or sort == "long"):
                evidence.certain.append(trial.measurement)
            else:
                (evidence.likely if near else evidence.possible).append(trial.measurement)
        if experiment.expired:
            break
    fresh = failed.total() > failed["neighbour"]
    ordinary = failed["near"] >= _PERVASIVE * tried["near"] and all(need.size <= FEW for need in needs)

    def plausible(excuse: Relaxation) -> bool:
        """Loose arithmetic shows on fresh values too. More of what is already allowed has done so before."""
        more = excuse.fields.keys() <= experiment.contract.changes().keys()
        return more or ((fresh or not excuse.loose) and (ordinary or not excuse.pervasive))

    excuses = list(filter(plausible, excuses))
    return best_explanation(excuses, evidence, experiment.contract)


def _flushed(experiment: Experiment, minimal: Trial) -> bool:
    """Flushing's bound also covers a subnormal that is merely misread, so look for one that really acts as zero."""
    assert minimal.measurement
    case, got = minimal.case, decode(minimal.measurement.got)
    zeroed = {}
    for name in numeric(case):
        values, fmt = decode(case.operands[name]), case.format_of(name)
        if (subnormal := (values != 0) & (np.abs(values) < fmt.least_normal)).any():
            zeroed[name] = changed_where(case.operands[name], fmt, subnormal, np.zeros_like(values))
    rerun = experiment.run(case.with_operands(**zeroed)).measurement
    same = rerun is not None and np.array_equal(decode(rerun.got), got, equal_nan=True)
    return same or not got.all()


def _unwritten(experiment: Experiment, minimal: Trial) -> bool:
    """Whether the wrong output stays as it was, whatever that is. Ones tell that from having a zero added to it."""
    case, op = minimal.case, experiment.runner.op
    index = minimal.measurement and minimal.measurement.index
    if op.output not in case.operands or case.beta == 1 or not index:
        return False
    for values in ({op.output: 3.0}, {op.output: -6.0} | dict.fromkeys(op.inputs, 1.0)):
        filled = {
            name: changed_where(case.operands[name], case.format_of(name), True, np.array(value))
            for name, value in values.items()
        }
        rerun = experiment.run(case.with_operands(**filled)).measurement
        if not rerun or rerun.got[index] != filled[op.output][index]:
            return False
    return True


def _text(
    family: str,
    relaxation: Relaxation | None,
    needs: list[Need],
    rate: float | None,
    slight: bool,
    unwritten: str | None,
) -> str:
    shown = " and ".join(need.text for need in [need for need in needs if need.defining] or needs)
    if relaxation:
        sizes = [need.text for need in needs if need.defining and (need.feature == "one" or need.size > FEW)]
        return f"{relaxation.text} when {' and '.join(sizes)}" if sizes else relaxation.text
    if family == "arguments":
        return f"does not refuse {shown or 'an invalid call'} cleanly"
    symptom = _SYMPTOMS.get(family) or f"raises {family.partition(':')[2]}"
    symptom = ("slightly wrong" if slight else "wrong") if family == VALUES else symptom
    if unwritten and not shown and rate is None:
        return (
            f"leaves {unwritten} unwritten: a kernel that takes {unwritten} must write into it, not return its result"
        )
    symptom = f"leaves an element of {unwritten} unwritten" if unwritten else symptom
    if rate is not None:
        return f"{symptom} on {rate:.0%} of identical calls" + (f", with {shown}" if shown else "")
    if shown:
        return f"{symptom} with {shown}"
    return f"{symptom} even on the plainest case" + "; no relaxation or feature explains it" * (family == VALUES)


def _passing(experiment: Experiment, case: Case, needs: list[Need]) -> str | None:
    if not needs:
        return None
    need = max(needs, key=lambda need: (need.defining, need.size, need.feature != "room"))
    if need.feature == "work":
        return _passing(experiment, case, [replace_struct(needs[1], feature="size")])
    if need.feature in ("size", "ragged"):
        dim = need.subjects[0]
        size = previous_size(experiment.runner.space, dim, need.size) or need.tile
        nearest, change = resized(case, dim, size), f"with {dim} = {size}"
    else:
        nearest = trait_of(need, experiment.runner.space).remove(case)
        larger = f"with a larger {' and '.join(need.subjects)}"
        change = larger if need.feature in ("empty", "one") else f"without {need.text}"
    trial = experiment.run(nearest)
    other = experiment.family in trial.faults and experiment.excused(trial)
    return f"{'only another finding shows' if other else 'passes'} {change}"
