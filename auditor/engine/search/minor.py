"""From wrong values that have an excuse to the one finding that stands for them all."""

from msgspec.structs import replace

from auditor.engine.causes.arithmetic import by_simulation, lean_in, ordinary_trials
from auditor.engine.causes.diagnosis import NO_CAUSE
from auditor.engine.causes.duplicates import Attribution
from auditor.engine.causes.magnitudes import threshold_text
from auditor.engine.causes.value_classes import holders
from auditor.engine.judge.trial import Trial
from auditor.engine.search.investigation import saved_finding
from auditor.engine.shrink.experiment import Experiment
from auditor.engine.shrink.shrinker import Shrinker
from auditor.model.cause import SUSPECT, VALUES, Cause, Feature
from auditor.model.saved import Saved

_MOST_CALLS = 80
"""A minor finding is shrunk only so far, and is not tried in a fresh process."""


def minor_finding(known: Attribution, label: str, failure: Trial, seconds: float) -> tuple[Saved, list[Trial]]:
    """The finding, and any failure on the way to it that was not minor. Errors that lean make it `precision`."""
    symptom, excuse = VALUES if VALUES in failure.faults else SUSPECT, failure.grade.excuse
    experiment = Experiment(
        known.runner, known.relaxed, symptom, allowance=seconds, minor_too=True, most_calls=_MOST_CALLS
    )
    experiment.excused = lambda trial: trial.grade.excuse != excuse
    minimal = Shrinker(experiment, failure).shrink() if symptom == VALUES else failure
    cause = Cause(symptom, "", excuse=excuse, grade="minor")
    if excuse == "rounding":
        cause = _of_rounding(experiment, minimal, cause)
    elif excuse == "flush":
        flushed = replace(
            cause, text="flushes numbers below the least normal float32 to zero", relaxation={"subnormals": "flush"}
        )
        cause = (
            flushed
            if symptom not in minimal.under(flushed.relaxed(known.relaxed)).faults
            else replace(flushed, relaxation={})
        )
    elif excuse == "spread":
        cause = replace(cause, text="spreads a NaN or an Inf to other outputs at the same index of the first axis")
    else:
        cause = replace(cause, text=f"wrong when {_extremes(experiment, minimal)}")
    experiment.minor_too, experiment.excused = False, lambda trial: False
    return saved_finding(known, label, minimal, cause), experiment.failures[:1]


def biased_finding(known: Attribution, label: str, failure: Trial, seconds: float) -> Saved | None:
    """The finding for a failure that a biased rounding explains. Only a large case shows that as more than minor."""
    experiment = Experiment(known.runner, known.relaxed, VALUES, allowance=seconds, minor_too=True)
    if not (failure.case.program and failure.grade.is_just_past):
        return None
    samples = ordinary_trials(experiment, failure.case)
    if not (lean_in(samples) and (found := by_simulation(samples[0], [failure, samples[0]]))):
        return None
    experiment.most_calls = 4 * _MOST_CALLS
    cause = Cause(VALUES, found.text, found.fields, slight=True)
    return saved_finding(known, label, Shrinker(experiment, failure).shrink(), cause) if found.is_biased else None


def is_biased(known: Attribution, failure: Trial) -> bool:
    return bool(lean_in(ordinary_trials(Experiment(known.runner, known.relaxed, VALUES), failure.case)))


def _of_rounding(experiment: Experiment, minimal: Trial, cause: Cause) -> Cause:
    samples = ordinary_trials(experiment, minimal.case)
    # A library may take another path at other sizes, so the case's own are tried too.
    own = ordinary_trials(experiment, minimal.case, [dim for dim, size in minimal.case.dims.items() if size > 1])
    breaking = [each for each in (*samples[:1], *own[:1]) if each.with_measured_verdict().faults]
    found = next(filter(None, (by_simulation(each, [minimal, each]) for each in breaking)), None)
    if found and found.is_biased:
        return Cause(cause.symptom, found.text, found.fields, slight=True)
    if way := lean_in(samples):
        return replace(cause, text=f"its errors lean {way}, as those of a biased rounding do", grade="precision")
    if found:
        return replace(cause, text=found.text, relaxation=found.fields)
    return replace(cause, text=f"errs no more than one more rounding of its inputs would; {NO_CAUSE}")


def _extremes(experiment: Experiment, minimal: Trial) -> str:
    features = [Feature("values", name, "huge") for name in holders(minimal.case, "huge")]
    experiment.excused = lambda trial: trial.grade.excuse == "rounding"
    exact = len(features) == 1 and threshold_text(experiment, minimal.case, features[0])
    return exact or f"{' or '.join(each.subject for each in features) or 'an input'} holds a value beyond 2^32"
