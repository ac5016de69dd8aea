"""How many bits a kernel uses, and how it rounds away the rest.

Each experiment is a sum whose large terms cancel, leaving one power of two that any output format holds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from auditor.probe.rig import Dot, Rig, Term
from oracles.arrays import Bools

NEAREST = "to nearest, ties to even"

_REACH = 36
"""Exponents within ±36 span float64's 53 bits and the count of a sum's terms, and are far from any range's end."""
_FRACTIONS = np.array([0.25, 0.5, 0.75, 1.5, -0.25, -0.5, -0.75, -1.5])
_ROUNDINGS = {
    NEAREST: np.rint(_FRACTIONS),
    "to nearest, ties away from zero": np.trunc(_FRACTIONS + np.copysign(0.5, _FRACTIONS)),
    "toward zero": np.trunc(_FRACTIONS),
    "upward": np.ceil(_FRACTIONS),
    "downward": np.floor(_FRACTIONS),
}


@dataclass(frozen=True)
class Window:
    """The exponents that experiments may use: 2**floor comes out intact, and ±2**top cancel without overflow."""

    floor: int
    top: int

    @property
    def width(self) -> int:
        return self.top - self.floor


@dataclass(frozen=True)
class Bits:
    """A number of fraction bits: one less than the significant bits."""

    count: int
    at_least: bool = False
    """No loss was seen, and nothing finer could be tried."""


Places = tuple[int, ...]
"""Where a large term, a small one and the large one's negative are in a sum."""


def leading(flags: Bools | Sequence[bool]) -> int:
    """How many are true before the first that is not."""
    return int(np.append(flags, False).argmin())


def window(rig: Rig) -> Window | None:
    """Find the exponents that experiments may use. Returns None if the kernel cannot even multiply 1 by 1."""
    a, b = rig.formats
    down = range(0, max(-_REACH, a.emin + b.emin, rig.out.emin) - 1, -1)
    intact = leading(rig.sums([{0: rig.term(e)} for e in down]) == np.exp2(down))
    up = range(min(_REACH, a.emax + b.emax) + 1)
    pairs = [{0: rig.term(e), other: rig.term(e, -1)} for e in up for other in (1, rig.length - 1)]
    cancelled = leading((rig.sums(pairs).reshape(-1, 2) == 0).all(axis=1))
    return Window(1 - intact, cancelled - 1) if intact and cancelled else None


def _factors(value: float, side: int) -> tuple[float, float]:
    return (1.0, value) if side else (value, 1.0)


def input_bits(rig: Rig, span: Window, side: int) -> int:
    """The last bit of an operand that matters. The bits above it alternate, so that splitting it cannot keep them."""
    stored = rig.formats[side].precision - 1
    exponent = max(0, span.floor + stored)
    depths = np.arange(1, stored + 1)
    heads = np.floor(4 / 3 * np.exp2(depths - 1)) / np.exp2(depths - 1)
    dots = [
        {0: rig.term(exponent, *_factors(head + 2.0**-depth, side)), 1: rig.term(exponent, *_factors(-head, side))}
        for depth, head in zip(depths.tolist(), heads.tolist(), strict=True)
    ]
    return leading(rig.sums(dots) == np.exp2(exponent - depths))


def input_rounding(rig: Rig, span: Window, side: int, bits: int) -> str | None:
    exponent = max(0, span.floor + bits)

    def dot(sign: float, fraction: float) -> Dot:
        value = sign + fraction * 2.0**-bits
        return {0: rig.term(exponent, *_factors(value, side)), 1: rig.term(exponent, -sign)}

    return _rounding(rig, dot, exponent - bits)


def inputs_overflow_float16(rig: Rig) -> bool:
    """Whether an operand past float16's range is lost. It tells float16 from tf32, which has the same bits."""
    large, small = 2.0**16, 2.0**-12
    a, b = rig.formats
    tried = [
        (x, y) for x, y in ((large, small), (small, large)) if a.least <= x <= a.largest and b.least <= y <= b.largest
    ]
    return any(result != large * small for result in rig.sums([{0: term} for term in tried]))


def _fraction(rig: Rig, fraction: float, exponent: int) -> Term:
    significand, shift = math.frexp(fraction)
    return rig.term(exponent + shift - 1, 2 * significand)


def _sandwich(rig: Rig, places: Places, large: int, small: int, sign: float = 1.0, fraction: float = 1.0) -> Dot:
    terms = rig.term(large, sign), _fraction(rig, fraction, small), rig.term(large, -sign)
    return dict(zip(places, terms, strict=True))


def surviving_bits(rig: Rig, span: Window, triples: Sequence[Places]) -> tuple[Bits, Places]:
    """How far below a cancelling pair a term survives in every arrangement, and an arrangement that loses it first.

    Whatever the order of summation, one of a triple's six arrangements adds the small term to the large one.
    """
    arrangements = [places for triple in triples for places in permutations(triple)]
    depths = range(1, span.width + 1)
    dots = [_sandwich(rig, places, span.floor + depth, span.floor) for depth in depths for places in arrangements]
    survived = rig.sums(dots).reshape(len(depths), len(arrangements)) == 2.0**span.floor
    count = leading(survived.all(axis=1))
    if count == len(depths):
        return Bits(count, at_least=True), arrangements[0]
    return Bits(count), arrangements[leading(survived[count])]


def accumulator_rounding(rig: Rig, span: Window, bits: int, places: Places) -> str | None:
    ulp = span.floor + 2
    if ulp + bits > span.top:
        return None
    return _rounding(rig, lambda sign, fraction: _sandwich(rig, places, ulp + bits, ulp, sign, fraction), ulp)


def output_rounding(rig: Rig, span: Window) -> str | None:
    ulp = span.floor + 2
    large = ulp + rig.out.precision - 1
    if large > min(span.top, rig.out.emax):
        return None

    def dot(sign: float, fraction: float) -> Dot:
        return {0: rig.term(large, sign), 1: _fraction(rig, fraction, ulp)}

    return _rounding(rig, dot, ulp, uncancelled=2.0**large)


def _rounding(rig: Rig, dot: Callable[[float, float], Dot], ulp: int, uncancelled: float = 0.0) -> str | None:
    """The mode that fits what becomes of fractions of 2**ulp, each added to a large number of its own sign."""
    signs = np.sign(_FRACTIONS)
    results = rig.sums([dot(sign, fraction) for sign, fraction in zip(signs, _FRACTIONS, strict=True)])
    rounded = (results - signs * uncancelled) / 2.0**ulp
    return next((mode for mode, expected in _ROUNDINGS.items() if np.array_equal(rounded, expected)), None)


def fuses(rig: Rig, span: Window, input_bits: int, kept: int) -> bool | None:
    """Whether (1 + h)(1 − h) − 1 gives −h² where the product alone rounds to 1. None if no inputs can show it."""
    half = (kept + 3) // 2
    exponent = max(0, span.floor + 2 * half)
    if half > input_bits or exponent > span.top:
        return None
    product, one = rig.term(exponent, 1 + 2.0**-half, 1 - 2.0**-half), rig.term(exponent, -1)
    # The two must meet in one chain of additions, and a kernel's lanes may be any distance apart.
    pairs = [pair for other in range(1, min(rig.length, 65)) for pair in ((0, other), (other, 0))]
    return bool((rig.sums([{i: product, j: one} for i, j in pairs]) == -(2.0 ** (exponent - 2 * half))).any())
