"""What a fill is: a function from an operand's grid of indices to its values, written once for all formats."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.random import Generator

from oracles.arrays import Floats, Ints
from oracles.formats import Format
from strategies.signature import Role


@dataclass(frozen=True)
class Grid:
    """The logical indices of an operand's entries, each broadcastable to `shape`. It knows nothing of the layout.

    Any tensor is seen as a stack of matrices, of which one axis is the one that is summed along.
    """

    shape: tuple[int, ...]
    role: Role
    i: Ints
    j: Ints
    batch: Ints
    rows: int
    columns: int
    axis: int
    """The matrix axis that is summed over: −1 for j, −2 for i."""
    out: Format
    accumulator: Format
    seed: int

    @property
    def along(self) -> Ints:
        """The index that is summed over."""
        return self.j if self.axis == -1 else self.i

    @property
    def length(self) -> int:
        return self.columns if self.axis == -1 else self.rows

    def shared(self) -> Generator:
        """A generator that gives every operand of the case the same draws, so that they can work together."""
        return np.random.default_rng([self.seed, 1 << 20])

    def by_line(self, draw: Callable[[int], Any]) -> Any:
        """One of `draw(count)` for each line that is summed along."""
        index, count = (self.i, self.rows) if self.axis == -1 else (self.j, self.columns)
        return draw(count * self.batch.size)[index + count * self.batch]


Fill: TypeAlias = Callable[[Grid, Format, Generator], Any]
"""Returns anything that broadcasts to the grid. The values are then moved to the nearest that the format holds."""

FILLS: dict[str, Fill] = {}
WEIGHTS: dict[str, dict[Role, int]] = {}
"""How often the search draws each fill, for an op that has a tensor in each of these roles."""


def fill(*, sums: int = 0, logits: int = 0, general: int = 0) -> Callable[[Fill], Fill]:
    """Register a fill under its function's name, with its weights in the search."""

    def register(function: Fill) -> Fill:
        FILLS[function.__name__] = function
        weights = {"left": sums, "right": sums, "logits": logits, "values": max(sums, logits, general)}
        WEIGHTS[function.__name__] = weights  # type: ignore[assignment]
        return function

    return register


def signs(grid: Grid, rng: Generator) -> Floats:
    return rng.integers(0, 2, grid.shape) * 2.0 - 1


def places(length: int, count: int, rng: Generator) -> Ints:
    """`count` positions in a line, favouring its two ends, where tails and first tiles are."""
    near = rng.integers(0, 8, count) * rng.integers(0, 2, count) % max(length, 1)
    return np.choose(rng.integers(0, 4, count), [near, length - 1 - near, *rng.integers(0, max(length, 1), (2, count))])
