"""One shard's findings: which failures get an investigation, and which of its results are news."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from msgspec.structs import replace as replace_struct

from auditor.engine.causes.duplicates import FATAL, Attribution
from auditor.engine.causes.investigation import investigate, reconsider
from auditor.engine.causes.relaxations import declaration
from auditor.engine.judge.trial import VALUES, CaseRunner, Trial
from auditor.engine.judge.values import measure
from auditor.model.finding import Cause
from auditor.model.saved import Saved
from oracles.contract import Contract
from strategies.space import work

_MOST_FINDINGS = 8
"""In one audit. A kernel with more is mended before the rest are worth reading."""
_MOST_UNCHARGED = 90.0
"""Seconds of shrinking in one shard, past which it comes out of the search's time."""


class Findings:
    def __init__(
        self,
        runner: CaseRunner,
        label: str,
        contract: Contract,
        earlier: Iterable[Saved],
        report: Callable[[Saved], None],
    ) -> None:
        self.runner, self.label, self.contract, self.report = runner, label, contract, report
        self.findings = {saved.finding.id: saved for saved in earlier}
        self.known = Attribution(runner, contract, self.findings)
        self.shrinking = 0.0
        """Seconds spent on new findings, which the search is not charged for."""
        self._sightings: Counter[str] = Counter()
        self._wait_until: Counter[str] = Counter()

    @property
    def hopeless(self) -> bool:
        """Whether more search can teach nothing: the kernel never gets to a result, or has too many findings."""
        never = any(
            not c.needs and c.rate is None and c.family.startswith((*FATAL, "exception")) for c in self.known.causes()
        )
        return never or len(self.findings) >= _MOST_FINDINGS

    def consider(self, trial: Trial) -> str | None:
        """Account for each fault of a trial. Returns a reason if it turns out to be no failure at all."""
        for family in trial.faults:
            while not self.hopeless and (stray := self.known.unexplained(trial.under(self.known.relaxed), family)):
                self._sightings[family] += 1
                if self._sightings[family] < self._wait_until[family]:
                    break
                started = time.monotonic() - self.runner.compiling
                outcome = investigate(self.known, self.label, stray, family)
                if isinstance(outcome, Saved) and self._admit(outcome):
                    self._reconsider(outcome)
                    self.shrinking = min(
                        self.shrinking + time.monotonic() - self.runner.compiling - started, _MOST_UNCHARGED
                    )
                    continue
                # Shrinking led nowhere new, so the next failure like this has to wait longer for its turn.
                self._wait_until[family] = 2 * self._sightings[family] + 1
                if isinstance(outcome, str):
                    return outcome
                break
        return None

    def _admit(self, saved: Saved) -> bool:
        rival = self.findings.get(saved.finding.id) or next(
            (each for each in self.findings.values() if each.cause.code == saved.cause.code), None
        )
        if rival:
            # The same cause in a smaller case is the better case. A known bug has spread only if it is far smaller.
            ours, theirs = work(saved.case.dims), work(rival.case.dims)
            smaller = ours < theirs if rival.finding.state == "new" else 2 * ours <= theirs
            if rival.finding.id != saved.finding.id or not (smaller or saved.cause.degree > rival.cause.degree):
                return False
        saved = self._absorbing(saved)
        self.findings[saved.finding.id] = saved
        self.report(saved)
        return True

    def _reconsider(self, latest: Saved) -> None:
        for name, saved in list(self.findings.items()):
            cause = saved.cause
            vague = cause.slight and not cause.relaxation and cause.rate is None and saved.finding.state == "new"
            if vague and latest.cause.family == VALUES and name != latest.finding.id and name in self.findings:
                others = {key: each for key, each in self.findings.items() if key != name}
                if again := reconsider(Attribution(self.runner, self.contract, others), saved):
                    self._admit(again)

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
        accept = declaration(replace(self.known.relaxed, **saved.cause.relaxation))  # type: ignore[arg-type]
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
