"""Fills that make the error bound tight: exact sums, few terms, every mantissa bit, cancellation and near-ties."""

from typing import Any

import numpy as np
from numpy.random import Generator

from oracles.formats import Format
from strategies.fills.grid import Grid, fill, places, signs

_COMMON_PRECISIONS = (3, 4, 8, 11, 24)


def _carrier(grid: Grid) -> bool:
    """Whether this is the operand that carries a pattern. Its partner stays simple, so that the products are exact."""
    return grid.role in ("logits", "values") or grid.role == ("left", "right")[grid.seed % 3 // 2]


def _spots(grid: Grid, count: int, rng: Generator) -> list[Any]:
    """Masks of `count` places in each line, distinct where the line is long enough."""
    first = grid.by_line(lambda lines: places(grid.length, lines, rng))
    stride = 1 if rng.integers(2) else rng.integers(1, max(grid.length // count, 1) + 1)
    direction = np.where(first + stride * (count - 1) < grid.length, stride, -stride)
    return [grid.along == (first + direction * i) % max(grid.length, 1) for i in range(count)]


def _headroom(grid: Grid, fmt: Format) -> int:
    """The widest span of exponents that the format holds and the accumulator adds exactly."""
    return max(2, min(grid.accumulator.precision - 3, fmt.emax - fmt.grain - 1 if fmt.integer else fmt.emax - fmt.emin))


def _from_top(values: Any, span: int, fmt: Format) -> Any:
    """Values from 1 to 2**span, moved down as far as they must to fit the format."""
    return values * 2.0 ** min(0, fmt.emax - 1 - span)


@fill(sums=9, logits=3)
def signed_int(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """±1, ±2 and ±3. Every sum is exact, so one dropped, repeated or misplaced term shows at any length."""
    return np.array([1.0, 2.0, 3.0, -1.0, -2.0, -3.0])[rng.integers(0, 6, grid.shape)]


@fill(sums=3, logits=3)
def ones(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """All ones: a narrow accumulator stops growing."""
    return 1.0


@fill(sums=4)
def balanced(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Small integers whose products cancel in pairs, so that one wrong term shows through the narrowest output."""
    if grid.role == "addend":
        return signed_int(grid, fmt, rng)
    pair, second = np.divmod(grid.shared().permutation(grid.length)[grid.along], 2)
    offsets = grid.by_line(lambda lines: rng.integers(0, 1 << 16, lines))
    values = 1.0 + (rng.integers(0, 1 << 16, grid.length + 1)[pair] ^ offsets) % 3
    return values * (1 - 2 * second) if grid.role == "left" else values


@fill(sums=6, logits=4)
def full_mantissa(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Sizes from 1 to 2 whose last bit is set, so that any narrowing moves every one of them."""
    bits = fmt.precision - 1 - fmt.integer
    odd = rng.integers(1 << bits, 2 << bits, grid.shape) | 1
    return signs(grid, rng) * odd * (1.0 if fmt.integer else 2.0**-bits)


@fill(sums=3)
def same_sign(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Positive full mantissas: the sum grows as fast as it can, and a biased rounding adds up."""
    return np.abs(full_mantissa(grid, fmt, rng))


@fill(sums=3, logits=1)
def near_ties(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Values on, and one bit to either side of, the ties of a narrower format, where narrowing hurts most."""
    if grid.role != "addend" and not _carrier(grid):
        return signs(grid, rng)
    narrow = rng.choice([p for p in _COMMON_PRECISIONS if p < fmt.precision] or [fmt.precision])
    ties = 1 + (2 * rng.integers(0, 4, grid.shape) + 1) * 2.0**-narrow
    return ties + rng.integers(-1, 2, grid.shape) * 2 * fmt.unit


@fill(sums=6)
def one_term(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """One power of two in each line, facing full mantissas: the result is exact, and needs every bit."""
    if not _carrier(grid):
        return full_mantissa(grid, fmt, rng) * (grid.role != "addend")
    return _spots(grid, 1, rng)[0] * signs(grid, rng) * 2.0 ** rng.integers(0, 2, grid.shape)


@fill(sums=6, logits=1)
def few_terms(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Two or three full-mantissa terms in each line, so that a long sum has the bound of a short one."""
    values = full_mantissa(grid, fmt, rng)
    return values * np.logical_or.reduce(_spots(grid, int(rng.integers(2, 4)), rng)) if _carrier(grid) else values


@fill(sums=5)
def cancelling(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """A large pair that cancels around small terms, all exact: a narrow accumulator loses the small ones."""
    if not _carrier(grid):
        return 1.0
    span = _headroom(grid, fmt)
    large = 2.0 ** grid.by_line(lambda lines: span - rng.integers(0, span, lines) * rng.integers(0, 2, lines))
    plus, between, minus = _spots(grid, 3, rng)
    small = between if grid.length > 2 else 0.0
    return _from_top(np.where(plus, large, np.where(minus, -large, small * signs(grid, rng))), span, fmt)


@fill(sums=3)
def absorbing(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """One large term among ones, all exact: a narrow accumulator absorbs the ones that come after it."""
    if not _carrier(grid):
        return 1.0
    span = _headroom(grid, fmt)
    large = 2.0 ** np.minimum(span, grid.by_line(lambda lines: rng.choice([8, 11, 14, 18, 21, 24, 50], lines)))
    return _from_top(np.where(_spots(grid, 1, rng)[0], large, 1.0), span, fmt)


@fill(sums=3)
def output_ties(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Exact sums on and just off a tie of the output format, which show double rounding and the wrong rule for ties."""
    if not _carrier(grid):
        return float(grid.role != "addend")
    span = _headroom(grid, fmt)
    half_ulp = 2.0 ** max(span - grid.out.precision, 1)
    lead, tie, nudge = _spots(grid, 3, rng)
    rest = np.where(tie, half_ulp * rng.choice([1, 3], grid.shape), nudge * rng.integers(-1, 2, grid.shape))
    return _from_top(np.where(lead, 2.0**span, rest), span, fmt) * grid.by_line(lambda n: rng.choice([-1, 1], n))


@fill(sums=3, logits=5)
def common_offset(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Small differences on top of a large common value, against signs that cancel it."""
    if grid.role != "addend" and not _carrier(grid):
        return np.where(grid.along % 2, -1.0, 1.0)
    offset = 2.0 ** rng.integers(1, max(2, min(fmt.precision - 1, fmt.emax))) * rng.choice([-1, 1])
    return offset + rng.integers(-3, 4, grid.shape)


@fill(sums=3, logits=2)
def wide_range(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Sizes spread over dozens of octaves, so that a few terms rule each sum."""
    spread = min(rng.choice([6, 20, 40]), max(fmt.emax // 2, 2))
    return rng.uniform(1, 2, grid.shape) * signs(grid, rng) * 2.0 ** rng.integers(-spread, spread, grid.shape)


@fill(sums=2, logits=2)
def any_finite(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Sizes from the least subnormal to the largest number, arranged so that most products are near one."""
    exponents = grid.shared().integers(fmt.grain, fmt.emax + 1, max(grid.length, 1))[grid.along]
    exponents = np.minimum(-exponents, fmt.emax) if grid.role == "right" else exponents
    return np.ldexp(rng.uniform(1, 2, grid.shape) * signs(grid, rng), exponents)


@fill(sums=2, logits=1)
def mostly_zero(grid: Grid, fmt: Format, rng: Generator) -> Any:
    """Small integers among zeros, with whole lines and leading runs empty, for kernels that skip work."""
    kept = (rng.random(grid.shape) < 0.4) & grid.by_line(lambda lines: rng.random(lines) < 0.8)
    return signed_int(grid, fmt, rng) * (kept & (grid.along >= rng.integers(0, grid.length + 1) * rng.integers(2)))
