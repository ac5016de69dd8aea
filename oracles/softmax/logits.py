"""The rows of a softmax as its oracle and its bound see them."""

from functools import cached_property
from typing import Any

import numpy as np

from oracles.arrays import Array, Floats, every, some
from oracles.formats import format_of
from oracles.formats.rounding import decode

_SPARE_BITS = 29
"""The low bits of a float64 that are zero when it holds a float32."""


class Logits:
    def __init__(self, stored: Array) -> None:
        self.fmt, self.x = format_of(stored.dtype), decode(stored)[0]
        """`x` is (rows, n), with zeros standing in for a row whose maximum is NaN or infinite."""
        self.top = self.x.max(axis=1, keepdims=True)
        self.nan: Any = False
        """The rows with a NaN."""
        self.unbounded: Any = False
        """The other rows with +Inf."""
        self.empty: Any = False
        """The rows with only −Inf."""
        if not every(regular := np.isfinite(self.top)):
            self.nan, self.unbounded, self.empty = np.isnan(self.top), self.top == np.inf, self.top == -np.inf
            self.x, self.top = np.where(regular, self.x, 0.0), np.where(regular, self.top, 0.0)
        masked = self.x == -np.inf
        self.masked: Any = masked if some(masked) else False
        self.count: Any = stored.shape[1] - (masked.sum(axis=1, keepdims=True) if some(self.masked) else 0)
        """How many entries of each row are finite."""

    @cached_property
    def distinct_above(self) -> Floats:
        """R: how many distinct values of its row lie above each entry, so how often it can be rescaled."""
        rows, n = self.x.shape
        if self.fmt.precision > 24 or self.x.size >> _SPARE_BITS or self.x.size < 256:
            order = np.argsort(-self.x, axis=1) + np.arange(0, rows * n, n)[:, None]
            falling = self.x.take(order)
        else:
            # Sorting is much faster than argsort, so each entry carries its own place in its spare bits.
            keys = 0.0 - self.x  # which also leaves one kind of zero
            if some(self.masked):
                keys[self.masked] = 2.0**200
            falling = keys.view(np.int64)
            falling |= np.arange(rows * n).reshape(rows, n)
            keys.sort(axis=1)
            order = falling & ((1 << _SPARE_BITS) - 1)
            falling ^= order
        ranks = np.zeros((rows, n), np.int32)
        np.not_equal(falling[:, 1:], falling[:, :-1], out=ranks[:, 1:], casting="unsafe")
        above = np.empty(rows * n, np.int32)
        above[order] = np.add.accumulate(ranks, axis=1, dtype=np.int32, out=ranks)
        return above.reshape(rows, n).astype(np.float64)
