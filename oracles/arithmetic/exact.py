"""True values in mpmath. The faster oracles are tested against these, which also confirm a wrong result."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import mpmath

from oracles.formats import Format

Exact: TypeAlias = Any
"""An mpmath real or complex number."""
Direction: TypeAlias = Literal["nint", "floor", "ceil"]

mp = mpmath.mp.clone()
mp.prec = 12_000  # spans a sum of products of five float64 numbers, so the linear ops are exact


def dot(a: Sequence[complex], b: Sequence[complex], factors: Iterable[complex], beta: complex, c: complex) -> Exact:
    """One element of gemm, gemv or gemmi, exactly: a·b times the factors (alpha and the scales), plus beta·c."""
    return mp.fprod(map(mp.convert, factors)) * mp.fdot(a, b) + mp.convert(beta) * mp.convert(c)


def softmax(row: Sequence[float], columns: Iterable[int]) -> list[Exact]:
    """Chosen elements of the softmax of a row whose largest entry is finite, to 128 bits."""
    top = mp.mpf(max(row))
    with mp.workprec(150):
        weights = {x: mp.exp(x - top) for x in set(row)}
        total = mp.fsum(weights[x] for x in row)
        return [weights[row[column]] / total for column in columns]


def ulp(value: Exact, fmt: Format) -> Exact:
    """The format's spacing at a true value."""
    exponent = mp.frexp(value)[1] - 1 if value else fmt.emin
    return mp.ldexp(1, max(min(exponent, fmt.emax), fmt.emin) - fmt.precision + 1)


def round_to(value: Exact, fmt: Format, direction: Direction = "nint") -> float:
    """Round once to the format's grid; "nint" sends ties to even. Past the format's ends the result is ±Inf."""
    spacing = ulp(value, fmt)
    rounded = getattr(mp, direction)(value / spacing) * spacing
    if rounded > fmt.largest or rounded < min(fmt.lowest, -fmt.largest):
        return math.inf if rounded > 0 else -math.inf
    return float(rounded)
