"""An operand that is too large to build on the host: random values that repeat with a long, prime period."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.formats import STORAGE, Format
from oracles.formats.rounding import encode

PERIOD = 1_048_573
"""It is prime, so an index that wraps at a power of two, or slips by some rows, meets other values."""
MOST_REPEATING = 1 << 27
"""The size limit of such an operand."""


@dataclass(frozen=True)
class Repeating:
    """It stands for a NumPy array among a case's operands. Its values fill its memory in order, in any layout."""

    shape: tuple[int, ...]
    fmt: str
    start: int = 0
    """Where in the period it begins."""
    scale: float = 1.0
    """It is infinite for an output, whose old values must not matter."""
    between: tuple[float, float] | None = None
    """With this its values are uniform there, and otherwise they are normal."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return STORAGE[self.fmt].dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def first(self, count: int) -> Array:
        """So many of its values, or one period of them."""
        values, start = _period(STORAGE[self.fmt], self.scale, self.between), self.start % PERIOD
        end = start + min(count, PERIOD)
        return np.concatenate([values[start:end], values[: max(end - PERIOD, 0)]])

    def shifted(self) -> "Repeating":
        """Other values of the same kind."""
        return replace(self, start=self.start + PERIOD // 3)

    def tobytes(self) -> bytes:
        """What tells it from any other."""
        return repr(self).encode()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(np.resize(self.first(self.size), self.shape), dtype)

    @property
    def expression(self) -> str:
        """Python for one period of its values, in float32."""
        draw = f"uniform{(*self.between, PERIOD)}" if self.between else f"normal(0, {self.scale}, {PERIOD})"
        return f'np.roll(np.random.RandomState(0).{draw}.astype("float32"), -{self.start % PERIOD})'


def some_values(operand: Any) -> Array:
    """An array that holds every value of an operand, and no other."""
    return operand.first(operand.size) if isinstance(operand, Repeating) else operand


@lru_cache(16)
def _period(fmt: Format, scale: float, between: tuple[float, float] | None) -> Array:
    """NumPy promises that RandomState never changes, so a saved case needs none of these values."""
    rng = np.random.RandomState(0)
    values = rng.uniform(*between, PERIOD) if between else rng.normal(0, scale, PERIOD)
    return np.asarray(encode(values.astype(np.float32).astype(np.float64), fmt))
