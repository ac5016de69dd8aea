"""Fills for any function: flat and shifted lines, values as small as an eps, near ties, and a loud last entry."""

from typing import Any

import numpy as np
from numpy.random import Generator

from oracles.formats import Format
from strategies.fills.grid import Grid, fill, places, signs


@fill(general=8)
def loud_tail(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """The last entry of each line outweighs all the others, as a square or an exponential, however long the line."""
    quiet = rng.integers(-3, 4, grid.shape) * 2.0 ** -(grid.length.bit_length() // 2)
    return np.where(grid.along == grid.length - 1, grid.length.bit_length() + rng.integers(1, 4, grid.shape), quiet)


@fill(general=5)
def constant_rows(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """One value all along each line: a variance of zero, and a tie for every maximum."""
    sizes = grid.by_line(lambda lines: rng.choice([0, 1, 1, 30, 1000], lines) * rng.standard_normal(lines))
    return sizes + 0 * grid.along


@fill(general=6)
def large_offset(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Normal values on an offset for each line, which E[x²] − E[x]² and an unshifted exponential both fail on."""
    bits = grid.by_line(lambda lines: rng.integers(3, max(min(fmt.precision - 2, fmt.emax), 4), lines))
    return rng.standard_normal(grid.shape) + rng.choice([-1, 1]) * rng.uniform(1, 2) * 2.0**bits


@fill(general=6)
def near_eps(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Lines of sizes from 0.1 down to 10^-8, where an eps, or the square root of one, is no longer negligible."""
    return rng.standard_normal(grid.shape) * 10.0 ** -grid.by_line(lambda lines: rng.uniform(1, 8, lines))


@fill(general=6)
def wide_normal(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Normal values with a spread of 3 to 100, which reach the tails of an activation and the ends of a clamp."""
    return rng.standard_normal(grid.shape) * rng.choice([3, 3, 10, 30, 100])


@fill(general=4)
def half_steps(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Halves of integers and their near neighbours, beside one entry that makes a quantiser's scale 1."""
    top = rng.choice([127, 127, 448, 7, 6, 255])
    nudges = rng.integers(-1, 2, grid.shape) * 2.0 ** -rng.integers(3, 12)
    halves = rng.integers(-2 * min(top, 20), 2 * min(top, 20), grid.shape) / 2 + nudges
    return np.where(
        grid.along == grid.by_line(lambda lines: places(grid.length, lines, rng)), top * signs(grid, rng), halves
    )


@fill(general=4)
def close_values(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Values a few last bits apart, so that a comparison in a narrower format picks the wrong one."""
    return rng.choice([-3, 1, 1, 20]) * (1 + rng.integers(0, 2 + 2 * min(grid.length, 8), grid.shape) * 2 * fmt.unit)
