"""The error that a sum's own roundings typically make, in the least favourable of the usual orders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.programs.evaluate import Freedom
from oracles.typical import patterns
from oracles.typical.patterns import Pattern

DEVIATION = 0.42
"""The standard deviation of one rounding to nearest, over u times the value."""
_DEVIATIONS = 8
_CHOPPING = 0.21
"""Chopping errs by about 0.72·u of each partial sum, and those of random terms wander by 0.29 of their norm."""


@dataclass(frozen=True)
class Spread:
    deviation: Array
    """The standard deviation of the part that is random."""
    bias: Array
    """A limit on the part that is not."""
    size: Any = math.inf
    """A limit on the sum of the terms' sizes."""
    coherence: float = 1.0
    """The greatest of any element's."""

    @property
    def tolerance(self) -> Array:
        return _DEVIATIONS * self.deviation + self.bias


def of_sum(freedom: Freedom, total: Array, terms: Array, careful: bool) -> Spread:
    pattern = patterns.of_sum(terms, _unit(freedom)) if careful else Pattern()
    return _spread(freedom, total, np.sqrt(np.vecdot(terms, terms)), terms.shape[-1], pattern)


def of_scan(freedom: Freedom, totals: Array, terms: Array, careful: bool) -> Spread:
    pattern = patterns.of_scan(terms, _unit(freedom)) if careful else Pattern()
    largest, norms = np.maximum.accumulate(np.abs(totals), axis=-1), np.sqrt(np.square(terms).cumsum(axis=-1))
    return _spread(freedom, 2 * largest, norms, np.arange(1, terms.shape[-1] + 1), pattern)


def of_product(freedom: Freedom, total: Array, a: Array, b: Array, careful: bool) -> Spread:
    least = freedom.rounding.least_operand**2
    left, right = (np.maximum(np.square(x), least * (x != 0)) if least else np.square(x) for x in (a, b))
    norms = np.sqrt(left @ right)
    pattern = patterns.of_product(a, b, np.abs(total) / norms, _unit(freedom)) if careful else Pattern()
    return _spread(freedom, total, norms, a.shape[-1], pattern)


def of_join(freedom: Freedom, operands: Sequence[Array], counts: Sequence[int], coherence: float) -> Spread:
    """Of a + b, where either may be the start of the other's sum, and so pass through all of its additions."""
    (a, b), unit, chops = map(np.abs, operands), _unit(freedom), freedom.rounding.tensor_cores.chops
    deviation = DEVIATION * unit * coherence * np.hypot(a * math.sqrt(counts[1] + 3), b * math.sqrt(counts[0] + 3))
    bias: Any = _in_parts(freedom) * freedom.rounding.contract.extra_roundings * (a + b)
    for start, rest, count in ((a, b, counts[1]), (b, a, counts[0])):
        # Terms that are no larger than a few of the start's roundings are lost, or all rounded alike.
        worst = count * unit * start
        bias = bias + 2 * np.fmin(rest, worst * np.sqrt(worst / rest)) + 2 * worst * chops
    return Spread(deviation, bias, coherence=coherence)


def _spread(freedom: Freedom, total: Array, norm: Array, count: Any, pattern: Pattern) -> Spread:
    """A serial sum errs most. Each of its roundings is in proportion to a partial sum."""
    rounding, unit, total = freedom.rounding, _unit(freedom), np.abs(total)
    reach = pattern.reach * norm
    partial = np.sqrt(np.square(norm) + np.square(total) / 3 + np.square(reach))
    deviation = partial * (DEVIATION * unit * np.sqrt(count + 2) * pattern.coherence)
    bias = np.zeros_like(total)
    if rounding.tensor_cores.chops:
        deviation = np.hypot(deviation, norm * (_CHOPPING * unit * count))
        bias += (0.8 * total + 2 * reach) * (unit * count)
    if rounding.exponentials:
        bias += partial * (pattern.rises * rounding.contract.exp_ulps * unit)
    if narrow := _in_parts(freedom):
        times = rounding.contract.extra_roundings
        deviation = np.hypot(deviation, partial * (DEVIATION * narrow * math.sqrt(times)))
        bias += (total + 4 * reach) * (narrow * times)
    return Spread(deviation, bias, np.sqrt(count) * norm, float(np.max(pattern.coherence)))


def _unit(freedom: Freedom) -> float:
    return freedom.rounding.tensor_cores.fmt.unit


def _in_parts(freedom: Freedom) -> float:
    """u of the format to which partial sums may be rounded, or 0."""
    return freedom.in_parts.unit * (1 + (freedom.rounding.contract.rounding == "any")) if freedom.in_parts else 0.0
