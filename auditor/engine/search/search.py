"""Running one shard: the fixed sweep, or a seeded round of Hypothesis."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
from hypothesis.strategies import SearchStrategy

from auditor.engine.causes.duplicates import MOST_RERUN
from auditor.engine.judge.measured import SHORT_SUM
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.engine.replay import rerun
from auditor.engine.search.coverage import Coverage
from auditor.engine.search.findings import Findings
from auditor.engine.search.model_sizes import ModelSizes
from auditor.engine.search.own_shape import at_own_shape
from auditor.engine.search.samples import sample_of
from auditor.engine.search.settings import Settings
from auditor.engine.search.shard import ANY_NUMBER, SWEEP, SWEEP_SHARE, Shard, ShardResult, Sweep
from auditor.engine.tables.function import EVERY_VALUE, Function, functions_of
from auditor.engine.tables.tabulation import Tabulation
from auditor.errors import Unavailable, UsageError
from auditor.model.cause import FATAL, VALUES, Cause
from auditor.model.result import Status
from auditor.model.saved import Saved
from auditor.ops.case import Case
from auditor.targets.values import taken
from oracles.judging.expectation import OracleError
from strategies.ordinary import is_ordinary
from strategies.rounds import scatter
from strategies.settings import DIRTY
from strategies.space import Recipe
from strategies.sweep import sweep

_EFFORT = 20_000
"""Terms that one case may spend on sharpening ULP figures."""
_SPOT_CHECK_EVERY = 25
_MOST_SPOT_CHECK_TERMS = 2048
_LEAST_CASES, _LEAST_PATIENCE = 2, 1.0
_MOST_FATAL_IN_A_ROW = 8
"""Each costs a process, and a hang a whole timeout too. After so many, the kernel is taken never to return."""
_ROUNDS_A_FRESH_COMPILE = 16
_LEAST_LARGE, _LEAST_LARGE_SECONDS = 6, 2.0
_PROGRESS_SECONDS, _INTERIM_SECONDS = 0.25, 2.0

Notify = Callable[[Saved | ShardResult | str | int | float], None]
"""Hears of each new failure in words, and of the finding that it becomes.

Now and then it hears of the number of cases, or of the share of a float32 table that is done. Less often it hears
of the result so far, for a run that is stopped.
"""


class _ShardEnds(BaseException):
    """Ends a shard. It is no Exception, since Hypothesis would take that for a failure and try to reproduce it."""


@np.errstate(invalid="ignore")  # any arithmetic on a signalling NaN warns, and cases hold them on purpose
def run_shard(shard: Shard, runner: CaseRunner, recipes: SearchStrategy[Recipe], notify: Notify) -> ShardResult:
    """Run a shard's cases, and return what they measured and found. An error that ends it is in the result."""
    search = _Search(shard, runner, notify)
    stop: tuple[Status, str] | None = None
    environment = None
    try:
        try:
            if runner.target.is_searched and shard.index == SWEEP and runner.target.has_own_shape:
                runner.kernel.start_second(runner.target.source)
            if runner.target.is_searched:
                search.sweep() if shard.index == SWEEP else search.draw(recipes)
        except _ShardEnds:
            if search.error:
                raise search.error from None
        search.finish()
        if shard.index == SWEEP and runner.target.has_own_shape:
            search.swept.own_shape = at_own_shape(search.findings.known, shard.job.label, shard.job.focus.statistical)
        if not runner.target.is_searched:
            judged = search.swept.own_shape and search.swept.own_shape.tried is not None
            stop = "pass" if judged else "skipped", "it has no tensor that is small enough to search"
        environment = runner.kernel.environment(runner.target.source) if shard.index == SWEEP else None
    except Unavailable as error:
        stop = "skipped", str(error)
    except UsageError as error:
        stop = "error", str(error)
    except OracleError as error:
        stop = "error", f"the auditor's own error, not the kernel's: {error}"
    never_returns = search.fatal_in_a_row >= _MOST_FATAL_IN_A_ROW
    return replace(
        search.so_far(), found=tuple(search.found), environment=environment, stop=stop, never_returns=never_returns
    )


def _is_worse(cause: Cause, trial: Trial, relaxed: Trial) -> bool:
    """Whether a known case is now wrong in a way that its finding does not cover."""
    if cause.excuse:
        return cause.symptom in trial.faults and not trial.grade.excuse
    if cause.relaxation:
        return VALUES in relaxed.faults and not relaxed.grade.excuse
    return cause.slight and trial.gross


class _Search:
    def __init__(self, shard: Shard, runner: CaseRunner, notify: Notify) -> None:
        self.shard, self.runner, self.notify = shard, runner, notify
        self.space, self.contract = shard.job.searched(runner.space), shard.job.contract
        self.coverage, self.swept = Coverage(self.space), Sweep()
        self.found: list[Saved] = []
        self.error: Exception | None = None
        self.fatal_in_a_row = 0
        self.findings = Findings(runner, shard, self._report, notify, self._patience)
        self.settings = Settings(self.findings, self.coverage)
        self.model_sizes = ModelSizes(runner, shard, self.space)
        self._has_been_large = False
        runner.statistical = shard.job.focus.statistical
        self._most_cases, self._interim_due = shard.cases, 0.0
        self._started = self._notified = time.monotonic() - runner.compiling

    @property
    def spent(self) -> float:
        return max(time.monotonic() - self.runner.compiling - self._started, 0.0)

    def _patience(self) -> float:
        return max(min(self.shard.patience, self.shard.seconds + self.shard.grace - self.spent), _LEAST_PATIENCE)

    def so_far(self) -> ShardResult:
        """What has been measured, without the findings, which are told as they are made."""
        swept = replace(self.swept, explained=dict(self.findings.explained)) if self.shard.index == SWEEP else None
        return ShardResult(self.coverage.profile(), self.spent, self.coverage.attempted, sweep=swept)

    def sweep(self) -> None:
        """Run the sweep. If the budget of cases is too small for all of it, some are left for the random search."""
        recipes, swept, large = sweep(self.space), self.swept, self.model_sizes.recipes()
        swept.planned = len(recipes)
        self._replay_known()
        functions = functions_of(self.runner, self.shard.job.focus)
        swept.planned += sum(function.call_count for function in functions)
        if swept.planned > self.shard.cases:
            self._most_cases = math.ceil(self.shard.cases * SWEEP_SHARE)
        self._started = time.monotonic() - self.runner.compiling
        with suppress(_ShardEnds):
            for recipe in recipes:
                if max(self.spent / self.shard.seconds, self.coverage.attempted / self._most_cases) > SWEEP_SHARE:
                    self._try_large(large)
                trial = self._note_swept(self._try(recipe))
                if trial and recipe.sample and (sample := sample_of(self.runner, self.space, recipe, trial)):
                    swept.samples.append(sample)
            self._try_large(large)
        # Tables come last, since a failure that a small case shows shrinks better from there.
        self._most_cases = self.shard.cases
        for function in functions:
            self._tabulate(function)

    def finish(self) -> None:
        self.findings.settle()
        if self.shard.index % _ROUNDS_A_FRESH_COMPILE == SWEEP and self.spent <= self.shard.seconds + self.shard.grace:
            self.settings.compile_afresh()
        if self._has_been_large:
            self._release()

    def _release(self) -> None:
        self._has_been_large = False
        self.runner.kernel.ask("release", self.runner.target.source)

    def draw(self, recipes: SearchStrategy[Recipe]) -> None:
        """Try random recipes until the shard's budget ends it."""
        job = self.shard.job

        def examine(recipe: Recipe) -> None:
            try:
                self._try(recipe)
            except Exception as error:
                self.error = error
                raise _ShardEnds from None

        self._try_large(self.model_sizes.recipes())
        for attempt in count():
            key = f"{self.shard.seed} {job.target.op.name} {job.label} {self.shard.index} {attempt}"
            seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])
            scatter(recipes, examine, seed)

    def _try_large(self, recipes: Iterator[Recipe]) -> None:
        """After the first few, they stop once they have taken a quarter as long as the cases before them.

        Under a budget of cases the clock plays no part, so that a seed repeats.
        """
        started = time.monotonic()  # compiling counts, since JAX's judge compiles for every shape
        most = max(self.spent / 4, _LEAST_LARGE_SECONDS) if self.shard.cases == ANY_NUMBER else math.inf
        for done, recipe in enumerate(recipes):
            if done < _LEAST_LARGE or time.monotonic() - started < most:
                self._keep_budget(timed=True)
                self._examine(recipe, self.runner.op.build(recipe, self.space))

    def _note_swept(self, trial: Trial | None) -> Trial | None:
        """Count a case of the sweep. Returns its trial if it was judged."""
        self.swept.planned -= trial.undeclared if trial else 0
        if not trial or trial.declined:
            return None
        self.swept.ran += 1
        (self.swept.failed if trial.is_red or (trial.faults and self.findings.strict) else self.swept.passed).add(
            trial.case.digest
        )
        return trial

    def _tabulate(self, function: Function) -> None:
        """Run a function on every value. A table of one call is made even if time is up."""
        tabulation, asked = Tabulation(function, self.contract), self.shard.job.focus.exhaustive
        try:
            if function.screened:
                self._screen(tabulation)
                return
            for codes in function.calls():
                if not asked:
                    self._keep_budget(timed=function.call_count > 1)
                if asked or not self._too_slow(function.recipe):
                    tabulation.add(codes, self._note_swept(self._examine(function.recipe, function.case(codes))))
        finally:
            self.swept.tables += tabulation.tables()

    def _screen(self, tabulation: Tabulation) -> None:
        """Make a float32 table, which no budget is charged for, and turn its wrong values into findings."""
        function, spent = tabulation.function, self.spent
        if self.fatal_in_a_row >= _MOST_FATAL_IN_A_ROW:
            return
        for reason in tabulation.screen(self._tell, partial(self._examine, function.recipe)):
            self.coverage.decline(reason)
        self.swept.ran += tabulation.calls
        for trial in tabulation.failures():
            self._account(function.recipe, trial)
        self._started += self.spent - spent

    def _try(self, recipe: Recipe) -> Trial | None:
        """Run a recipe, unless it would be too slow, and account for the outcome."""
        coverage, shard = self.coverage, self.shard
        # Shapes that the user named are run however slow they are, and the sweep begins with each of them in turn.
        least = len(self.space.shapes) if self.space.shapes and shard.index == SWEEP else _LEAST_CASES
        own = shard.index == SWEEP and any(dims.items() <= recipe.dims.items() for dims in self.space.own_shapes)
        self._keep_budget(timed=coverage.attempted >= least and not own)
        recipe = self.model_sizes.fitted(recipe)
        if not (self.space.shapes or own or recipe.large) and self._too_slow(recipe):
            return None
        return self._examine(recipe, self.runner.op.build(recipe, self.space))

    def _keep_budget(self, timed: bool) -> None:
        """End the shard if it has had its cases or, where that counts, its time."""
        if self.coverage.attempted >= self._most_cases or (timed and self.spent > self.shard.seconds):
            raise _ShardEnds

    def _too_slow(self, recipe: Recipe) -> bool:
        if slow := self.runner.expected_seconds(dict(recipe.dims)) > self.shard.slowest:
            self.coverage.decline("too slow")
        return slow

    def _tell(self, progress: float) -> None:
        if (now := time.monotonic()) - self._notified > _PROGRESS_SECONDS:
            self._notified = now
            self.notify(progress)
            if now >= self._interim_due:
                self._interim_due = now + _INTERIM_SECONDS
                self.notify(deepcopy(self.so_far()))

    def _examine(self, recipe: Recipe, case: Case) -> Trial:
        """Run and judge a case that the recipe describes, and account for the outcome."""
        if self.fatal_in_a_row >= _MOST_FATAL_IN_A_ROW:
            raise _ShardEnds
        self._tell(self.coverage.cases)
        # A small case of the sweep is run as it is, and again without a finding's conditions if it fails.
        is_fixed = (
            recipe.fill == EVERY_VALUE or recipe.sample or (self.shard.index == SWEEP and case.cost <= MOST_RERUN)
        )
        avoids = case.is_large or (not is_fixed and (self.shard.index == SWEEP or recipe.seed % 4 > 0))
        case = taken(self.findings.known.stepped_around(case.in_setting(DIRTY), avoids), self.runner.target)
        if self._has_been_large and not case.is_large:
            self._release()
        self._has_been_large |= case.is_large
        trial = self.runner.run(case, self.findings.known.relaxed if case.is_large else self.contract, effort=_EFFORT)
        arrays = [*case.operands.values(), *(trial.case.program.constants if trial.case.program else ())]
        longest = max(size for x in arrays for size in (0, *x.shape))
        if self.shard.job.focus.statistical and is_ordinary(recipe) and longest > SHORT_SUM:
            trial = trial.with_measured_verdict()
        trial = self._account(recipe, trial)
        if not (trial.declined or trial.is_red) and recipe.fill != EVERY_VALUE:
            self.settings.follow(trial, is_ordinary(recipe))
        return trial

    def _account(self, recipe: Recipe, trial: Trial) -> Trial:
        coverage, case = self.coverage, trial.case
        if self.runner.kernel.has_grown():
            self.findings.consider_leak(trial.case)
        if declined := trial.declined or (self.findings.consider(trial) if trial.faults else None):
            coverage.decline(declined)
            return replace(trial, declined=declined)
        self.fatal_in_a_row = self.fatal_in_a_row + 1 if trial.faults.keys() & FATAL else 0
        coverage.add(recipe, trial)
        small = max(case.dims.values(), default=0) <= _MOST_SPOT_CHECK_TERMS and case.cost <= case.op.most_spot_checked
        checkable = small and not trial.faults
        if checkable and trial.measurement and coverage.cases % _SPOT_CHECK_EVERY == 1:
            coverage.spot_checks += bool(trial.measurement.confirm())
        return trial

    def _replay_known(self) -> None:
        """Replay the known cases. One stays known only while it fails in its own way, and was not saved as fixed."""
        changed = []
        for saved in sorted(self.shard.earlier, key=lambda saved: saved.finding.state == "fixed"):
            try:
                if saved.dtype != self.shard.job.label:
                    raise Unavailable(f"the target no longer takes {saved.dtype}")
                outcome = rerun(saved, self.runner, self.contract, repeats=1)
            except Unavailable as error:
                self.swept.not_replayed.append(f"the known case {saved.finding.id} was not replayed: {error}")
                continue
            trial, cause = outcome.trial, saved.cause
            relaxed = trial.under(cause.relaxed(self.contract))
            worse = _is_worse(cause, trial, relaxed)
            if not ((cause.symptom in trial.faults and not worse) or outcome.inconclusive):
                self._report(saved.with_finding(state="fixed"))
            elif saved.finding.state != "fixed":
                self.findings.add(saved.with_finding(state="known"))
            if worse or saved.finding.state == "fixed" or trial.faults.keys() - {cause.symptom}:
                changed.append(trial)
        for trial in changed:
            self.findings.consider(trial)

    def _report(self, saved: Saved) -> None:
        self.found.append(saved)
        self.notify(saved)
