"""The one rounding of a saved result that a reference's gradient has no step for.

The gradient of a softmax that weights some values v needs δ = Σⱼ pⱼ (g·vⱼ). A fused kernel takes that as g·o, from the
output o that it saved in 16 bits. That errs by a rounding of each term of g·o, however much those terms cancel.
"""

from dataclasses import replace

from oracles.programs.freedom import input_formats
from oracles.programs.program import Program, Step
from oracles.programs.roles import roles_of
from oracles.programs.uses import uses_of


def with_saved_results(program: Program) -> Program:
    """The program in which each such δ may be off by a rounding of Σⱼ pⱼ ‖g∘vⱼ‖, which bounds ‖g∘o‖."""
    chains = {number: chain for number in range(len(program.steps)) if (chain := _from_a_product(program, number))}
    fmt = min((x for x in input_formats(program) if x.bits > 8), key=lambda x: x.precision, default=None)
    if not (chains and fmt):
        return program
    steps, moved = list[Step](), dict[int, int]()

    def add(like: Step, *args: int, **changed: object) -> int:
        steps.append(like._replace(args=args, **changed))  # type: ignore[arg-type]
        return len(steps) - 1

    for number, step in enumerate(program.steps):
        moved[number] = add(step, *(moved[arg] for arg in step.args))
        if number in chains:
            first, *rest = chains[number]
            product = program.steps[first]
            operands = [(product._replace(shape=program.steps[x].shape, options=()), moved[x]) for x in product.args]
            squares = add(product, *(add(like, x, x, primitive="multiply") for like, x in operands))
            sizes = {first: add(product, squares, primitive="sqrt", options=())}
            for each in rest:
                sizes[each] = add(program.steps[each], *(sizes.get(x, moved[x]) for x in program.steps[each].args))
            moved[number] = add(step, moved[number], sizes[number], primitive="allow", options=(1, fmt.name))
    outputs = {name: tuple(moved[number] for number in formulas) for name, formulas in program.outputs.items()}
    return replace(program, steps=tuple(steps), outputs=outputs)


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
