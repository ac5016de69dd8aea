"""One audit's running total. It comes out the same in whatever order the shards come in."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from msgspec.structs import replace as replace_struct

from auditor.engine.causes.duplicates import same_bug, same_elsewhere
from auditor.engine.search.own_shape import findings_of
from auditor.engine.search.shard import SWEEP, Job, Shard, ShardResult, Sweep
from auditor.errors import UsageError
from auditor.model.profile import Profile
from auditor.model.result import Audit, Status
from auditor.model.saved import Saved

Keep = Callable[[Saved, str], str | None]
"""Stores a case, given its target's source, and says where."""


@dataclass(eq=False)
class _Entry:
    """A finding as one shard reported it."""

    index: int
    saved: Saved
    stored: bool = False


class Totals:
    def __init__(self, job: Job, known: Iterable[Saved], keep: Keep) -> None:
        self.job, self._keep = job, keep
        self.known = tuple(saved for saved in known if _is_for(saved, job))
        self.siblings: list[Totals] = []
        """The same kernel's audits in other formats and directions."""
        self.spent = 0.0
        self.last_news = 0.0
        """How much had been spent when a shard last brought something new."""
        self.attempted = 0
        self.settled = 0
        """Every shard with a lower index is in."""
        self._settled_profile = self._profile = Profile()
        self._early: dict[int, Profile] = {}
        self._ends: dict[int, tuple[Status, str] | None] = {}
        self._entries: dict[tuple[int, str, str, str], _Entry] = {}
        self._standing: list[_Entry] = []
        self._sweep = Sweep()
        self._blank = self.audit = Audit(
            target=job.target.name,
            op=job.target.op.name,
            dtype=job.label,
            status="skipped",
            reason="the run ended before any of its results were in",
            swept=0.0,
            formats=dict(job.formats),
            contract=job.contract.changes(),
            declared=job.target.declared(),
        )

    def standing(self, index: float = math.inf) -> tuple[Saved, ...]:
        """The findings that are not fixed, as the shards up to this index found them."""
        entries = self._standing if index == math.inf else self._distinct(index)
        return tuple(entry.saved for entry in entries if entry.saved.finding.state != "fixed")

    def ended_by(self, index: float) -> bool:
        """Whether a shard up to this index showed that more search is of no use."""
        return any(end <= index for end in self._ends)

    def note(self, saved: Saved, index: int) -> Saved | None:
        """Record a finding of the shard with this index. Returns it, as it was stored, if it is news."""
        key = index, saved.finding.state, saved.cause.text, saved.case.digest
        if key in self._entries:
            return None
        if saved.finding.state == "new":  # the run may stop before the sweep says where it ran
            self._blank = replace_struct(self._blank, environment=saved.environment)
            saved = replace(saved, passed=frozenset(self._sweep.passed))
        overridden = self.job.contract != self.job.target.contract_for(self.job.formats)
        entry = self._entries[key] = _Entry(index, replace(saved, overridden=overridden))
        before, self._standing = self._standing, self._distinct(math.inf)
        for each in (each for each in self._standing if not each.stored):
            each.saved = self._identified(each.saved)
            self._store(each)
        if saved.finding.state != "fixed" or self.settled:  # a fixed finding alone would read as "nothing was checked"
            self._conclude()
        if entry not in self._standing:
            return None
        self.last_news = self.spent
        # An earlier shard's report may arrive late, and take the place of one that was already announced.
        gone = (each.saved.finding for each in before if each not in self._standing)
        displaced = any(each.state == "new" and each.severity != "minor" for each in gone)
        return None if displaced and not saved.replaces else entry.saved

    def _identified(self, saved: Saved) -> Saved:
        """Give a finding the id of the same bug in a sibling. Ids leave out sizes, so two bugs may come to the same."""
        taken = {other.saved.finding.id for other in self._standing if other.stored}
        if saved.finding.state == "new":
            others = [x for each in self.siblings for x in each.standing() if x.finding.id not in taken]
            if twin := next((x for x in others if same_elsewhere(x, saved)), None):
                return saved.with_finding(id=twin.finding.id)
            taken |= {x.finding.id for x in others}
        return (
            saved.with_finding(id=f"{saved.finding.id}-{saved.case.digest[:4]}") if saved.finding.id in taken else saved
        )

    def note_unfinished(self, failure: str, index: int) -> None:
        """Mark the audit as in error, since the run was stopped before this failure became a finding."""
        if not any(x.finding.state == "new" and x.finding.severity != "minor" for x in self.standing()):
            self._ends[index] = "error", f"the run was stopped while it was shrinking a failure: {failure}"
            self._conclude()

    def add(self, shard: Shard, outcome: ShardResult) -> None:
        before = self._profile
        self._merge(shard.index, outcome.profile)
        self.spent += outcome.seconds
        self.attempted += outcome.attempted
        worse = (self._profile.max_ratio or 0) > 1.02 * (before.max_ratio or 0)
        if worse or _breadth(self._profile) > _breadth(before):
            self.last_news = self.spent
        if outcome.stop or outcome.never_returns:
            self._ends[shard.index] = outcome.stop
        if shard.index == SWEEP:
            self._note_sweep(outcome)
        self._conclude()

    def _note_sweep(self, outcome: ShardResult) -> None:
        """The findings that the sweep made are saved again, now with the cases that passed."""
        sweep = self._sweep = outcome.sweep or Sweep()
        self._blank = replace_struct(
            self._blank,
            environment=outcome.environment or self._blank.environment,
            sweep=outcome.profile,
            own_shape=sweep.own_shape,
            not_replayed=sweep.not_replayed,
            samples=sweep.samples,
            tables=sweep.tables,
            swept=sweep.ran / max(sweep.planned, 1),
            passed=sorted(sweep.passed - sweep.failed),
            failed=sorted(sweep.failed),
        )
        for entry in (each for each in self._standing if each.saved.finding.state == "new"):
            entry.saved = replace(entry.saved, passed=frozenset(self._blank.passed))
            self._store(entry)

    def _store(self, entry: _Entry) -> None:
        entry.saved, entry.stored = entry.saved.with_finding(case=self._keep(entry.saved, self.job.target.source)), True

    def _distinct(self, index: float) -> list[_Entry]:
        """Of the same bug from several shards, the earliest shard's. One shard has told its own apart already."""
        entries = sorted((x for x in self._entries.values() if x.index <= index), key=lambda entry: entry.index)
        kept: list[_Entry] = []
        for entry in entries:
            saved = entry.saved
            if saved.finding.state == "new":
                rivals = (x.saved for x in kept if x.index != entry.index and x.saved.finding.state == "new")
                rivals = (x for x in rivals if x.finding.severity == saved.finding.severity and not _replaces(saved, x))
                if any(same_bug(each, saved) for each in rivals):
                    continue
            kept = [*(each for each in kept if not _replaces(saved, each.saved)), entry]
        grades = [(entry.saved.finding.state, entry.saved.finding.severity) for entry in kept]
        if (
            "new",
            "wrong",
        ) in grades and not self.job.focus.strict:  # such a kernel is mended before its roundings are worth reading
            kept = [entry for entry, grade in zip(kept, grades, strict=True) if grade != ("new", "minor")]
        live = {entry.saved.finding.id for entry in kept if entry.saved.finding.state != "fixed"}
        return [entry for entry in kept if entry.saved.finding.state != "fixed" or entry.saved.finding.id not in live]

    def _merge(self, index: int, profile: Profile) -> None:
        """Add in the order of the indices, since sums of floats depend on it."""
        self._early[index] = profile
        while self.settled in self._early:
            self._settled_profile += self._early.pop(self.settled)
            self.settled += 1
        self._profile = sum((self._early[i] for i in sorted(self._early)), self._settled_profile)

    def _conclude(self) -> None:
        findings = []
        for saved in (entry.saved for entry in self._standing):
            digests = saved.case.digest, *saved.replaces
            failed = {x for digest in digests for x in self._sweep.explained.get(digest, ())}
            findings.append(replace_struct(saved.finding, failed=sorted(failed & self._sweep.failed)))
        findings += findings_of(self._sweep.own_shape)
        stop = next((stop for _, stop in sorted(self._ends.items()) if stop), None)
        timed = replace_struct(self._blank, seconds=round(self.spent, 2))
        self.audit = timed.concluded(self._profile, findings, stop)


def _is_for(saved: Saved, job: Job) -> bool:
    """Whether this audit answers for a known case. One in a format that its target has dropped goes to the first."""
    if saved.target != job.target.name or saved.dtype == job.label:
        return saved.target == job.target.name
    try:
        job.target.formats_for(saved.dtype)
    except UsageError:
        return job.label == next(iter(job.target.dtypes))
    return False


def _replaces(later: Saved, earlier: Saved) -> bool:
    alike = earlier.finding.state == "new" and earlier.cause.symptom == later.cause.symptom
    return alike and earlier.case.digest in later.replaces


def _breadth(profile: Profile) -> int:
    return sum(map(len, profile.coverage.values())) + len(profile.by_length)
