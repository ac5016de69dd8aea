"""Which results are legal: those in [round(r − e), round(r + e)], and those that a rule or the contract adds."""

from typing import Any

import numpy as np

from oracles.arrays import Bools, Floats
from oracles.contract import Contract
from oracles.formats import Format
from oracles.judging.expectation import Expectation


def allowed(got: Floats, low: Floats, high: Floats, expected: Expectation, out: Format, contract: Contract) -> Bools:
    """Whether each result is legal, given the rounded ends of its interval, which are ±Inf past the format's range."""
    predicted, free = np.not_equal(expected.special, 0), expected.open
    low, high = np.where(predicted, expected.special, low), np.where(predicted, expected.special, high)
    finite = np.isfinite(got)

    legal = ((low <= got) & (got <= high)) | (free & ~finite) | (predicted & np.isnan(got))
    if not out.has_inf:  # such a format overflows to NaN
        legal |= np.isnan(got) & (np.isinf(low) | np.isinf(high))
    if not (out.has_nan or out.integer):  # and this one has nothing to say NaN with
        legal |= predicted | free
    saturates = contract.saturate or not (out.has_inf or out.has_nan)
    if saturates or contract.rounding == "any":
        past_the_end = free | np.where(got > 0, high == np.inf, low == -np.inf)
        legal |= (np.abs(got) == out.largest) & past_the_end & (saturates | ~predicted)
    if contract.flushes:
        # Hardware that detects tininess before rounding also flushes what would have rounded up to the least normal.
        reaches = (low <= out.least_normal) & (high >= -out.least_normal)
        legal |= (got == 0) & reaches & _may_be_subnormal(expected, out)
    if len(got) == 2:  # a complex product mixes the parts
        legal |= predicted & (~finite | (saturates & (np.abs(got) == out.largest))).any(axis=0)
    return legal


def _may_be_subnormal(expected: Expectation, out: Format) -> Any:
    least = np.ldexp(np.abs(expected.value) - expected.limit, expected.scale)
    # In float64 a small limit can vanish from that difference, so equality counts unless the sum is exact.
    return (least < out.least_normal) | ((least == out.least_normal) & (expected.limit > 0))
