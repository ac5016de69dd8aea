"""What a step's neighbours in a program mean for its rule."""

import math
from dataclasses import dataclass

from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step, cached_by_form


@dataclass(frozen=True)
class Uses:
    """One entry for each step. The fields are those of `Rounding`."""

    scaled: list[bool]
    exponentials: list[bool]
    weighted: list[bool]
    divisor: list[float]
    counted: list[bool]
    last: list[int]
    """The last step that takes it, after which it can be forgotten."""


@cached_by_form
def uses_of(program: Program) -> Uses:
    steps, count = program.steps, len(program.steps)
    uses = Uses([False] * count, [False] * count, [False] * count, [0.0] * count, [False] * count, list(range(count)))
    exponential, weight = [False] * count, [False] * count
    for number, step in enumerate(steps):
        operands = step.args[:1] if "division" in step.kinds else step.args
        uses.exponentials[number] = any(exponential[arg] for arg in operands)
        carries = bool(step.kinds & {"carries", "factor"})
        exponential[number] = "exponential" in step.kinds or (carries and uses.exponentials[number])
        uses.weighted[number] = any(weight[arg] for arg in operands)
        weight[number] = carries and (uses.weighted[number] or ("division" in step.kinds and exponential[number]))
        for arg in step.args:
            uses.last[arg] = number
    for number, step in reversed(list(enumerate(steps))):
        effect = PRIMITIVES[step.primitive].effect
        divisor = uses.divisor[number] if "carries" in step.kinds else _divisor(program, step)
        for arg in step.args:
            uses.scaled[arg] |= effect == "scales" or (effect == "passes" and uses.scaled[number])
            uses.counted[arg] |= "staircase" in step.kinds or (effect == "passes" and uses.counted[number])
            uses.divisor[arg] = divisor or uses.divisor[arg]
    for number in (number for formulas in program.outputs.values() for number in formulas):
        uses.last[number] = count
    return uses


def _divisor(program: Program, step: Step) -> float:
    for arg in step.args[::-1] if "factor" in step.kinds else ():
        other = program.steps[arg]
        if "constant" in other.kinds and not other.shape:
            number = abs(float(program.constants[other.options[0]]))
            return number if "division" in step.kinds else 1 / number if number else math.inf
    return 0.0
