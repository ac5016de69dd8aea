"""Estimating each element's variance from a few runs, with the help of the elements around it."""

import math

import numpy as np

from oracles.backends.host import Backend, Tensor
from oracles.judging.expectation import first_neighbouring_axis

TINY = 2.0**-1000
_MOST_LINES_FETCHED = 1024
_STILL_RELATIVE = 300
"""Errors go with their values' sizes if no line's relative variance is more than this many times the usual one."""
_PRIOR_LINES = 2


def in_lines(stack: Tensor) -> Tensor:
    """A stack of tensors as a stack of matrices, each row of which is a line of neighbours."""
    first = 1 + first_neighbouring_axis(stack.shape[1:])
    return stack.reshape(len(stack), math.prod(stack.shape[1:first]), math.prod(stack.shape[first:]))


def pooled_variance(backend: Backend, squares: Tensor, own: Tensor) -> Tensor:
    """The variances of a matrix of lines, from its true values' squares plus `TINY`, and each one's `own` estimate.

    A few runs may all err little at one element by chance. So none gets less than its line's relative variance, or
    that of the usual line. Where terms cancel, errors do not go with the values' sizes, and then none gets less than
    the mean variance that either gives its line, scaled by its column's.
    """
    xp, (lines, length) = backend.xp, own.shape
    totals = own.sum(axis=-1, keepdims=True)
    ratios = (own / squares).sum(axis=-1, keepdims=True) / length
    weighted = totals / (sizes := squares.sum(axis=-1, keepdims=True))
    some = slice(None, None, lines // _MOST_LINES_FETCHED + 1)
    fetched = backend.fetch(xp.concatenate([weighted[some, 0], ratios[some, 0], ratios.max().reshape(1)]))
    usual_weighted, usual_ratio = (_median(each) for each in fetched[:-1].reshape(2, -1))
    relative = fetched[-1] <= _STILL_RELATIVE * usual_weighted
    by_size = squares * (weighted.clip(min=usual_weighted) / (1 if relative else 2))
    if relative:
        return xp.maximum(own, xp.minimum(squares * ratios.clip(min=usual_ratio), xp.maximum(by_size, totals / length)))
    columns = ((length / (totals + TINY)).T @ own + _PRIOR_LINES) / ((lines + _PRIOR_LINES) * length)
    return xp.maximum(xp.maximum(own, xp.maximum(totals, sizes * usual_weighted) * columns), by_size)


def _median(figures: np.ndarray) -> float:
    """Of the lines that have any noise. Of two in the middle it is the lower."""
    figures = np.sort(figures[figures > 0])
    return float(figures[(len(figures) - 1) // 2]) if len(figures) else 0.0
