"""The roundings of a recurrence that erases a part of its state, as the delta rule does.

Step by step, S ← S − k·β·(kᵀS) erases the rounding errors in S along with S itself. A chunked kernel works out what to
erase from rounded copies, and subtracts that once, so those errors stay however little of S is left.
"""

from oracles.programs.freedom import coarsest_input
from oracles.programs.program import Program, cached_by_form
from oracles.programs.rewriting import Rewriting

_LONGEST_PATH = 14
_LINEAR = {"carries", "factor", "addition", "sum", "product"}


def erasing_from_copies(program: Program) -> Program | None:
    """The program in which what is erased comes from a rounded copy of the true state. None if it erases nothing."""
    if not ((fmt := coarsest_input(program)) and fmt.bits == 16 and (readers := _readers(program))):
        return None
    new = Rewriting(program)
    for number, step in enumerate(program.steps):
        copied = (
            new.after(arg, "rounded again", (fmt.name,)) if (number, arg) in readers else new.moved[arg]
            for arg in step.args
        )
        new.copy(number, *copied)
    return new.program()


@cached_by_form
def _readers(program: Program) -> set[tuple[int, int]]:
    """Each step that takes a state on the way to what is added to that state, and the step of the state."""
    steps, varies = program.steps, list[bool]()
    for step in steps:
        varies.append("input" in step.kinds or any(varies[arg] for arg in step.args))

    def back(number: int, state: int, left: int, factors: int, summed: bool) -> set[tuple[int, int]]:
        if number <= state or not (left and (step := steps[number]).kinds & _LINEAR):
            return set()
        factors += bool(step.kinds & {"factor", "product"}) and all(varies[arg] for arg in step.args)
        summed |= bool(step.kinds & {"sum", "product"})
        own = {(number, state)} if state in step.args and summed and factors > 1 else set()
        return own.union(*(back(arg, state, left - 1, factors, summed) for arg in step.args))

    sums = (sorted(step.args) for step in steps if "addition" in step.kinds)
    return set().union(*(back(change, state, _LONGEST_PATH, 0, False) for state, change in sums))
