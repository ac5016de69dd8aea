"""Naming the arithmetic that explains a minimal failure, if any does."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.relaxations import Evidence, best_explanation, excusing
from auditor.engine.causes.similar_cases import ordinary_cases, other_sums
from auditor.engine.causes.simulations import simulated
from auditor.engine.causes.table import NEAR_UNDERFLOW
from auditor.engine.judge.trial import Trial
from auditor.engine.judge.values import Measurement
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import SUSPECT, VALUES, Condition
from auditor.ops.case import Case
from oracles.formats.rounding import decode
from oracles.measured.lean import lean_of

_WITNESSES = 3
_LEAST_ORDINARY = 0.15
_LEAST_SIDES, _MOST_SIDES = 10, 60


def ordinary_trials(experiment: Experiment, case: Case, fixed: Collection[str] = ()) -> list[Trial]:
    """The kernel's results on normal random values, at two shapes that hold the case's own."""
    trials = map(experiment.run, ordinary_cases(experiment, case, fixed))
    return [trial for trial in trials if trial.measurement and trial.result]


def lean_in(trials: Sequence[Trial]) -> str | None:
    """The way in which the errors of all these results lean. One alone may lean by the rounding of a constant."""
    ways = {lean_of(trial.result) for trial in trials if trial.result}
    return ways.pop() if len(ways) == 1 else None


def by_simulation(sample: Trial, failures: Sequence[Trial]) -> Relaxation | None:
    """The roundings that reproduce the errors of an ordinary result, if allowing them lets these failures pass."""
    assert sample.result and sample.measurement
    output = next(name for name, x in sample.result.got.items() if x.size)
    output, place = (sample.case.program and sample.measurement.worst) or (
        output,
        (0,) * sample.result.got[output].ndim,
    )
    for each in simulated(sample.result, sample.case.out, output, place):
        contract = each.of(sample.measurement.contract)
        if not any(x.under(contract).with_measured_verdict().faults.keys() & {VALUES, SUSPECT} for x in failures):
            return each
    return None


def by_bound(
    experiment: Experiment, minimal: Trial, conditions: list[Condition], samples: Sequence[Trial]
) -> Relaxation | None:
    """The narrowest relaxation that allows a failure and similar ones, and that their errors look like."""
    assert minimal.measurement
    excuses = excusing(minimal.measurement, experiment.contract, on=samples[0].measurement if samples else None)
    if any("subnormals" in each.fields for each in excuses) and not _flushed(experiment, minimal):
        excuses = [NEAR_UNDERFLOW if "subnormals" in each.fields else each for each in excuses]
        excuses = [each for each in excuses if each is not NEAR_UNDERFLOW or minimal.case.program]
    if not excuses:
        return None
    evidence, tried, failed, fresh = _evidence(experiment, minimal, conditions)
    major = [each.any_of[0] for each in conditions if not each.minor]
    # Loose arithmetic shows on fresh values too. The bound of an exponential covers many rarer faults, so there it
    # must show on a good share of ordinary rows.
    any_size = minimal.grade.is_just_past or all(x.kind != "size" for x in major)
    common = any_size and failed["near"] >= _LEAST_ORDINARY * tried["near"]
    common = common or "exp" not in minimal.case.op.steps
    allowed = experiment.contract.changes().keys() - {"narrowed"}  # more of what is allowed has shown before
    excuses = [x for x in excuses if not x.loose or x.fields.keys() <= allowed or (fresh and (common or x.excess > 1))]
    if any(x.resembles and x.loose for x in excuses):
        # Rounding at every step errs both ways, and needs no large size but a sum's length.
        sizes = {x.subject for x in major if x.kind in ("size", "cost")}
        both_ways = _errs_both_ways([*evidence.likely, *evidence.certain])
        if both_ways is False or (sizes and not (both_ways and sizes <= set(minimal.case.reduced))):
            excuses = [x for x in excuses if not (x.resembles and x.loose)]
    return best_explanation(excuses, evidence, experiment.contract)


def _evidence(
    experiment: Experiment, minimal: Trial, conditions: list[Condition]
) -> tuple[Evidence, Counter[str], Counter[str], bool]:
    """The failures among similar cases, and how many cases of each sort were tried and failed.

    The last is whether fresh values failed.
    """
    assert minimal.measurement
    features = [each.any_of[0] for each in conditions]
    extreme = any(feature.detail in ("huge", "large", "subnormal", "minute", "tiny") for feature in features)
    evidence, tried, failed = Evidence([minimal.measurement], witnesses=_WITNESSES), Counter[str](), Counter[str]()
    fixed = [feature.subject for feature in features if feature.kind == "size" and feature.most == 1]
    particular = any(x.any_of[0].kind == "values" and not x.minor for x in conditions) and minimal.case.op.program
    fresh = False
    for case, sort in other_sums(experiment, minimal.case, fixed):
        if experiment.expired:
            break
        tried[sort] += 1
        trial = experiment.run(case)
        minor_too = sort != "scaled" or trial.grade.excuse == "rounding"
        if experiment.counts(trial, minor_too) and (failure := trial.measurement):
            failed[sort] += 1
            if sort != "neighbour":  # a minor error on other values is no sign of a failure that needs particular ones
                fresh = fresh or not particular or (sort != "scaled" and experiment.counts(trial))
            near = sort in ("neighbour", "near") or (sort == "scaled" and extreme)
            sure = not failure.gross and (near or sort == "long")
            (evidence.certain if sure else evidence.likely if near else evidence.possible).append(failure)
    return evidence, tried, failed, fresh


def _errs_both_ways(failures: list[Measurement]) -> bool | None:
    """Whether some failures' worst results are too large, and some too small. None if there are too few to tell."""
    larger = []
    for failure in failures[:: len(failures) // _MOST_SIDES + 1]:
        assert failure.worst
        output, index = failure.worst
        larger.append(abs(decode(failure.got[output])[0][index]) > abs(failure.truth(output)[index]))
    return bool(0.1 <= np.mean(larger) <= 0.9) if len(larger) >= _LEAST_SIDES else None


def _flushed(experiment: Experiment, minimal: Trial) -> bool:
    """Whether a subnormal really acts as zero. The bound for flushing would also cover one that is misread."""
    case = minimal.case
    for name in case.numeric:
        values = decode(case.operands[name])
        case = case.with_values(name, 0.0, (values != 0) & (np.abs(values) < case.format_of(name).least_normal))
    before, after = minimal.got or {}, experiment.run(case).got or {}
    changed = case.digest != minimal.case.digest or not case.op.program
    same = (
        changed
        and after
        and all(np.array_equal(decode(x), decode(after[name]), equal_nan=True) for name, x in before.items())
    )
    assert minimal.measurement and minimal.measurement.worst
    output, index = minimal.measurement.worst
    return bool(same) or not decode(np.asarray(before[output][index])).all()
