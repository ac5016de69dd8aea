"""What is known of one tensor of a program: its true values, and every value that a legal kernel may have there."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oracles.arrays import Array, every, varies
from oracles.formats.rounding import NO_GRAIN, grain

_CEILING, _WIDE_CEILING = np.float64(2.0**500), np.longdouble(2) ** 4000


def ceiling(like: Any) -> Any:
    """A size that is past every format that this working precision judges, and whose square it still holds."""
    return _CEILING if like.dtype == np.float64 else _WIDE_CEILING


@dataclass
class Enclosure:
    """All arrays have the tensor's shape, and the working precision."""

    value: Array
    """The true value, as nearly as the working precision gives it. No verdict depends on it."""
    low: Array
    high: Array
    """Every legal value but NaN lies between these. Both are NaN where only NaN is legal."""
    size: Array
    """The sum of the sizes of the terms that a value is made of, and so a limit on any finite legal value.

    It is zero just where the value is exactly ±Inf, NaN, or a 0 that no terms cancelled to give."""
    nan: Any = False
    """Where NaN is legal."""
    finite: bool = True
    """Whether every legal value of every element is finite."""
    terms: int = 1
    """The most terms that any element is the sum of. A kernel may mix them with those of a later sum."""
    gain: Array | None = None
    """The product of the factors above 1, by which another order of multiplying could magnify an underflow."""
    grain: int = NO_GRAIN
    """For an exact sum: its terms are multiples of 2**grain."""

    @staticmethod
    def between(value: Any, low: Any, high: Any, nan: Any = False) -> "Enclosure":
        """A tensor whose elements are single terms. Pass one array as both ends if it is exact."""
        size = np.abs(low) if low is high else np.maximum(-low, high)
        if not varies(nan) and not nan and size.max(initial=0) < ceiling(size):
            return Enclosure(value, low, high, size)
        special = np.isnan(low) | (np.isinf(low) & (low == high))
        nan = np.asarray(nan | np.isnan(low))
        size, top = np.where(special, 0, size), ceiling(size)
        if np.any(past := size > top):  # no size stands for more than the ceiling, so such an end counts as overflow
            low = np.where(past, np.where(low < -top, -np.inf, np.minimum(low, top)), low)
            high = np.where(past, np.where(high > top, np.inf, np.maximum(high, -top)), high)
            size = np.minimum(size, top)
        return Enclosure(value, low, high, size, nan, every(np.isfinite(low) & np.isfinite(high) & ~nan))

    @staticmethod
    def exactly(value: Any) -> "Enclosure":
        return Enclosure.between(value, value, value)

    @property
    def exact(self) -> bool:
        """Whether each element has only one legal value."""
        return self.low is self.high

    @cached_property
    def extent(self) -> Array:
        """The greatest size of a finite legal value."""
        return np.fmin(np.abs(self.low) if self.exact else np.maximum(-self.low, self.high), self.size)

    @property
    def cancels(self) -> Array:
        """Where the terms have both signs, so that their sizes add up to more than the value's."""
        return self.size > np.maximum(-self.low, self.high) * (1 + 16 * np.finfo(self.size.dtype).eps)

    @property
    def gains(self) -> Array:
        return np.maximum(self.size, 1) if self.gain is None else self.gain

    @property
    def finest(self) -> int | None:
        """The greatest g for which every finite term is a multiple of 2**g. None unless the tensor is exact."""
        if not self.exact:
            return None
        values = np.asarray(self.low if self.finite else np.where(self.size > 0, self.low, 0), np.float64)
        return min(self.grain, int(np.min(grain(values), initial=NO_GRAIN)))

    @property
    def only_nan(self) -> Array:
        return np.isnan(self.low)

    @property
    def infinite(self) -> Array:
        """Where an Inf is legal."""
        return (self.low == -np.inf) | (self.high == np.inf)

    @property
    def may_be_zero(self) -> Array:
        return (self.low <= 0) & (self.high >= 0)

    def voided(self, where: Any) -> "Enclosure":
        """The same, with anything at all legal at these elements."""
        if not np.any(where):
            return self
        low, high = np.where(where, -np.inf, self.low), np.where(where, np.inf, self.high)
        size, nan = np.where(where, ceiling(low), self.size), np.broadcast_to(self.nan | where, low.shape)
        return Enclosure(self.value, low, high, size, nan, False, self.terms, self.gain)


def rearranged(move: Callable[..., Any], sources: Sequence[Enclosure]) -> Enclosure:
    """The tensor that a function gives which only copies its arguments' elements to new places."""

    def moved(field: Callable[[Enclosure], Any]) -> Any:
        return move(*map(field, sources))

    low, finite = moved(lambda x: x.low), all(x.finite for x in sources)
    return Enclosure(
        value=low if all(x.value is x.low for x in sources) else moved(lambda x: x.value),
        low=low,
        high=low if all(x.exact for x in sources) else moved(lambda x: x.high),
        size=moved(lambda x: x.size),
        nan=False if finite else moved(lambda x: np.broadcast_to(x.nan, x.low.shape)),
        finite=finite,
        terms=max(x.terms for x in sources),
        gain=None if all(x.gain is None for x in sources) else moved(lambda x: x.gains),
        grain=min(x.grain for x in sources),
    )
