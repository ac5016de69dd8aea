"""The error that a sum's own roundings typically make, in the least favourable of the usual orders."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oracles.arrays import Array, varies
from oracles.programs.evaluate import Freedom
from oracles.programs.rules.products import normwise_error, transform_error
from oracles.typical import patterns
from oracles.typical.patterns import Pattern

DEVIATION = 0.42
"""The standard deviation of one rounding to nearest, over u times the value."""
_DEVIATIONS = 8
_DRIFTS = 2
"""A running mean may drift this many times as far as on any grid that was tried."""
_CHOPPING = 0.21
"""Chopping errs by about 0.72·u of each partial sum, and those of random terms wander by 0.29 of their norm."""


@dataclass(frozen=True)
class Spread:
    deviation: Array
    """The standard deviation of the part that is random."""
    bias: Array
    """A limit on the part that is not."""
    squares: Any = math.inf
    count: Any = 1
    coherence: float = 1.0
    """The greatest of any element's."""
    drifts: bool = False
    """Whether a running mean of some line would err more than a sum."""

    @property
    def tolerance(self) -> Array:
        return _DEVIATIONS * self.deviation + self.bias

    @property
    def size(self) -> Any:
        """A limit on the sum of the terms' sizes."""
        return (self.count * self.squares) ** 0.5


def of_sum(freedom: Freedom, total: Array, terms: Array, careful: bool) -> Spread:
    pattern = patterns.of_sum(terms, _unit(freedom)) if careful else Pattern()
    result = of_terms(freedom, total, np.vecdot(terms, terms), terms.shape[-1], pattern)
    if careful and freedom.rounding.averages(terms.shape[-1]):
        beyond = _DRIFTS * patterns.drift_of_mean(terms, _unit(freedom)) - _DEVIATIONS * result.deviation
        return replace(result, bias=np.fmax(result.bias, beyond), drifts=bool(np.any(beyond > 0)))
    return result


def of_scan(freedom: Freedom, totals: Array, terms: Array, careful: bool) -> Spread:
    pattern = patterns.of_scan(terms, _unit(freedom)) if careful else Pattern()
    largest, squares = np.maximum.accumulate(np.abs(totals), axis=-1), np.square(terms).cumsum(axis=-1)
    return of_terms(freedom, 2 * largest, squares, np.arange(1, terms.shape[-1] + 1), pattern)


def of_product(freedom: Freedom, total: Array, a: Array, b: Array, careful: bool) -> Spread:
    least = freedom.rounding.least_operand**2
    left, right = (np.maximum(np.square(x), least * (x != 0)) if least else np.square(x) for x in (a, b))
    squares = left @ right
    pattern = patterns.of_product(a, b, np.abs(total) / np.sqrt(squares), _unit(freedom)) if careful else Pattern()
    result = of_terms(freedom, total, squares, a.shape[-1], pattern)
    if freedom.rounding.contract.transform_bits:  # the terms' errors are independent, so they add up as √t
        spill = math.sqrt(a.shape[-1]) * transform_error(freedom.rounding, np.abs(a), np.abs(b))
        result = replace(result, deviation=np.hypot(result.deviation, spill / _DEVIATIONS))
    if freedom.rounding.contract.normwise_bits:
        return replace(result, bias=result.bias + a.shape[-1] * normwise_error(freedom.rounding, np.abs(a), np.abs(b)))
    return result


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


def of_terms(freedom: Freedom, total: Any, squares: Any, count: Any, pattern: Pattern) -> Spread:
    """Estimate the error of a serial sum, which errs most. Each rounding is in proportion to a partial sum.

    `squares` is the sum of the terms' squares. Only operators are used, so the arrays may be of any library.
    """
    rounding, unit, total = freedom.rounding, _unit(freedom), abs(total)
    terms, count = count, rounding.tensor_cores.additions(count)
    patterned = varies(pattern.reach) or pattern.reach
    reach = pattern.reach * squares**0.5 if patterned else 0.0
    partial = (squares * (1 + pattern.reach**2) if patterned else squares) + total * total / 3
    share, narrow, times = (DEVIATION * unit * pattern.coherence) ** 2 * (count + 2), _in_parts(freedom), 0
    if narrow:
        times = rounding.contract.extra_roundings
        share = share + (DEVIATION * narrow) ** 2 * times
    variance, leaning = partial * share, unit * count * rounding.tensor_cores.chops
    if rounding.tensor_cores.chops:
        variance = variance + squares * (_CHOPPING * leaning) ** 2
    bias = total * (0.8 * leaning + narrow * times)
    if patterned:
        bias = bias + reach * (2 * leaning + 4 * narrow * times)
    if rounding.exponentials and (varies(pattern.rises) or pattern.rises):
        bias = bias + partial**0.5 * (pattern.rises * rounding.contract.exp_ulps * unit)
    return Spread(variance**0.5, bias, squares, terms, float(np.max(pattern.coherence)))


def _unit(freedom: Freedom) -> float:
    return freedom.rounding.tensor_cores.fmt.unit


def _in_parts(freedom: Freedom) -> float:
    """u of the format to which partial sums may be rounded, or 0."""
    return freedom.in_parts.unit * (1 + (freedom.rounding.contract.rounding == "any")) if freedom.in_parts else 0.0
