"""Which elements of its operands a box of a step's result needs, for each family of primitives."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from oracles.programs.program import Step

Box: TypeAlias = tuple[range, ...]
"""Some places along each axis."""
Shape: TypeAlias = tuple[int, ...]


class Part(NamedTuple):
    box: Box
    """What it computes, which may be more than was asked for."""
    step: Step
    """The step that does so, from the boxes of its operands."""
    operands: Sequence[Box]


def whole(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def index_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(axis.start, axis.stop) for axis in box)


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[at + 1 :]) for at in range(len(shape))]


def everything(step: Step, shapes: Sequence[Shape], box: Box) -> Part:
    return Part(whole(step.shape), step, list(map(whole, shapes)))


def facing(step: Step, shapes: Sequence[Shape], box: Box) -> Part:
    return _part(step, box, [_facing(box, shape) for shape in shapes])


def whole_lines(step: Step, shapes: Sequence[Shape], box: Box) -> Part:
    """For a step that gives a whole line from a whole line."""
    return facing(step, shapes, (*box[:-1], range(step.shape[-1])))


def line(step: Step, shapes: Sequence[Shape], box: Box, terms: range | None = None) -> Part:
    """For a reduction of the last axis. It may take only some of the `terms`, to be combined with the rest later."""
    return _part(step, box, [(*box, terms or range(shapes[0][-1]))])


def row_and_column(step: Step, shapes: Sequence[Shape], box: Box, terms: range | None = None) -> Part:
    (a, b), inner = (_facing(box[:-2], shape[:-2]) for shape in shapes), terms or range(shapes[0][-1])
    return _part(step, box, [(*a, box[-2], inner), (*b, inner, box[-1])])


def any_row(step: Step, shapes: Sequence[Shape], box: Box, terms: range | None = None) -> Part:
    """For a gather. With `terms` it looks at only those rows of its source, and its options say which those are."""
    indexed, source = len(shapes) - 1, whole(shapes[0])
    rank = len(box) - len(source) + indexed
    rows = (terms or source[0], *source[1:indexed], *box[rank:])
    step = step._replace(options=(terms.start, len(source[0]))) if terms else step
    return _part(step, box, [rows, *(_facing(box[:rank], shape) for shape in shapes[1:])])


def any_update(step: Step, shapes: Sequence[Shape], box: Box) -> Part:
    """For a scatter. A part of its rows drops the updates that go elsewhere, and its options say where it starts."""
    indexed, updates = len(shapes) - 2, whole(shapes[1])
    if box[:indexed] != whole(step.shape[:indexed]):
        before = step.options[1:] or (0,) * indexed
        step = step._replace(options=("drop", *(axis.start + x for axis, x in zip(box, before, strict=False))))
    rank = len(updates) - len(box) + indexed
    return _part(step, box, [box, (*updates[:rank], *box[indexed:]), *map(whole, shapes[2:])])


def pieces(step: Step, shapes: Sequence[Shape], box: Box) -> Part:
    """For a concatenation."""
    (at,), args, boxes = step.options, [], []
    starts = itertools.accumulate((shape[at] for shape in shapes), initial=0)
    for arg, shape, start in zip(step.args, shapes, starts, strict=False):
        if own := _overlap(box[at], start, shape[at]):
            args.append(arg)
            boxes.append((*box[:at], own, *box[at + 1 :]))
    return _part(step._replace(args=tuple(args)), box, boxes)


def under_and_over(step: Step, shapes: Sequence[Shape], box: Box) -> Part:
    """For a write into a view. It can be cut if that view is a box."""
    if not (found := written_box(step.shape, shapes[1], step.options)):
        return everything(step, shapes, box)
    written, axes = found
    shared = [_overlap(axis, each.start, len(each)) for axis, each in zip(box, written, strict=True)]
    if not all(shared):
        return _part(step._replace(primitive="reshape", args=step.args[:1], options=()), box, [box])
    strides = strides_of(shape_of(box))
    offset = sum((x.start + y.start - z.start) * n for x, y, z, n in zip(shared, written, box, strides, strict=True))
    options = (offset, *(0 if at is None else strides[at] for at in axes))
    return _part(
        step._replace(options=options), box, [box, tuple(range(1) if at is None else shared[at] for at in axes)]
    )


def written_box(shape: Shape, part: Shape, options: Shape) -> tuple[Box, list[int | None]] | None:
    """The box that a view covers, if it is one, and the axis there of each of the view's own that is longer than 1."""
    (offset, *strides), usual = options, strides_of(shape)
    long = {stride: at for at, stride in enumerate(usual) if shape[at] > 1}
    axes = [long.get(stride, -1) if size > 1 else None for size, stride in zip(part, strides, strict=True)]
    sizes, order = dict(zip(axes, part, strict=True)), [-1, *(at for at in axes if at is not None)]
    if not math.prod(part) or any(x >= y for x, y in itertools.pairwise(order)):
        return None
    starts = [offset // stride % size for stride, size in zip(usual, shape, strict=True)]
    box = tuple(range(start, start + sizes.get(at, 1)) for at, start in enumerate(starts))
    return (box, axes) if all(axis.stop <= size for axis, size in zip(box, shape, strict=True)) else None


def behind_view(step: Step, shapes: Sequence[Shape], box: Box) -> Part:
    """For a view or a reshape: the box of its source that a box of it lies in.

    The source's axes are peeled off from the last, like digits. Where stepping through the box could carry into the
    next digit, the two count as one.
    """
    offset, *strides = step.options or (0, *strides_of(step.shape))
    spans, signs = [len(axis) - 1 for axis in box], [-1 if stride < 0 else 1 for stride in strides]
    offset += sum(stride * axis[-(stride < 0)] for stride, axis in zip(strides, box, strict=True))
    strides = [abs(stride) for stride in strides]
    source, start, steps, merged, unit = list[range](), 0, [0] * len(box), 1, 1
    for size in shapes[0][::-1]:
        digits, first = [stride % (size * merged) for stride in strides], offset % (size * merged)
        last = first + sum(digit * span for digit, span in zip(digits, spans, strict=True))
        if last >= size * merged:
            source, merged = [range(size), *source], size * merged
            continue
        source.insert(0, range(first // merged, last // merged + 1))
        start, steps = start + first % merged * unit, [x + y * unit for x, y in zip(steps, digits, strict=True)]
        offset, strides = offset // (size * merged), [stride // (size * merged) for stride in strides]
        unit, merged = math.prod(shape_of(tuple(source))), 1
    start += sum(x * span for x, span, sign in zip(steps, spans, signs, strict=True) if sign < 0)
    shape, steps = shape_of(box), [x * sign for x, sign in zip(steps, signs, strict=True)]
    packed = all(x == y or size == 1 for x, y, size in zip(steps, strides_of(shape), shape, strict=True))
    if packed and not start and math.prod(shape_of(tuple(source))) == math.prod(shape):
        return _part(step._replace(primitive="reshape", options=()), box, [tuple(source)])
    return _part(step._replace(primitive="view", options=(start, *steps)), box, [tuple(source)])


def _part(step: Step, box: Box, operands: Sequence[Box]) -> Part:
    return Part(box, step._replace(shape=shape_of(box)), operands)


def _facing(box: Box, shape: Shape) -> Box:
    """The box of an operand that is broadcast."""
    own = box[len(box) - len(shape) :]
    return tuple(range(1) if size == 1 else axis for axis, size in zip(own, shape, strict=True))


def _overlap(axis: range, start: int, length: int) -> range:
    """The places of a piece, which starts there, that lie in a range."""
    return range(max(axis.start - start, 0), min(axis.stop - start, length))
