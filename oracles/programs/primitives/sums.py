"""Sums and products along an axis, in any order."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from oracles.arithmetic.exact import mp
from oracles.arithmetic.steps import gamma
from oracles.arrays import Array
from oracles.programs import needs
from oracles.programs.enclosure import Enclosure, ceiling
from oracles.programs.exact import along_line, of_line
from oracles.programs.noise import sums as noise
from oracles.programs.noise.runs import FINE, HALF_WIDTH, Noisy
from oracles.programs.noise.steps import Site
from oracles.programs.primitive import primitive
from oracles.programs.primitives.arithmetic import common_grain
from oracles.programs.primitives.families import split
from oracles.programs.program import Step
from oracles.programs.rounding import MARGIN, Rounding, underflow_of


def summed(rounding: Rounding, x: Enclosure, add_up: Callable[[Any], Array], least_count: float = 0) -> Enclosure:
    """The rule of every sum: γ(t+1) times the sizes of its t non-zero terms. `add_up` says which terms go together."""
    dtype = x.size.dtype
    count, size, low = add_up((x.size > 0).astype(dtype)), add_up(x.size), add_up(x.low)
    high, value = low if x.exact else add_up(x.high), low if x.value is x.low else add_up(x.value)
    terms = np.maximum(count * x.terms, least_count)
    total = Enclosure(value, low, high, size, False, x.finite, max(int(terms.max(initial=1)), 1), add_up(x.gains))
    signs = add_up((x.low < 0).astype(dtype)) == 0, add_up((x.high > 0).astype(dtype)) == 0
    error = summation_error(rounding, terms, count, size)
    if x.finite:
        return with_overflow(
            rounding, rounding.rounded(total, error, signs=signs, grain=common_grain(rounding, min, x))
        )

    def anywhere(flags: Any) -> Array:
        return add_up(np.broadcast_to(flags, x.size.shape).astype(dtype)) > 0

    # Compensated summation turns any Inf into NaN.
    total.nan, only_nan = anywhere(x.nan | x.infinite), anywhere(x.only_nan)
    total.size = np.where(only_nan | anywhere(x.infinite & (x.size == 0)), 0, size)
    undefined = anywhere(x.low == -np.inf) & anywhere(x.high == np.inf) & ~only_nan
    return with_overflow(rounding, rounding.rounded(total, error, signs=signs).voided(undefined))


def with_overflow(rounding: Rounding, total: Enclosure) -> Enclosure:
    """Allow NaN where a sum overflows, as a compensated or a running sum then gives.

    One that is weighted by a softmax is divided only at the end, so each weight may be 1 for a while.
    """
    if not total.finite:
        total = replace(total, nan=total.nan | total.infinite)
    if not rounding.weighted or total.gain is None:
        return total
    return total.voided((total.gain > rounding.largest) & ~total.only_nan)


def summation_error(rounding: Rounding, terms: Any, count: Any, size: Array) -> Array:
    """Limit the error of a sum. One of exponentials may also be rescaled at each of its `count` terms."""
    steps, roundings = rounding.tensor_cores, rounding.tensor_cores.additions(terms) + 1
    if rounding.exponentials:
        roundings = roundings + np.maximum(count - 1, 0) * (2 * rounding.contract.exp_ulps + 1)
    return gamma(np.asarray(roundings, size.dtype), steps.unit * MARGIN) * size + np.maximum(
        roundings, terms
    ) * underflow_of(steps)


@primitive(
    "sum",
    "sum",
    "reduction",
    exact=of_line(lambda line, *options: mp.fsum(line)),
    value=lambda backend, step, x: x.sum(axis=-1),
    noise=noise.of_sum,
    needs=needs.line,
    derivative=lambda ops, grad, y, x: [ops.broadcast(grad.reshape([*y.shape, 1]), x.shape)],
    effect="passes",
    rounds=True,
)
def total(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Enclose a line's sum. One that is divided by its length may be a running mean, which rounds at zeros too.

    Its k-th update subtracts and divides, which is six roundings of the new term and of 1/k of those before it.
    """
    length = x.size.shape[-1]
    least_count = length * x.terms + 6 * math.log(length) + 6 if rounding.averages(length) else 0
    return summed(rounding, x, partial(np.add.reduce, axis=-1), least_count)


def _from_the_end(ops: Any, x: Any) -> Any:
    return ops.flip(ops.scan("cumulative_sum", ops.flip(x, [-1]), -1), [-1])


@primitive(
    "cumulative_sum",
    "sum",
    "reduction",
    exact=along_line(lambda line: list(accumulate(line))),
    value=lambda backend, step, x: x.cumsum(axis=-1),
    noise=noise.of_scan,
    needs=needs.whole_lines,
    derivative=lambda ops, grad, y, x: [_from_the_end(ops, grad)],
    effect="passes",
    rounds=True,
)
def cumulative_sum(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    return summed(rounding, x, partial(np.add.accumulate, axis=-1))


def _noisy_products(at: Site, x: Noisy) -> Noisy:
    """Each factor brings one rounding. Another order may overflow or underflow where the factors lean either way."""
    rows, sizes = at.value(at.settled(x, 2 * HALF_WIDTH * at.unit(), FINE)), abs(x.true)
    gains = at.value(sizes.clip(min=1))
    tiny = at.value(at.backend.xp.where(sizes > 0, sizes.clip(max=1), 1.0)) < at.rounding.arithmetic.fmt.least_normal
    return Noisy(at.runs.voided(rows, ~(gains <= at.rounding.largest) | (tiny & (gains > 1))), at.unit())


def _products_gradient(ops: Any, grad: Any, y: Any, x: Any) -> list[Any]:
    """It divides each factor out, but skips the first zero, and gives 0 after it."""
    zero = x.equals(0)
    zeros = ops.scan("cumulative_sum", zero.to(ops.INDEX), -1)
    first, before = zero & zeros.equals(1), zeros.equals(0)
    without = _from_the_end(ops, grad * ops.scan("cumulative_product", ops.where(first, 1, x), -1))
    return [ops.where(before, _from_the_end(ops, grad * y) / ops.where(zero, 1, x), split(first, without)[0])]


@primitive(
    "cumulative_product",
    "reduction",
    exact=along_line(lambda line: list(accumulate(line, operator.mul))),
    value=lambda backend, step, x: x.cumprod(axis=-1),
    noise=_noisy_products,
    needs=needs.whole_lines,
    derivative=_products_gradient,
    effect="scales",
    rounds=True,
)
def cumulative_product(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Enclose running products. A kernel may apply the factors above 1 first, or after an underflow."""
    multiply = partial(np.multiply.accumulate, axis=-1)
    middle, size = multiply((x.low + x.high) / 2), multiply(x.extent)
    spread, gain = size - np.abs(middle), np.fmin(multiply(np.maximum(x.extent, x.gains)), ceiling(size))
    # The oracle's own product can underflow to zero, which only a zero factor may make exact.
    size = np.where(multiply(x.size > 0), np.maximum(size, rounding.underflow), 0)
    count = np.arange(1, x.size.shape[-1] + 1, dtype=size.dtype)
    error = gamma(count, rounding.unit) * size + count * rounding.underflow * gain
    product = Enclosure(multiply(x.value), middle - spread, middle + spread, size, gain=gain)
    signs = np.logical_and.accumulate(x.low >= 0, axis=-1), np.zeros(size.shape, bool)
    so_far = partial(np.logical_or.accumulate, axis=-1)
    unknown = so_far(x.infinite | x.nan) | ~(gain + error <= rounding.largest)
    result = rounding.rounded(product, error, signs=signs).voided(unknown)
    if x.finite:
        return result
    nan = so_far(x.only_nan) & ~so_far(x.may_be_zero)
    low, high = (np.where(nan, np.nan, end) for end in (result.low, result.high))
    return replace(result, low=low, high=high, size=np.where(nan, 0, result.size))
