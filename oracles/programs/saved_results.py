"""The roundings of a fused attention's saved results, for which a reference's gradient has no step.

The gradient of a softmax that weights some values v needs δ = Σⱼ pⱼ (g·vⱼ). A fused kernel takes that as g·o, from the
output o that it saved in 16 bits. That errs by a rounding of each term of g·o, however much those terms cancel.
It also rebuilds each weight as exp(s − L) from a saved logsumexp L, whose rounding no division then cancels.
"""

from oracles.contract import default_accumulator
from oracles.programs.freedom import coarsest_input, input_formats
from oracles.programs.primitive import Kind
from oracles.programs.program import Program
from oracles.programs.rewriting import Rewriting
from oracles.programs.roles import roles_of
from oracles.programs.uses import uses_of

_ROUNDINGS_OF_LOGSUMEXP = 4
"""Its scaling, its sum with the logarithm, and a change of base either way."""


def with_saved_results(program: Program) -> Program:
    """The program in which each such δ may be off by a rounding of Σⱼ pⱼ ‖g∘vⱼ‖, which bounds ‖g∘o‖.

    Each of its weights may be off by a few of the accumulator's roundings of p·s.
    """
    chains = {number: chain for number in range(len(program.steps)) if (chain := _from_a_product(program, number))}
    if not (chains and (fmt := coarsest_input(program))):
        return program
    new, wide = Rewriting(program), default_accumulator(*input_formats(program)).name
    add, moved = new.add, new.moved
    for number in range(len(program.steps)):
        new.copy(number)
        if (scores := _scores(program, number)) is not None:
            size = new.after(number, "multiply", (), moved[scores])
            moved[number] = new.after(number, "allow", (_ROUNDINGS_OF_LOGSUMEXP, wide), size)
        if number in chains:
            first, *rest = chains[number]
            product = program.steps[first]
            operands = [(product._replace(shape=program.steps[x].shape, options=()), moved[x]) for x in product.args]
            squares = add(product, *(add(like, x, x, primitive="multiply") for like, x in operands))
            sizes = {first: add(product, squares, primitive="sqrt", options=())}
            for each in rest:
                sizes[each] = add(program.steps[each], *(sizes.get(x, moved[x]) for x in program.steps[each].args))
            moved[number] = new.after(number, "allow", (1, fmt.name), sizes[number])
    return new.program()


def _scores(program: Program, number: int) -> int | None:
    """The step of a softmax's scores, if this one gives its weights."""
    kinds: tuple[Kind, ...] = ("division", "exponential", "addition")
    shape = program.steps[number].shape
    for kind in kinds:
        if kind not in program.steps[number].kinds:
            return None
        number = program.steps[number].args[0]
    return number if program.steps[number].shape == shape else None


def _from_a_product(program: Program, number: int) -> list[int]:
    """The steps from a matrix product to this one, if this is such a δ."""
    steps, roles, uses = program.steps, roles_of(program), uses_of(program)

    def back(start: int) -> list[int]:
        kinds, args = steps[start].kinds, steps[start].args
        if not roles[start].backward or "product" in kinds:
            return [start] * roles[start].backward
        linear = args[: 1 if "division" in kinds else 2] if kinds & {"carries", "factor"} else ()
        return next(([*chain, start] for arg in linear if (chain := back(arg))), [])

    adds_up = {"sum", "reduction"} <= steps[number].kinds and (uses.weighted[number] or uses.exponentials[number])
    return [*chain, number] if adds_up and (chain := back(steps[number].args[0])) else []
