"""Asking whether a changed case still shows one symptom."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.model.cause import SUSPECT, VALUES
from auditor.ops.case import Case
from oracles.contract import Contract
from strategies.space import Recipe, Space

_MOST_REMEMBERED = 1 << 14
_MOST_STRETCH, _LEAST_STRETCHED = 4, 10.0
"""How far compiling and restarting may stretch an allowance, counting that as at least so many seconds."""


@dataclass
class Experiment:
    """Runs variants of a failing case within a time limit, and remembers the outcomes of the small ones."""

    runner: CaseRunner
    contract: Contract
    symptom: str
    tries: int = 1
    """How often a case must pass before it is believed."""
    timeout: float = 0.0
    allowance: float = math.inf
    """Seconds from now, compiling aside."""
    excused: Callable[[Trial], bool] = lambda trial: False
    """Whether a failure is another bug's, and so says nothing for this one."""
    outputs: tuple[str, ...] = ()
    """If any are given, wrong values count only in these."""
    minor_too: bool = False
    """Whether wrong values count that are minor."""
    spread_too: bool = False
    """Whether a NaN counts that is minor only because its row has one anyway."""
    least_rounding: float = math.inf
    """A minor error counts if it is more than this share of the outer limit."""
    most_calls: float = math.inf
    _deadline: float = field(init=False)
    _latest: float = field(init=False)
    _latest_trial: Trial | None = field(init=False, default=None)
    _memory: dict[str, Trial] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.allow(self.allowance)

    @property
    def space(self) -> Space:
        return self.runner.space

    @property
    def expired(self) -> bool:
        return time.monotonic() > min(self._deadline + self.runner.compiling, self._latest) or self.most_calls <= 0

    def allow(self, seconds: float) -> None:
        """Start a new allowance."""
        self._deadline = time.monotonic() - self.runner.compiling + seconds
        self._latest = time.monotonic() + _MOST_STRETCH * max(seconds, _LEAST_STRETCHED)

    def run(self, case: Case) -> Trial:
        remembered = sum(x.size for x in case.operands.values()) <= _MOST_REMEMBERED
        if self._latest_trial and self._latest_trial.case is case:
            return self._latest_trial
        if remembered and case.digest in self._memory:
            return self._memory[case.digest]
        contract = self.contract if self.symptom in (VALUES, SUSPECT) else None
        for _ in range(self.tries):
            self.most_calls -= 1
            trial = self.runner.run(case, contract, timeout=self.timeout)
            if self.symptom in trial.faults:
                break
        if remembered:
            self._memory[case.digest] = trial
        self._latest_trial = trial
        return trial

    def fails(self, case: Case, minor_too: bool = False) -> bool:
        return self.counts(self.run(case), minor_too)

    def counts(self, trial: Trial, minor_too: bool = False) -> bool:
        if self.outputs and set(self.outputs).isdisjoint(trial.wrong_outputs):
            return False
        if self.symptom not in trial.faults:
            return False
        if not (minor_too or self.minor_too) and trial.is_minor(self.symptom):
            excuse, ratio = trial.grade.excuse, trial.grade.outer_ratio
            if not (ratio > self.least_rounding if excuse == "rounding" else excuse == "spread" and self.spread_too):
                return False
        return not self.excused(trial)

    @property
    def failures(self) -> list[Trial]:
        """Those among the small cases so far."""
        return list(filter(self.counts, self._memory.values()))

    def passes(self, case: Case) -> bool:
        """Whether the kernel had the chance to show the symptom, and did not."""
        return self.could_show(case) and not self.fails(case)

    def could_show(self, case: Case) -> bool:
        """Whether the symptom could have shown. It cannot in a declined call, or in the result of one that failed."""
        trial, in_result = self.run(case), self.symptom.startswith((VALUES, "memory"))
        return not (trial.declined or trial.is_plain or (in_result and not trial.has_returned))

    def like(self, case: Case, recipe: Recipe) -> Case:
        """A case with the recipe's sizes and values, and any scalars that it names, called the way that this one is."""
        fitted = replace(recipe, dims=self.space.fit(recipe.dims), layouts=case.layouts, choices=case.params)
        kept = {name: case.params[name] for name in self.space.scalars if name not in recipe.scalars}
        return self.runner.op.build(fitted, self.space).with_params(**kept)

    def refilled(self, case: Case, dims: dict[str, int]) -> Case:
        """Small integers at these sizes. They show most faults of structure, however the case is cut."""
        case = self.like(case, Recipe(dims))
        for name in filter(case.overwritten, case.numeric):
            case = case.with_values(name, 0.0)
        return case
