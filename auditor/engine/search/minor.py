"""From wrong values that have an excuse to the one finding that stands for them all."""

import math

from msgspec.structs import replace

from auditor.engine.causes.arithmetic import by_simulation, lean_in, ordinary_trials
from auditor.engine.causes.diagnosis import NO_CAUSE, diagnose
from auditor.engine.causes.duplicates import Attribution
from auditor.engine.causes.magnitudes import threshold_text
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.value_classes import holders
from auditor.engine.judge.trial import Trial
from auditor.engine.search.investigation import saved_finding
from auditor.engine.shrink.experiment import Experiment
from auditor.engine.shrink.shrinker import Shrinker
from auditor.model.cause import SUSPECT, VALUES, Cause, Excuse, Feature
from auditor.model.saved import Saved

_SHRINKING, _NAMING = 80, 160
"""The calls of the kernel that a minor finding of a reference gets, unless it fails the run."""
_UNNAMED = f"errs no more than one more rounding of its inputs would; {NO_CAUSE}"
_SPREADS = "spreads a NaN or an Inf to other outputs at the same index of the first axis"


def minor_finding(
    known: Attribution, label: str, failure: Trial, seconds: float, strict: bool
) -> tuple[Saved, list[Trial]]:
    """The finding, and any failure on the way to it that was not minor. A biased rounding makes it `precision`.

    If it is to fail the run, as `strict` says, its conditions are found too. It is not tried in a fresh process.
    """
    symptom, excuse = VALUES if VALUES in failure.faults else SUSPECT, failure.grade.excuse
    experiment = Experiment(known.runner, known.relaxed, symptom, allowance=seconds / 2, minor_too=True)
    experiment.excused = lambda trial: (
        trial.grade.excuse not in (excuse, *["rounding"] * (excuse == "flush"))
        or known.suspect(trial, symptom) is not None
    )
    brief = not strict and bool(failure.case.op.program)
    experiment.most_calls = _SHRINKING if brief else math.inf
    minimal = Shrinker(experiment, failure).shrink() if symptom == VALUES else failure
    experiment.allowance, experiment.most_calls = seconds / 3, _NAMING if brief else math.inf
    experiment.allow(experiment.allowance)
    samples = ordinary_trials(experiment, minimal.case) if excuse == "rounding" else []
    found, passing = _simulated(experiment, minimal, samples) if samples else None, None
    if found:
        cause = Cause(symptom, found.text, found.fields, slight=True)
    elif symptom == VALUES and (not brief or excuse == "flush"):
        cause, passing = diagnose(experiment, minimal, failure, None)
    else:
        cause = Cause(symptom, "")
    cause = replace(cause, text=_worded(cause, excuse, experiment, minimal), excuse=excuse, grade="minor")
    if (way := _minor_lean(samples)) or (found and found.is_biased):
        text = cause.text if cause.relaxation else f"its errors lean {way}, as those of a biased rounding do"
        cause = replace(cause, text=text, excuse=None if cause.relaxation else excuse, grade="precision")
    experiment.excused, experiment.outputs = lambda trial: not trial.is_red, ()
    return saved_finding(known, label, minimal, cause, passing), experiment.failures[:1]


def _worded(cause: Cause, excuse: Excuse | None, experiment: Experiment, minimal: Trial) -> str:
    if cause.relaxation or any(not each.minor for each in cause.conditions):
        return cause.text
    return (
        f"wrong when {_extremes(experiment, minimal)}"
        if excuse == "range"
        else _SPREADS
        if excuse == "spread"
        else _UNNAMED
    )


def biased_finding(known: Attribution, label: str, failure: Trial, seconds: float) -> Saved | None:
    """The finding for a failure that a biased rounding explains. Only a large case shows that as more than minor."""
    experiment = Experiment(known.runner, known.relaxed, VALUES, allowance=seconds, minor_too=True)
    if not (failure.case.program and failure.grade.is_just_past):
        return None
    samples = ordinary_trials(experiment, failure.case)
    if not (lean_in(samples) and (found := by_simulation(samples[0], [failure, samples[0]]))):
        return None
    experiment.most_calls = 4 * _SHRINKING
    cause = Cause(VALUES, found.text, found.fields, slight=True)
    return saved_finding(known, label, Shrinker(experiment, failure).shrink(), cause) if found.is_biased else None


def is_biased(known: Attribution, failure: Trial) -> bool:
    return bool(_minor_lean(ordinary_trials(Experiment(known.runner, known.relaxed, VALUES), failure.case)))


def _minor_lean(samples: list[Trial]) -> str | None:
    """Results that are beyond the outer limit have a finding of their own, whichever way they lean."""
    way = lean_in(samples)
    return None if way and all(each.with_measured_verdict().is_red for each in samples) else way


def _simulated(experiment: Experiment, minimal: Trial, samples: list[Trial]) -> Relaxation | None:
    """A library may take another path at other sizes, so the case's own are tried too."""
    own = ordinary_trials(experiment, minimal.case, [dim for dim, size in minimal.case.dims.items() if size > 1])
    breaking = [each for each in (*samples[:1], *own[:1]) if each.with_measured_verdict().faults]
    return next(filter(None, (by_simulation(each, [minimal, each]) for each in breaking)), None)


def _extremes(experiment: Experiment, minimal: Trial) -> str:
    features = [Feature("values", name, "huge") for name in holders(minimal.case, "huge")]
    experiment.excused = lambda trial: trial.grade.excuse == "rounding"
    exact = len(features) == 1 and threshold_text(experiment, minimal.case, features[0])
    return exact or f"{' or '.join(each.subject for each in features) or 'an input'} holds a value beyond 2^32"
