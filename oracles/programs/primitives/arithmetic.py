"""Adding, multiplying and dividing."""

import math
import operator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from oracles.arithmetic.exact import mp
from oracles.arithmetic.steps import gamma
from oracles.arrays import Array
from oracles.contract import Arithmetic
from oracles.formats import STORAGE
from oracles.programs.enclosure import Enclosure, ceiling
from oracles.programs.noise import steps as noise
from oracles.programs.primitives.families import passed_on, pointwise, same, wrapping
from oracles.programs.program import Step
from oracles.programs.rounding import MARGIN, Rounding, flushed, lacks, underflow_of

DIVISION_ROUNDINGS = 5
"""An approximate reciprocal, good to 2 ULP, and a multiplication."""


@pointwise(
    "negate",
    operator.neg,
    lambda backend, x: -x,
    "carries",
    "negation",
    noise=noise.carried,
    derivative=lambda ops, grad, y, x: [-grad],
    effect="passes",
    in_integers=wrapping(np.negative),
)
def negate(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    low = -x.high
    return replace(x, value=-x.value, low=low, high=low if x.exact else -x.low)


@pointwise(
    "add",
    operator.add,
    lambda backend, a, b: a + b,
    "addition",
    noise=noise.of_addition,
    derivative=lambda ops, grad, y, a, b: [grad, grad],
    effect="passes",
    rounds=True,
    in_integers=wrapping(np.add),
)
def add(rounding: Rounding, step: Step, a: Enclosure, b: Enclosure) -> Enclosure:
    """Enclose a + b. Each operand's terms may also pass through the other's additions, and one multiplication."""
    first, second = _open_terms(step, a), _open_terms(step, b)
    unit = rounding.unit if first + second == 2 else rounding.tensor_cores.unit * MARGIN
    error = gamma(second + 1, unit) * a.size + gamma(first + 1, unit) * b.size + 2 * rounding.underflow
    total = _of(a.value + b.value, a.low + b.low, a.high + b.high, a.size + b.size, a, b)
    total.terms, total.gain = first + second, None if a.gain is None and b.gain is None else a.gains + b.gains
    signs = (a.low >= 0) & (b.low >= 0), (a.high <= 0) & (b.high <= 0)
    if total.finite:
        return rounding.rounded(total, error, signs=signs, grain=common_grain(rounding, min, a, b))
    total.size = np.where(np.isnan(total.low) | _only_infinite(a) | _only_infinite(b), 0, total.size)
    # Adding −Inf is how a mask is written, and a kernel may skip what is masked.
    undefined = ((a.low == -np.inf) & ~(b.high < np.inf)) | ((b.low == -np.inf) & ~(a.high < np.inf))
    return rounding.rounded(total, error, signs=signs).voided(undefined)


@pointwise(
    "multiply",
    operator.mul,
    lambda backend, a, b: a * b,
    "factor",
    noise=partial(noise.of_factors, 1),
    derivative=lambda ops, grad, y, a, b: [grad * b * 2] if a is b else [grad * b, grad * a],
    effect="scales",
    rounds=True,
    in_integers=wrapping(np.multiply),
)
def multiply(rounding: Rounding, step: Step, a: Enclosure, b: Enclosure) -> Enclosure:
    """Enclose a·b. Either factor may enter the other's terms one by one, but not both at once, nor in a square."""
    if square := step.args[0] == step.args[1]:
        low, high = np.square(np.maximum(np.maximum(a.low, -a.high), 0)), np.square(np.maximum(-a.low, a.high))
        size, terms = np.square(a.extent), 1
    else:
        low, high = _corners(np.multiply, a, b)
        size, terms = np.maximum(a.size * b.extent, a.extent * b.size), max(_open_terms(step, a), _open_terms(step, b))
    product = _of(a.value * b.value, low, high, size, a, b)
    product.terms, product.gain = terms, np.minimum(a.gains * b.gains, ceiling(low))
    if not (product.finite or square):  # an Inf that is multiplied into terms of both signs
        product.nan = product.nan | (a.infinite & b.cancels) | (b.infinite & a.cancels)
    error = rounding.unit * product.size + rounding.underflow * product.gain
    result = rounding.rounded(product, error, grain=common_grain(rounding, product_grain, a, b))
    if product.finite or square:
        return result
    # Zero times Inf has no value, and a kernel may skip a product with zero, as it does under a mask.
    return result.voided((a.may_be_zero & (b.infinite | b.only_nan)) | (b.may_be_zero & (a.infinite | a.only_nan)))


@pointwise(
    "divide",
    lambda a, b: a / b if b else mp.nan,
    lambda backend, a, b: a / b,
    "factor",
    "division",
    "pole",
    noise=partial(noise.of_factors, DIVISION_ROUNDINGS),
    derivative=lambda ops, grad, y, a, b: [grad / b, -grad * (y / b)],
    effect="scales",
    rounds=True,
)
def divide(rounding: Rounding, step: Step, a: Enclosure, b: Enclosure) -> Enclosure:
    least = np.maximum(b.low, -b.high)
    inverse = np.where(least > 0, np.minimum(1 / least, ceiling(least)), 0)
    quotient = _of(a.value / b.value, *_corners(np.divide, a, b), a.size * inverse, a, b)
    quotient.terms = _open_terms(step, a)
    quotient.gain = np.minimum(a.gains * np.maximum(inverse, 1), ceiling(least))
    error = DIVISION_ROUNDINGS * (rounding.unit * quotient.size + rounding.underflow * quotient.gain)
    if a.exact and b.exact and not rounding.scaled:  # even an approximate reciprocal of a power of two is exact
        normal = np.minimum(np.minimum(least, inverse), quotient.size) >= rounding.arithmetic.fmt.least_normal
        error = np.where((np.frexp(least)[0] == 0.5) & normal, 0, error)
    if not quotient.finite:  # an Inf that is multiplied by a reciprocal that has underflowed to zero
        quotient.nan = quotient.nan | (a.infinite & (b.extent * rounding.underflow * DIVISION_ROUNDINGS >= 1))
    undefined = least * ceiling(least) < 1
    result = rounding.rounded(quotient, error)
    if rounding.exponentials:  # it may be one exponential, as exp(x − logsumexp) is, and so be flushed
        result.low, result.high = flushed(result.low, result.high, rounding.arithmetic.fmt, exponential=True)
    if quotient.finite:
        return result.voided(undefined)
    return result.voided(undefined | (a.infinite & b.infinite) | (a.may_be_zero & b.only_nan))  # as in a product


@pointwise(
    "allow",
    same,
    same,
    "carries",
    exact=lambda values, step, place: values.facing(step.args[0], step.shape, place),
    noise=noise.of_allowance,
    derivative=passed_on,
    effect="scales",
)
def allow(rounding: Rounding, step: Step, x: Enclosure, size: Enclosure) -> Enclosure:
    """x itself, where another algorithm may err by more: by some number of roundings of `size` to some format."""
    count, name = step.options
    steps = rounding.arithmetic
    if lacks(STORAGE[name], steps.fmt):
        steps = Arithmetic(STORAGE[name], rounding.contract.rounding == "any", rounding.contract.flushes)
    return rounding.rounded(x, count * (steps.unit * MARGIN * size.extent + underflow_of(steps)))


def common_grain(rounding: Rounding, combine: Any, *operands: Enclosure) -> int | None:
    """The grain of a result's terms, if they are exact and no later factor could be applied to them first."""
    if rounding.scaled or not all(x.exact for x in operands):
        return None
    return reduce(combine, (x.finest for x in operands))


def product_grain(first: int, second: int) -> int:
    return first + second


def _of(value: Array, low: Array, high: Array, size: Array, a: Enclosure, b: Enclosure) -> Enclosure:
    return Enclosure(value, low, high, size, a.nan | b.nan, a.finite and b.finite)


def _corners(operation: Any, a: Enclosure, b: Enclosure) -> tuple[Array, Array]:
    """The least and the greatest result of an operation that is monotone in each operand."""
    ends = [operation(x, y) for x in (a.low, a.high)[a.exact :] for y in (b.low, b.high)[b.exact :]]
    return reduce(np.minimum, ends), reduce(np.maximum, ends)


def _open_terms(step: Step, x: Enclosure) -> int:
    """The terms of an operand that a kernel can still mix with others. A sum that is broadcast is finished."""
    return x.terms if x.low.size == math.prod(step.shape) else 1


def _only_infinite(x: Enclosure) -> Array:
    return x.infinite & (x.size == 0)
