"""Error rules for single steps, from which each op composes its limit. docs/bounds.md has the proofs."""

import math
from typing import Any

import numpy as np

from oracles.arrays import Floats, some, varies

_LOG_CAP = 200.0
"""A relative error of e**200 allows anything, and still leaves float64 room to multiply."""


def grown(log_error: Any) -> Any:
    """The relative error of a value that is off by a factor of at most exp(±log_error)."""
    if not varies(log_error):
        return math.expm1(min(log_error, _LOG_CAP))
    return np.expm1(log_error.clip(0.0, _LOG_CAP) if some(log_error > _LOG_CAP) else log_error)


def gamma(roundings: Any, unit: float) -> Any:
    """γ(n) = (1+u)^n − 1: the relative error of n roundings (Higham, Accuracy and Stability, ch. 3)."""
    return grown(roundings * math.log1p(unit))


def difference_error(gap: Floats, unit: float) -> Floats:
    """Log error of exp(−gap) from rounding the gap, then its product with a rounded log2(e), in any number of legs."""
    return (3 * unit) * gap


def exponential_error(ulps: float, unit: float) -> float:
    """Log error of an exponential that is good to `ulps`, which is greater where it errs downward."""
    relative = 2 * ulps * unit
    return -math.log1p(-relative) if relative < 1 else _LOG_CAP


def weighted_sum_error(weights: Floats, errors: Floats) -> Floats:
    """Log error of a row's sum of positive terms, from their relative errors. The weights of a row add up to one."""
    return np.log1p(np.einsum("ij,ij->i", weights, errors))[:, None]
