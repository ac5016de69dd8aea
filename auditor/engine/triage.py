"""From failures to findings: one bug is one finding, and a finding hides no other bug.

A failure belongs to a finding if it passes under that finding's relaxation, or if it has everything that the finding
needs and passes once any of it is taken away. Whatever still fails is shrunk and explained in its turn.
"""

import hashlib
import math
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import PurePath

from msgspec.structs import replace as replace_struct

from auditor.engine.exhibit import exhibit, observation
from auditor.engine.experiment import Experiment
from auditor.engine.explain import explain
from auditor.engine.features import FEW, inf_as_nan, resized, trait_of
from auditor.engine.lab import VALUES, Lab, Trial
from auditor.engine.measure import measure
from auditor.engine.relaxations import declaration
from auditor.engine.shrink import Shrinker
from auditor.model.case import Case
from auditor.model.finding import Cause, Finding, Need
from auditor.model.saved import Saved
from oracles.contract import Contract
from oracles.expectation import OracleError
from strategies.space import work

MOST_FINDINGS = 8
"""In one audit. A kernel with more is mended before the rest are worth reading."""
SHRINK_SECONDS = 20.0
_EXPLAIN_SECONDS = 10.0
_MOST_UNCHARGED = 90.0
"""Seconds of shrinking in one shard, past which it comes out of the search's time."""
_FATAL = ("crash", "hang")
_REPEATS = 12
_SHORT_TIMEOUT = 0.5
_JUMP = 16
"""An error that falls this many times over, when one thing is taken from the case, came from that thing."""


class Triage:
    def __init__(
        self, lab: Lab, label: str, contract: Contract, earlier: Iterable[Saved], report: Callable[[Saved], None]
    ) -> None:
        self.lab, self.label, self.contract, self.report = lab, label, contract, report
        self.findings = {saved.finding.id: saved for saved in earlier}
        self.shrinking = 0.0
        """Seconds spent on new findings, which the search is not charged for."""
        self._sightings: Counter[str] = Counter()
        self._wait_until: Counter[str] = Counter()

    @property
    def relaxed(self) -> Contract:
        """The contract with every relaxation that was found, under which other bugs stand out."""
        fields = {name: value for cause in self._causes() for name, value in cause.relaxation.items()}
        return replace(self.contract, **fields)  # type: ignore[arg-type]

    @property
    def hopeless(self) -> bool:
        """Whether more search can teach nothing: the kernel never gets to a result, or has too many findings."""
        never = any(
            not c.needs and c.rate is None and c.family.startswith((*_FATAL, "exception")) for c in self._causes()
        )
        return never or len(self.findings) >= MOST_FINDINGS

    def defused(self, case: Case) -> Case:
        """The case without what is known to crash or hang, since each of those costs a process."""
        for cause in self._causes():
            if cause.family in _FATAL and (needs := self._needs_in(case, cause)):
                case = trait_of(max(needs, key=lambda need: need.size), self.lab.space).remove(case)
        return case

    def consider(self, trial: Trial) -> str | None:
        """Account for each fault of a trial. Returns a reason if it turns out to be no failure at all."""
        for family in trial.faults:
            while not self.hopeless and (stray := self._unexplained(trial.under(self.relaxed), family)):
                self._sightings[family] += 1
                if self._sightings[family] < self._wait_until[family]:
                    break
                started = time.monotonic() - self.lab.compiling
                outcome = self._investigate(stray, family)
                if isinstance(outcome, Saved) and self._admit(outcome):
                    self.shrinking = min(
                        self.shrinking + time.monotonic() - self.lab.compiling - started, _MOST_UNCHARGED
                    )
                    continue
                # Shrinking led nowhere new, so the next failure like this has to wait longer for its turn.
                self._wait_until[family] = 2 * self._sightings[family] + 1
                if isinstance(outcome, str):
                    return outcome
                break
        return None

    def _causes(self) -> list[Cause]:
        return [saved.cause for saved in self.findings.values()]

    def _admit(self, saved: Saved) -> bool:
        rival = self.findings.get(saved.finding.id) or next(
            (each for each in self.findings.values() if each.cause.code == saved.cause.code), None
        )
        if rival:
            # The same cause in a smaller case is the better case. A known bug has spread only if it is far smaller.
            ours, theirs = work(saved.case.dims), work(rival.case.dims)
            smaller = ours < theirs if rival.finding.state == "new" else 2 * ours <= theirs
            if rival.finding.id != saved.finding.id or not smaller:
                return False
        saved = self._absorbing(saved)
        self.findings[saved.finding.id] = saved
        self.report(saved)
        return True

    def _absorbing(self, saved: Saved) -> Saved:
        """Drop this run's earlier findings that turn out to be special cases of a new one."""
        earlier = [each for each in self.findings.values() if each.finding.state == "new"]
        absorbed = tuple(
            each.finding.id
            for each in earlier
            if each.finding.id != saved.finding.id and self._covers(saved.cause, each)
        )
        for name in absorbed:
            del self.findings[name]
        accept = declaration(replace(self.relaxed, **saved.cause.relaxation))  # type: ignore[arg-type]
        finding = replace_struct(saved.finding, accept=accept if saved.cause.relaxation else None)
        return replace(saved, finding=finding, replaces=absorbed)

    def _covers(self, cause: Cause, other: Saved) -> bool:
        """Whether a relaxation excuses another finding's small error."""
        if not cause.relaxation or other.observed is None or other.cause.family != VALUES:
            return False
        if not (other.cause.relaxation or other.cause.slight):
            return False
        seen = measure(other.case, other.observed, replace(self.contract, **cause.relaxation), effort=0)  # type: ignore[arg-type]
        return bool(seen.tally and seen.tally.constrained and not seen.kind)

    def _needs_in(self, case: Case, cause: Cause) -> list[Need] | None:
        """A cause's defining needs, if the case has them all."""
        needs = [need for need in cause.needs if need.defining]
        return needs if all(trait_of(need, self.lab.space).present(case) for need in needs) else None

    def _suspects(self, trial: Trial, family: str) -> Iterable[tuple[Cause, list[Need]]]:
        """The findings that could be behind a fault, with the needs that would show it."""
        for cause in self._causes():
            # A wrong stride misplaces writes as well as values.
            strided = any(need.feature == "layout" for need in cause.needs)
            related = cause.family == family or (strided and {cause.family, family} <= {VALUES, "memory:outside"})
            if related and not cause.relaxation and cause.rate is None:
                needs = self._needs_in(trial.case, cause)
                if needs is not None and not (_everywhere(cause) and trial.gross):
                    yield cause, needs

    def _unexplained(self, trial: Trial, family: str) -> Trial | None:
        """What is left of a failure once the known bugs' triggers are taken out of it, if it still fails."""
        flaky = any(cause.family == family and cause.rate is not None for cause in self._causes())
        if family not in trial.faults or (flaky and (family in _FATAL or self._rate(trial.case, family, 6) < 1)):
            return None
        if any(need.feature == "nan" for cause in self._causes() for need in cause.needs):
            # Shrinking turns an Inf into a NaN where either will do, so the finding speaks only of the NaN.
            rerun = self.lab.run(case, self.relaxed) if (case := inf_as_nan(trial.case)) else trial
            trial = rerun if family in rerun.faults else trial
        for _ in range(2 * MOST_FINDINGS):
            if not (suspect := next(iter(self._suspects(trial, family)), None)):
                return trial
            without = (trait_of(need, self.lab.space).remove(trial.case) for need in suspect[1])
            reruns = (self.lab.run(case, self.relaxed) for case in without)
            if not (remaining := next((rerun for rerun in reruns if family in rerun.faults), None)):
                break
            trial = remaining
        return None

    def _rate(self, case: Case, family: str, repeats: int) -> float:
        return sum(family in self.lab.run(case, self.relaxed).faults for _ in range(repeats)) / repeats

    def _investigate(self, failure: Trial, family: str) -> Saved | str | None:
        lab, contract = self.lab, self.relaxed
        slow = lab.expected_seconds(dict(failure.case.dims)) > lab.timeout / 10
        if family == "hang" and (slow or not self._rate(failure.case, family, 1)):
            return "too slow"
        experiment = Experiment(lab, contract, family, allowance=SHRINK_SECONDS)
        if family == "hang":  # every hang that shrinking meets costs a whole timeout
            experiment.timeout = min(lab.timeout, _SHORT_TIMEOUT)
        repeats = _repeats(failure, family)
        rate = 1.0 if family == "hang" else self._rate(failure.case, family, repeats)
        if not rate and not (rate := self._rate(failure.case, family, 8 * repeats)):
            if "SIGKILL" in failure.faults[family].message:
                return "its process was killed from outside"
            return self._saved(experiment, failure, 1 / (9 * repeats + 1))
        experiment.tries = 1 if rate == 1 else min(math.ceil(5 / rate), 40)

        def new(trial: Trial) -> bool:
            return not any(True for _ in self._suspects(trial, family))

        minimal = Shrinker(experiment, failure, new).shrink()
        if family == "hang" and not self._really_hangs(minimal.case):
            return "too slow"
        repeats = _repeats(minimal, family)
        if family not in _FATAL and (rate < 1 or self._rate(minimal.case, family, repeats) < 1):
            rate = min(max(self._rate(minimal.case, family, 4 * repeats), 1 / (4 * repeats + 1)), 0.99)
            experiment.tries = min(math.ceil(5 / rate), 40)
        return self._saved(experiment, minimal, None if rate == 1 else rate)

    def _really_hangs(self, case: Case) -> bool:
        """A slow kernel also times out, but then half the case takes a good part of the timeout too."""
        if "hang" not in self.lab.run(case, self.contract).faults:
            return False
        dim = max(case.dims, key=case.dims.__getitem__)
        half = self.lab.space.dims[dim].fit(case.dims[dim] // 2)
        if not 0 < half < case.dims[dim]:
            return True
        return self.lab.run(resized(case, dim, half), self.contract).seconds < self.lab.timeout / 10

    def _saved(self, experiment: Experiment, minimal: Trial, rate: float | None) -> Saved:
        case, family, target = minimal.case, experiment.family, self.lab.target
        fault, values = minimal.faults[family], minimal.measurement
        seen = fault.message
        if family == VALUES:
            witness = values.confirm() if values else None
            if not witness or witness.passes:
                raise OracleError("the fast oracle failed an element that mpmath passes")
            seen = observation(witness, case)
        experiment.allow(_EXPLAIN_SECONDS)

        def elsewhere(trial: Trial) -> bool:
            """Whether another finding clearly owns a failure. Large values alone may be this bug's worse cases."""
            return any(need.feature != "range" for _, needs in self._suspects(trial, family) for need in needs)

        def left_over(trial: Trial) -> bool:
            """Whether only other findings' faults remain. Needs cannot tell when a slight one shows in every case."""
            suspects = [cause for cause, _ in self._suspects(trial, family)]
            if any(_everywhere(cause) for cause in suspects) and values and trial.measurement:
                return trial.measurement.max_ratio * _JUMP < values.max_ratio
            return bool(suspects) and not self._unexplained(trial, family)

        experiment.excused = left_over
        explanation = explain(experiment, minimal, rate, elsewhere)
        cause = explanation.cause
        finding = Finding(
            id=finding_id(target.name, self.label, fault.kind, cause.code),
            kind=fault.kind,
            cause=cause.text,
            dims=dict(case.dims),
            needs=[need.text for need in cause.needs],
            passing=explanation.passing,
            rate=rate,
            exhibit=exhibit(case, self.lab.space, seen, values if family == VALUES else None),
        )
        environment = self.lab.runner.environment(target.source)
        return Saved(
            target.name, self.label, finding, cause, case, self.contract, values.got if values else None, environment
        )


def _everywhere(cause: Cause) -> bool:
    """Whether it is a slight error that nearly every case shows. That must not take the blame for a gross one."""
    return cause.slight and all(0 < need.size <= FEW for need in cause.needs if need.defining)


def _repeats(trial: Trial, family: str) -> int:
    """How often it is affordable to run a failure again."""
    return 1 if family in _FATAL else _REPEATS if trial.seconds < 0.05 and work(trial.case.dims) < 1 << 15 else 2


def finding_id(target: str, label: str, kind: str, code: str) -> str:
    """The same tomorrow, and from any folder: no prose, no sizes and no directories go into it."""
    name = PurePath(target).name
    digest = hashlib.sha256("\n".join([name, label, kind, code]).encode()).hexdigest()[:4]
    formats = "-".join(dict.fromkeys(pair.rpartition("=")[2] for pair in label.split(",")))
    return f"{re.sub(r'[^A-Za-z0-9_.]', '_', name.rpartition(':')[2])[:80].lstrip('.')}-{formats}-{digest}"
