"""From a new failure to a finding: repeating it, shrinking it, confirming it in mpmath and explaining it."""

import hashlib
import math
import re
from pathlib import PurePath

from auditor.engine.causes.diagnosis import explain
from auditor.engine.causes.duplicates import FATAL, Attribution
from auditor.engine.causes.exhibit import exhibit, observation
from auditor.engine.causes.features import resized
from auditor.engine.judge.trial import VALUES, Trial
from auditor.engine.shrink.experiment import Experiment
from auditor.engine.shrink.shrinker import Shrinker
from auditor.model.case import Case
from auditor.model.finding import Finding
from auditor.model.saved import Saved
from oracles.judging.expectation import OracleError
from strategies.space import work

_SHRINK_SECONDS = 20.0
_EXPLAIN_SECONDS = 10.0
_REPEATS = 12
_SHORT_TIMEOUT = 0.5


def investigate(known: Attribution, label: str, failure: Trial, family: str) -> Saved | str:
    """The finding, or the reason why this is no failure after all."""
    runner, contract = known.runner, known.relaxed
    slow = runner.expected_seconds(dict(failure.case.dims)) > runner.timeout / 10
    if family == "hang" and (slow or not known.rate(failure.case, family, 1)):
        return "too slow"
    experiment = Experiment(runner, contract, family, allowance=_SHRINK_SECONDS)
    if family == "hang":  # every hang that shrinking meets costs a whole timeout
        experiment.timeout = min(runner.timeout, _SHORT_TIMEOUT)
    repeats = _repeats(failure, family)
    rate = 1.0 if family == "hang" else known.rate(failure.case, family, repeats)
    if not rate and not (rate := known.rate(failure.case, family, 8 * repeats)):
        if "SIGKILL" in failure.faults[family].message:
            return "its process was killed from outside"
        return _saved(known, label, experiment, failure, 1 / (9 * repeats + 1))
    experiment.tries = 1 if rate == 1 else min(math.ceil(5 / rate), 40)
    minimal = Shrinker(experiment, failure, lambda trial: not known.suspects(trial, family)).shrink()
    if family == "hang" and not _really_hangs(known, minimal.case):
        return "too slow"
    repeats = _repeats(minimal, family)
    if family not in FATAL and (rate < 1 or known.rate(minimal.case, family, repeats) < 1):
        rate = min(max(known.rate(minimal.case, family, 4 * repeats), 1 / (4 * repeats + 1)), 0.99)
        experiment.tries = min(math.ceil(5 / rate), 40)
    return _saved(known, label, experiment, minimal, None if rate == 1 else rate)


def reconsider(known: Attribution, saved: Saved) -> Saved | None:
    """A finding explained afresh, if a relaxation now fits it. Another bug may have spoiled the evidence before."""
    experiment = Experiment(known.runner, known.relaxed, VALUES)
    if VALUES not in (minimal := experiment.run(saved.case)).faults:
        return None
    again = _saved(known, saved.dtype, experiment, minimal, None)
    return again if again.cause.relaxation else None


def _really_hangs(known: Attribution, case: Case) -> bool:
    """A slow kernel also times out, but then half the case takes a good part of the timeout too."""
    if "hang" not in known.runner.run(case, known.contract).faults:
        return False
    dim = max(case.dims, key=case.dims.__getitem__)
    half = known.runner.space.dims[dim].fit(case.dims[dim] // 2)
    if not 0 < half < case.dims[dim]:
        return True
    return known.runner.run(resized(case, dim, half), known.contract).seconds < known.runner.timeout / 10


def _saved(known: Attribution, label: str, experiment: Experiment, minimal: Trial, rate: float | None) -> Saved:
    case, family, target = minimal.case, experiment.family, known.runner.target
    fault, values = minimal.faults[family], minimal.measurement
    seen = fault.message
    if family == VALUES:
        witness = values.confirm() if values else None
        if not witness or witness.passes:
            raise OracleError("the fast oracle failed an element that mpmath passes")
        seen = observation(witness, case)
    experiment.allow(_EXPLAIN_SECONDS)
    explanation = explain(experiment, minimal, rate, known)
    cause = explanation.cause
    finding = Finding(
        id=finding_id(target.name, label, fault.kind, cause.code),
        kind=fault.kind,
        cause=cause.text,
        dims=dict(case.dims),
        needs=[need.text for need in cause.needs],
        passing=explanation.passing,
        rate=rate,
        exhibit=exhibit(case, known.runner.space, seen, values if family == VALUES else None),
    )
    environment = known.runner.kernel.environment(target.source)
    return Saved(target.name, label, finding, cause, case, known.contract, values.got if values else None, environment)


def _repeats(trial: Trial, family: str) -> int:
    """How often it is affordable to run a failure again."""
    return 1 if family in FATAL else _REPEATS if trial.seconds < 0.05 and work(trial.case.dims) < 1 << 15 else 2


def finding_id(target: str, label: str, kind: str, code: str) -> str:
    """The same tomorrow, and from any folder: no prose, no sizes and no directories go into it."""
    name = PurePath(target).name
    digest = hashlib.sha256("\n".join([name, label, kind, code]).encode()).hexdigest()[:4]
    formats = "-".join(dict.fromkeys(pair.rpartition("=")[2] for pair in label.split(",")))
    return f"{re.sub(r'[^A-Za-z0-9_.]', '_', name.rpartition(':')[2])[:80].lstrip('.')}-{formats}-{digest}"
