"""Running a program on enclosures."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

import oracles.programs.rules  # noqa: F401  (it fills the table)
from oracles.arrays import Array
from oracles.contract import Arithmetic, Contract, accumulation, default_accumulator
from oracles.formats import FORMATS, STORAGE, Format
from oracles.programs.enclosure import Enclosure, ceiling
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step
from oracles.programs.rounding import Rounding, lacks
from oracles.programs.rules.integers import wrapped
from oracles.programs.uses import uses_of

_CASTS = ("input", "widen", "narrow", "bitcast")
"""They do no arithmetic, so their own format rounds nothing more."""
_SUMS = ("add", "sum", "cumulative_sum", "matmul", "scatter_add")
_FLOAT32, _FLOAT64 = FORMATS["float32"], FORMATS["float64"]


@np.errstate(all="ignore")
def evaluate(program: Program, inputs: Mapping[str, Array], contract: Contract) -> dict[str, list[Enclosure]]:
    """Each output by each of its formulas."""
    dtype, given, uses = working_dtype(program), input_formats(program), uses_of(program)
    extra = _narrowest_output(program) if contract.extra_roundings else None
    room = float(min(ceiling(dtype(0)) / 4, _FLOAT64.largest))
    held: dict[int, Enclosure] = {}
    for number, step in enumerate(program.steps):
        fmt, primitive, origin = STORAGE[step.fmt], PRIMITIVES[step.primitive], program.origins[step.origin]
        to, within = contract.narrowing(origin.place, origin.call)
        rounding = _rounding(
            contract,
            given,
            within or fmt,
            bool(within),
            room,
            uses.scaled[number],
            uses.exponentials[number],
            uses.weighted[number],
            uses.divisor[number],
        )
        args: list[Any] = [held[arg] for arg in step.args] or [_source(program, step, inputs).astype(dtype)]
        if fmt.integer and primitive.rounds:
            result = wrapped(primitive.rule(_INTEGERS, step, *args), fmt)
        else:
            result = primitive.rule(rounding, step, *args)
        if primitive.rounds and not fmt.integer and step.primitive != "input":
            own = fmt if step.primitive not in _CASTS and contract.intermediates == "reference" else None
            if extra and step.primitive in _SUMS and lacks(extra, rounding.arithmetic.fmt):
                result = rounding.stored_in_parts(result, extra, contract.extra_roundings)
            for narrower in (own, to, None if step.primitive in _SUMS else extra):
                if narrower and lacks(narrower, rounding.arithmetic.fmt):
                    result = rounding.narrowed(result, narrower)
        held[number] = result
        for arg in set(step.args):
            if uses.last[arg] == number:
                del held[arg]
    return {name: [held[number] for number in formulas] for name, formulas in program.outputs.items()}


def working_dtype(program: Program) -> Any:
    """float64 has 29 bits more than float32. Judging float64 takes the platform's long double, with 11 or more."""
    wide = _FLOAT64 in input_formats(program) or any(program.output(name).fmt == "float64" for name in program.outputs)
    return np.longdouble if wide else np.float64


def input_formats(program: Program) -> tuple[Format, ...]:
    """The floating-point formats that decide the accumulator."""
    formats = {STORAGE[step.fmt]: None for step in program.steps if step.primitive == "input"}
    return tuple(fmt for fmt in formats if not fmt.integer) or (_FLOAT32,)


def _source(program: Program, step: Step, inputs: Mapping[str, Array]) -> Array:
    if step.primitive == "arange":
        return np.arange(step.shape[0])
    return np.asarray(inputs[step.options[0]] if step.primitive == "input" else program.constants[step.options[0]])


def _narrowest_output(program: Program) -> Format | None:
    formats = (STORAGE[program.output(name).fmt] for name in program.outputs)
    return min((fmt for fmt in formats if not fmt.integer), key=lambda fmt: fmt.precision, default=None)


class _Exact(Rounding):
    """The arithmetic of integers, which does not round."""

    def rounded(self, x: Enclosure, error: Any, **known: Any) -> Enclosure:
        same = x.finite and np.array_equal(x.low, x.high)
        return Enclosure(x.value, x.low, x.low if same else x.high, x.size, x.nan, x.finite)


_UNUSED = Arithmetic(_FLOAT32, False, False)
_INTEGERS = _Exact(Contract(), _UNUSED, _UNUSED, 0.0, 2.0**53, True, False, False, 0.0)


@lru_cache(maxsize=4096)
def _rounding(
    contract: Contract, given: tuple[Format, ...], fmt: Format, forced: bool, room: float, *uses: Any
) -> Rounding:
    """A step is as precise as the accumulator, or as its own format's accumulator if that is narrower.

    Its range is that of its own format's accumulator, or that of one that the contract names, and at most the `room`
    that the working precision has. With `forced`, `fmt` is itself the accumulator.
    """
    usual = default_accumulator(*given)
    own = fmt if forced else usual if fmt.integer or contract.intermediates == "accumulator" else fmt.accumulator
    named = [FORMATS[contract.accumulate]] if contract.accumulate else []
    narrowest = min([*named, usual, own], key=lambda each: each.precision)
    sums = accumulation(replace(contract, accumulate=narrowest.name), *given)
    steps = Arithmetic(narrowest, contract.rounding == "any", contract.flushes)
    operands = [*given, *[FORMATS[name] for name in [contract.inputs] if name]]
    least = max((each.least_normal for each in operands if each.precision < narrowest.precision), default=0.0)
    return Rounding(contract, steps, sums, least, min(room, *(each.largest for each in (*named, own))), *uses)
