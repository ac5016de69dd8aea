"""One audit's running total. It comes out the same in whatever order the shards come in."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from msgspec.structs import replace as replace_struct

from auditor.engine.causes.joining import grouped
from auditor.engine.search.shard import SWEEP, Job, Shard, ShardResult
from auditor.model.profile import Profile
from auditor.model.result import Audit, Status
from auditor.model.saved import Saved
from strategies.space import work

Keep = Callable[[Saved, str], str | None]
"""Stores a case, given its target's source, and says where."""


class Totals:
    def __init__(self, job: Job, known: Iterable[Saved], keep: Keep) -> None:
        self.job, self._keep = job, keep
        self.known = tuple(saved for saved in known if (saved.target, saved.dtype) == (job.target.name, job.label))
        self.spent = 0.0
        self.last_news = 0.0
        """How much had been spent when a shard last brought something new."""
        self.attempted = 0
        self.settled = 0
        """Every shard with a lower index is in."""
        self._settled_profile = self._profile = Profile()
        self._early: dict[int, Profile] = {}
        self._ends: dict[int, tuple[Status, str] | None] = {}
        self._first: dict[str, tuple[int, int, Saved]] = {}
        self._best: dict[str, tuple[tuple[bool, int, int, int], Saved]] = {}
        self._replaced: set[str] = set()
        self._blank = self.audit = Audit(
            target=job.target.name,
            op=job.target.op_name,
            dtype=job.label,
            status="skipped",
            reason="the run ended before any of its results were in",
            formats=dict(job.formats),
            contract=job.contract.changes(),
            declared=job.target.declared(),
        )

    @property
    def standing(self) -> tuple[Saved, ...]:
        """Every finding so far that is not fixed."""
        return tuple(saved for _, saved in self._best.values() if saved.finding.state != "fixed")

    def standing_by(self, index: int) -> tuple[Saved, ...]:
        """The same, as the shards up to this index found them."""
        return tuple(saved for first, _, saved in sorted(self._first.values(), key=lambda f: f[:2]) if first <= index)

    def ended_by(self, index: float) -> bool:
        """Whether a shard up to this index showed that more search is of no use."""
        return any(end <= index for end in self._ends)

    def note(self, saved: Saved, index: int) -> Saved | None:
        """Record a finding of the shard with this index. Returns it, as it was stored, if it is news."""
        if saved.finding.state == "known" and self._was_fixed(saved):
            saved = replace(saved, finding=replace_struct(saved.finding, state="new"))
        state, earlier = saved.finding.state, self._best.get(saved.finding.id)
        self._replaced.update(saved.replaces)
        if state == "new":  # the run may stop before the sweep says where it ran
            self._blank = replace_struct(self._blank, environment=saved.environment)
        # The relaxation that covers the most wins, then the smallest case, then the earliest shard's.
        rank = state == "fixed", -saved.cause.degree, work(saved.case.dims), index
        if earlier and rank >= earlier[0]:
            return None
        saved = replace(saved, overridden=self.job.contract != self.job.target.contract_for(self.job.formats))
        path = self._keep(saved, self.job.target.source)
        saved = replace(saved, finding=replace_struct(saved.finding, case=path))
        self._best.pop(saved.finding.id, None)  # so that equal ranks stay in their shard's order
        self._best[saved.finding.id] = rank, saved
        self.last_news = self.spent
        if state != "fixed" or self.settled:  # a fixed finding alone would read as "nothing was checked"
            self._conclude()
        twin = any(saved.finding.id == each.id for finding in self.audit.findings for each in finding.also)
        return saved if not twin and (not earlier or earlier[1].finding.state != state) else None

    def add(self, shard: Shard, outcome: ShardResult) -> None:
        before = self._profile
        self._merge(shard.index, outcome.profile)
        self.spent += outcome.seconds
        self.attempted += outcome.attempted
        if _breadth(self._profile) > _breadth(before) or (self._profile.max_ratio or 0) > 1.02 * (
            before.max_ratio or 0
        ):
            self.last_news = self.spent
        if outcome.stop or outcome.hopeless:
            self._ends[shard.index] = outcome.stop
        for place, saved in enumerate(outcome.found):
            first = self._first.get(saved.finding.id)
            if saved.finding.state != "fixed" and (not first or shard.index < first[0]):
                self._first[saved.finding.id] = shard.index, place, saved
        if shard.index == SWEEP:
            environment = outcome.environment or self._blank.environment
            self._blank = replace_struct(self._blank, environment=environment, sweep=outcome.profile)
        self._conclude()

    def _was_fixed(self, saved: Saved) -> bool:
        """A bug that an earlier run saw fixed is new if it comes back."""
        return all(each.finding.state == "fixed" for each in self.known if each.finding.id == saved.finding.id)

    def _merge(self, index: int, profile: Profile) -> None:
        """Add in the order of the indices, since sums of floats depend on it."""
        self._early[index] = profile
        while self.settled in self._early:
            self._settled_profile += self._early.pop(self.settled)
            self.settled += 1
        self._profile = sum((self._early[i] for i in sorted(self._early)), self._settled_profile)

    def _conclude(self) -> None:
        ranked = sorted(self._best.values(), key=lambda pair: pair[0])
        groups = grouped(saved for _, saved in ranked if saved.finding.id not in self._replaced)
        findings = [replace_struct(first.finding, also=[each.finding for each in rest]) for first, *rest in groups]
        stop = next((stop for _, stop in sorted(self._ends.items()) if stop), None)
        timed = replace_struct(self._blank, seconds=round(self.spent, 2))
        self.audit = timed.concluded(self._profile, findings, stop)


def _breadth(profile: Profile) -> int:
    return sum(map(len, profile.coverage.values())) + len(profile.by_length)
