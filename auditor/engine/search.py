"""Running one shard: the fixed sweep, or a seeded round of Hypothesis."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
from hypothesis.strategies import SearchStrategy
from msgspec.structs import replace as replace_struct

from auditor.engine.census import Census
from auditor.engine.lab import VALUES, Lab
from auditor.engine.replay import rerun
from auditor.engine.shard import SWEEP, Harvest, Shard
from auditor.engine.triage import Triage
from auditor.errors import Unavailable, UsageError
from auditor.model.result import Status
from auditor.model.saved import Saved
from oracles.expectation import OracleError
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
def run_shard(shard: Shard, lab: Lab, recipes: SearchStrategy[Recipe], notify: Notify) -> Harvest:
    search = _Search(shard, lab, notify)
    stop: tuple[Status, str] | None = None
    environment = None
    try:
        try:
            search.sweep() if shard.index == SWEEP else search.draw(recipes)
        except _Enough:
            if search.error:
                raise search.error from None
        environment = lab.runner.environment(lab.target.source) if shard.index == SWEEP else None
    except Unavailable as error:
        stop = "skipped", str(error)
    except UsageError as error:
        stop = "error", str(error)
    except OracleError as error:
        stop = "error", f"the oracle's error, not the kernel's: {error}"
    census = search.census
    found = tuple(search.found.values())
    return Harvest(census.profile(), search.spent, census.attempted, found, environment, stop, search.triage.hopeless)


class _Search:
    def __init__(self, shard: Shard, lab: Lab, notify: Notify) -> None:
        self.shard, self.lab, self.notify = shard, lab, notify
        self.space, self.contract = shard.job.searched, shard.job.contract
        self.census = Census(self.space)
        self.found: dict[str, Saved] = {}
        self.error: Exception | None = None
        self.triage = Triage(lab, shard.job.label, self.contract, shard.earlier * (shard.index != SWEEP), self._report)
        self._started = self._notified = time.monotonic() - lab.compiling

    @property
    def spent(self) -> float:
        return max(time.monotonic() - self.lab.compiling - self._started - self.triage.shrinking, 0.0)

    def sweep(self) -> None:
        for saved in self.shard.earlier:
            self._replay_known(saved)
        self._started = time.monotonic() - self.lab.compiling - self.triage.shrinking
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
        census, shard = self.census, self.shard
        # Shapes that the user named are run however slow they are, and the sweep begins with each of them in turn.
        least = len(self.space.shapes) if self.space.shapes and shard.index == SWEEP else _LEAST_CASES
        out_of_time = self.spent > shard.seconds and census.attempted >= least
        if census.attempted >= shard.cases or out_of_time or self.triage.hopeless:
            raise _Enough
        if (now := time.monotonic()) - self._notified > _PROGRESS_SECONDS:
            self._notified = now
            self.notify(census.cases)
        if not self.space.shapes and self.lab.expected_seconds(dict(recipe.dims)) > shard.slowest:
            census.decline("too slow")
            return 0.0

        case = self.triage.known.defused(self.lab.op.build(recipe, self.space))
        trial = self.lab.run(case, self.contract, effort=_EFFORT)
        if declined := trial.declined or (self.triage.consider(trial) if trial.faults else None):
            census.decline(declined)
            return 0.0
        census.add(recipe, trial)
        if trial.faults or not trial.measurement:
            return 0.0
        if census.cases % _SPOT_CHECK_EVERY == 1 and max(case.dims.values()) <= _MOST_SPOT_CHECK_TERMS:
            census.spot_checks += bool(trial.measurement.confirm())
        return trial.measurement.max_ratio

    def _replay_known(self, saved: Saved) -> None:
        """A known finding stands only while its own case still fails for its own reason."""
        try:
            trial = rerun(saved, self.lab, self.contract, repeats=1)[0]
        except Unavailable:
            return
        relaxed = replace(self.contract, **saved.cause.relaxation)  # type: ignore[arg-type]
        same = saved.cause.family in trial.faults and not (
            saved.cause.relaxation and VALUES in trial.under(relaxed).faults
        )
        if same or saved.finding.id not in self.triage.findings:
            saved = replace(saved, finding=replace_struct(saved.finding, state="known" if same else "fixed"))
            self._report(saved)
        if same:
            self.triage.findings[saved.finding.id] = saved
        elif trial.faults:
            self.triage.consider(trial)

    def _report(self, saved: Saved) -> None:
        self.found[saved.finding.id] = saved
        self.notify(saved)
