"""What a step's neighbours in a program mean for its noise."""

from collections.abc import Iterator
from dataclasses import dataclass

from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.programs.freedom import coarsest_input, freedoms_of
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step, cached_by_form
from oracles.programs.uses import uses_of

_DEEP, _LONG_SUM = 96, 32


@dataclass
class Role:
    terms: tuple[int, ...]
    """For each operand, the terms of the sum that it is, which a kernel may still mix with others. Or else 1."""
    countable: bool
    """Whether it comes from integers and lone numbers alone, or leads to a decision. It may then have to be exact."""
    last: Format | None = None
    """The format of the outputs that it is only moved into. The comparison allows for that rounding itself."""
    sized: bool = False
    """Whether the sizes of its terms reach an output, and so that output's condition number."""
    factor: bool = False
    """Whether it is multiplied as it is. Otherwise a huge negative number is only a mask."""
    summed: bool = False
    """Whether it is a term of a sum as it is, as a softmax's exponential is."""
    backward: bool = False
    of_product: bool = False
    """Whether its first operand is a matrix product, but for moves and factors."""
    saved: bool = False
    """Whether a gradient takes it from the forward pass."""
    averaged: bool = True
    """Whether it is only a factor of long sums of products, one term to each, so that its errors mix with others'."""


@cached_by_form
def roles_of(program: Program) -> list[Role]:
    steps, roles, terms = program.steps, list[Role](), list[int]()
    products = set[int]()
    for number, step in enumerate(steps):
        counts = tuple(terms[arg] if steps[arg].size >= step.size else 1 for arg in step.args)
        passes = PRIMITIVES[step.primitive].effect == "passes" or step.kinds & {"factor", "carries"}
        count = steps[step.args[0]].shape[-1] if {"sum", "reduction"} <= step.kinds else max(counts, default=1)
        count = max(count, 2) if "product" in step.kinds else count  # even one product may be added to a bias
        terms.append(count if passes or "sum" in step.kinds else 1)
        whole = STORAGE[step.fmt].integer or ("constant" in step.kinds and not step.shape)
        roles.append(Role(counts, all(roles[arg].countable for arg in step.args) if step.args else whole))
        roles[-1].of_product = not products.isdisjoint(step.args[:1])
        if "product" in step.kinds or (step.kinds & {"factor", "carries"} and not products.isdisjoint(step.args)):
            products.add(number)
    used, deciding = set[int](), set[int]()
    for formulas in program.outputs.values():
        roles[formulas[0]].sized = True
        for number in formulas:
            roles[number].last, roles[number].averaged = STORAGE[steps[number].fmt], False
    for number, step in reversed(list(enumerate(steps))):
        role = roles[number]
        role.last = None if number in used else role.last
        role.backward = _is_backward(program, step)
        role.countable |= number in deciding
        if PRIMITIVES[step.primitive].effect == "decides" or (number in deciding and "reduction" not in step.kinds):
            deciding.update(step.args)
        for place, arg in enumerate(step.args):
            if role.last and _only_moves(step):
                roles[arg].last = role.last
            else:
                used.add(arg)
            linear = step.kinds & {"carries", "addition", "factor"} and not (place and "division" in step.kinds)
            roles[arg].sized |= role.sized and bool(linear) and not STORAGE[steps[arg].fmt].integer
            roles[arg].factor |= bool(step.kinds & {"factor", "product"} or (role.factor and "carries" in step.kinds))
            roles[arg].summed |= "sum" in step.kinds or (role.summed and "carries" in step.kinds)
            long = "product" in step.kinds and steps[step.args[0]].shape[-1] >= _LONG_SUM
            roles[arg].averaged &= long or (role.averaged and bool(linear) and steps[arg].size >= step.size)
            roles[arg].saved |= role.backward and not _is_backward(program, steps[arg])
    return roles


@cached_by_form
def rounded_again(program: Program, outer: bool) -> dict[int, Format]:
    """The steps that get one more rounding, each with its format. They are the inputs.

    For the `outer` limit they are also the outputs, what a gradient takes from the forward pass or adds up, and the
    operands of products and exponentials, which kernels often hold in the inputs' format. It leaves formats of 8 bits
    or fewer exact, as it does integers, since a rounding to those would hide an error of several percent.
    """
    steps, formats = program.steps, dict[int, Format | None]()
    if outer:
        held = [arg for step in steps if step.kinds & {"product", "exponential"} for arg in step.args]
        held += [*(number for number, role in enumerate(roles_of(program)) if role.saved), *_gradient_sums(program)]
        for number in held:
            while steps[number].kinds & {"move", "widening"} and len(steps[number].args) == 1:
                number = steps[number].args[0]
            if steps[number].args and not STORAGE[steps[number].fmt].integer:
                formats[number] = coarsest_input(program)
    last = {number for formulas in program.outputs.values() for number in formulas if outer}
    exact = _under_whole_logarithms(program) if outer else ()
    for number, step in enumerate(steps):
        if number in last or "input" in step.kinds or ("constant" in step.kinds and step.shape):
            fmt = STORAGE[step.fmt]
            formats[number] = (
                None if fmt.integer or (outer and fmt.bits <= 8) or number in exact else formats.get(number, fmt)
            )
    return {number: fmt for number, fmt in formats.items() if fmt}


def _under_whole_logarithms(program: Program) -> set[int]:
    """The steps whose own exponents are read, as by floor(log2(x)). A rounding there would excuse a factor of 2."""
    found, counted = set[int](), uses_of(program).counted
    for number, step in reversed(list(enumerate(program.steps))):
        picks = PRIMITIVES[step.primitive].effect == "passes" and not step.kinds & {"sum", "addition"}
        if (number in found and picks) or ("whole at powers of two" in step.kinds and counted[number]):
            found.update(step.args)
    return found


def _gradient_sums(program: Program) -> Iterator[int]:
    """The sums of a backward pass, but for those of the incoming gradient alone.

    A loss's is exactly 1, and its rounding would hide a probability that was rounded before 1 was taken from it.
    """
    sources: list[set[int]] = []
    for number, step in enumerate(program.steps):
        own = {number} if "input" in step.kinds and not STORAGE[step.fmt].integer else set()
        sources.append(own.union(*(sources[arg] for arg in step.args)))
        if len(sources[-1]) > 1 and {"sum", "reduction"} <= step.kinds and _is_backward(program, step):
            yield number


@cached_by_form
def is_deep(program: Program, contract: Contract) -> bool:
    """Whether each output has one formula, and lies at the end of a long chain of products that are stored narrowly.

    Their roundings are then most of its error, and no few of them matter much.
    """
    depths: list[int] = []
    for step, freedom in zip(program.steps, freedoms_of(program, contract), strict=True):
        stored = any(
            fmt.bits == 16 for fmt in (*freedom.narrowings, *[STORAGE[step.fmt]] * ("narrowing" in step.kinds))
        )
        depths.append(max((depths[arg] for arg in step.args), default=0) + stored)
    products = sum("product" in step.kinds for step in program.steps)
    shortest = min(depths[first] * (not others) for first, *others in program.outputs.values())
    return contract.rounding == "nearest" and min(shortest, 4 * products) >= _DEEP


def _only_moves(step: Step) -> bool:
    return bool(step.kinds & {"move", "lookup"})


def _is_backward(program: Program, step: Step) -> bool:
    return program.origins[step.origin].call.endswith("_backward")
