"""erf in long double, which NumPy and SciPy lack. Every gelu in float64 needs it, and mpmath would be far too slow."""

from functools import cache

import numpy as np

from oracles.arithmetic.exact import mp
from oracles.arrays import Array

_NODES_A_UNIT, _LAST = 64, 7
"""Past 7, erf is within 2⁻⁷⁴ of 1."""
_TERMS = 10


@cache
def _at_nodes() -> tuple[Array, Array]:
    """erf and its slope."""
    with mp.workprec(96):
        nodes = [mp.mpf(at) / _NODES_A_UNIT for at in range(_LAST * _NODES_A_UNIT + 1)]
        pairs = [[mp.erf(x), 2 * mp.exp(-x * x) / mp.sqrt(mp.pi)] for x in nodes]
        table = np.array([[np.longdouble(float(x)) + float(x - float(x)) for x in pair] for pair in pairs])
    return table[:, 0], table[:, 1]


def erf(x: Array) -> Array:
    """By the Taylor series at the nearest node, whose coefficients are Hermite polynomials."""
    size = np.fmin(np.abs(x), _LAST)
    nearest = np.rint(size * _NODES_A_UNIT)
    node, (values, slopes) = nearest / _NODES_A_UNIT, _at_nodes()
    step = size - node
    before, hermite, power, rest = np.zeros_like(node), np.ones_like(node), step, np.zeros_like(node)
    for order in range(1, _TERMS):
        before, hermite = hermite, 2 * (node * hermite - (order - 1) * before)
        power = power * -step / (order + 1)
        rest = rest + hermite * power
    at = nearest.astype(np.intp)
    return np.where(np.isnan(x), x, np.copysign(values[at] + slopes[at] * (step + rest), x))
