"""One shard's findings: each failure is either explained by one of them, or becomes another."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import get_args

from msgspec.structs import replace as replace_struct

from auditor.engine.causes.diagnosis import symptom_text
from auditor.engine.causes.duplicates import Attribution, same_bug
from auditor.engine.causes.features import meets
from auditor.engine.judge.leaks import repeated
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.engine.search.investigation import adopted, by_unused_nans, investigate, joined, saved_finding
from auditor.engine.search.minor import biased_finding, is_biased, minor_finding
from auditor.engine.search.shard import SWEEP, Shard
from auditor.engine.search.suspects import explaining, proofs, suspect_finding
from auditor.model.cause import LEAK, SUSPECT, VALUES, Cause, Excuse
from auditor.model.saved import Saved
from auditor.ops.case import Case
from strategies.settings import OF_ONE_CALL
from strategies.space import Recipe
from strategies.sweep import small

_ENOUGH_FINDINGS = 10
"""Once this many failures have been shrunk, a kernel is mended before the rest are worth reading."""
_MOST_FINDINGS_A_CASE = 4
_MOST_SUSPECTS = 64
_MOST_REPEATED_COST = 1 << 16
_MOST_MINOR = 6
"""Of the failures with one excuse, so many of the smallest are kept."""


class Findings:
    def __init__(
        self,
        runner: CaseRunner,
        shard: Shard,
        report: Callable[[Saved], None],
        announce: Callable[[str], None],
        patience: Callable[[], float],
    ) -> None:
        """`patience` gives the seconds that shrinking and naming one more failure may take."""
        self.searched, self.label = shard.job.searched(runner.space), shard.job.label
        self.report, self.announce, self.patience = report, announce, patience
        standing = () if shard.index == SWEEP else shard.earlier
        self.known = Attribution(runner, shard.job.contract, [x for x in standing if not x.cause.excuse])
        self._excused = [x for x in standing if x.cause.excuse]
        self.strict = shard.job.focus.strict
        self._related = list(shard.related)
        self._investigated = sum(saved.finding.state == "new" for saved in self.known.findings)
        self._suspects: list[Trial] = []
        self._minor: dict[Excuse, list[Trial]] = {}
        self._may_be_biased = shard.index == SWEEP
        self.explained: dict[str, set[str]] = defaultdict(set)
        """By the digest of each finding's case: the digests of the failing cases that it played a part in."""

    def add(self, saved: Saved) -> None:
        if saved.cause.excuse:
            self._excused.append(saved)
        else:
            self.known = self.known.among([*self.known.findings, saved])
        self.report(saved)

    def consider(self, trial: Trial) -> str | None:
        """Account for each fault of a trial. Returns a reason if it turns out to be no failure at all."""
        for symptom in trial.faults:
            if symptom == LEAK:
                self.consider_leak(trial.case)
            elif excuse := self._excuse(trial, symptom):
                if self.strict:
                    self._consider_minor(excuse, [trial])
                    continue
                kept = [*self._minor.get(excuse, ()), trial]
                self._minor[excuse] = sorted(kept, key=lambda x: (SUSPECT in x.faults, x.case.cost))[:_MOST_MINOR]
            elif symptom == SUSPECT:
                self._suspects += [trial] * (len(self._suspects) < _MOST_SUSPECTS)
            elif reason := self._consider(trial, symptom):
                return reason
        return None

    def _excuse(self, trial: Trial, symptom: str) -> Excuse | None:
        """What makes wrong values minor, once the looser arithmetic that has been found is allowed."""
        if symptom == VALUES and symptom in (relaxed := trial.under(self.known.relaxed)).faults:
            return relaxed.grade.excuse
        return trial.grade.excuse if symptom == SUSPECT else None

    def consider_leak(self, latest: Case) -> None:
        """Test for a leak, now that the kernel's process has grown. A library's caches also make it grow."""
        runner = self.known.runner
        if any(saved.cause.symptom == LEAK for saved in self.known.findings):
            return
        plain = runner.op.build(Recipe(self.searched.fit(small(self.searched))), self.searched)
        trials = (repeated(runner, case) for case in (plain, latest) if case.cost <= _MOST_REPEATED_COST)
        if trial := next((trial for trial in trials if LEAK in trial.faults), None):
            self.add(saved_finding(self.known, self.label, trial, Cause(LEAK, "holds on to more after each call")))

    def settle(self) -> None:
        """Account for what only the measured verdict rejected, and for what is minor.

        Those come last, since a proved case shrinks better, and a bug may explain them.
        """
        while self._suspects:
            self._consider_suspect(self._suspects.pop(0))
        for excuse in reversed(get_args(Excuse)):
            covered = not self.strict and any(_covers(saved, excuse) for saved in self.known.findings)
            if not (covered or self._new_and_wrong()):  # such a kernel is mended before its roundings are worth reading
                self._consider_minor(excuse, self._minor.pop(excuse, []))

    def _consider_minor(self, excuse: Excuse, failures: list[Trial]) -> None:
        """One finding stands for all failures with an excuse. If those fail the run, experiments tell them apart."""
        standing = [] if self.strict else [saved.cause for saved in self._excused if saved.cause.excuse == excuse]
        findings = [*self.known.findings, *(saved for saved in self._excused if self.strict or not standing)]
        known = replace(self.known, findings=findings, minor_too=True)
        if failures and excuse == "rounding" and self._may_be_biased and self._excused:  # a known one may have changed
            self._may_be_biased = False
            if all(saved.cause.severity == "minor" for saved in self._excused) and is_biased(self.known, failures[0]):
                standing, known = [], replace(self.known, minor_too=True)
        for failure in failures if not standing else ():
            stray: Trial | None = failure.under(known.relaxed).with_measured_verdict()
            parts: list[Saved] | None
            if VALUES in failure.faults:
                stray, parts, known = (
                    (explanation := known.explain(failure, VALUES)).stray,
                    explanation.parts,
                    explanation.known,
                )
            elif (parts := explaining(known, failure)) is not None:
                stray = None
            for saved in parts or ():
                self.explained[saved.case.digest].add(failure.case.digest)
            if stray and stray.faults and stray.grade.excuse:
                found, others = minor_finding(known, self.label, stray, self.patience(), self.strict)
                self._may_be_biased &= excuse != "rounding"
                self.add(found)
                for each in others:
                    self._consider(each, VALUES)
                return

    def _new_and_wrong(self) -> list[Saved]:
        return [x for x in self.known.findings if (x.finding.state, x.finding.severity) == ("new", "wrong")]

    def _consider_suspect(self, trial: Trial) -> None:
        """Explain a suspect, prove it, or report it. A new bug of the worst severity counts as explaining it."""

        def accounted_for() -> list[Saved] | None:
            return self._new_and_wrong() or explaining(self.known, trial)

        for proof in () if (parts := accounted_for()) else proofs(self.known, trial, self.patience()):
            self._consider(proof, VALUES)
            if parts := accounted_for():
                break
        if not parts:
            self.add(found := suspect_finding(self.known, self.label, trial, self.patience()))
            parts = [found]
        for saved in parts:
            self.explained[saved.case.digest].add(trial.case.digest)

    def _consider(self, trial: Trial, symptom: str) -> str | None:
        for _ in range(_MOST_FINDINGS_A_CASE):
            if self._enough(symptom) or self.has_one_in(trial.case.setting):
                break
            explanation = self._able_to_explain(trial.case).explain(trial, symptom)
            stray, known = explanation.stray, explanation.known
            for saved in explanation.parts:
                self.explained[saved.case.digest].add(trial.case.digest)
            if not stray:
                break
            if symptom == VALUES and (unused := by_unused_nans(known, stray.case)):
                return self.consider(unused)
            if self._adopt(symptom):
                continue
            sizes = ", ".join(f"{dim} = {size}" for dim, size in stray.case.dims.items())
            self.announce(stray.faults[symptom].kind + f" at {sizes}" * bool(sizes))
            biased = symptom == VALUES and biased_finding(known, self.label, stray, self.patience())
            if isinstance(found := biased or investigate(known, self.label, stray, symptom, self.patience()), str):
                return found
            if isinstance(found, Trial):
                return self.consider(found)
            self._investigated += 1
            self._admit(self._apart_from_known(found, stray, known))
        return None

    def has_one_in(self, setting: str) -> bool:
        """One new finding stands for all the failures of a setting, since those often come and go."""
        new = (saved.case.setting for saved in self.known.findings if saved.finding.state == "new")
        return setting not in OF_ONE_CALL and setting in new

    def _able_to_explain(self, case: Case) -> Attribution:
        """No experiment can change a large case's values, so a small finding explains one only if it fails the run."""
        if not case.is_large:
            return self.known
        return self.known.among(
            x for x in self.known.findings if x.case.is_large or x.cause.relaxation or x in self._new_and_wrong()
        )

    def _adopt(self, symptom: str) -> bool:
        """Try the kernel's findings in other formats and directions, each once. Returns whether any shows here too."""
        tried, count = [saved for saved in self._related if saved.cause.symptom == symptom], len(self.known.findings)
        self._related = [saved for saved in self._related if saved not in tried]
        for saved in tried:
            if found := adopted(self.known, self.label, saved):
                self.add(found)
        return len(self.known.findings) > count

    def _enough(self, symptom: str) -> bool:
        """Whether a further failure can be let go. It can only once a new finding of the worst severity stands."""
        new = [saved for saved in self.known.findings if saved.finding.state == "new"]
        if not self._new_and_wrong():
            return False
        # Telling a failure from one that needs earlier calls takes a new process each time.
        needs_history = any(x.earlier_calls and x.cause.symptom == symptom for x in new)
        return needs_history or self._investigated >= _ENOUGH_FINDINGS

    def _apart_from_known(self, found: Saved, failure: Trial, known: Attribution) -> Saved:
        """Undo the shrinking of a failure that passed beside a known bug, if it has shrunk into that bug's case."""
        ruled_out = (
            saved
            for saved in self.known.findings
            if saved not in known.findings and failure.case.digest in saved.passed
        )
        if not (other := next((saved for saved in ruled_out if same_bug(saved, found)), None)):
            return found
        wrong = symptom_text(found.cause.symptom, slight=False)
        text = f"{wrong} on a case that passed when {other.finding.id} was saved"
        met = tuple(each for each in found.cause.conditions if meets(failure.case, each))
        kept = {} if VALUES in failure.under(found.cause.relaxed(known.relaxed)).faults else found.cause.relaxation
        cause = replace_struct(found.cause, text=text, conditions=met, slight=False, relaxation=kept)
        return saved_finding(known, self.label, failure, cause).with_finding(needs=[], tried=[])

    def _admit(self, saved: Saved) -> None:
        """Add a finding. This run's earlier ones give way to it if they are the same bug, or it explains them."""
        covered: list[Saved] = []
        for each in self.known.findings:
            rest = self.known.among(x for x in self.known.findings if x not in covered)
            if both := joined(rest, self.label, each, saved):
                saved, covered = both, [*covered, each]
        for each in (each for each in self.known.findings if _may_replace(saved, each) and each not in covered):
            rest = self.known.among([saved, *(x for x in self.known.findings if x not in (each, *covered))])
            trial = self.known.runner.run(each.case, self.known.contract)
            explanation = rest.explain(trial, each.cause.symptom)
            if each.cause.symptom in trial.faults and not explanation.stray and saved in explanation.parts:
                covered.append(each)
        self.known = self.known.among(each for each in self.known.findings if each not in covered)
        for digest in {each.case.digest for each in covered} - {saved.case.digest}:
            self.explained[saved.case.digest] |= self.explained.pop(digest, set())
        if covered and saved.cause.relaxation:  # its line need not keep the relaxations that it has replaced
            contract = saved.cause.relaxed(self.known.relaxed)
            if saved.finding.accept and VALUES not in self.known.runner.run(saved.case, contract).faults:
                saved = saved.with_finding(accept=contract.declaration())
        alone = replace(self.known, findings=[saved], minor_too=True)
        for each in (
            each for each in self._excused if (each.finding.state, each.cause.symptom) == ("new", saved.cause.symptom)
        ):
            covered += [each] * (
                not alone.explain(alone.runner.run(each.case, alone.contract), each.cause.symptom).stray
            )
        self._excused = [each for each in self._excused if each not in covered]
        self.add(replace(saved, replaces=tuple(each.case.digest for each in covered)))


def _covers(saved: Saved, excuse: Excuse) -> bool:
    """Whether a finding with no excuse of its own says all that one for this excuse would."""
    cause, everywhere = saved.cause, all(each.minor for each in saved.cause.conditions)
    if excuse == "range":
        return cause.grade == "minor" and cause.symptom == VALUES
    return (excuse, saved.finding.state, cause.grade) == ("rounding", "new", "precision") and everywhere


def _may_replace(later: Saved, earlier: Saved) -> bool:
    """Whether a finding may replace an earlier one. It may not make a large error look milder, or lose a cause."""
    milder = earlier.finding.severity == "wrong" != later.finding.severity and not earlier.cause.slight
    vaguer = earlier.cause.relaxation and not later.cause.relaxation
    alike = earlier.steady and later.steady and not later.case.is_large and earlier.cause.symptom == later.cause.symptom
    return earlier.finding.state == "new" and alike and not milder and not vaguer
