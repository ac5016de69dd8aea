"""The sizes that the rules for a sum of products are written in.

The rules use only +, × and >, so they run in float64 where that has the range, and on `DoubleDouble` numbers where not.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache, cached_property, reduce
from operator import add, mul
from typing import Any, TypeAlias

import numpy as np

from oracles.arithmetic.double_double import DoubleDouble
from oracles.arithmetic.factor import Factor, Perturbed
from oracles.arithmetic.products import EPSILON, cross, product, wide_size_product
from oracles.arithmetic.steps import gamma
from oracles.arrays import Floats
from oracles.contract import Contract, accumulation
from oracles.formats import FORMATS, Format
from oracles.formats.rounding import significant_bits
from oracles.sums.contraction import Contraction

Parts: TypeAlias = list[Any]
"""One array, of float64 or `DoubleDouble` numbers, for each part of the outputs."""

_SCALING_ROUNDINGS = 5
"""A root that is good to 2 ULP, and a multiplication."""
_TINY = 2.0**-300


def total(numbers: Iterable[Any]) -> Any:
    return reduce(add, numbers)


def plus(x: Parts, y: Parts) -> Parts:
    return [p + q for p, q in zip(x, y, strict=True)]


@cache
def _narrowings(contract: Contract, accumulator: str) -> list[tuple[Format, ...]]:
    """What the inputs, the scalars and c may be narrowed to. What the accumulator does not hold has to be."""
    choices = ([contract.inputs], [contract.scalars, accumulator], [accumulator])
    return [tuple(FORMATS[name] for name in names if name) for names in choices]


class SumSizes:
    """The finite terms of a block of outputs, as a legal kernel may see them."""

    def __init__(self, sums: Contraction, contract: Contract) -> None:
        self.sums, self.contract, self.wide = sums, contract, sums.extreme
        self.accumulation = steps = accumulation(contract, sums.a.fmt, sums.b.fmt)
        inputs, scalars, held = _narrowings(contract, steps.fmt.name)
        self.scalar_formats = scalars
        self.a, self.b = (self._blurred(x, x.seen(inputs, steps.flushes, steps.chops)) for x in (sums.a, sums.b))
        self.multipliers = [x.seen(scalars, steps.flushes) for x in sums.multipliers]
        self.addend = [x.seen(to, steps.flushes) for x, to in zip(sums.addend, (scalars, held), strict=False)]

        self.products = self.dot(self.a.size, self.b.size)
        """Σ|aᵢbᵢ|."""
        scaled = self._times(self.products, self.multipliers)
        self.magnitude = plus(scaled, self._times(None, self.addend)) if self.addend else scaled
        """S."""
        self.margin = 1 + (sums.k + 64) * 2 * EPSILON
        """A factor that pays for the rounding in these sizes, and in a formula over them."""

    @cached_property
    def terms(self) -> Any:
        """t: the number of non-zero products."""
        a, b = self.sums.a, self.sums.b
        if a.dense and b.dense:
            return self.sums.k
        if a.dense or b.dense:
            return b.nonzero.sum(axis=-2, keepdims=True) if a.dense else a.nonzero.sum(axis=-1, keepdims=True)
        return product(a.nonzero.astype(np.float64), b.nonzero.astype(np.float64))

    @cached_property
    def amplification(self) -> Any:
        """A: the most that the multipliers still to come can magnify a value. Without scales it is max(1, |alpha|)."""
        halves = (np.maximum(total(x.size / 2), 0.5) for x in self.multipliers)  # whole parts could add up to Inf
        return reduce(mul, (self.number(half) * 2.0 for half in halves), 1.0)

    @cached_property
    def input_drift(self) -> Parts | None:
        """How far narrowing or flushing a and b can move Σaᵢbᵢ."""
        moves = [] if self.a.slack is None else [self.dot(self.a.slack, self.b.size)]
        moves += [] if self.b.slack is None else [self.dot(self.a.size, self.b.slack)]
        if bits := self.contract.normwise_bits:
            a, b = (x.size.max(axis=(0, axis), keepdims=True, initial=0)[0] for x, axis in ((self.a, -1), (self.b, -2)))
            most = self.number(a) * self.number(b) * (self.sums.parts * 2.0**-bits) * self.terms
            moves.append([most] * self.sums.parts)
        return reduce(plus, moves) if moves else None

    def drift(self) -> Parts | None:
        """D: how far narrowing or flushing the operands can move the true value: each one's slack, times the others."""
        moves = [] if self.input_drift is None else [self._times(self.input_drift, self.multipliers)]
        for start, factors in ((self.products, self.multipliers), (None, self.addend)):
            for place, seen in enumerate(factors):
                if seen.slack is not None:
                    moved = [*factors[:place], Perturbed(seen.slack, None, None), *factors[place + 1 :]]
                    moves.append(self._times(start, moved))
        return [part * self.margin for part in reduce(plus, moves)] if moves else None

    def lost(self) -> Any:
        """The outputs that depend on an entry for which a narrower format may have no room."""
        lost: Any = False
        for seen, axis in ((self.a, -1), (self.b, -2)):
            if seen.lost is not None:
                lost = lost | seen.lost.any(axis=axis, keepdims=True)
        for seen in (*self.multipliers, *self.addend):
            if seen.lost is not None:
                lost = lost | seen.lost
        return lost

    def number(self, sizes: Floats) -> Any:
        return DoubleDouble.of(sizes) if self.wide else sizes

    def power(self, exponent: int) -> Any:
        # Outside the wide path no non-zero term is anywhere near the clamp.
        return DoubleDouble.of(1.0, 0.0, exponent) if self.wide else math.ldexp(1.0, max(exponent, -1000))

    def dot(self, a: Floats, b: Floats) -> Parts:
        return cross(wide_size_product if self.wide else product, a, b, sizes=True)

    def _blurred(self, x: Factor, seen: Perturbed) -> Perturbed:
        """With the errors that move even an entry that the narrow format holds."""
        contract, steps = self.contract, self.accumulation
        if contract.scaled_inputs and (multipliers := (self.sums.picked_from or self.sums).multipliers):
            fmt = FORMATS[contract.inputs] if contract.inputs else steps.fmt
            least = math.prod(min(each.smallest, 1.0) for each in multipliers)
            most = math.prod(max(each.largest, 1.0) for each in multipliers) * self.sums.parts
            share = (1 + 2 * fmt.unit) * (1 + gamma(_SCALING_ROUNDINGS * len(multipliers), steps.unit)) - 1
            floor = fmt.least_normal if steps.flushes else fmt.least
            size = x.size.sum(axis=0, keepdims=True) + np.zeros_like(x.size)  # a complex multiplier mixes the parts
            seen = seen.moved(
                share * size + floor / max(least, _TINY) * (size > 0), size * most * (1 + share) > fmt.largest
            )
        if contract.input_bits:
            fmt, piece = contract.operand_formats[-1], FORMATS["bfloat16"]
            split = (significant_bits(x.size) > piece.precision) | (x.size < piece.least_normal)
            seen = seen.moved((2 * fmt.unit * x.size + np.minimum(x.size, fmt.least)) * split, x.size > piece.largest)
        return seen

    def _times(self, start: Parts | None, factors: Sequence[Perturbed]) -> Parts:
        for factor in factors:
            parts = [self.number(part) for part in factor.size]
            start = parts if start is None else cross(mul, start, parts, sizes=True)
        assert start is not None
        return start
