"""Running a program on enclosures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

import oracles.programs.rules  # noqa: F401  (it fills the table)
from oracles import libraries
from oracles.arrays import Array
from oracles.contract import PIECES_EXCESS, Arithmetic, Contract, accumulation, default_accumulator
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


@dataclass(frozen=True)
class Freedom:
    """The roundings that a kernel may make at one step."""

    rounding: Rounding
    in_parts: Format | None
    """The format to which a sum's partial sums may be rounded."""
    narrowings: tuple[Format, ...]
    """The formats to which the result may then be rounded."""


Tighten: TypeAlias = Callable[[int, Freedom, Sequence[Enclosure], Enclosure], Enclosure]
"""Takes a step's number, freedom, operands and result, and gives the result that stands before it is stored."""


@np.errstate(all="ignore")
def evaluate(
    program: Program, inputs: Mapping[str, Array], contract: Contract, tighten: Tighten | None = None
) -> dict[str, list[Enclosure]]:
    """Run a program on enclosures. Returns each output's enclosure by each of its formulas."""
    dtype, last = working_dtype(program), uses_of(program).last
    held: dict[int, Enclosure] = {}
    for number, (step, freedom) in enumerate(zip(program.steps, freedoms_of(program, contract), strict=True)):
        args: list[Any] = [held[arg] for arg in step.args] or [source_of(program, step, inputs, dtype)]
        result = apply(freedom, step, args)
        if tighten:
            result = tighten(number, freedom, args, result)
        for fmt in freedom.narrowings:
            result = freedom.rounding.narrowed(result, fmt)
        held[number] = result
        for arg in set(step.args):
            if last[arg] == number:
                del held[arg]
    return {name: [held[number] for number in formulas] for name, formulas in program.outputs.items()}


def apply(freedom: Freedom, step: Step, args: Sequence[Any]) -> Enclosure:
    """The result of one step, before it is stored in any narrower format."""
    fmt, primitive, rounding = STORAGE[step.fmt], PRIMITIVES[step.primitive], freedom.rounding
    if fmt.integer and primitive.rounds:
        return wrapped(primitive.rule(_INTEGERS, step, *args), fmt)
    result = primitive.rule(rounding, step, *args)
    if freedom.in_parts:
        return rounding.stored_in_parts(result, freedom.in_parts, rounding.contract.extra_roundings)
    return result


@lru_cache(maxsize=8)
def freedoms_of(program: Program, contract: Contract) -> list[Freedom]:
    given, uses = input_formats(program), uses_of(program)
    extra = _narrowest_output(program) if contract.extra_roundings else None
    room = float(min(ceiling(working_dtype(program)(0)) / 4, _FLOAT64.largest))
    freedoms = []
    for step, *use in zip(program.steps, uses.scaled, uses.exponentials, uses.weighted, uses.divisor, strict=True):
        fmt, origin = STORAGE[step.fmt], program.origins[step.origin]
        to, within = contract.narrowing(origin.place, origin.call)
        specific, parts = _of_product(program, step, contract) if step.primitive == "matmul" else (contract, extra)
        rounding = _rounding(specific, given, within or fmt, bool(within), room, *use)
        if contract.input_bits and step.primitive == "matmul":
            rounding = replace(rounding, largest=rounding.largest / (1 + PIECES_EXCESS))
        formats: list[Format | None] = [None]
        if PRIMITIVES[step.primitive].rounds and not fmt.integer and step.primitive != "input":
            own = fmt if step.primitive not in _CASTS and contract.intermediates == "reference" else None
            formats = [parts, own, to] if step.primitive in _SUMS else [None, own, to, extra]
        in_parts, *narrowings = (each if each and lacks(each, rounding.arithmetic.fmt) else None for each in formats)
        freedoms.append(Freedom(rounding, in_parts, tuple(filter(None, narrowings))))
    return freedoms


def working_dtype(program: Program) -> Any:
    """Choose the precision to judge in: long double if an input or output is float64, and otherwise float64."""
    wide = _FLOAT64 in input_formats(program) or any(program.output(name).fmt == "float64" for name in program.outputs)
    return np.longdouble if wide else np.float64


def input_formats(program: Program) -> tuple[Format, ...]:
    """The floating-point formats that decide the accumulator."""
    formats = {STORAGE[step.fmt]: None for step in program.steps if step.primitive == "input"}
    return tuple(fmt for fmt in formats if not fmt.integer) or (_FLOAT32,)


def source_of(program: Program, step: Step, inputs: Mapping[str, Array], dtype: Any) -> Array:
    """The values of a step that has no operands, in the working precision, with every NaN quiet.

    The rules rely on `fmin` and `fmax` to skip a NaN, and C libraries let a signalling one through.
    """
    if step.primitive == "arange":
        return np.arange(step.shape[0], dtype=dtype)
    values = np.array((inputs if step.primitive == "input" else program.constants)[step.options[0]], dtype)
    values *= 1
    return values


def _of_product(program: Program, step: Step, contract: Contract) -> tuple[Contract, Format | None]:
    """The contract of a matrix product, and the format to which its partial sums may be rounded."""
    narrowest, call = _narrowest_output(program), program.origins[step.origin].call
    contract = contract if "conv" in call else replace(contract, transform_bits=None)
    if not contract.library:
        return contract, narrowest if contract.extra_roundings else None
    operands = []
    for source in (program.steps[arg] for arg in step.args):
        while source.primitive in ("widen", "reshape", "view"):
            source = program.steps[source.args[0]]
        operands.append(STORAGE[source.fmt])
    out = min(narrowest or STORAGE[step.fmt], STORAGE[step.fmt], key=lambda fmt: fmt.precision)
    stored = _FLOAT32 if "attention" in call else out  # a fused kernel stores no product
    specific = libraries.of_product(contract, "convolution" if "conv" in call else "matrix", operands, stored)
    return specific, out if specific.extra_roundings else None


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
    """Find a step's arithmetic. It is the accumulator's, or that of its own format's accumulator if that is narrower.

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
