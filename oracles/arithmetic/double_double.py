"""Double-double numbers with an exponent of their own: about 104 bits, and no overflow or underflow."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oracles.arrays import Floats, Ints

STEP_ERROR = 2.0**-102
"""Limit on the error of one product, or of one sum relative to |x| + |y| (Joldes, Muller and Popescu, 2017)."""

_ZERO_EXPONENT = -(1 << 20)


def two_sum(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """x + y, and exactly what rounding it lost (Knuth)."""
    total = x + y
    from_y = total - x
    return total, (x - (total - from_y)) + (y - from_y)


def two_product(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """x·y, and exactly what rounding it lost, away from the ends of the range (Dekker)."""
    product = x * y
    (x1, x2), (y1, y2) = _halves(x), _halves(y)
    return product, ((x1 * y1 - product) + x1 * y2 + x2 * y1) + x2 * y2


def _halves(x: Floats) -> tuple[Floats, Floats]:
    stretched = x * (2.0**27 + 1)
    upper = stretched - (stretched - x)
    return upper, x - upper


@dataclass
class DoubleDouble:
    """An array of finite numbers (high + low)·2**exponent, where `high` is zero or from 0.5 to 1 in size."""

    high: Any
    low: Any
    exponent: Any

    __array_ufunc__ = None  # so that `array * wide` comes here

    @staticmethod
    def of(high: Any, low: Any = 0.0, exponent: Any = 0) -> "DoubleDouble":
        """(high + low)·2**exponent, where `low` is at most half an ULP of `high`."""
        if isinstance(high, DoubleDouble):
            return high
        fraction, shift = np.frexp(np.asarray(high, np.float64))
        return DoubleDouble(fraction, np.ldexp(low, -shift), np.where(fraction == 0, _ZERO_EXPONENT, shift + exponent))

    def at(self, scale: Ints | int) -> tuple[Floats, Floats]:
        """The two halves, in units of 2**scale."""
        shift = self.exponent - scale
        return np.ldexp(self.high, shift), np.ldexp(self.low, shift)

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(self.high[index], self.low[index], self.exponent[index])

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.high, -self.low, self.exponent)

    def __add__(self, other: Any) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        scale = np.maximum(self.exponent, other.exponent)
        (x, x_low), (y, y_low) = self.at(scale), other.at(scale)
        high, low = two_sum(x, y)
        return DoubleDouble.of(*two_sum(high, low + (x_low + y_low)), scale)

    def __sub__(self, other: Any) -> "DoubleDouble":
        return self + -DoubleDouble.of(other)

    def __mul__(self, other: Any) -> "DoubleDouble":
        other = DoubleDouble.of(other)
        high, low = two_product(self.high, other.high)
        low = low + (self.high * other.low + self.low * other.high)
        return DoubleDouble.of(*two_sum(high, low), self.exponent + other.exponent)

    __radd__ = __add__
    __rmul__ = __mul__

    def __gt__(self, other: Any) -> Any:
        other = DoubleDouble.of(other)
        scale = np.maximum(self.exponent, other.exponent)
        (x, x_low), (y, y_low) = self.at(scale), other.at(scale)
        return (x - y) + (x_low - y_low) > 0

    def reciprocal(self) -> "DoubleDouble":
        """1/x within 4·STEP_ERROR, by one Newton step."""
        guess = DoubleDouble.of(1 / self.high, 0.0, -self.exponent)
        return guess + guess * (DoubleDouble.of(1.0) - guess * self)

    def sum(self) -> "DoubleDouble":
        """The sum along the last axis, within 4·STEP_ERROR of the sum of sizes, for up to 2**26 terms.

        Adding and subtracting a large power of two cuts each term at a common bit, so that the upper pieces add up
        exactly. The remainders get the same treatment until they no longer matter (Rump, Ogita and Oishi, 2008).
        """
        scale = self.exponent.max(axis=-1, initial=_ZERO_EXPONENT)
        rest = np.concatenate(self.at(scale[..., None]), axis=-1)
        headroom = rest.shape[-1].bit_length() + 1
        high = low = np.zeros(scale.shape)
        for top in range(0, -106 - headroom, headroom - 53):
            cut = 2.0 ** (top + headroom)
            upper = (rest + cut) - cut
            rest -= upper
            high, lost = two_sum(high, upper.sum(axis=-1))
            low = low + lost
        return DoubleDouble.of(*two_sum(high, low), scale)
