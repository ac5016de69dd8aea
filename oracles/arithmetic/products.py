"""Matrix products of finite float64 stacks, with proved errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oracles.arithmetic.double_double import STEP_ERROR, DoubleDouble
from oracles.arrays import Floats, Ints

EPSILON = 2.0**-52
"""Twice float64's unit roundoff: n·EPSILON covers n roundings, the second-order terms and its own evaluation."""

TERMS_AT_ONCE = 1 << 16
"""Work that goes term by term is cut into pieces of about this many."""


def cross(multiply: Callable[[Any, Any], Any], x: Any, y: Any, *, sizes: bool = False) -> list[Any]:
    """The parts of the product of two real or complex things, each given as parts. With `sizes`, nothing cancels."""
    if len(x) == len(y) == 1:
        return [multiply(x[0], y[0])]
    if len(x) == 1 or len(y) == 1:
        return [multiply(p, q) for p in x for q in y]
    real, rotated = multiply(x[0], y[0]), multiply(x[1], y[1])
    return [real + rotated if sizes else real - rotated, multiply(x[0], y[1]) + multiply(x[1], y[0])]


def product(a: Floats, b: Floats) -> Floats:
    """a @ b in float64. Single dot products avoid the BLAS, which may be the very library under audit."""
    if a.shape[-2] == 1 and b.shape[-1] == 1:
        return np.einsum("...ik,...kj->...ij", a, b)
    return a @ b


def termwise_product(a: Floats, b: Floats) -> tuple[DoubleDouble, DoubleDouble]:
    """Stacked dot products (…, 1, k) by (…, k, 1) and their radius, in double-double at any range."""
    terms = DoubleDouble.of(a) * DoubleDouble.of(b.swapaxes(-1, -2))
    size = DoubleDouble(np.abs(terms.high), np.zeros_like(terms.high), terms.exponent).sum()
    return terms.sum()[..., None], size[..., None] * (8 * STEP_ERROR)


def _line_scales(sizes: Floats, axis: int) -> Ints:
    """Exponents that bring the largest entry of each line below one."""
    return np.frexp(sizes.max(axis=axis, keepdims=True, initial=0.0))[1]


def wide_size_product(a: Floats, b: Floats) -> DoubleDouble:
    """a @ b for non-negative stacks, to float64's relative accuracy but at any range."""
    rows, columns = _line_scales(a, -1), _line_scales(b, -2)
    # Raising the smallest entries keeps every product from underflowing.
    floor = 2.0**-500
    scaled = product(
        np.maximum(np.ldexp(a, -rows), floor * (a > 0)), np.maximum(np.ldexp(b, -columns), floor * (b > 0))
    )
    exponent = rows + columns
    # Where only small entries meet, the raising may show, so those sums are taken again term by term.
    doubtful = np.argwhere((scaled > 0) & (scaled < 2.0**-400))
    step = max(1, TERMS_AT_ONCE // max(1, a.shape[-1]))
    for start in range(0, len(doubtful), step):
        batch, i, j = doubtful[start : start + step].T
        (x, x_exponent), (y, y_exponent) = np.frexp(a[batch, i]), np.frexp(b[batch, :, j])
        exponents = np.where(x * y > 0, x_exponent + y_exponent, -4096)
        exponent[batch, i, j] = top = exponents.max(axis=-1)
        scaled[batch, i, j] = np.ldexp(x * y, exponents - top[:, None]).sum(axis=-1)
    return DoubleDouble.of(scaled, 0.0, exponent)


@dataclass(frozen=True)
class Slices:
    """A stack, scaled line by line and cut into pieces whose products add up exactly (Ozaki et al., 2012).

    whole = first + rest and rest = second + third, where `first` is a multiple of 2**-width and `second` of
    4**-width.
    """

    scale: Ints
    width: int
    whole: Floats
    first: Floats
    rest: Floats
    second: Floats
    third: Floats

    @staticmethod
    def of(x: Floats, sizes: Floats, axis: int) -> "Slices":
        scale = _line_scales(sizes, axis)
        width = (52 - x.shape[axis].bit_length()) // 2
        whole = np.ldexp(x, -scale)
        first = _chopped(whole, width)
        rest = whole - first
        second = _chopped(rest, 2 * width)
        return Slices(scale, width, whole, first, rest, second, rest - second)


def _chopped(x: Floats, bits: int) -> Floats:
    piece = x * 2.0**bits
    np.trunc(piece, out=piece)
    piece *= 2.0**-bits
    return piece


def _carry(high: Floats, low: Floats) -> Floats:
    """high + low, leaving in `low` exactly what rounding that lost. `high` is a multiple of low's ULP, and is spent."""
    rounded = high + low
    high -= rounded
    low += high
    return rounded


def sliced_product(a: Slices, b: Slices) -> tuple[Floats, Floats, float, Ints]:
    """a @ b from six float64 products, to about 100 − 3·log2(k) bits of the largest entries.

    Returns its two halves and its radius, all in units of 2**scale, and that scale.
    """
    k = a.whole.shape[-1]
    low = a.first @ b.second
    low += a.second @ b.first
    high = _carry(a.first @ b.first, low)  # exact so far
    for x, y in ((a.first, b.third), (a.second, b.rest), (a.third, b.whole)):
        low += x @ y
    high = _carry(high, low)
    # The last three have 3k terms below 4**-width. That dwarfs whatever underflowed, and what was in `low` before.
    radius = 3 * k * 4.0**-a.width * (k + 4) * EPSILON
    return high, low, radius, a.scale + b.scale
