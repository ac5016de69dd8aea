"""Telling which failures belong to the findings so far, so that one bug is one finding and hides no other.

A failure belongs to a finding if it passes under that finding's relaxation, or if it has everything that the finding
needs and passes once any of it is taken away.
"""

from collections.abc import Mapping
from dataclasses import replace

from auditor.engine.causes.features import FEW, inf_as_nan, trait_of
from auditor.engine.judge.trial import VALUES, CaseRunner, Trial
from auditor.model.case import Case
from auditor.model.finding import Cause, Need
from auditor.model.saved import Saved
from oracles.contract import Contract

FATAL = ("crash", "hang")
_MOST_REMOVALS = 16
_JUMP = 16
"""An error that falls this many times over, when one thing is taken from the case, came from that thing."""


class Attribution:
    def __init__(self, runner: CaseRunner, contract: Contract, findings: Mapping[str, Saved]) -> None:
        self.runner, self.contract, self._findings = runner, contract, findings

    @property
    def relaxed(self) -> Contract:
        """The contract with every relaxation that was found, under which other bugs stand out."""
        fields = {name: value for cause in self.causes() for name, value in cause.relaxation.items()}
        return replace(self.contract, **fields)  # type: ignore[arg-type]

    def causes(self) -> list[Cause]:
        return [saved.cause for saved in self._findings.values()]

    def defused(self, case: Case) -> Case:
        """The case without what is known to crash or hang, since each of those costs a process."""
        for cause in self.causes():
            if cause.family in FATAL and (needs := self._needs_in(case, cause)):
                case = trait_of(max(needs, key=lambda need: need.size), self.runner.space).remove(case)
        return case

    def suspects(self, trial: Trial, family: str) -> list[tuple[Cause, list[Need]]]:
        """The findings that could be behind a fault, with the needs that would show it."""
        found = []
        for cause in self.causes():
            # A wrong stride misplaces writes as well as values.
            strided = any(need.feature == "layout" for need in cause.needs)
            related = cause.family == family or (strided and {cause.family, family} <= {VALUES, "memory:outside"})
            if related and not cause.relaxation and cause.rate is None:
                needs = self._needs_in(trial.case, cause)
                if needs is not None and not (_everywhere(cause) and trial.gross):
                    found.append((cause, needs))
        return found

    def unexplained(self, trial: Trial, family: str) -> Trial | None:
        """What is left of a failure once the known bugs' triggers are taken out of it, if it still fails."""
        flaky = any(cause.family == family and cause.rate is not None for cause in self.causes())
        if family not in trial.faults or (flaky and (family in FATAL or self.rate(trial.case, family, 6) < 1)):
            return None
        if any(need.feature == "nan" for cause in self.causes() for need in cause.needs):
            # Shrinking turns an Inf into a NaN where either will do, so the finding speaks only of the NaN.
            rerun = self.runner.run(case, self.relaxed) if (case := inf_as_nan(trial.case)) else trial
            trial = rerun if family in rerun.faults else trial
        for _ in range(_MOST_REMOVALS):
            if not (suspects := self.suspects(trial, family)):
                return trial
            without = (trait_of(need, self.runner.space).remove(trial.case) for need in suspects[0][1])
            reruns = (self.runner.run(case, self.relaxed) for case in without)
            if not (remaining := next((rerun for rerun in reruns if family in rerun.faults), None)):
                break
            trial = remaining
        return None

    def left_over(self, trial: Trial, family: str, original: Trial) -> bool:
        """Whether only the findings' faults remain in a changed case, and not what was new in the `original`."""
        suspects = [cause for cause, _ in self.suspects(trial, family)]
        if any(map(_everywhere, suspects)) and original.measurement and trial.measurement:
            return trial.measurement.max_ratio * _JUMP < original.measurement.max_ratio
        return bool(suspects) and not self.unexplained(trial, family)

    def rate(self, case: Case, family: str, repeats: int) -> float:
        return sum(family in self.runner.run(case, self.relaxed).faults for _ in range(repeats)) / repeats

    def _needs_in(self, case: Case, cause: Cause) -> list[Need] | None:
        """A cause's defining needs, if the case has them all."""
        needs = [need for need in cause.needs if need.defining]
        return needs if all(trait_of(need, self.runner.space).present(case) for need in needs) else None


def _everywhere(cause: Cause) -> bool:
    """Whether it is a slight error that nearly every case shows. That must not take the blame for a gross one."""
    return cause.slight and all(0 < need.size <= FEW for need in cause.needs if need.defining)
