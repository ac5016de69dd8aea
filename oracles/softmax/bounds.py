"""How far a legal kernel's softmax can be from the truth. docs/bounds.md proves each rule."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from oracles.arithmetic.factor import Factor
from oracles.arithmetic.steps import difference_error, exponential_error, grown, weighted_sum_error
from oracles.arrays import Floats
from oracles.contract import Contract, accumulation, output_rounding
from oracles.formats import FORMATS, Format
from oracles.softmax.logits import Logits

_EXACT_AT_ZERO = 4
"""An exponential that is good to this many ULPs gives exactly 1 at 0. A looser one may be off there by the excess."""
_NEGLIGIBLE = 1000.0
"""An entry that stays this far below its row's maximum is zero in every format, however it is narrowed."""
_MOST_SLACK = 16.0
_MOST_PRESCALE_ERROR = 0.01


@dataclass
class SoftmaxBound:
    """e = relative·r + underflows·2**grain."""

    relative: Floats
    underflows: Floats
    grain: int
    void: Any
    """The rows of which nothing can be proved."""


def softmax_bound(logits: Logits, gap: Floats, weights: Floats, out: Format, contract: Contract) -> SoftmaxBound:
    """The limit for entries this far below their row's maximum, whose true softmax is `weights`.

    Errors are logarithms of factors, so they add. An entry's `own` error is also in the sum that every entry shares.
    """
    steps, count, above = accumulation(contract, logits.fmt), logits.count, logits.distinct_above
    unit = steps.fmt.unit * (2 if contract.rounding == "any" or contract.accumulate_bits else 1)
    grain, ulps = steps.grain, contract.exp_ulps
    void = (count * 2.0 > steps.fmt.largest) | (2 * ulps * unit >= 1)
    # What one exponential and its multiplication can lose, among normal numbers and in units of 2**grain below them.
    leg, leg_underflow = exponential_error(ulps, unit) + unit, max(4.0, math.ldexp(ulps, steps.fmt.grain - grain)) + 1
    at_zero = exponential_error(ulps - _EXACT_AT_ZERO, unit)

    own = above * leg
    own += difference_error(gap, unit)
    shared = (count + 2) * unit + count * (leg_underflow * 2.0**grain)
    if contract.prescale:
        top, size = np.abs(logits.top), np.abs(logits.x)
        # Each maximum's argument is zero only but for its own rounding, so no error there is shared.
        own += np.minimum((2 * unit) * (size + top), 1.0) + (at_zero + (4 * unit) * np.log(count))
        # A fused rescaling leaves the rounding of each running maximum on the way uncancelled.
        own += np.maximum(above - 1, 0.0) * unit * size.clip(top, top + gap)
        # exp(x − logsumexp) takes an exponential even for the maximum.
        shared = shared + (above == 0) * leg
        void = void | (top * unit > _MOST_PRESCALE_ERROR)
    else:
        shared = shared + at_zero
    if contract.inputs or contract.flushes:
        slack, lost = _slack(logits, contract)
        if slack is not None:
            most = slack.max(axis=1, keepdims=True)
            own += slack + difference_error(slack + most, unit)
            void = void | (most > _MOST_SLACK)
        void = void | lost
    if contract.differences:
        rounding = output_rounding(contract, FORMATS[contract.differences])
        own += gap * rounding.unit + above * 2.0**rounding.underflow
    if extra := contract.extra_roundings:
        rounding = output_rounding(contract, out)
        own += extra * rounding.unit
        shared = shared + count * (extra * 2.0**rounding.underflow)
        grain, void = max(grain, rounding.grain), void | (count * 2.0 > out.largest)

    relative = grown(own)
    common = grown(weighted_sum_error(weights, relative) + shared)
    relative *= 1 + common
    relative += common
    underflows = above * leg_underflow
    underflows += 1 + extra
    return SoftmaxBound(relative, underflows, grain, void)


def _slack(logits: Logits, contract: Contract) -> tuple[Floats | None, Any]:
    """How far narrowing or flushing can move each entry that matters, and the rows that it may overflow."""
    narrowed = (FORMATS[contract.inputs],) if contract.inputs else ()
    seen = Factor(logits.x[None], logits.fmt).seen(narrowed, contract.flushes)
    lost = False if seen.lost is None else seen.lost.any(axis=1, keepdims=True)
    if seen.slack is None:
        return None, lost
    return np.where(logits.top - logits.x > seen.slack[0] + _NEGLIGIBLE, 0.0, seen.slack[0]), lost
