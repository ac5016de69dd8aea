"""Cutting a program down to what a box of one output needs."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oracles.arrays import Array
from oracles.programs import needs
from oracles.programs.needs import Box, Part, Shape, index_of, shape_of, strides_of, whole
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step, cached_by_form

_WORTH_HALVING = 0.8
"""Halving a patch must leave no more than this share of its work."""
_LEAST_LINE = 16


@dataclass(frozen=True)
class Slice:
    program: Program
    """Its other outputs and its unneeded inputs are empty. They stay because their formats are part of the contract."""
    inputs: dict[str, Array]
    results: dict[str, Array]


def parts_for(
    steps: Sequence[Step],
    targets: Sequence[int],
    box: Box,
    stops: Callable[[int, Box], bool] | None = None,
    terms: range | None = None,
) -> dict[int, Part]:
    """For each step that a box of the targets depends on, from the last: the least part that serves all who take it.

    The walk goes no further than a step that it `stops` at. With `terms`, the target combines only those.
    """
    wanted, waiting, parts = dict.fromkeys(targets, box), sorted(-number for number in set(targets)), {}
    while waiting:
        step, own = steps[number := -heapq.heappop(waiting)], wanted[number]
        shapes = [steps[arg].shape for arg in step.args]
        is_part = "view" in step.kinds and "reshape" not in step.kinds  # as one expert's weights are, of all
        if stops and stops(number, own):
            parts[number] = Part(own, step._replace(args=(), shape=shape_of(own)), ())
        elif terms and number == targets[0]:
            parts[number] = PRIMITIVES[step.primitive].needs(step, shapes, own, terms)
        elif (shape_of(own) == step.shape and not is_part) or not all(own) or not all(map(math.prod, shapes)):
            parts[number] = needs.everything(step, shapes, own)
        else:
            parts[number] = PRIMITIVES[step.primitive].needs(step, shapes, own)
        for arg, more in zip(parts[number].step.args, parts[number].operands, strict=True):
            if arg not in wanted:
                wanted[arg] = more
                heapq.heappush(waiting, -arg)
            elif more != wanted[arg]:
                pairs = zip(more, wanted[arg], strict=True)
                wanted[arg] = tuple(range(min(x.start, y.start), max(x.stop, y.stop)) for x, y in pairs)
    return parts


def sliced(program: Program, inputs: Mapping[str, Array], results: Mapping[str, Array], output: str, box: Box) -> Slice:
    """The program of just these elements of one output, with its part of the inputs and of the results."""
    parts, steps, constants = parts_for(program.steps, program.outputs[output], box), list[Step](), list[Array]()
    arrays, numbers = dict[str, Array](), dict[tuple[int, Box], int]()

    def added(step: Step) -> int:
        steps.append(step)
        return len(steps) - 1

    def taken(number: int, wanted: Box) -> int:
        if (number, wanted) not in numbers:
            strides, source = strides_of(shape_of(own := parts[number].box)), numbers[number, own]
            offset = sum((x.start - y.start) * stride for x, y, stride in zip(wanted, own, strides, strict=True))
            view = Step("view", (source,), shape_of(wanted), steps[source].fmt, (offset, *strides))
            numbers[number, wanted] = added(view._replace(origin=steps[source].origin))
        return numbers[number, wanted]

    for number, (own, step, operands) in reversed(parts.items()):
        step = step._replace(args=tuple(map(taken, step.args, operands)))
        if "input" in step.kinds:
            arrays[step.options[0]] = box_of(inputs[step.options[0]], own)
        elif "constant" in step.kinds:
            constants.append(box_of(program.constants[step.options[0]], own))
            step = step._replace(options=(len(constants) - 1,))
        numbers[number, own] = added(step)
    for name, step in program.inputs.items():
        if name not in arrays:
            arrays[name] = np.zeros(0, inputs[name].dtype)
            added(step._replace(shape=(0,)))
    outputs, constants = {}, [*constants, np.zeros(0)]
    for name, formulas in program.outputs.items():
        empty = Step("constant", (), (0,), program.output(name).fmt, (len(constants) - 1,))
        outputs[name] = tuple(taken(number, box) for number in formulas) if name == output else (added(empty),)
    own_results = {name: box_of(x, box) if name == output else np.zeros(0, x.dtype) for name, x in results.items()}
    return Slice(replace(program, steps=tuple(steps), outputs=outputs, constants=tuple(constants)), arrays, own_results)


def box_of(array: Array, box: Box) -> Array:
    return array[index_of(box)] if box else array


@cached_by_form
def patch_shape(program: Program, output: str, most: int, uncut: tuple[int, ...], neighbours: bool) -> Shape:
    """Halve an output until it takes no more than `most` numbers to compute, as long as that spares work.

    `uncut` axes stay whole, and with `neighbours` the last keeps a few.
    """

    def work(shape: Shape) -> int:
        parts = parts_for(program.steps, program.outputs[output], whole(shape)).values()
        return sum(part.step.size for part in parts if "reshape" not in part.step.kinds)

    current = work(shape := program.output(output).shape)
    while current > most:
        axes = (
            at for at, size in enumerate(shape) if size > (_LEAST_LINE if neighbours and at == len(shape) - 1 else 1)
        )
        halves = [halved(shape, at) for at in axes if at not in uncut]
        best = min(((work(half), half) for half in halves), default=None)
        if not best or best[0] > _WORTH_HALVING * current:
            break
        current, shape = best
    return shape


def halved(shape: Shape, axis: int) -> Shape:
    return (*shape[:axis], -(-shape[axis] // 2), *shape[axis + 1 :])


def patch_at(place: Sequence[int], patch: Shape, shape: Shape) -> Box:
    """The patch that holds an element."""
    axes = zip(place, patch, shape, strict=True)
    return tuple(range(start := min(at - at % side, size - side), start + side) for at, side, size in axes)
