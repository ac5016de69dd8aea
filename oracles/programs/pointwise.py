"""Programs that work element by element, which can therefore be run on any number of elements."""

import math
from dataclasses import replace

import numpy as np

from oracles.arrays import Ints
from oracles.programs.program import Program, Step


def is_pointwise(program: Program) -> bool:
    """Whether each output is one function of the inputs' elements at the same flat place, and of nothing else.

    The inputs must have more than one element, so that a step of one element is known to be a constant.
    """
    sizes = {step.size for step in program.inputs.values()}
    if len(sizes) != 1 or (count := sizes.pop()) < 2:
        return False
    # For each step, the place in the inputs that each of its elements comes from. None if all its elements are equal.
    places: list[Ints | None] = []
    in_order = np.arange(count)
    for step in program.steps:
        sources = [x for x in (places[arg] for arg in step.args) if x is not None]
        if "input" in step.kinds:
            sources = [in_order.reshape(step.shape)]
        elif not step.kinds & {"pointwise", "view", "constant"}:
            return False
        if math.prod(step.shape) not in ((count,) if sources else (1, count) if step.args else (1,)):
            return False
        if any(not np.array_equal(x.ravel(), sources[0].ravel()) for x in sources[1:]):
            return False
        places.append(_moved(step, sources[0]) if sources else None)
    outputs = [number for formulas in program.outputs.values() for number in formulas]
    return all(
        math.prod(program.steps[x].shape) == count if (own := places[x]) is None else (own.ravel() == in_order).all()
        for x in outputs
    )


def _moved(step: Step, places: Ints) -> Ints:
    if "view" not in step.kinds or "reshape" in step.kinds:
        return places.reshape(step.shape)
    offset, *strides = step.options
    return places.ravel()[offset + sum(map(np.multiply, np.indices(step.shape, sparse=True), strides))]


def at_length(program: Program, length: int) -> Program:
    """A pointwise program for vectors of this length."""
    steps = []
    for step in program.steps:
        if math.prod(step.shape) == 1:
            step = step._replace(shape=(1,) * bool(step.shape))
        else:
            step = step._replace(shape=(length,))
        if "view" in step.kinds:
            repeats = math.prod(program.steps[step.args[0]].shape) == 1 and step.shape == (length,)
            step = step._replace(primitive="view" if repeats else "reshape", options=(0, 0) * repeats)
        steps.append(step)
    constants = tuple(np.ravel(x) if x.ndim else x for x in program.constants)
    return replace(program, steps=tuple(steps), constants=constants)
