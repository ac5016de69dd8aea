"""A kernel's accuracy on one case of ordinary random data, beside its reference's."""

from collections.abc import Mapping

import numpy as np

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.engine.judge.values import measure
from auditor.model.profile import Accuracy, Sample
from auditor.ops.case import Case
from oracles.arrays import Array
from oracles.contract import Contract

_EFFORT = 1 << 22


def sample_of(runner: CaseRunner, trial: Trial) -> Sample | None:
    case = trial.case
    if not (trial.got and (kernel := _accuracy(case, trial.got))):
        return None
    theirs = runner.reference_results(case)
    return Sample(
        dict(case.dims), sum(x.size for x in trial.got.values()), kernel, _accuracy(case, theirs) if theirs else None
    )


def _accuracy(case: Case, got: Mapping[str, Array]) -> Accuracy | None:
    """The contract plays no part, so that loosening it moves no figure."""
    pieces: list[Array] = []
    measured = measure(case, got, Contract(), _EFFORT, watch=lambda _, __, each: pieces.append(each.ulps.ravel()))
    errors = np.abs(np.concatenate([[], *pieces]))
    if not len(errors := errors[~np.isnan(errors)]):
        return None
    figures = *np.percentile(errors, [50, 99, 100]), np.mean(errors <= 0.5), measured.frobenius or 0.0
    return Accuracy(*(float(f"{figure:.4g}") for figure in figures))
