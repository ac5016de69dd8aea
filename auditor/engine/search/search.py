"""Running one shard: the fixed sweep, or a seeded round of Hypothesis."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
from hypothesis.strategies import SearchStrategy
from msgspec.structs import replace as replace_struct

from auditor.engine.causes.findings import Findings
from auditor.engine.judge.trial import VALUES, CaseRunner
from auditor.engine.replay import rerun
from auditor.engine.search.coverage import Coverage
from auditor.engine.search.shard import SWEEP, Shard, ShardResult
from auditor.errors import Unavailable, UsageError
from auditor.model.result import Status
from auditor.model.saved import Saved
from oracles.judging.expectation import OracleError
from strategies.rounds import scatter, steer
from strategies.space import Recipe
from strategies.sweep import sweep

_EFFORT = 20_000
"""Terms that one case may spend on sharpening ULP figures."""
_SPOT_CHECK_EVERY = 25
_MOST_SPOT_CHECK_TERMS = 2048
_STEER_EVERY = 8
"""A steered round stays near a few cases, so most rounds scatter instead."""
_LEAST_CASES = 2
_PROGRESS_SECONDS = 0.25

Notify = Callable[[Saved | int], None]
"""Hears of each finding as it is made, and now and then of the number of cases so far."""


class _Enough(BaseException):
    """Ends a round. Hypothesis would take an Exception for a failure, and try to reproduce it."""


@np.errstate(invalid="ignore")  # any arithmetic on a signalling NaN warns, and cases hold them on purpose
def run_shard(shard: Shard, runner: CaseRunner, recipes: SearchStrategy[Recipe], notify: Notify) -> ShardResult:
    search = _Search(shard, runner, notify)
    stop: tuple[Status, str] | None = None
    environment = None
    try:
        try:
            search.sweep() if shard.index == SWEEP else search.draw(recipes)
        except _Enough:
            if search.error:
                raise search.error from None
        environment = runner.kernel.environment(runner.target.source) if shard.index == SWEEP else None
    except Unavailable as error:
        stop = "skipped", str(error)
    except UsageError as error:
        stop = "error", str(error)
    except OracleError as error:
        stop = "error", f"the oracle's error, not the kernel's: {error}"
    coverage = search.coverage
    found = tuple(search.found.values())
    return ShardResult(
        coverage.profile(), search.spent, coverage.attempted, found, environment, stop, search.findings.hopeless
    )


class _Search:
    def __init__(self, shard: Shard, runner: CaseRunner, notify: Notify) -> None:
        self.shard, self.runner, self.notify = shard, runner, notify
        self.space, self.contract = shard.job.searched, shard.job.contract
        self.coverage = Coverage(self.space)
        self.found: dict[str, Saved] = {}
        self.error: Exception | None = None
        self.findings = Findings(
            runner, shard.job.label, self.contract, shard.earlier * (shard.index != SWEEP), self._report
        )
        self._started = self._notified = time.monotonic() - runner.compiling

    @property
    def spent(self) -> float:
        return max(time.monotonic() - self.runner.compiling - self._started - self.findings.shrinking, 0.0)

    def sweep(self) -> None:
        for saved in self.shard.earlier:
            self._replay_known(saved)
        self._started = time.monotonic() - self.runner.compiling - self.findings.shrinking
        for recipe in sweep(self.space):
            self._try(recipe)

    def draw(self, recipes: SearchStrategy[Recipe]) -> None:
        job, steered = self.shard.job, self.shard.index % _STEER_EVERY == 0

        def examine(recipe: Recipe) -> float:
            try:
                return self._try(recipe)
            except Exception as error:
                self.error = error
                raise _Enough from None

        for attempt in count():
            key = f"{self.shard.seed} {job.target.op_name} {job.label} {self.shard.index} {attempt}"
            seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])
            (steer if steered else scatter)(recipes, examine, seed)

    def _try(self, recipe: Recipe) -> float:
        """Run a recipe, and give the score that steers the search: high for a case that nearly fails."""
        coverage, shard = self.coverage, self.shard
        # Shapes that the user named are run however slow they are, and the sweep begins with each of them in turn.
        least = len(self.space.shapes) if self.space.shapes and shard.index == SWEEP else _LEAST_CASES
        out_of_time = self.spent > shard.seconds and coverage.attempted >= least
        if coverage.attempted >= shard.cases or out_of_time or self.findings.hopeless:
            raise _Enough
        if (now := time.monotonic()) - self._notified > _PROGRESS_SECONDS:
            self._notified = now
            self.notify(coverage.cases)
        if not self.space.shapes and self.runner.expected_seconds(dict(recipe.dims)) > shard.slowest:
            coverage.decline("too slow")
            return 0.0

        case = self.findings.known.defused(self.runner.op.build(recipe, self.space))
        trial = self.runner.run(case, self.contract, effort=_EFFORT)
        if declined := trial.declined or (self.findings.consider(trial) if trial.faults else None):
            coverage.decline(declined)
            return 0.0
        coverage.add(recipe, trial)
        if trial.faults or not trial.measurement:
            return 0.0
        if coverage.cases % _SPOT_CHECK_EVERY == 1 and max(case.dims.values()) <= _MOST_SPOT_CHECK_TERMS:
            coverage.spot_checks += bool(trial.measurement.confirm())
        return trial.measurement.max_ratio

    def _replay_known(self, saved: Saved) -> None:
        """A known finding stands only while its own case still fails for its own reason."""
        try:
            trial = rerun(saved, self.runner, self.contract, repeats=1)[0]
        except Unavailable:
            return
        relaxed = replace(self.contract, **saved.cause.relaxation)  # type: ignore[arg-type]
        same = saved.cause.family in trial.faults and not (
            saved.cause.relaxation and VALUES in trial.under(relaxed).faults
        )
        if same or saved.finding.id not in self.findings.findings:
            saved = replace(saved, finding=replace_struct(saved.finding, state="known" if same else "fixed"))
            self._report(saved)
        if same:
            self.findings.findings[saved.finding.id] = saved
        elif trial.faults:
            self.findings.consider(trial)

    def _report(self, saved: Saved) -> None:
        self.found[saved.finding.id] = saved
        self.notify(saved)
