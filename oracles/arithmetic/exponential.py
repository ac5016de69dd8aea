"""exp in double-double, for judging float64 kernels."""

from functools import cache

import numpy as np

from oracles.arithmetic.double_double import DoubleDouble, two_product, two_sum
from oracles.arithmetic.exact import mp
from oracles.arrays import Floats

EXP_ERROR = 2.0**-70
"""Limit on the relative error of `double_double_exp`."""

_STEPS = 1024


@cache
def _constants() -> tuple[Floats, Floats, tuple[float, float, float]]:
    """2**(j/1024) as two halves, and log(2)/1024 as three pieces of which two have only 30 bits."""
    with mp.workprec(200):
        powers = [mp.mpf(2) ** (mp.mpf(j) / _STEPS) for j in range(_STEPS)]
        step = mp.log(2) / _STEPS
        first = float(mp.ldexp(mp.nint(mp.ldexp(step, 40)), -40))
        second = float(mp.ldexp(mp.nint(mp.ldexp(step - first, 70)), -70))
        high, low = [float(x) for x in powers], [float(x - float(x)) for x in powers]
        return np.array(high), np.array(low), (first, second, float(step - first - second))


def double_double_exp(high: Floats, low: Floats) -> DoubleDouble:
    """exp(high + low), for |high| up to 4096."""
    table_high, table_low, (first, second, third) = _constants()
    steps = np.rint(high / first)
    # Both products have at most 53 bits, and the first difference is exact by Sterbenz's lemma.
    r, r_low = two_sum(high - steps * first, -steps * second)
    r, r_low = two_sum(r, r_low + (low - steps * third))
    # |r| < 2**-11, so the terms past the first are below 2**-23 and float64 holds them to 2**-74.
    tail = r_low + r * (r_low + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r / 720)))))
    exponent, j = np.divmod(steps.astype(np.int32), _STEPS)
    power, power_low = table_high[j], table_low[j]
    scaled, scaled_low = two_product(power, r)
    total, total_low = two_sum(power, scaled)
    return DoubleDouble.of(
        *two_sum(total, total_low + (scaled_low + power_low + (power * tail + power_low * r))), exponent
    )
