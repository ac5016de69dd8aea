"""Steps that copy elements to places that are known before the values are: views, writes into them, and joins."""

import math
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from oracles.arithmetic.exact import Exact
from oracles.arrays import Array
from oracles.backends.host import Backend, Tensor
from oracles.programs import needs
from oracles.programs.enclosure import Enclosure, rearranged
from oracles.programs.exact import ExactValues
from oracles.programs.noise.steps import carried
from oracles.programs.primitive import primitive
from oracles.programs.program import Step
from oracles.programs.rounding import Rounding


def _move(name: str, *kinds: Any, **facts: Any) -> Any:
    return primitive(name, "move", "carries", *kinds, noise=carried, effect="passes", **facts)


@_move(
    "reshape",
    "view",
    "reshape",
    exact=lambda values, step, place: values.at(step.args[0], place),
    value=lambda backend, step, x: x.reshape(len(x), *step.shape),
    needs=needs.behind_view,
    derivative=lambda ops, grad, y, x: [grad.reshape(x.shape)],
)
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


def _view_gradient(ops: Any, grad: Any, y: Any, x: Any, offset: int, *strides: int) -> list[Any]:
    """Repeats are added up, and the rest is written back, or added where windows overlap."""
    if repeated := [axis for axis, stride in enumerate(strides) if not stride and y.shape[axis] > 1]:
        grad = ops.total(grad, repeated, keep=True)
    spans = sorted((abs(stride), size) for stride, size in zip(strides, grad.shape, strict=True) if size > 1)
    reaches = accumulate(((size - 1) * stride for stride, size in spans), initial=0)
    if all(stride > reach for (stride, _), reach in zip(spans, reaches, strict=False)):
        return [ops.overwrite(ops.zeros_like(x), grad, strides, offset)]
    places = ops.view(x.builder.arange(x.size), grad.shape, strides, offset)
    return [ops.scatter(ops.zeros_like(x).reshape([x.size]), [places], grad, "scatter_add").reshape(x.shape)]


@_move(
    "view",
    "view",
    exact=_exact_view,
    value=lambda backend, step, x: backend.window(x, step.shape, step.options),
    needs=needs.behind_view,
    derivative=_view_gradient,
)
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


def _overwritten(backend: Backend, step: Step, base: Tensor, part: Tensor) -> Tensor:
    result = base + backend.full((max(len(base), len(part)), *[1] * len(step.shape)), -0.0)
    if found := needs.written_box(step.shape, tuple(part.shape[1:]), step.options):
        return backend.put(
            result, (slice(None), *needs.index_of(found[0])), part.reshape(-1, *needs.shape_of(found[0]))
        )
    places = backend.places(part.shape[1:], step.options)
    return backend.put(result.reshape(len(result), -1), (slice(None), places), part).reshape(result.shape)


def _overwrite_gradient(ops: Any, grad: Any, y: Any, base: Any, part: Any, offset: int, *strides: int) -> list[Any]:
    return [ops.overwrite(grad, ops.zeros_like(part), strides, offset), ops.view(grad, part.shape, strides, offset)]


@_move(
    "overwrite", exact=_exact_overwrite, value=_overwritten, needs=needs.under_and_over, derivative=_overwrite_gradient
)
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


def _joined(backend: Backend, step: Step, *parts: Tensor) -> Tensor:
    xp, rows = backend.xp, max(map(len, parts))
    return xp.concatenate([xp.broadcast_to(x, (rows, *x.shape[1:])) for x in parts], axis=step.options[0] + 1)


def _join_gradient(ops: Any, grad: Any, y: Any, *rest: Any) -> list[Any]:
    *parts, axis = rest
    return [ops.sliced(grad, axis, *ends) for ends in pairwise(accumulate((x.shape[axis] for x in parts), initial=0))]


@_move("concatenate", exact=_exact_join, value=_joined, needs=needs.pieces, derivative=_join_gradient)
def concatenate(rounding: Rounding, step: Step, *parts: Enclosure) -> Enclosure:
    return rearranged(lambda *arrays: np.concatenate(arrays, *step.options), parts)
