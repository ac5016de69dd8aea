"""The figures of one output, and the limit that each is held to.

Errors are in *spreads*: what an error has beyond the output's own rounding, over the standard deviation of the runs.
"""

import math
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from oracles.arrays import Floats

ELEMENT, LINE, _OUTPUT, _LEAN = 8.0, 3.0, 2.0, 0.25
"""The limits on one element, on the root mean square of a line and of an output, and on an output's signed mean."""
LINE_LEAN = 1.5
"""The outer limit's on a line's signed mean. Its spread is of several roundings, so `LINE` alone would hide 2%."""
CHANCE = 6.0
"""To all but the first is added this, over the root of the number of independent roundings behind the errors."""
SURELY = 1.25
"""An error this many times past a limit is rejected whichever noise is drawn."""

_DEEP, _DEEP_CHANCE = 1.2, 2.5
"""Over the many roundings of a deep network, a kernel's error is all but the runs' own. So its root mean square about
each line's mean may be only this much larger, plus so many times the variation between the runs' squared errors."""
_ENOUGH_RUNS, _MANY_ROUNDINGS = 32, 16

Place = tuple[int, ...]


def widened(runs: int) -> float:
    """What stands for `CHANCE` in a rejection. Few runs may give too small a spread, as Student's distribution says."""
    return CHANCE * (1 + (8 / runs) ** 2 * (runs < _ENOUGH_RUNS))


class Worst(NamedTuple):
    spreads: float = -1.0
    place: Place = ()
    got: float = 0.0
    true: float = 0.0
    allowance: float = 0.0


@dataclass
class Sums:
    """What adds up over the tiles of an output. Those that are arrays have one entry for each run."""

    elements: float = 0
    judged: float = 0
    squares: float = 0
    signed: float = 0
    shown: float = 0
    """What `squares` should come to. It is less than `judged` where the output's rounding hides most of an error."""
    drifts: float = 0
    """The squares of the errors that may be the same in every element."""
    sizes: float = 0
    """Those of the true values, in spreads."""
    run_squares: Floats | float = 0
    """Over the mean of all runs, a line at a time."""
    run_signed: Floats | float = 0
    centred: float = 0
    run_centred: Floats | float = 0
    """For a deep network: the squares about each line's mean, over the mean of all runs."""
    error: float = 0
    rounding: float = 0
    """The squares of the errors themselves, and of those that one rounding of the output makes."""
    constrained: float = 0
    constrained_in_line: float = 0
    """The elements in which an error of a tenth would show if it were there alone, and if their line had it too."""
    wrong: float = 0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


@dataclass
class Survey:
    """Of one output, or of some of its tiles."""

    runs: int
    sums: Sums = field(default_factory=Sums)
    worst: Worst = field(default_factory=Worst)
    in_line: Worst = field(default_factory=Worst)
    """The worst element of the worst line."""
    line: float = 0.0
    sure_line: float = 0.0
    """That line's figure over its limit, and over the wider one."""
    slack: float = math.inf
    """The least error that any line could have and pass, over its mean size."""
    extent: list[Place] = field(default_factory=list)
    """The corners of boxes that hold the wrong elements."""
    doubts: list[Place] = field(default_factory=list)
    """For a proof to look at: the worst element of each tile that seems wrong, and some that were not judged."""
    nan: Place | None = None
    """An element whose true value is NaN."""

    def merge(self, other: "Survey") -> None:
        self.nan = other.nan if self.nan is None else self.nan
        self.sums, self.extent, self.doubts = (
            self.sums + other.sums,
            self.extent + other.extent,
            self.doubts + other.doubts,
        )
        self.in_line = other.in_line if other.line > self.line else self.in_line
        self.line, self.sure_line = max(self.line, other.line), max(self.sure_line, other.sure_line)
        self.worst, self.slack = max(self.worst, other.worst, key=lambda x: x.spreads), min(self.slack, other.slack)

    @property
    def ratio(self) -> float:
        """The worst of its figures, over that figure's limit. Up to 1, the result passes."""
        deep = self._of_deep(min(self.runs / _ENOUGH_RUNS, 1))  # a few runs tell too little of their own variation
        return float(max(self.worst.spreads / ELEMENT, self.line, self._of_whole(CHANCE), deep))

    @property
    def sure_ratio(self) -> float:
        """The same with the wider limits. Above 1, the result may be rejected."""
        # An element that rounding may change by its own size can have a long tail, which only many runs show.
        telling = self.worst.allowance < abs(self.worst.true) or self.runs >= _ENOUGH_RUNS
        if not telling and self._share * _MANY_ROUNDINGS > 1:  # the rest may be copies of it
            return 0.0
        element = self.worst.spreads / (ELEMENT - CHANCE + widened(self.runs)) if telling else 0.0
        return max(element, self.sure_line, self.sure_of_whole)

    @property
    def sure_of_whole(self) -> float:
        return max(self._of_whole(chance := widened(self.runs)), self._of_deep(chance / CHANCE))

    @property
    def telling(self) -> Worst:
        """The element that shows best what is wrong."""
        return self.in_line if self.line > self.worst.spreads / ELEMENT > 0 else self.worst

    @property
    def least_slack(self) -> float:
        """The least share by which a line, or all elements together, could be off and pass."""
        sums = self.sums
        together = (self._lean_limit(CHANCE) * sums.judged + abs(sums.signed)) / sums.sizes if sums.sizes else math.inf
        return float(min(together, self.slack))

    @property
    def _share(self) -> float:
        """One over the number of independent roundings. The runs' squared errors vary as a χ² with so many degrees."""
        runs = np.broadcast_to(self.sums.run_squares, self.runs)
        variation = runs.var(ddof=1) / runs.mean() ** 2 / 2 if runs.any() else 0.0
        return float(min(max(variation, 1 / max(self.sums.judged, 1)), 1))

    def _of_whole(self, chance: float) -> float:
        if not (count := (sums := self.sums).judged):
            return 0.0
        share, shown = self._share, max(sums.shown, 1)
        limit = math.sqrt(_OUTPUT**2 + sums.drifts / count)
        spread = math.sqrt(sums.squares / count) / (limit + chance * math.sqrt(share))
        # Errors of k spreads show k times as often through a coarse rounding, so their squares grow as k³.
        hidden = (sums.squares / shown) ** (1 / 3) / (limit + chance * math.sqrt(share * count / shown))
        return float(np.fmax(max(spread, hidden), abs(sums.signed / count) / self._lean_limit(chance)))

    def _lean_limit(self, chance: float) -> float:
        count = self.sums.judged
        shared = max(float(np.mean(np.square(self.sums.run_signed))) / count**2, 1 / count)
        return _LEAN + math.sqrt(self.sums.drifts / count) + chance * math.sqrt(shared)

    def _of_deep(self, trust: float) -> float:
        if not (usual := float(np.mean(runs := self.sums.run_centred))):
            return 0.0
        return math.sqrt(self.sums.centred / usual) / (
            _DEEP + _DEEP_CHANCE * trust * float(np.std(runs, ddof=1)) / usual
        )
