"""Matrix products, to which einsum and convolution are reduced."""

import math
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact, mp
from oracles.arrays import Array, every
from oracles.backends.host import Backend, Tensor
from oracles.formats import FORMATS, Format
from oracles.programs import needs
from oracles.programs.enclosure import Enclosure, ceiling
from oracles.programs.exact import ExactValues, broadcast_place
from oracles.programs.noise.steps import aligned
from oracles.programs.noise.sums import of_product
from oracles.programs.primitive import primitive
from oracles.programs.primitives.arithmetic import common_grain, product_grain
from oracles.programs.primitives.sums import summation_error, with_overflow
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding, underflow_of


def _exact_dot(values: ExactValues, step: Step, place: int) -> Exact:
    (a, b), (rows, columns) = step.args, step.shape[-2:]
    batch, (i, j) = place // (rows * columns), divmod(place % (rows * columns), columns)
    left, right = (broadcast_place(values.shape(arg)[:-2], step.shape[:-2], batch) for arg in (a, b))
    values.spend(length := values.shape(a)[-1])
    column = [values.at(b, (right * length + at) * columns + j) for at in range(length)]
    return mp.fsum(x * y for x, y in zip(values.line(a, left * rows + i), column, strict=True))


def _multiplied(backend: Backend, step: Step, a: Tensor, b: Tensor) -> Tensor:
    """Where the right operand is one exact matrix, all the runs make one product."""
    a, b = aligned(a, b)
    if math.prod(b.shape[:-2]) > 1:
        return a @ b
    return (a.reshape(-1, a.shape[-1]) @ b.reshape(b.shape[-2:])).reshape(*a.shape[:-1], b.shape[-1])


def _gradient(ops: Any, grad: Any, y: Any, a: Any, b: Any) -> list[Any]:
    return [ops.matmul(grad, ops.transposed(b)), ops.matmul(ops.transposed(a), grad, grad.fmt)]


@primitive(
    "matmul",
    "product",
    "sum",
    "reduction",
    exact=_exact_dot,
    value=_multiplied,
    noise=of_product,
    needs=needs.row_and_column,
    derivative=_gradient,
    effect="scales",
    rounds=True,
)
def matmul(rounding: Rounding, step: Step, a: Enclosure, b: Enclosure) -> Enclosure:
    """The rule of sums, on the operands' midpoints and radii. Leading axes broadcast."""
    for fmt in rounding.contract.operand_formats:
        a, b = (_narrowed(rounding, x, fmt) for x in (a, b))
    if a.finite and b.finite:
        return _finite_product(rounding, a, b)
    wild = [np.broadcast_to(x.infinite | x.nan, x.size.shape) for x in (a, b)]
    result = _finite_product(rounding, *map(_without, (a, b), wild))
    if rounding.contract.transform_bits:  # a transform spreads a NaN, an Inf or an overflow over its whole tile
        return result.voided(np.ones(step.shape, bool))
    touched = wild[0].sum(axis=-1, keepdims=True) + wild[1].sum(axis=-2, keepdims=True)

    def meetings(*pairs: tuple[Any, Any]) -> Array:
        return np.add.reduce([np.asarray(x, np.float64) @ np.asarray(y, np.float64) for x, y in pairs])

    (a_up, a_down), (b_up, b_down) = ((x.low == np.inf, x.high == -np.inf) for x in (a, b))
    (a_plus, a_minus), (b_plus, b_minus) = ((x.low > 0, x.high < 0) for x in (a, b))
    up = meetings((a_up, b_plus), (a_down, b_minus), (a_plus, b_up), (a_minus, b_down)) == touched
    down = meetings((a_up, b_minus), (a_down, b_plus), (a_minus, b_up), (a_plus, b_down)) == touched
    nan = meetings((a.only_nan, ~b.may_be_zero), (~a.may_be_zero, b.only_nan)) > 0
    special, predicted = np.where(nan, np.nan, np.where(up, np.inf, -np.inf)), (touched > 0) & (up | down | nan)
    low, high = (np.where(predicted, special, end) for end in (result.low, result.high))
    size, value = np.where(predicted, 0, result.size), np.where(touched > 0, a.value @ b.value, result.value)
    result = Enclosure(value, low, high, size, result.nan | (touched > 0), False, result.terms, result.gain)
    return result.voided((touched > 0) & ~predicted)


def _narrowed(rounding: Rounding, x: Enclosure, fmt: Format) -> Enclosure:
    """Let an operand be narrowed, even before its own factors are applied. A chopped NaN can become an Inf."""
    relative = rounding.scaled or x.gain is not None or fmt.name not in FORMATS  # pieces' small products are dropped
    return rounding.narrowed(x, fmt, chops=True, relative=relative).voided(x.only_nan)


def _without(x: Enclosure, wild: Array) -> Enclosure:
    value, low, high, size = (np.where(wild, 0, field) for field in (x.value, x.low, x.high, x.size))
    return Enclosure(value, low, low if x.exact else high, size, terms=x.terms, gain=x.gain, grain=x.grain)


def _finite_product(rounding: Rounding, a: Enclosure, b: Enclosure) -> Enclosure:
    (left, left_radius), (right, right_radius) = _about_the_middle(a), _about_the_middle(b)
    middle, spread = left @ right, 0
    if not a.exact:
        spread = spread + left_radius @ b.extent
    if not b.exact:
        spread = spread + np.abs(left) @ right_radius
    value = middle if left is a.value and right is b.value else a.value @ b.value

    def counted(sizes: Array) -> Array:
        return np.maximum(sizes, rounding.least_operand) * (sizes > 0) if rounding.least_operand else sizes

    size = counted(a.size) @ counted(b.extent)
    if not every(b.size == b.extent):
        size = np.maximum(size, counted(a.extent) @ counted(b.size))
    count: Any = left.shape[-1]
    if not (every(a.size > 0) and every(b.size > 0)):
        count = (a.size > 0).astype(np.float64) @ (b.size > 0).astype(np.float64)
    terms = count + a.terms + b.terms - 1
    gain = a.gains.sum(axis=-1, keepdims=True) * b.gains.max(axis=-2, keepdims=True, initial=1)
    gain = np.minimum(gain, ceiling(size))
    most = math.ceil(np.max(terms, initial=1))
    total = Enclosure(value, middle - spread, middle + spread, size, terms=most, gain=gain)
    unsigned = np.zeros((), bool)
    error = summation_error(rounding, terms, count, size)
    if a.gain is not None or b.gain is not None:  # an operand's factors may be applied last, after an underflow
        error = error + underflow_of(rounding.tensor_cores) * gain
    grain = common_grain(rounding, product_grain, a, b)
    if rounding.contract.normwise_bits:
        error, grain = error + count * _normwise_error(rounding, a.extent, b.extent), None
    if rounding.contract.transform_bits:
        spill = left.shape[-1] * _transform_error(rounding, a.extent, b.extent)
        error, grain, total.size = error + spill, None, size + spill
    return with_overflow(rounding, rounding.rounded(total, error, signs=(unsigned, unsigned), grain=grain))


def _normwise_error(rounding: Rounding, a: Array, b: Array) -> Array:
    """What each term may lose under `normwise_bits`, from the sizes of the operands."""
    rows, columns = a.max(axis=-1, keepdims=True, initial=0), b.max(axis=-2, keepdims=True, initial=0)
    return rows * columns * 2.0 ** -(rounding.contract.normwise_bits or math.inf)


def _transform_error(rounding: Rounding, a: Array, b: Array) -> Array:
    """What each term may lose under `transform_bits`. The left operand holds the weights, and the right the windows."""
    return a.max(initial=0) * b.max(initial=0) * 2.0 ** -(rounding.contract.transform_bits or math.inf)


def _about_the_middle(x: Enclosure) -> tuple[Array, Any]:
    return (x.low, 0) if x.exact else ((x.low + x.high) / 2, (x.high - x.low) / 2)
