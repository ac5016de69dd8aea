"""ULP and Frobenius statistics. They only describe: the verdict never depends on them."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oracles.arrays import Floats, Ints, clamp, every, some, varies
from oracles.judging.comparison import Comparison
from oracles.judging.expectation import Expectation

CONDITION_EDGES = (4.0, 64.0, 2.0**10, 2.0**20, math.inf)
"""Upper ends of the classes of condition number S/|r|. Headline figures cover the first."""

_BINS_AN_OCTAVE = 4
ULP_EDGES = np.array([2.0**e * (1 + j / _BINS_AN_OCTAVE) for e in range(-4, 28) for j in range(_BINS_AN_OCTAVE)])
"""Upper ends of the histogram's bins. The last bin also holds everything larger."""

_CLASS_OF_EXPONENT = np.searchsorted(np.log2(CONDITION_EDGES), np.arange(2048) - 1022)
_FIRST_EDGE = int(ULP_EDGES[:1].view(np.int64)[0])
_MOST_ULPS = 1e290
"""Larger errors count as this, so that the sums stay finite."""


def bins_of(bits: Any) -> Any:
    """From errors viewed as int64, in any array library. Floats order as their bits do."""
    bins = bits - (_FIRST_EDGE + 1 - (1 << 50))
    bins >>= 50
    return clamp(bins, 0, len(ULP_EDGES) - 1) if isinstance(bins, np.ndarray) else bins.clip(0, len(ULP_EDGES) - 1)


@dataclass
class Tally:
    """ULP errors by class of condition number. Tallies add up in any order."""

    counts: Ints = field(default_factory=lambda: np.zeros((len(CONDITION_EDGES), len(ULP_EDGES)), np.int64))
    worst: Floats = field(default_factory=lambda: np.zeros(len(CONDITION_EDGES)))
    total: Floats = field(default_factory=lambda: np.zeros(len(CONDITION_EDGES)))
    signed: Floats = field(default_factory=lambda: np.zeros(len(CONDITION_EDGES)))
    """The sum of the errors, counted positive away from zero."""
    elements: int = 0
    constrained: int = 0
    least_slack: float = math.inf

    def add(self, comparison: Comparison) -> None:
        self.elements += comparison.ulps.size
        self.constrained += int(np.count_nonzero(comparison.constrained))
        self.least_slack = min(self.least_slack, float(np.fmin.reduce(comparison.slack, None)))
        ulps, condition = comparison.ulps.ravel(), np.ravel(comparison.condition)
        if not comparison.measured or some(comparison.vague):
            counted = ~(np.isnan(ulps) | comparison.vague.ravel())
            ulps, condition = ulps[counted], condition[counted] if varies(comparison.condition) else condition
        sizes = np.abs(ulps)
        if (worst := np.maximum.reduce(sizes, initial=0.0)) > _MOST_ULPS:
            ulps, worst = ulps.clip(-_MOST_ULPS, _MOST_ULPS), _MOST_ULPS
            sizes = np.abs(ulps)
        bins = bins_of(sizes.view(np.int64))
        if not some(condition > CONDITION_EDGES[0]):
            self.counts[0] += np.bincount(bins, minlength=len(ULP_EDGES))
            self.worst[0] = max(self.worst[0], worst)
            self.total[0] += np.add.reduce(sizes)
            self.signed[0] += np.add.reduce(ulps)
            return
        classes = _CLASS_OF_EXPONENT.take((condition.view(np.int64) - 1) >> 52, mode="clip")
        bins += classes * len(ULP_EDGES)
        self.counts += np.bincount(bins, minlength=self.counts.size).reshape(self.counts.shape)
        np.maximum.at(self.worst, classes, sizes)
        np.add.at(self.total, classes, sizes)
        np.add.at(self.signed, classes, ulps)

    def merge(self, other: "Tally") -> None:
        self.counts += other.counts
        self.total += other.total
        self.signed += other.signed
        self.worst = np.maximum(self.worst, other.worst)
        self.elements += other.elements
        self.constrained += other.constrained
        self.least_slack = min(self.least_slack, other.least_slack)


def percentile(counts: Ints, share: float) -> float:
    """An upper limit, good to a quarter of an octave, on the ULP error of this share of a histogram's elements."""
    place = np.searchsorted(np.cumsum(counts), share * counts.sum())
    return float(ULP_EDGES[place]) if place < len(ULP_EDGES) - 1 else math.inf  # the last bin has no upper end


def log_squares(expected: Expectation, comparison: Comparison) -> Floats:
    """log2 of the squared Frobenius norms of the error and of the truth, (matrices, 2), over the measured elements.

    The matrices lie along the first axis after the parts. Logarithms keep float64's extremes in range.
    """
    pair = [comparison.difference, expected.value]
    if not comparison.measured:
        pair = [np.where(np.isnan(comparison.ulps), 0.0, x) for x in pair]
    if not varies(expected.scale):
        rows = [x.reshape(*x.shape[:2], -1) for x in pair]
        logs = np.log2([np.einsum("pij,pij->i", x, x) for x in rows])
        if every(logs < 1000) and every(logs[1] > -700):
            return logs.T
    sizes = np.moveaxis(2 * (np.log2(np.abs(pair)) + expected.scale), 2, 0).reshape(pair[0].shape[1], 2, -1)
    top = sizes.max(axis=2, keepdims=True).clip(-1e5, 1e5)
    return np.log2(np.exp2(sizes - top).sum(axis=2)) + top[..., 0]


def worst_frobenius(squares: Floats) -> float | None:
    """The largest ‖got − true‖/‖true‖ among the matrices whose truth is not zero."""
    ratios = (squares[:, 0] - squares[:, 1])[squares[:, 1] > -np.inf]
    return 2.0 ** min(float(np.maximum.reduce(ratios)) / 2, 1000.0) if len(ratios) else None
