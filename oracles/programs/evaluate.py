"""Running a program on enclosures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.contract import Arithmetic, Contract
from oracles.formats import FORMATS, STORAGE
from oracles.programs.enclosure import Enclosure
from oracles.programs.freedom import Freedom, freedoms_of, working_dtype
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.primitives.integers import wrapped
from oracles.programs.program import Program, Step
from oracles.programs.rounding import Rounding
from oracles.programs.uses import uses_of
from oracles.programs.words import MOST_EXACT, enclosed, stored_words


@np.errstate(all="ignore")
def evaluate(program: Program, inputs: Mapping[str, Array], contract: Contract) -> dict[str, list[Enclosure]]:
    """Run a program on enclosures. Returns each output's enclosure by each of its formulas."""
    dtype, last = working_dtype(program), uses_of(program).last
    held, words = dict[int, Enclosure](), dict[int, Array | None]()
    for number, (step, freedom) in enumerate(zip(program.steps, freedoms_of(program, contract), strict=True)):
        args: list[Any] = [held[arg] for arg in step.args] or [_source_of(program, step, inputs, dtype)]
        result = apply(freedom, step, args)
        if STORAGE[step.fmt].integer and step.args:
            result, words[number] = enclosed(step, result, args, [words.get(arg) for arg in step.args])
        elif STORAGE[step.fmt].integer:
            words[number] = stored_words(np.asarray(program.source(step, inputs)))
        for fmt in freedom.narrowings:
            result = freedom.rounding.narrowed(result, fmt)
        held[number] = result
        for arg in set(step.args):
            if last[arg] == number:
                del held[arg]
                words.pop(arg, None)
    return {name: [held[number] for number in formulas] for name, formulas in program.outputs.items()}


def losing_low_bits(program: Program, inputs: Mapping[str, Array]) -> Step | None:
    """The first step that knows its integers of 2⁵³ or more only roughly, although it could know its operands."""
    numbers = [number for number, step in enumerate(program.steps) if STORAGE[step.fmt].integer]
    found = [
        x
        for (x,) in evaluate(replace(program, outputs={str(at): (at,) for at in numbers}), inputs, Contract()).values()
    ]
    wide = {number for number, x in zip(numbers, found, strict=True) if np.any(np.abs(x.value) >= MOST_EXACT)}
    void = {number for number, x in zip(numbers, found, strict=True) if not x.finite}
    for number in numbers:
        step = program.steps[number]
        keeps = "move" in step.kinds or PRIMITIVES[step.primitive].in_integers or not step.args
        if not keeps and not wide.isdisjoint((number, *step.args)) and void.isdisjoint(step.args):
            return step
    return None


def apply(freedom: Freedom, step: Step, args: Sequence[Any]) -> Enclosure:
    """The result of one step, before it is stored in any narrower format."""
    fmt, primitive, rounding = STORAGE[step.fmt], PRIMITIVES[step.primitive], freedom.rounding
    if fmt.integer and primitive.rounds and step.args:
        return wrapped(primitive.rule(_INTEGERS, step, *args), fmt)
    result = primitive.rule(rounding, step, *args)
    if freedom.in_parts:
        return rounding.stored_in_parts(result, freedom.in_parts, rounding.contract.extra_roundings)
    return result


def _source_of(program: Program, step: Step, inputs: Mapping[str, Array], dtype: Any) -> Array:
    """The values of a step that has no operands, in the working precision, with every NaN quiet.

    The rules rely on `fmin` and `fmax` to skip a NaN, and C libraries let a signalling one through.
    """
    values = np.array(program.source(step, inputs), dtype)
    values *= 1
    return values


class _Exact(Rounding):
    """The arithmetic of integers, which does not round."""

    def rounded(self, x: Enclosure, error: Any, **known: Any) -> Enclosure:
        same = x.finite and np.array_equal(x.low, x.high)
        return Enclosure(x.value, x.low, x.low if same else x.high, x.size, x.nan, x.finite)


_UNUSED = Arithmetic(FORMATS["float32"], False, False)
_INTEGERS = _Exact(Contract(), _UNUSED, _UNUSED, 0.0, 2.0**53, True, False, False, 0.0)
