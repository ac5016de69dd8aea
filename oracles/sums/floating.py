"""The oracle of gemm, gemv and gemmi over floating-point formats."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from operator import mul
from typing import Any

import numpy as np

from oracles.arithmetic import exact
from oracles.arithmetic.double_double import STEP_ERROR, DoubleDouble
from oracles.arithmetic.factor import Factor
from oracles.arithmetic.products import EPSILON, Slices, cross, product, sliced_product, termwise_product
from oracles.arrays import Floats, Index, some, varies
from oracles.contract import Contract
from oracles.formats.rounding import join
from oracles.judging.expectation import Expectation
from oracles.sums.bounds import SumBound, sum_bound
from oracles.sums.contraction import Contraction
from oracles.sums.sizes import Parts, SumSizes, plus, total
from oracles.sums.specials import absorbed, odd_scalars, predict

_LONG_EPSILON = float(np.finfo(np.longdouble).eps)
_MOST_COARSE = 0.02
"""If the slices would leave more than this share of a block undecided, it is taken again in long double."""


class FloatingSums:
    def __init__(self, given: Contraction) -> None:
        self.given, self.out = given, given.out
        self.sums = given.without_product() if given.alpha == 0 or given.k == 0 else given
        self.terms, self.refined_at_once = self.sums.k, given.dots_at_once

    def expect(self, contract: Contract) -> Expectation:
        return self._expect(contract, termwise=False)

    def refine(self, contract: Contract, index: Index) -> Expectation:
        return FloatingSums(self.given.dots(index))._expect(contract, termwise=True).map(lambda array: array[..., 0, 0])

    def exact(self, contract: Contract, index: tuple[int, ...]) -> exact.Exact:
        one = self.sums.dots(tuple(np.array([i]) for i in index))
        a, b = (join(factor.finite).ravel() for factor in (one.a, one.b))
        used = (a != 0) & (b != 0)
        factors = [join(factor.finite).item() for factor in one.multipliers]
        beta, c = [join(factor.finite).item() for factor in one.addend] or (0, 0)
        return exact.dot(a[used].tolist(), b[used].tolist(), factors, beta, c)

    def _expect(self, contract: Contract, termwise: bool) -> Expectation:
        sizes = SumSizes(self.sums, contract)
        bound = sum_bound(sizes)
        if termwise or sizes.wide or max(sizes.accumulation.fmt.precision, self.out.precision) > 24:
            expected = _in_double_double(sizes, bound, termwise)
        else:
            expected = _in_float64(sizes, bound)
        special, free = predict(sizes)
        # An overflow elsewhere in the sum cannot turn a NaN into an Inf, or an Inf into the other one.
        free = free | (bound.overflows & (special == 0))
        if self.given.alpha == 0 and contract.zero_alpha == "multiply":
            free = free | _may_not_be_finite(SumSizes(replace(self.given, alpha=1.0, c=None), contract))
        if some(void := bound.void | odd_scalars(sizes, special) | absorbed(sizes, special)):
            expected.limit = np.where(void, np.inf, expected.limit)
            special, free = np.where(void, 0.0, special), free | void
        expected.special, expected.open, expected.fragile = special, free, bound.fragile
        return expected


def _may_not_be_finite(sizes: SumSizes) -> Any:
    bound, (special, free) = sum_bound(sizes), predict(sizes)
    return (special != 0) | free | bound.overflows | bound.void | odd_scalars(sizes, special)


def _finish(sums: Contraction, products: Parts, number: Callable[[Floats], Any]) -> Parts:
    """The multipliers times the products, plus beta·c."""

    def parts(factor: Factor) -> Parts:
        return [number(part) for part in factor.finite]

    for factor in sums.multipliers:
        products = cross(mul, products, parts(factor))
    return plus(products, cross(mul, *map(parts, sums.addend))) if sums.addend else products


def _stack(parts: Parts) -> Floats:
    return parts[0][None] if len(parts) == 1 else np.stack(parts)


def _in_float64(sizes: SumSizes, bound: SumBound) -> Expectation:
    """Compute the true values with one float64 product, which has 29 bits more than a float32 accumulator."""
    sums, magnitude = sizes.sums, _stack(sizes.magnitude)
    value = _finish(sums, cross(product, sums.a.finite, sums.b.finite), lambda part: part)
    radius = magnitude * ((sums.parts * sizes.terms + 8) * (EPSILON / 1.99))
    if varies(bound.exact):  # what is exact in the accumulator in every order is exact in float64
        radius *= ~bound.exact
    return Expectation(_stack(value), radius, _stack(bound.error), magnitude)


def _in_double_double(sizes: SumSizes, bound: SumBound, termwise: bool) -> Expectation:
    sums = sizes.sums
    scale: Any = np.maximum(total(sizes.magnitude).exponent, sums.out.emin) if sizes.wide else 0

    def scaled(number: Any) -> Floats:
        return np.ldexp(number.high, number.exponent - scale) if isinstance(number, DoubleDouble) else number

    halves, reach = _termwise(sums, scale) if termwise else _sliced(sizes, scale)
    high, low = (_stack(list(half)) for half in zip(*halves, strict=True))
    magnitude, limit = (_stack([scaled(part) for part in parts]) for parts in (sizes.magnitude, bound.error))
    if sizes.wide and sums.parts == 2:  # the parts share a scale, at which the smaller one's limit can underflow
        limit = limit + 2.0**-1000 * np.logical_not(bound.exact)
    whole = total(magnitude)
    radius = whole * (16 * STEP_ERROR)
    radius += scaled(reach)
    # Each part is also as accurate as its own terms are small, or else a zero imaginary part would never be decided.
    if termwise:
        radius = np.minimum(radius, magnitude * (32 * STEP_ERROR))
    elif not sizes.wide:
        # Slices keep their entries' signs, so no piece is less accurate than a plain product, unless one underflowed.
        radius = np.minimum(radius, magnitude * ((2 * sums.k + 8) * EPSILON))
    else:
        radius = np.where(_stack([part.high != 0 for part in sizes.magnitude]), radius, 0.0)
    if (
        not termwise
        and _LONG_EPSILON < EPSILON
        and np.mean(coarse := (radius > limit / 8) & (limit > 0)) > _MOST_COARSE
    ):
        finer = magnitude * ((sums.parts * sums.k + 16) * _LONG_EPSILON) + 2.0**-1000 * (magnitude > 0)
        better = (*_in_long_double(sums, scale), finer)
        high, low, radius = (
            np.where(coarse & (finer < radius), x, y) for x, y in zip(better, (high, low, radius), strict=True)
        )
    if varies(bound.exact) and (termwise or not sizes.wide):
        radius *= ~bound.exact
    return Expectation(high, radius, limit, magnitude, low, scale)


def _in_long_double(sums: Contraction, scale: Any) -> tuple[Floats, Floats]:
    """The two halves of the value, in units of 2**scale.

    Slices are accurate only beside a row's and a column's largest entries. Where those seldom meet, as in a banded
    matrix, this is far quicker than taking every output term by term.
    """
    a, b = (
        x.astype(np.longdouble, order="C") for x in (sums.a.finite[..., None, :], sums.b.finite.mT[..., None, :, :])
    )
    value = np.ldexp(_stack(_finish(sums, cross(np.vecdot, a, b), lambda part: part.astype(np.longdouble))), -scale)
    return (high := value.astype(np.float64)), (value - high).astype(np.float64)


def _termwise(sums: Contraction, scale: Any) -> tuple[Parts, Any]:
    """The two halves of each part of the value, in units of 2**scale, and the radius that the products leave."""
    radii = []

    def multiply(a: Floats, b: Floats) -> DoubleDouble:
        value, radius = termwise_product(a, b)
        radii.append(radius)
        return value

    value = _finish(sums, cross(multiply, sums.a.finite, sums.b.finite), DoubleDouble.of)
    return [part.at(scale) for part in value], _multiplied(total(radii), sums, DoubleDouble.of)


def _sliced(sizes: SumSizes, scale: Any) -> tuple[Parts, Any]:
    """The same as `_termwise`, from matrix products."""
    sums, radii = sizes.sums, []
    if not (sizes.wide or sums.multipliers or sums.addend or sums.parts == 2):
        high, low, radius, shift = sliced_product(sums.a.slices[0], sums.b.slices[0])
        return [(np.ldexp(high, shift, out=high), np.ldexp(low, shift, out=low))], np.ldexp(radius, shift)

    def multiply(a: Slices, b: Slices) -> DoubleDouble:
        high, low, radius, shift = sliced_product(a, b)
        radii.append(DoubleDouble.of(radius, 0.0, shift) if sizes.wide else np.ldexp(radius, shift))
        return DoubleDouble.of(high, low, shift)

    value = _finish(sums, cross(multiply, sums.a.slices, sums.b.slices), DoubleDouble.of)
    return [part.at(scale) for part in value], _multiplied(total(radii), sums, sizes.number)


def _multiplied(radius: Any, sums: Contraction, number: Callable[[Floats], Any]) -> Any:
    return reduce(mul, (total(map(number, factor.size)) for factor in sums.multipliers), radius)
