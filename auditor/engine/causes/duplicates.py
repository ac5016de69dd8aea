"""Is this the same bug? The one test, which decides what is known, and so what fails a run.

A finding explains a failure only if all of this holds, and a failure that none explains is new:

- The symptom is the same, no other output is wrong, and the failure is not gross where the finding was slight.
- The input is not one that the kernel passed when the finding was saved.
- The failure goes away under the finding's relaxation. Or it meets every condition of the finding, and goes away when
  any one of them is taken out.
- If the finding comes and goes, or needs earlier calls, so does the failure.
- The failure is not a reference's NaN or Inf from ordinary values, where the finding showed only rounding.

Where several outputs are wrong, each may have a finding of its own. No text and no id plays a part.
"""

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from msgspec.structs import replace

from auditor.engine.causes.features import meets, without
from auditor.engine.causes.value_classes import LARGE
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.model.cause import FATAL, SUSPECT, VALUES, Cause, Condition, Feature
from auditor.model.saved import Saved
from auditor.ops.case import Case
from oracles.contract import Contract, allows_more
from oracles.formats.rounding import decode
from strategies.repeating import some_values

_REPEATS, MOST_RERUN = (12, 60), 1 << 17
_NARROWINGS = {"extra_roundings", "narrowed", "accumulate"}


@dataclass(frozen=True)
class Explanation:
    stray: Trial | None
    """What is left of the failure without the findings' triggers, if it still fails. That is a new bug."""
    parts: list[Saved]
    """The findings whose triggers it had."""
    known: "Attribution"
    """The findings that were not ruled out."""


@dataclass(frozen=True)
class Attribution:
    """Decides, by running the kernel, whether some findings explain a new failure."""

    runner: CaseRunner
    contract: Contract
    findings: list[Saved]
    only_nonfinite: bool = False
    """Findings of rounding have been set aside, so the finite errors that they explain must not count."""
    only_output: str | None = None
    """The one output whose errors count."""
    minor_too: bool = False
    """Whether wrong values count that are minor."""

    @cached_property
    def relaxed(self) -> Contract:
        """The contract with every relaxation that was found, under which other bugs stand out."""
        return reduce(lambda so_far, saved: saved.cause.relaxed(so_far), self.findings, self.contract)

    def among(self, findings: Iterable[Saved]) -> "Attribution":
        return dataclasses.replace(self, findings=list(findings))

    def counts(self, trial: Trial, symptom: str) -> bool:
        if symptom not in trial.faults or self.only_output not in (None, *trial.wrong_outputs):
            return False
        wanted = not self.only_nonfinite or trial.faults[symptom].kind == "nonfinite"
        return wanted and (self.minor_too or not trial.is_minor(symptom))

    def explain(self, trial: Trial, symptom: str) -> Explanation:
        """Whether the findings account for a failure, as a whole or one wrong output at a time."""
        whole = self._explain(trial, symptom)
        if not whole.stray or symptom != VALUES or len(outputs := trial.under(self.contract).wrong_outputs) < 2:
            return whole
        parts = []
        for output in outputs:
            if (own := dataclasses.replace(self, only_output=output)._explain(trial, symptom)).stray:
                return whole
            parts += own.parts
        return whole if _should_be_one(parts) else Explanation(None, parts, self)

    def _explain(self, trial: Trial, symptom: str) -> Explanation:
        """Findings whose kernel passed this very case cannot account for it."""
        others = [saved for saved in self.findings if not _would_hide_an_overflow(saved)]
        if symptom == VALUES and len(others) < len(self.findings) and _overflows(trial.under(self.contract)):
            return dataclasses.replace(self, findings=others, only_nonfinite=True)._explain(trial, symptom)
        stray, parts = self._remove_triggers(trial, symptom)
        ruled_out = [saved for saved in self.findings if _passed(saved, trial.case)]
        if stray or not any(saved in ruled_out for saved in parts):
            return Explanation(stray, parts, self)
        rest = self.among(saved for saved in self.findings if saved not in ruled_out)
        return Explanation(*rest._remove_triggers(trial, symptom), rest)

    def _remove_triggers(self, trial: Trial, symptom: str) -> tuple[Trial | None, list[Saved]]:
        trial, parts = trial.under(self.relaxed), []
        if not self.counts(trial, symptom):
            return None, [saved for saved in self.findings if saved.cause.relaxation]
        while suspect := self.suspect(trial, symptom):
            parts.append(suspect)
            stands = suspect.finding.state == "new" and (suspect.finding.severity == "wrong" or suspect.case.is_large)
            if trial.case.cost > MOST_RERUN and stands:
                return None, parts  # the run fails anyway, and a second bug would show once that one is mended
            changed = (without(trial.case, each, self.runner.space) for each in _conditions(suspect, trial.case))
            reruns = (self.runner.run(case, self.relaxed) for case in changed)
            # Leaving one finding's sizes may lead back into those of another, and a failure there shows nothing.
            remaining = (x for x in reruns if self.counts(x, symptom) and not self.among(parts).suspect(x, symptom))
            if not (left := next(remaining, None)):
                return None, parts
            trial = left
        return trial, parts

    def suspect(self, trial: Trial, symptom: str) -> Saved | None:
        """A finding that passes every part of the test but the removal of its conditions."""
        outputs = (self.only_output,) if self.only_output else trial.wrong_outputs
        for saved in self.findings:
            cause = saved.cause
            if cause.relaxation or not _could_explain(
                saved, trial.case, symptom, cause.slight and trial.gross, outputs
            ):
                continue
            if any(_stays(trial.case, each, self.runner) for each in cause.conditions):
                continue
            if saved.earlier_calls and not self._needs_history(trial.case, symptom):
                continue
            if cause.rate is None or self._comes_and_goes(trial, symptom, cause.rate):
                return saved
        return None

    def stepped_around(self, case: Case, every_finding: bool) -> Case:
        """The case without what is known to crash or hang, since each of those costs a process.

        With `every_finding`, it is also without what would only show another finding again, and so hide a new one.
        """
        for saved in self.findings:
            cause, conditions = saved.cause, saved.cause.conditions
            is_costly = cause.symptom in FATAL or (every_finding and not (cause.relaxation or cause.slight))
            if is_costly and conditions and not _passed(saved, case) and all(meets(case, each) for each in conditions):
                rarest = max(conditions, key=lambda each: (not each.minor, each.any_of[0].kind != "size"))
                case = without(case, rarest, self.runner.space)
        return case

    def _needs_history(self, case: Case, symptom: str) -> bool:
        """Whether a case passes in another process. A fresh one is started only if the last one fails too."""
        return any(symptom not in self.runner.run_elsewhere(case, self.relaxed, fresh=x).faults for x in (False, True))

    def _comes_and_goes(self, trial: Trial, symptom: str, rate: float) -> bool:
        """Whether some repeat passes or, among many outputs, none is wrong every time."""
        always = None
        for _ in range(int(np.clip(math.log(1e-4) / math.log(rate), *_REPEATS))):
            if symptom not in (trial := self.runner.run(trial.case, self.relaxed)).faults:
                return True
            if symptom == VALUES and (measured := trial.measurement):
                wrong = np.concatenate([measured.wrong(name).ravel() for name in measured.got])
                always = wrong if always is None else always & wrong
                if wrong.any() and not always.any():
                    return True
        return False


def same_bug(one: Saved, other: Saved) -> bool:
    """The test, where there is no kernel to run: each finding's recorded experiments must account for the other's case.

    `one` is the earlier. Its relaxation must go at least as far.
    """
    if one.cause.excuse or (other.cause.excuse and other.cause.severity == "minor"):
        return _stands_for(one.cause, other.cause)
    ours, theirs = one.cause.relaxation, other.cause.relaxation
    if ours and theirs:
        return all(name in ours and not allows_more(name, value, ours[name]) for name, value in theirs.items())
    if ours or one.steady != other.steady:
        return False
    # Several classes of values may bring on one bug, so a finding that needs some need not name the same ones.
    by_values = any(map(_about_values, one.cause.conditions))
    theirs_met = (
        meets(one.case, x) for x in _conditions(other, one.case) if not (x.minor or (by_values and _about_values(x)))
    )
    grosser = one.cause.slight and not other.cause.slight
    return _could_explain(one, other.case, other.cause.symptom, grosser, other.cause.outputs) and all(theirs_met)


def same_elsewhere(one: Saved, other: Saved) -> bool:
    """Whether findings of one kernel in two formats or directions are one bug, by their recorded experiments."""
    ours, theirs = one.cause, other.cause
    if ours.symptom != theirs.symptom and not (ours.excuse and theirs.excuse):
        return False
    if ours.relaxation or theirs.relaxation or ours.excuse or theirs.excuse:
        return ours.code(one.case.out) == theirs.code(other.case.out)
    if ours.symptom.startswith("exception") and not ours.conditions and not theirs.conditions:
        return _seen(one) == _seen(other)
    pairs = ((x, y.case) for each, y in ((one, other), (other, one)) for x in _conditions(each, y.case) if not x.minor)
    return one.steady == other.steady and all(meets(case, condition) for condition, case in pairs)


def _seen(saved: Saved) -> str | None:
    return saved.finding.exhibit.observation if saved.finding.exhibit else None


def _stands_for(one: Cause, other: Cause) -> bool:
    """A finding with an excuse stands for all that have it. So does one without, of the sort that has such errors."""
    if one.excuse:
        alike = one.relaxation.keys() >= other.relaxation.keys() or not one.relaxation
        return one.excuse == other.excuse and other.severity in ("minor", one.severity) and alike
    similar = one.relaxation or (one.slight if other.excuse == "rounding" else one.severity == "edge")
    return one.symptom in (VALUES, SUSPECT) and bool(similar)


def _should_be_one(findings: list[Saved]) -> bool:
    """Whether findings are new and have the same conditions, so that one for all their outputs can replace them."""
    bugs = [saved for saved in findings if not saved.cause.relaxation]
    needs = {frozenset(each.any_of[0] for each in saved.cause.conditions if not each.minor) for saved in bugs}
    return len(needs) == 1 and all(saved.finding.state == "new" for saved in bugs)


def _would_hide_an_overflow(saved: Saved) -> bool:
    """Whether a finding's relaxation would also allow an overflow that the finding itself did not show."""
    shown = saved.finding.kind == "nonfinite" and _is_ordinary(saved.case)
    return bool(saved.cause.relaxation.keys() & _NARROWINGS) and not shown


def _overflows(trial: Trial) -> bool:
    measured = trial.measurement
    return bool(trial.case.program and measured and measured.kind == "nonfinite") and _is_ordinary(trial.case)


def _is_ordinary(case: Case) -> bool:
    return all(
        (np.abs(decode(some_values(case.operands[x]))) < LARGE).all() for x in case.numeric if not case.overwritten(x)
    )


def _about_values(condition: Condition) -> bool:
    return condition.any_of[0].kind in ("values", "trait")


def _could_explain(saved: Saved, case: Case, symptom: str, grosser: bool, outputs: tuple[str, ...]) -> bool:
    cause = saved.cause
    alike = cause.symptom == symptom and not grosser and set(outputs) <= set(cause.outputs or outputs)
    return alike and all(meets(case, each) for each in _conditions(saved, case))


def _conditions(saved: Saved, case: Case) -> list[Condition]:
    """A finding's conditions, for a case that may reduce along another axis.

    A size may matter for its place in memory or for being the reduced one, so a case may meet them in either way.
    """
    if not case.signature.axis_param or all(meets(case, each) for each in saved.cause.conditions):
        return list(saved.cause.conditions)
    pair = [*saved.case.reduced, *case.reduced]
    swapped = dict(zip(pair, pair[::-1], strict=True))

    def moved(feature: Feature) -> Feature:
        return (
            replace(feature, subject=swapped.get(feature.subject, feature.subject))
            if feature.kind == "size"
            else feature
        )

    return [replace(each, any_of=tuple(map(moved, each.any_of))) for each in saved.cause.conditions]


def _stays(case: Case, condition: Condition, runner: CaseRunner) -> bool:
    """Whether a case lacks what format 1 called "any layout but the plain one": then taking it out changes nothing."""
    vague = any(not x.detail for x in condition.any_of if x.kind in ("layout", "choice"))
    return vague and without(case, condition, runner.space).digest == case.digest


def _passed(saved: Saved, case: Case) -> bool:
    return saved.steady and bool(saved.passed) and case.digest in saved.passed
