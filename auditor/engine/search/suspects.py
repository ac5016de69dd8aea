"""A result that only the measured verdict rejects: looking for a case that proves it wrong, or else reporting it."""

from collections.abc import Iterator
from dataclasses import replace

from auditor.engine.causes.duplicates import Attribution
from auditor.engine.causes.features import meets, without
from auditor.engine.causes.simulations import reproduced
from auditor.engine.judge.grades import is_mild
from auditor.engine.judge.measured import result_of
from auditor.engine.judge.trial import Trial
from auditor.engine.search.investigation import saved_finding
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import SUSPECT, VALUES, Cause
from auditor.model.saved import Saved
from auditor.ops.case import Case
from oracles.contract import Contract
from strategies.ordinary import NORMAL
from strategies.space import Recipe
from strategies.sweep import strongest

_SEEDS = 3


def explaining(known: Attribution, trial: Trial) -> list[Saved] | None:
    """The findings that account for it, or None if they do not.

    That is a relaxation under which it passes, a bug without whose trigger it does, or a suspect of a kernel that did
    not pass this very case.
    """
    shows = _rejected if known.minor_too else _is_red
    possible = [x for x in known.findings if not (x.passed and trial.case.digest in x.passed)]
    if (relaxed := known.among(possible).relaxed) != known.contract and not shows(trial.under(relaxed)):
        return [saved for saved in possible if saved.cause.relaxation]
    for saved in (saved for saved in possible if not saved.cause.relaxation):
        conditions = saved.cause.conditions
        if saved.cause.symptom == SUSPECT:
            return [saved]
        if saved.cause.symptom == VALUES and all(meets(trial.case, each) for each in conditions):
            changed = (without(trial.case, each, known.runner.space) for each in conditions)
            if not any(shows(known.runner.run(case, known.relaxed)) for case in changed):
                return [saved]
    return None


def proofs(known: Attribution, trial: Trial, seconds: float) -> Iterator[Trial]:
    """Cases of its shape, with the fills that make the proved bound tight, on which the kernel is proved wrong."""
    experiment = Experiment(known.runner, known.relaxed, VALUES, allowance=seconds)
    for recipe in strongest(experiment.space, trial.case.dims):
        if not experiment.expired and experiment.fails(case := experiment.like(trial.case, recipe)):
            yield known.runner.run(case, known.contract)


def suspect_finding(known: Attribution, label: str, trial: Trial, seconds: float) -> Saved:
    """Make a finding of a suspect, halving each size for as long as fresh random values still fail."""
    if SUSPECT in (relaxed := trial.under(known.relaxed).with_measured_verdict()).faults:
        trial = relaxed
    else:  # it passed when the known relaxation was saved, so this is another fault
        known = known.among(saved for saved in known.findings if not saved.cause.relaxation)
    experiment, first = Experiment(known.runner, known.relaxed, SUSPECT, allowance=seconds), trial
    for dim in sorted(trial.case.dims, key=lambda dim: dim in trial.case.reduced):
        while not experiment.expired and (smaller := _halved(experiment, trial.case, dim)):
            trial = smaller
    assert trial.got and trial.measured
    result = result_of(trial.case, trial.got, known.relaxed)

    def passes(contract: Contract) -> bool:
        return not _rejected(trial.under(contract))

    relaxation = reproduced(trial.case, known.relaxed, None, result, trial.measured, passes)
    text = f"errs {trial.measured.ratio:.3g} times as much as rounding explains, on ordinary random values"
    stands_alone = _rejected(known.runner.run_elsewhere(trial.case, known.relaxed))
    cause = Cause(SUSPECT, relaxation.text if relaxation else text, relaxation.fields if relaxation else {})
    if not relaxation and is_mild(first.result, first.grade) and is_mild(trial.result, trial.grade):
        cause = Cause(SUSPECT, text, grade="precision")
    cause = cause if stands_alone else Cause(SUSPECT, f"{text}, but not in a fresh process", reproduced=False)
    note = "this is measured and not proved: no case was found that breaks the bound; --no-statistical leaves it out"
    return saved_finding(known, label, trial, cause).with_finding(note=note)


def _rejected(trial: Trial) -> bool:
    return bool(trial.with_measured_verdict().faults.keys() & {VALUES, SUSPECT})


def _is_red(trial: Trial) -> bool:
    return _rejected(trial := trial.with_measured_verdict()) and not trial.grade.excuse


def _halved(experiment: Experiment, case: Case, dim: str) -> Trial | None:
    recipe = Recipe(experiment.space.fit({**case.dims, dim: max(case.dims[dim] // 2, 1)}), NORMAL)
    seeds = range(_SEEDS if recipe.dims[dim] < case.dims[dim] else 0)
    trials = (
        experiment.run(experiment.like(case, replace(recipe, seed=seed))).with_measured_verdict() for seed in seeds
    )
    return next((trial for trial in trials if experiment.counts(trial)), None)
