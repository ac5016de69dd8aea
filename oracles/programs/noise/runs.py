"""A tensor's true values and its noisy runs, as one stack, and the noise that is put into those runs.

The noise is a function of each true value: the error of rounding it to a grid of random pitch. So equal values err
alike, as they really do, and a verdict is the same in every library and however the work is cut into tiles.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from oracles.arrays import Array
from oracles.backends.host import Backend, Tensor

DEVIATION = 0.42
"""The standard deviation of one rounding to nearest, over u times the value."""
HALF_WIDTH = DEVIATION * math.sqrt(3)
"""That of uniform noise with the same deviation."""
FINE = 40
"""On a grid of this many bits, only equal values err alike."""

_DRAWS = 251
_LOUDER = 3.0
_MIXER = 0x2545F4914F6CDD1D
_FULL_SCALE = 2.0**-63


@dataclass
class Noisy:
    rows: Tensor
    """The true values and then each run, along a new first axis. There are no runs while nothing has rounded."""
    drift: float = 0.0
    """A limit on a relative error that is not in the runs yet. Factors and casts only add to it, which is free."""
    size: Tensor | None = None
    """The sum of the terms' sizes, where there are several. It gives the condition number, and decides nothing."""
    coherence: float = 1.0
    """How many times larger than independent ones the roundings of its sums add up."""
    wanders: bool = False
    """Whether it is a mean that a kernel may update with errors that lean, and is yet to be subtracted."""
    words: Tensor | None = None
    """For integers that reach 2⁵³: the true values' low words, which are NaN where the runs differ."""

    @property
    def true(self) -> Tensor:
        return self.rows[:1]

    @property
    def exact(self) -> bool:
        return len(self.rows) == 1 and not self.drift


class Runs:
    """The noise of some runs. They go in pairs whose noise is opposite, so that even two give a fair spread.

    With `careful`, every other pair is louder, which shows a kink or a jump that is only a little further off.
    And in the first pair all steps lean the same way, since errors that lean might cancel in every other by chance.
    Without `true`, a stack has no first row of true values.
    """

    def __init__(self, backend: Backend, count: int, careful: bool, true: bool) -> None:
        self.backend, self.count, self.careful, self._first = backend, count, careful, int(not true)
        self._loudness = np.array([0, *(_LOUDER if careful and at & 2 else 1 for at in range(count))], float)
        self._aligned = careful & (np.arange(count + 1) <= 2)
        self._column = lru_cache(1 << 14)(self._column_of)

    def deviations(self, rows: Tensor) -> Tensor:
        """How far each run is from the true values, as if none were louder."""
        gaps = (rows[1:] if len(rows) > 1 else rows) - rows[:1]
        return gaps / self._column("loudness", rows.ndim)[1:] if self.careful else gaps

    def scaled(self, rows: Tensor, key: int, bits: int, width: float, lean: float = 0.0) -> Tensor:
        """With relative errors of up to `width`, and one of about `lean` that a whole run shares."""
        shared = self._column("factor", rows.ndim, key % _DRAWS, lean)
        return rows * self.backend.fma(self._sawtooth(rows[:1], key, bits), self._width(rows.ndim, width), shared)

    def shaken(self, rows: Tensor, key: int, bits: int, sizes: Tensor) -> Tensor:
        """With errors of up to these sizes, which must be finite."""
        return self.backend.fma(self._sawtooth(rows[:1], key, bits) * self._width(rows.ndim, 1.0), sizes, rows)

    def scattered(self, rows: Tensor, key: int, sizes: Tensor) -> Tensor:
        """With errors of up to these sizes, which go by an element's place in the tile and not by its value."""
        places = self.backend.cast(self.backend.arange(math.prod(rows.shape[1:])), "int64") + 1
        mixed = places * _MIXER
        mixed = ((mixed ^ (mixed >> 29)) * _MIXER).reshape(1, *rows.shape[1:])
        return self.backend.fma(self._sawtooth(mixed, key, FINE) * self._width(rows.ndim, 1.0), sizes, rows)

    def leaning(self, rows: Tensor, key: int, errors: Tensor) -> Tensor:
        """With about these errors in half of the runs, and the opposite ones in the others."""
        return self.backend.fma(self._column("lean", rows.ndim, key % _DRAWS), errors, rows)

    def pushes(self, true: Tensor, key: int) -> Tensor:
        """For each element, a number from ½ to 1 in one run of each pair, and its negative in the other."""
        half = self.backend.cast(self._sawtooth(true, key, FINE, paired=False), "float64") * (_FULL_SCALE / 2)
        return (half + self.backend.xp.sign(half) / 2) * self._column("side", true.ndim)

    def chosen(self, rank: int, which: str) -> Tensor:
        """Flags for "every" run, or for each "other" one, that broadcast to a stack of this rank."""
        return self._column("loudness" if which == "every" else "side", rank) > 0

    def voided(self, rows: Tensor, where: Tensor) -> Tensor:
        """With NaN in the runs where the flags are set, so that nothing which depends on those is judged."""
        return self.backend.xp.where(where & self.chosen(rows.ndim, "every"), math.nan, rows)

    def _sawtooth(self, true: Tensor, key: int, bits: int, paired: bool = True) -> Tensor:
        """As int64. A float's bits rise by one with each step of its grid, so a multiple of them wraps like a saw."""
        key, bits = key % _DRAWS, min(bits, FINE)
        phases = self._column("phase", true.ndim, key, paired)
        return self.backend.fma(true.view(self.backend.xp.int64), self._column("pitch", true.ndim, key, bits), phases)

    def _width(self, rank: int, width: float) -> Tensor:
        return self._column("width", rank, 0, width)

    def _column_of(self, name: str, rank: int, key: int = 0, amount: float = 0) -> Tensor:
        """One number for each row of a stack. The true values get no noise."""
        pitches, phases, leans = _draws(self.count)[:, key]
        leans = np.where(self._aligned, np.abs(leans), leans)
        second = np.arange(self.count + 1) % 2 == 0
        sides = np.where(second, -1.0, 1.0) * (self._loudness > 0)
        columns = {
            "loudness": lambda: self._loudness,
            "side": lambda: sides,
            "width": lambda: self._loudness * (-amount * _FULL_SCALE),
            "lean": lambda: self._loudness * sides * leans,
            "factor": lambda: self._loudness * sides * leans * amount + 1,
            "pitch": lambda: (pitches * 2.0 ** (amount + 10)).astype(np.int64) * 2,
            "phase": lambda: ((phases + 0.5 * second * amount - 0.75) * 2.0**63).astype(np.int64) * 2,
        }
        return self.backend.upload(columns[name]()[self._first :].reshape(-1, *[1] * (rank - 1)))


@cache
def _draws(count: int) -> Array:
    """For each key and row: a pitch from 1 to 2, a phase from 0 to 1 and a lean of about ±1. A pair shares them."""
    pitches, phases, leans = np.random.default_rng(0).random((3, _DRAWS, count + 1))[
        ..., (np.arange(count + 1) + 1) // 2
    ]
    return np.stack([1 + pitches, phases, np.copysign(0.7 + 1.2 * np.abs(leans - 0.5), leans - 0.5)])


@cache
def runs_of(backend: Backend, count: int, careful: bool = False, true: bool = True) -> Runs:
    return Runs(backend, count, careful, true)
