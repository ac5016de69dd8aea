"""A kernel's accuracy on one case of ordinary random data, beside its reference's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.engine.judge.values import measure
from auditor.model.profile import Accuracy, Sample
from auditor.ops.case import Case
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.measured.verdict import Result, truths_of
from strategies.space import Recipe, Space

_EFFORT = 1 << 22
_ENOUGH_ELEMENTS, _MOST_CALLS, _QUICK_SECONDS = 256, 16, 0.05

Results = Sequence[tuple[Case, Mapping[str, Array] | None]]


def sample_of(runner: CaseRunner, space: Space, recipe: Recipe, trial: Trial) -> Sample | None:
    """Measure a kernel and its reference on one case. A small result, such as a loss, is pooled over more calls."""
    if not (elements := sum(x.size for x in (trial.got or {}).values())):
        return None
    calls = min(math.ceil(_ENOUGH_ELEMENTS / elements), _MOST_CALLS) if trial.seconds < _QUICK_SECONDS else 1
    cases = (runner.op.build(replace(recipe, seed=recipe.seed + more), space) for more in range(1, calls))
    trials = [trial, *filter(attrgetter("got"), map(runner.observe, cases))]
    kernel = _accuracy([(each.case, each.got) for each in trials])
    reference = _accuracy([(each.case, runner.reference_results(each.case)) for each in trials])
    checksum = _checksum(trial.result) if trial.result and trial.case.op.program else None
    return Sample(dict(trial.case.dims), elements * len(trials), kernel, reference, checksum) if kernel else None


def _checksum(result: Result) -> float:
    """Each value has a weight of its own, so that a change of place or sign shows too."""
    true = np.concatenate([x.ravel() for x in truths_of(result).values()])
    terms = (2 * np.abs(true) + true) * (2 + np.cos(np.arange(len(true))))
    return float(f"{terms.sum(where=np.isfinite(terms)):.12g}")


def _accuracy(results: Results) -> Accuracy | None:
    """Measure the errors of some results. The contract plays no part, so loosening it moves no figure."""
    pieces, norms = list[Array](), []
    for case, got in results:
        if got:
            seen = measure(case, got, Contract(), _EFFORT, watch=lambda each: pieces.append(each.ulps.ravel()))
            norms += [] if seen.frobenius is None else [seen.frobenius]
    errors = np.abs(np.concatenate([[], *pieces]))
    if not norms or not len(errors := errors[~np.isnan(errors)]):
        return None
    figures = *np.percentile(errors, [50, 99, 100]), np.mean(errors <= 0.5), np.median(norms)
    return Accuracy(*(float(f"{figure:.4g}") for figure in figures))
