"""Finding the casts that are the operation itself, so that a kernel may not skip them."""

from dataclasses import replace

from oracles.formats import STORAGE
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program

_MOST_BITS = 8


def with_quantisers(program: Program) -> Program:
    """The program with a `quantise` for each cast to 8 bits or fewer that the reference asks for and goes on to use.

    An output's own last cast stays, since the comparison rounds. So does a rounding that only comes with a call's
    arithmetic, or with a gradient.
    """
    steps, used = list(program.steps), set[int]()
    rounding = (step for step in steps if PRIMITIVES[step.primitive].rounds and not STORAGE[step.fmt].integer)
    computing = {step.origin for step in rounding if "cast" not in step.kinds}
    for number, step in reversed(list(enumerate(steps))):
        consumes = number in used or PRIMITIVES[step.primitive].rounds
        used.update(arg for arg in step.args if consumes or steps[arg].fmt != step.fmt)
        if "narrowing" in step.kinds and STORAGE[step.fmt].bits <= _MOST_BITS and number in used:
            asked = step.origin not in computing and not program.origins[step.origin].call.endswith("_backward")
            steps[number] = step._replace(primitive="quantise") if asked else step
    return replace(program, steps=tuple(steps))
