"""Asking whether a changed case still shows one symptom."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from auditor.engine.judge.trial import CaseRunner, Trial
from auditor.model.case import Case
from oracles.contract import Contract
from strategies.space import Recipe, work

_MOST_REMEMBERED_WORK = 1 << 14
_MOST_STRETCH = 4
"""How far compiling and restarting may stretch an allowance."""

Acceptance = Callable[[Trial], bool]


@dataclass
class Experiment:
    runner: CaseRunner
    contract: Contract
    family: str
    tries: int = 1
    """How often a case must pass before it is believed."""
    timeout: float = 0.0
    allowance: float = math.inf
    """Seconds from now, compiling aside."""
    excused: Acceptance = lambda trial: False
    """Whether a failure is wholly another bug's, and so says that this one is absent."""
    _deadline: float = field(init=False)
    _latest: float = field(init=False)
    _memory: dict[str, Trial] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.allow(self.allowance)

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() - self.runner.compiling + seconds
        self._latest = time.monotonic() + _MOST_STRETCH * seconds

    @property
    def expired(self) -> bool:
        return time.monotonic() > min(self._deadline + self.runner.compiling, self._latest)

    def run(self, case: Case) -> Trial:
        key = case.digest() if work(case.dims) <= _MOST_REMEMBERED_WORK else ""
        if key in self._memory:
            return self._memory[key]
        for _ in range(self.tries):
            trial = self.runner.run(case, self.contract, timeout=self.timeout)
            if self.family in trial.faults:
                break
        if key:
            self._memory[key] = trial
        return trial

    def fails(self, case: Case) -> bool:
        return self.family in (trial := self.run(case)).faults and not self.excused(trial)

    def passes(self, case: Case) -> bool:
        """Whether the kernel ran to the end without the symptom."""
        trial = self.run(case)
        if self.family in trial.faults:
            return self.excused(trial)
        return not trial.declined and bool(trial.measurement or not trial.faults)

    def like(self, case: Case, recipe: Recipe, keep_scalars: bool = True) -> Case:
        """A case with the recipe's sizes and values, called the way that this one is."""
        space = self.runner.space
        fitted = replace(recipe, dims=space.fit(recipe.dims), layouts=case.layouts, options=case.options)
        built = self.runner.op.build(fitted, space)
        return replace(built, alpha=case.alpha, beta=case.beta) if keep_scalars else built
