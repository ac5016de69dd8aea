"""Steps that copy elements to places that are known before the values are: views, writes into them, and joins."""

import math
from dataclasses import replace

import numpy as np

from oracles.arithmetic.exact import Exact
from oracles.arrays import Array
from oracles.programs.enclosure import Enclosure, rearranged
from oracles.programs.exact import ExactValues
from oracles.programs.primitive import primitive
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding


@primitive(lambda values, step, place: values.at(step.args[0], place), "passes")
def reshape(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    return rearranged(lambda array: array.reshape(step.shape), [x])


def _window(array: Array, shape: tuple[int, ...], options: tuple[int, ...]) -> Array:
    """The options are an offset and strides, which count elements in row-major order."""
    if not math.prod(shape):
        return np.empty(shape, array.dtype)
    offset, *strides = (count * array.itemsize for count in options)
    return np.ndarray(shape, array.dtype, np.ascontiguousarray(array), offset, strides)


def _exact_view(values: ExactValues, step: Step, place: int) -> Exact:
    source, *strides = step.options
    for size, stride in zip(step.shape[::-1], strides[::-1], strict=True):
        place, at = divmod(place, size)
        source += at * stride
    return values.at(step.args[0], source)


@primitive(_exact_view, "passes")
def view(rounding: Rounding, step: Step, x: Enclosure) -> Enclosure:
    """Any transpose, slice, reversal, broadcast, diagonal or set of windows. A sum that is used twice is finished."""
    result = rearranged(lambda array: _window(array, step.shape, step.options), [x])
    return replace(result, terms=1) if result.low.size > x.low.size else result


def _written(base: Array, part: Array, options: tuple[int, ...]) -> Array:
    result = np.array(base, order="C", ndmin=1)
    _window(result, part.shape, options)[...] = part
    return result.reshape(base.shape)


def _exact_overwrite(values: ExactValues, step: Step, place: int) -> Exact:
    base, part = step.args
    shape = values.shape(part)
    places = values.once(
        step, lambda: _written(np.full(step.shape, -1), np.arange(math.prod(shape)).reshape(shape), step.options)
    )
    return values.at(base, place) if (source := places.item(place)) < 0 else values.at(part, source)


@primitive(_exact_overwrite, "passes")
def overwrite(rounding: Rounding, step: Step, base: Enclosure, part: Enclosure) -> Enclosure:
    """The first operand, with the second written into a view of it."""
    return rearranged(lambda *arrays: _written(*arrays, step.options), [base, part])  # type: ignore[call-arg]


def _exact_join(values: ExactValues, step: Step, place: int) -> Exact:
    (axis,) = step.options
    inner = math.prod(step.shape[axis + 1 :])
    outer, at = divmod(place, step.shape[axis] * inner)
    for arg in step.args:
        if at < (length := values.shape(arg)[axis] * inner):
            break
        at -= length
    return values.at(arg, outer * length + at)


@primitive(_exact_join, "passes")
def concatenate(rounding: Rounding, step: Step, *parts: Enclosure) -> Enclosure:
    return rearranged(lambda *arrays: np.concatenate(arrays, *step.options), parts)
