"""Cutting a program down to what a box of one output needs, so that a large one can be judged a part at a time."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from oracles.programs.program import Program, Step

Box: TypeAlias = tuple[range, ...]
"""Some places along each axis."""
Shape: TypeAlias = tuple[int, ...]

_REDUCTIONS = ("sum", "max", "argmax")
_ALONG_LINES = ("cumulative_sum", "cumulative_product", "cumulative_max", "sort", "argsort")
_WHOLE = ("overwrite", "scatter", "scatter_add", "scatter_max")
_WORTH_HALVING = 0.8
"""Halving a tile must leave no more than this share of its work."""


@dataclass(frozen=True)
class Slice:
    program: Program
    """Its other outputs and its unneeded inputs are empty. They stay because their formats are part of the contract."""
    inputs: dict[str, Box]


def whole(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> Shape:
    return tuple(map(len, box))


def index_of(box: Box) -> tuple[slice, ...]:
    return tuple(slice(axis.start, axis.stop) for axis in box)


def sliced(program: Program, output: str, box: Box) -> Slice:
    """The program of just these elements of one output, and the part of each input that it takes."""
    held, steps, constants, inputs = _needed(program.steps, program.outputs[output], box), list[Step](), [], {}
    numbers: dict[tuple[int, Box], int] = {}

    def added(step: Step) -> int:
        steps.append(step)
        return len(steps) - 1

    def part(number: int, wanted: Box) -> int:
        if (number, wanted) not in numbers:
            strides, source = strides_of(shape_of(own := held[number])), numbers[number, held[number]]
            offset = sum((x.start - y.start) * stride for x, y, stride in zip(wanted, own, strides, strict=True))
            view = Step("view", (source,), shape_of(wanted), steps[source].fmt, (offset, *strides))
            numbers[number, wanted] = added(view._replace(origin=steps[source].origin))
        return numbers[number, wanted]

    for number, step in enumerate(program.steps):
        own = held.get(number, (range(0),) if step.primitive == "input" else None)
        if own is None:
            continue
        args = tuple(part(arg, wanted) for arg, wanted in _demands(program.steps, step, own))
        new = step._replace(args=args, shape=shape_of(own))
        if step.primitive == "input" and number in held:
            inputs[step.options[0]] = own
        elif step.primitive == "constant":
            constants.append(np.asarray(program.constants[step.options[0]][index_of(own)]))
            new = new._replace(options=(len(constants) - 1,))
        elif step.primitive in ("view", "reshape"):
            source, options = _behind_view(program.steps[step.args[0]].shape, step, own)
            plain = math.prod(shape_of(source)) == math.prod(new.shape) and _in_order(new.shape, options)
            new = new._replace(primitive="reshape" if plain else "view", options=() if plain else options)
        numbers[number, own] = added(new)
    outputs = {}
    for name, formulas in program.outputs.items():
        if name == output:
            outputs[name] = tuple(part(number, box) for number in formulas)
        else:
            constants.append(np.zeros(0))
            outputs[name] = (added(Step("constant", (), (0,), program.output(name).fmt, (len(constants) - 1,))),)
    return Slice(replace(program, steps=tuple(steps), outputs=outputs, constants=tuple(constants)), inputs)


def tile_shape(program: Program, output: str, most: int, uncut: Collection[int] = ()) -> Shape:
    """Halve the output until no step has `most` elements, as long as that spares work. `uncut` axes stay whole."""
    return _tile_shape(program.steps, program.outputs[output], most, tuple(uncut))


@lru_cache(maxsize=32)
def _tile_shape(steps: tuple[Step, ...], formulas: tuple[int, ...], most: int, uncut: tuple[int, ...]) -> Shape:
    def sizes(shape: Shape) -> list[int]:
        return [math.prod(shape_of(box)) for box in _needed(steps, formulas, whole(shape)).values()]

    shape = steps[formulas[0]].shape
    current = sizes(shape)
    while max(current) > most:
        axes = (at for at, size in enumerate(shape) if size > 1 and at not in uncut)
        halves = [(*shape[:at], -(-shape[at] // 2), *shape[at + 1 :]) for at in axes]
        # Steps that are already small do not count, or a row's few statistics would decide against cutting rows.
        tried = [(sum(x for x in each if x > most // 16), each, half) for half in halves for each in [sizes(half)]]
        best = min(tried, key=lambda each: each[0], default=None)
        if not best or best[0] > _WORTH_HALVING * sum(x for x in current if x > most // 16):
            break
        _, current, shape = best
    return shape


def tiles(box: Box, shape: Shape) -> Iterator[Box]:
    """Boxes of at most this shape that cover a box."""
    runs = ([axis[at : at + size] for at in range(0, len(axis), size)] for axis, size in zip(box, shape, strict=True))
    return itertools.product(*runs)


def strides_of(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[at + 1 :]) for at in range(len(shape))]


def _needed(steps: Sequence[Step], formulas: Sequence[int], box: Box) -> dict[int, Box]:
    """For each step that these elements depend on: the least box of it that serves all who take it."""
    held = dict.fromkeys(formulas, box)
    for number in range(max(held), -1, -1):
        if number not in held:
            continue
        step = steps[number]
        if step.primitive in _WHOLE or step.primitive == "arange" or not math.prod(shape_of(held[number])):
            held[number] = whole(step.shape)
        elif step.primitive in _ALONG_LINES:
            held[number] = (*held[number][:-1], range(step.shape[-1]))
        for arg, wanted in _demands(steps, step, held[number]):
            pairs = zip(wanted, held.get(arg, wanted), strict=True)
            held[arg] = tuple(range(min(x.start, y.start), max(x.stop, y.stop)) for x, y in pairs)
    return held


def _demands(steps: Sequence[Step], step: Step, box: Box) -> list[tuple[int, Box]]:
    """The operands that a box of a step depends on, and which box of each."""
    shapes, name = [steps[arg].shape for arg in step.args], step.primitive
    if not step.args:
        return []
    if name in ("view", "reshape"):
        boxes = [_behind_view(shapes[0], step, box)[0]]
    elif name in _WHOLE or box == whole(step.shape):
        boxes = list(map(whole, shapes))
    elif name in _REDUCTIONS:
        boxes = [(*box, range(shapes[0][-1]))]
    elif name == "matmul":
        (a, b), inner = (_facing(box[:-2], shape[:-2]) for shape in shapes), range(shapes[0][-1])
        boxes = [(*a, box[-2], inner), (*b, inner, box[-1])]
    elif name == "gather":
        indexed = len(shapes) - 1
        rank = len(box) - len(shapes[0]) + indexed
        boxes = [(*whole(shapes[0][:indexed]), *box[rank:]), *(_facing(box[:rank], x) for x in shapes[1:])]
    elif name == "concatenate":
        (at,), found = step.options, []
        starts = itertools.accumulate((shape[at] for shape in shapes), initial=0)
        for arg, shape, start in zip(step.args, shapes, starts, strict=False):
            if own := range(max(box[at].start - start, 0), min(box[at].stop - start, shape[at])):
                found.append((arg, (*box[:at], own, *box[at + 1 :])))
        return found
    else:
        boxes = [_facing(box, shape) for shape in shapes]
    return list(zip(step.args, boxes, strict=True))


def _facing(box: Box, shape: Shape) -> Box:
    """The box of an operand that is broadcast."""
    own = box[len(box) - len(shape) :]
    return tuple(range(1) if size == 1 else axis for axis, size in zip(own, shape, strict=True))


def _behind_view(shape: Shape, step: Step, box: Box) -> tuple[Box, Shape]:
    """The box of its source that a box of a view lies in, and the view's offset and strides there.

    The source's axes are peeled off from the last, like digits. Where stepping through the box could carry into the
    next digit, the two count as one.
    """
    offset, *strides = step.options if step.primitive == "view" else (0, *strides_of(step.shape))
    if not math.prod(shape_of(box)):
        return whole(shape), (offset, *strides)
    spans, signs = [len(axis) - 1 for axis in box], [-1 if stride < 0 else 1 for stride in strides]
    offset += sum(stride * axis[-(stride < 0)] for stride, axis in zip(strides, box, strict=True))
    strides = [abs(stride) for stride in strides]
    source, start, steps, merged, unit = list[range](), 0, [0] * len(box), 1, 1
    for size in shape[::-1]:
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
    return tuple(source), (start, *(x * sign for x, sign in zip(steps, signs, strict=True)))


def _in_order(shape: Shape, options: Shape) -> bool:
    offset, *strides = options
    return not offset and all(x == y or size == 1 for x, y, size in zip(strides, strides_of(shape), shape, strict=True))
