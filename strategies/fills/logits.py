"""Fills for a softmax: masks, shifts, ties, ramps and dominant entries."""

from typing import Any

import numpy as np
from numpy.random import Generator

from oracles.formats import Format
from strategies.fills.grid import Grid, fill, places


def _place(grid: Grid, rng: Generator) -> Any:
    return grid.by_line(lambda lines: places(grid.length, lines, rng))


def _noise(grid: Grid, rng: Generator) -> Any:
    """Zeros, a few repeated integers, or normal values. The fewer the distinct values, the tighter the bound."""
    kind = rng.integers(3)
    return rng.standard_normal(grid.shape) if kind == 2 else rng.integers(-2, 3, grid.shape) * float(kind)


@fill(logits=6)
def shifted_rows(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Each row moved far up or down by an amount of its own, which a softmax must not notice."""
    brink = np.log(grid.accumulator.largest) - 0.9  # one exponential fits, and the sum of a few does not
    far = [0, 12, 20, brink, 90, 110, 750, 1000, 1e4, 6e4, 1e9, 1e30, fmt.largest]
    return _noise(grid, rng) + grid.by_line(lambda lines: rng.choice(far, lines) * rng.choice([-1, 1], lines))


@fill(logits=6)
def dominant(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """One entry well above the rest of its row: missing it, or losing the others beside it, changes everything."""
    lead = grid.by_line(lambda lines: rng.choice([1, 3, 8, 12, 17, 30, 80, 95, 120, 720, 800], lines))
    return _noise(grid, rng) + lead * (grid.along == _place(grid, rng))


@fill(logits=5)
def spread(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Entries all the way down to where the result underflows."""
    return -rng.random(grid.shape) * rng.choice([0.2, 0.5, 1.05]) * np.log(2) * -grid.out.grain


@fill(logits=4)
def ramp(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Rows that rise or fall, smoothly or in steps: an online softmax has to rescale again and again."""
    steps = rng.choice([2, 5, max(grid.length, 1)])
    rise = grid.by_line(lambda lines: rng.choice([1e-3, 1, 1, 10, 60, 200], lines) * rng.choice([-1, 1, 1], lines))
    return rise * (grid.along * steps // max(grid.length, 1)) / steps


@fill(logits=6)
def masked_ends(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """A leading or trailing block of −Inf, or of a mask value, as in causal and padded attention."""
    edge = _place(grid, rng)
    hidden = np.where(grid.by_line(lambda lines: rng.random(lines) < 0.6), grid.along < edge, grid.along > edge)
    masks = [-np.inf] * 4 + [-1e4, fmt.lowest, *np.maximum([-1e9, -1e20, -1e30], fmt.lowest)]
    return np.where(hidden, grid.by_line(lambda lines: rng.choice(masks, lines)), _noise(grid, rng))


@fill(logits=6)
def few_unmasked(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """−Inf everywhere but at a few places, so that a long row has the bound of a short one."""
    shown = np.logical_or.reduce([grid.along == _place(grid, rng) for _ in range(rng.integers(1, 5))])
    return np.where(shown, _noise(grid, rng) + rng.choice([0, 0, -30, -200]), -np.inf)
