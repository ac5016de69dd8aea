"""From a new failure to a finding: repeating it, shrinking it, confirming it in a fresh process, and naming it."""

import hashlib
import math
import re
from dataclasses import replace
from pathlib import PurePath
from typing import get_args

from msgspec.structs import replace as replace_struct

from auditor.engine.adapt import recast
from auditor.engine.causes.advice import NO_LINE, declaration_to_avoid, line_to_accept
from auditor.engine.causes.diagnosis import diagnose, symptom_text, widened
from auditor.engine.causes.duplicates import Attribution
from auditor.engine.causes.features import meets, without
from auditor.engine.causes.relaxations import preset_that_accepts
from auditor.engine.causes.shared import shared_conditions
from auditor.engine.exhibit import exhibit, observation
from auditor.engine.judge.trial import Trial
from auditor.engine.judge.values import Measurement, measure
from auditor.engine.script import script_of, witness_of
from auditor.engine.shrink.experiment import Experiment
from auditor.engine.shrink.history import with_earlier_calls
from auditor.engine.shrink.large import LargeShrinker, built, fits_the_host
from auditor.engine.shrink.shrinker import Shrinker
from auditor.errors import Unavailable
from auditor.model.cause import DIFFERS, FATAL, LEAK, PASSES_NAN, SUSPECT, VALUES, Cause, Severity
from auditor.model.finding import Finding
from auditor.model.saved import Saved
from auditor.model.verdict import measured_only
from auditor.ops.case import Case
from auditor.targets.companions import without_unused_specials
from auditor.targets.target import BACKWARD
from oracles.judging.expectation import OracleError
from strategies.layouts import FENCES
from strategies.repeating import Repeating
from strategies.settings import MASKED, OF_ONE_CALL, UNREAD

_SHRINKING = 0.5
"""The share of an investigation's time that shrinking gets."""
_REPEATS = 12
_SHORT_TIMEOUT = 0.5
_MOST_SCRIPTED_VALUES, _MOST_SCRIPT = 1 << 18, 6000


def investigate(known: Attribution, label: str, failure: Trial, symptom: str, seconds: float) -> Saved | Trial | str:
    """The finding, or the reason why this is no failure after all. It takes about so many seconds at the most.

    A failure that shrinks to one of another sort, as a large one may, gives that instead, since it may be known.
    """
    runner, contract = known.runner, known.relaxed

    def rate_of(trial: Trial, repeats: int) -> float:
        return sum(symptom in runner.run(trial.case, contract).faults for _ in range(repeats)) / repeats

    if refusal := runner.refusal(failure.case, symptom):
        return refusal
    slow = runner.expected_seconds(dict(failure.case.dims)) > runner.timeout / 10
    if symptom == "hang" and (slow or not rate_of(failure, 1)):
        return "too slow"
    runner.kernel.start_second(runner.target.source)
    experiment = Experiment(runner, contract, symptom, allowance=seconds * _SHRINKING)
    experiment.excused = lambda trial: (
        not replace(known, minor_too=True).counts(trial, symptom) or known.suspect(trial, symptom) is not None
    )
    if symptom == "hang":  # every hang that shrinking meets costs a whole timeout
        experiment.timeout = min(runner.timeout, _SHORT_TIMEOUT)
    repeats, minimal = _repeats(failure, symptom), failure
    rate = 1.0 if symptom == "hang" else rate_of(failure, repeats) or rate_of(failure, 8 * repeats)
    if not rate and "SIGKILL" in failure.faults[symptom].message:
        return "its process was killed from outside"
    if rate:
        experiment.tries = _tries(rate)
        minimal = (LargeShrinker if failure.case.is_large else Shrinker)(experiment, failure).shrink()
        if minimal.case.is_large and fits_the_host(minimal.case):
            small = runner.run(built(minimal.case), known.contract).with_measured_verdict()
            if small.is_red:
                return small
        if symptom == VALUES and (unused := by_unused_nans(known, minimal.case)):
            return unused
        if symptom == "hang" and not _really_hangs(known, minimal.case):
            return "too slow"
        repeats = _repeats(minimal, symptom)
        if symptom not in FATAL and (rate < 1 or rate_of(minimal, repeats) < 1):
            rate = min(rate_of(minimal, 4 * repeats), 0.99)

    fresh = (runner.run_elsewhere(minimal.case, contract, fresh=not turn) for turn in range(2 * _tries(rate or 1) - 1))
    stands_alone = not runner.kernel.isolated or any(symptom in trial.faults for trial in fresh)
    for trial in (
        (minimal, failure)[: 1 + (minimal is not failure)] if not (stands_alone or minimal.case.is_large) else ()
    ):
        if again := with_earlier_calls(runner, contract, symptom, trial):
            count = len(again.history)
            cause = _bare(symptom, f"only after {'an earlier call' if count == 1 else f'{count} earlier calls'}")
            return saved_finding(known, label, again, cause, "it passes in a fresh process", again.history)
    if not stands_alone and symptom not in FATAL:  # it may be one that comes and goes, and seldom goes
        stands_alone = any(
            symptom in runner.run_elsewhere(minimal.case, contract, fresh=False).faults for _ in range(repeats)
        )
        rate = min(rate, 0.9)
    if not (rate and stands_alone):
        seldom = "on some calls, but in no fresh process" if rate else "once, and not when the call was repeated"
        reproduced = stands_alone and runner.kernel.isolated
        cause = _bare(symptom, seldom, rate or 1 / (9 * repeats + 1), reproduced)
        return saved_finding(known, label, minimal, cause)
    experiment.tries, experiment.allowance = _tries(rate), seconds * (1 - _SHRINKING) / 1.5
    experiment.allow(experiment.allowance)
    cause, passing = diagnose(experiment, minimal, failure, None if rate == 1 else rate)
    if cause.relaxation and minimal.faults[symptom].kind != "nonfinite":
        # A rounding is plainest on the least case that shows it at all.
        plainest = Experiment(runner, contract, symptom, allowance=experiment.allowance / 2, minor_too=True)
        plainest.excused = lambda trial: (
            bool(trial.under(cause.relaxed(contract)).faults) or not all(meets(trial.case, x) for x in cause.conditions)
        )
        smaller = Shrinker(plainest, minimal).shrink()
        minimal, passing = smaller, passing if smaller.case.dims == minimal.case.dims else None
    return saved_finding(known, label, minimal, cause, passing)


def by_unused_nans(known: Attribution, case: Case) -> Trial | None:
    """The same failure in its setting, if it comes from special values in entries that are unread or masked out."""
    runner = known.runner
    for setting in (x for x in (UNREAD, MASKED) if x in runner.target.settings and case.setting in OF_ONE_CALL):
        if (finite := without_unused_specials(case, masked=setting == MASKED)) and not runner.run(
            finite, known.relaxed
        ).is_red:
            trial = runner.run(finite.in_setting(setting), known.relaxed)
            if trial.faults.keys() & {PASSES_NAN, DIFFERS}:
                return trial
    return None


def joined(known: Attribution, label: str, earlier: Saved, later: Saved) -> Saved | None:
    """One finding in place of two new ones, if their cases pass without the same conditions."""
    pair, symptom = (earlier, later), later.cause.symptom
    plain = all(x.steady and not (x.cause.relaxation or x.case.is_large) and x.cause.severity != "minor" for x in pair)
    if not plain or earlier.cause.symptom != symptom or symptom in (SUSPECT, LEAK, "hang"):
        return None
    if earlier.finding.state != "new" or any(x.case.digest in y.passed for x, y in (pair, pair[::-1])):
        return None
    experiment = Experiment(known.runner, known.relaxed, symptom)
    experiment.excused = lambda trial: (
        known.among(x for x in known.findings if x not in pair).suspect(trial, symptom) is not None
    )
    if (conditions := shared_conditions(experiment, *pair)) is None:
        return None
    shown = min(pair, key=lambda x: (get_args(Severity).index(x.cause.severity), x.cause.slight, x.case.cost))
    if not experiment.fails(shown.case):
        return None
    trial = experiment.run(shown.case)
    return saved_finding(known, label, trial, *widened(experiment, trial, [x.cause for x in pair], conditions))


def adopted(known: Attribution, label: str, related: Saved) -> Saved | None:
    """A finding of the same kernel in another format or direction, if its case fails here and for the same reason."""
    runner, cause = known.runner, related.cause
    if not related.steady or cause.relaxation or cause.excuse or cause.symptom == SUSPECT:
        return None
    experiment = Experiment(runner, known.relaxed, cause.symptom)
    for case in recast(related.case, runner.target.op, runner.space):
        if not all(meets(case, each) for each in cause.conditions) or not experiment.fails(case):
            continue
        trial, cures = experiment.run(case), [without(case, each, runner.space) for each in cause.conditions]
        if known.explain(trial, cause.symptom).stray and all(map(experiment.passes, cures)):
            # Its conditions have been tested here, so they tell its failures from others in any output.
            outputs = () if not cause.outputs else case.signature.outputs if cause.conditions else trial.wrong_outputs
            cause = replace_struct(cause, outputs=tuple(outputs), slight=cause.slight and not trial.gross)
            found = saved_finding(known, label, trial, cause)
            return found.with_finding(id=related.finding.id)
    return None


def saved_finding(
    known: Attribution,
    label: str,
    trial: Trial,
    cause: Cause,
    passing: str | None = None,
    earlier: tuple[Case, ...] = (),
) -> Saved:
    """A failure as a finding. A wrong value is confirmed in mpmath first."""
    runner, fault = known.runner, trial.faults[cause.symptom]
    if trial.case.setting == MASKED and not runner.target.is_held_to_bits(MASKED):
        cause = replace_struct(cause, grade="minor")
    seen, wrong_values = fault.message, trial.measurement if cause.symptom == VALUES else None
    if wrong_values:
        if not (witness := wrong_values.confirm()) or witness.passes:
            raise OracleError("the fast check rejected an element that mpmath accepts")
        seen = observation(witness, trial.case)
    fenced = any(feature.detail in FENCES for each in cause.conditions for feature in each.any_of)
    kind = "memory" if fenced else fault.kind
    stated = [each for each in cause.conditions if not each.minor] or cause.conditions
    accept = line_to_accept(runner, trial.case, known.relaxed, cause)
    finding = Finding(
        id=_finding_id(runner.target.name, cause.code(trial.case.out) + ",history" * bool(earlier)),
        kind=kind,
        severity=cause.severity,
        cause=cause.text,
        dims=dict(trial.case.dims),
        needs=[each.text for each in cause.conditions],
        tried=[each.tried for each in stated if each.tried and not cause.relaxation],
        passing=passing,
        note=_note(known, trial, cause) if accept or not cause.relaxation or cause.excuse else NO_LINE,
        output=trial.output,
        accept=accept,
        avoid=declaration_to_avoid(cause, trial.case),
        rate=cause.rate,
        exhibit=exhibit(trial.case, runner.space, seen, wrong_values, earlier),
    )
    environment = runner.kernel.environment(runner.target.source)
    saved = Saved(
        runner.target.name, label, finding, cause, trial.case, known.contract, environment, trial.got or {}, earlier
    )
    return saved.with_finding(script=_short_script(saved, known, trial))


def _short_script(saved: Saved, known: Attribution, trial: Trial) -> str | None:
    """Write the finding's program, if it can be short. Its paths are relative, so it runs on another machine."""
    target, cases = known.runner.target, [*saved.earlier_calls, saved.case]
    if (
        sum(x.size for case in cases for x in case.operands.values() if not isinstance(x, Repeating))
        > _MOST_SCRIPTED_VALUES
    ):
        return None
    try:
        script = script_of(
            saved,
            target,
            target.name,
            cases,
            witness_of(trial, saved.cause.symptom),
            known.runner.second_call(trial.case),
        )
    except Unavailable:
        return None
    return script if len(script) <= _MOST_SCRIPT else None


def _note(known: Attribution, trial: Trial, cause: Cause) -> str | None:
    target = known.runner.target
    if cause.symptom != VALUES or not trial.measurement:
        return None
    if (program := trial.case.op.program) and program.untraced:
        return f"this is {measured_only(program.untraced)}"
    if cause.relaxation:
        preset = preset_that_accepts(cause.relaxation, trial.case, target.arrays, lambda x: not trial.under(x).faults)
        return preset or _about_the_reference(known, trial.measurement)
    as_bits = target.arrays.startswith("numba") and target.bfloat16 == "bits"
    if as_bits and "bfloat16" in trial.case.formats.values() and not cause.conditions:
        return 'bfloat16 arrives as uint16 bits; declare bfloat16="native" for arrays of Numba\'s own type'
    return _about_the_reference(known, trial.measurement)


def _about_the_reference(known: Attribution, failure: Measurement) -> str | None:
    """Say so if the reference errs as much when its own library runs it, since the kernel may be following that."""
    got = known.runner.reference_results(failure.case) if failure.case.op.program else None
    if not (
        got and (own := measure(failure.case, got, failure.contract)).kind and own.max_ratio >= failure.max_ratio / 2
    ):
        return None
    return "the reference itself, as its own library runs it here, errs as much on this case"


def _bare(symptom: str, when: str, rate: float | None = None, reproduced: bool = True) -> Cause:
    """A cause with no conditions, since experiments in one process would only disturb one another."""
    return Cause(symptom, f"{symptom_text(symptom, slight=False)} {when}", rate=rate, reproduced=reproduced)


def _really_hangs(known: Attribution, case: Case) -> bool:
    """Tell a hang from a slow call, for which half the case would take a good part of the timeout too."""
    runner = known.runner
    if "hang" not in runner.run(case, known.contract).faults:
        return False
    dim = max(case.dims, key=case.dims.__getitem__, default=None)
    if dim is None or not 0 < (half := runner.space.dims[dim].fit(case.dims[dim] // 2)) < case.dims[dim]:
        return True
    return runner.run(case.op.resized(case, dim, half), known.contract).seconds < runner.timeout / 10


def _repeats(trial: Trial, symptom: str) -> int:
    """How often it is affordable to run a failure again."""
    return (
        1
        if symptom in FATAL or trial.has_cost_a_process
        else _REPEATS
        if trial.seconds < 0.05 and trial.case.cost < 1 << 15
        else 2
    )


def _tries(rate: float) -> int:
    return 1 if rate == 1 else min(math.ceil(5 / rate), 40)


def _finding_id(target: str, code: str) -> str:
    """Name a finding. No prose, size, format or directory goes into the name, so it is the same from run to run."""
    name = PurePath(target).name.removesuffix(BACKWARD)
    digest = hashlib.sha256(f"{name}\n{code}".encode()).hexdigest()[:4]
    return f"{re.sub(r'[^A-Za-z0-9_.]', '_', name.rpartition(':')[2])[:80].lstrip('.')}-{digest}"
