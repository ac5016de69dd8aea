"""Running a program for its true values alone, at a fraction of the cost of its enclosures."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import Freedom, apply, freedoms_of, source_of, working_dtype
from oracles.programs.program import Program, Step
from oracles.programs.rules.functions import FUNCTIONS

ARITHMETIC: dict[str, Any] = {
    "add": operator.add,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "matmul": operator.matmul,
    "sum": lambda x: x.sum(axis=-1),
    "cumulative_sum": lambda x: x.cumsum(axis=-1),
    "narrow": lambda x: x,
    "allow": lambda x, size: x,
    **FUNCTIONS,
}
"""The primitives whose rules are costly. The value of any other is taken from its rule."""


def is_arithmetic(step: Step) -> bool:
    return step.primitive in ARITHMETIC and not STORAGE[step.fmt].integer


def value_of(freedom: Freedom, step: Step, args: Sequence[Array]) -> Array:
    """Compute the true value of a step that has operands."""
    if is_arithmetic(step):
        return np.asarray(ARITHMETIC[step.primitive](*args))
    return apply(freedom, step, [Enclosure.exactly(x) for x in args]).value


@np.errstate(all="ignore")
def true_values(program: Program, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Compute each output by its first formula. Steps that those do not need are left out."""
    held, dtype, freedoms = dict[int, Array](), working_dtype(program), freedoms_of(program, Contract())
    last = {formulas[0]: len(program.steps) for formulas in program.outputs.values()}
    for number in range(len(program.steps))[::-1]:
        for arg in program.steps[number].args if number in last else ():
            last.setdefault(arg, number)
    for number in sorted(last):
        step = program.steps[number]
        args = [held[arg] for arg in step.args]
        held[number] = value_of(freedoms[number], step, args) if args else source_of(program, step, inputs, dtype)
        for arg in (arg for arg in set(step.args) if last[arg] == number):
            del held[arg]
    return {name: held[formulas[0]] for name, formulas in program.outputs.items()}
