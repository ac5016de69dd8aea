"""Operations that only move elements, to places that do not depend on any values."""

import math
from collections.abc import Sequence

import numpy as np

from auditor.ops.tracing.builder import Builder, Operand, Shape, Value
from oracles.formats import Format
from oracles.programs.needs import strides_of


def axis_of(x: Value, axis: int) -> int:
    """An axis counted from the front. Rank 0 is taken as rank 1, as PyTorch takes it."""
    if not -(rank := max(x.ndim, 1)) <= axis < rank:
        raise IndexError(f"axis {axis} is out of range for rank {x.ndim}")
    return int(axis) % rank


def _whole(x: Value, shape: Shape, strides: Sequence[int], offset: int) -> bool:
    packed = zip(shape, strides, strides_of(shape), strict=True)
    return not offset and math.prod(shape) == x.size and all(own == usual or size == 1 for size, own, usual in packed)


def view(x: Value, shape: Sequence[int], strides: Sequence[int], offset: int = 0) -> Value:
    """Make a strided view of x. The offset and the strides count x's elements in row-major order."""
    shape = tuple(map(int, shape))
    if _whole(x, shape, strides, offset):
        return x.reshape(shape)
    return x.builder.emit("view", [x], shape, x.fmt, (int(offset), *map(int, strides)))


def overwrite(base: Value, part: Value, strides: Sequence[int], offset: int = 0) -> Value:
    """The base, with `part` written into a view of that shape."""
    if _whole(base, part.shape, strides, offset):
        return part.reshape(base.shape)
    return base.builder.emit("overwrite", [base, part], base.shape, base.fmt, (int(offset), *map(int, strides)))


def full(builder: Builder, shape: Sequence[int], number: float, fmt: Format) -> Value:
    return broadcast(builder.constant(number, fmt), shape)


def zeros_like(x: Value) -> Value:
    return full(x.builder, x.shape, 0, x.fmt)


def places(builder: Builder, shape: Sequence[int], axis: int) -> Value:
    """Each element's index along one axis, in a shape that broadcasts to this one."""
    return builder.arange(shape[axis]).reshape([shape[axis], *[1] * (len(shape) - 1 - axis % len(shape))])


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    if np.broadcast_shapes(x.shape, tuple(shape)) != tuple(shape):
        raise ValueError(f"cannot broadcast {x.shape} to {tuple(shape)}")
    own = [stride * (size != 1) for size, stride in zip(x.shape, strides_of(x.shape), strict=True)]
    return view(x, shape, [0] * (len(shape) - x.ndim) + own)


def transpose(x: Value, order: Sequence[int]) -> Value:
    strides = strides_of(x.shape)
    return view(x, [x.shape[axis] for axis in order], [strides[axis] for axis in order])


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.ndim) if axis != axis_of(x, source)]
    order.insert(axis_of(x, destination), source)
    return transpose(x, order) if x.ndim else x


def sliced(x: Value, axis: int, start: int | None, stop: int | None = None, step: int = 1) -> Value:
    """x[start:stop:step] along one axis."""
    shape, strides, kept = list(x.shape), strides_of(x.shape), range(x.shape[axis])[start:stop:step]
    shape[axis], offset = len(kept), kept.start * strides[axis] if kept else 0
    strides[axis] *= step
    return view(x, shape, strides, offset)


def flip(x: Value, axes: Sequence[int]) -> Value:
    for axis in axes if x.ndim else ():
        x = sliced(x, axis, None, None, -1)
    return x


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    axis, first = axis_of(parts[0], axis), parts[0]
    if len({(*part.shape[:axis], *part.shape[axis + 1 :], part.ndim) for part in parts}) > 1:
        raise ValueError(f"cannot concatenate the shapes {', '.join(str(part.shape) for part in parts)}")
    shape = (*first.shape[:axis], sum(part.shape[axis] for part in parts), *first.shape[axis + 1 :])
    return first if len(parts) == 1 else first.builder.emit("concatenate", parts, shape, first.fmt, (axis,))


def stack(parts: Sequence[Value], axis: int) -> Value:
    axis %= parts[0].ndim + 1
    return concatenate([part.reshape((*part.shape[:axis], 1, *part.shape[axis:])) for part in parts], axis)


def tile(x: Value, counts: Sequence[int]) -> Value:
    """x repeated whole along each axis. There is a count for each, and any more add leading axes."""
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spread = x.reshape([each for _, size in pairs for each in (1, size)])
    return broadcast(spread, [each for pair in pairs for each in pair]).reshape(list(map(math.prod, pairs)))


def roll(x: Value, shift: int, axis: int) -> Value:
    cut = -shift % max(x.shape[axis], 1)
    return concatenate([sliced(x, axis, cut), sliced(x, axis, 0, cut)], axis)


def pad(x: Value, widths: Sequence[Sequence[int]], fill: Operand = 0) -> Value:
    """For each of the last axes: the widths before, after and, if given, between the elements. Negative ones cut."""
    triples = [(0, 0, 0)] * (x.ndim - len(widths)) + [(*each, 0)[:3] for each in widths]
    if not any(map(any, triples)):
        return x
    inner = [max(size + (size - 1) * gap, 0) for size, (_, _, gap) in zip(x.shape, triples, strict=True)]
    shape = tuple(
        size + max(before, 0) + max(after, 0) for size, (before, after, _) in zip(inner, triples, strict=True)
    )
    pairs = list(zip(strides_of(shape), triples, strict=True))
    offset = sum(stride * max(before, 0) for stride, (before, _, _) in pairs)
    x = overwrite(broadcast(x.like(fill), shape), x, [stride * (gap + 1) for stride, (_, _, gap) in pairs], offset)
    for axis, (before, after, _) in enumerate(triples):
        x = sliced(x, axis, max(-before, 0), after if after < 0 else None)
    return x


def windows(x: Value, sizes: Sequence[int], steps: Sequence[int], dilations: Sequence[int]) -> Value:
    """Sliding windows over the last axes. The result has x's other axes, then the windows' places, then their own."""
    kept, strides = x.ndim - len(sizes), strides_of(x.shape)
    spans = list(zip(x.shape[kept:], strides[kept:], sizes, steps, dilations, strict=True))
    counts = [(length - (size - 1) * dilation - 1) // step + 1 for length, _, size, step, dilation in spans]
    if min(counts, default=1) < 1:
        raise ValueError(f"a window of {tuple(sizes)} does not fit in {x.shape[kept:]}")
    outer, inner = [span[1] * span[3] for span in spans], [span[1] * span[4] for span in spans]
    return view(x, (*x.shape[:kept], *counts, *sizes), (*strides[:kept], *outer, *inner))
