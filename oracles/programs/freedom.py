"""The roundings that a contract lets a kernel make at each step of a program."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from oracles import libraries
from oracles.contract import PIECES_EXCESS, Arithmetic, Contract, accumulation, default_accumulator
from oracles.formats import FORMATS, STORAGE, Format
from oracles.programs.enclosure import ceiling
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step, cached_by_form
from oracles.programs.rounding import Rounding, lacks
from oracles.programs.uses import uses_of

TO_NEAREST = "to nearest"
"""An option of a sum that no tensor core may take, so that narrow inputs do not let it chop."""

_FLOAT32, _FLOAT64 = FORMATS["float32"], FORMATS["float64"]


@dataclass(frozen=True)
class Freedom:
    """The roundings that a kernel may make at one step."""

    rounding: Rounding
    in_parts: Format | None
    """The format to which a sum's partial sums may be rounded."""
    narrowings: tuple[Format, ...]
    """The formats to which the result may then be rounded."""


@cached_by_form
def freedoms_of(program: Program, contract: Contract) -> list[Freedom]:
    given, uses = (*input_formats(program), *quantised_formats(program)), uses_of(program)
    extra = _narrowest_output(program) if contract.extra_roundings else None
    room = float(min(ceiling(working_dtype(program)(0)) / 4, _FLOAT64.largest))
    freedoms, narrowed = [], contract.narrowings({(origin.place, origin.call) for origin in program.origins})
    facts = uses.scaled, uses.exponentials, uses.weighted, uses.divisor, uses.counted
    for step, *use in zip(program.steps, *facts, strict=True):
        fmt, origin = STORAGE[step.fmt], program.origins[step.origin]
        to, within = narrowed[origin.place, origin.call]
        if "stores each sum" in step.kinds and contract.intermediates == "reference" and not fmt.integer:
            within = within or fmt
        specific, parts = _of_product(program, step, contract) if "product" in step.kinds else (contract, extra)
        own_inputs = tuple(each.accumulator for each in given) if TO_NEAREST in step.options else given
        rounding = _rounding(specific, own_inputs, within or fmt, bool(within), room, *use)
        if contract.input_bits and "product" in step.kinds:
            rounding = replace(rounding, largest=rounding.largest / (1 + PIECES_EXCESS))
        formats: list[Format | None] = [None]
        if PRIMITIVES[step.primitive].rounds and not fmt.integer and "input" not in step.kinds:
            own = fmt if "cast" not in step.kinds and contract.intermediates == "reference" else None
            formats = [parts, own, to] if step.kinds & {"sum", "addition"} else [None, own, to, extra]
        in_parts, *narrowings = (each if each and lacks(each, rounding.arithmetic.fmt) else None for each in formats)
        freedoms.append(Freedom(rounding, in_parts, tuple(filter(None, narrowings))))
    return freedoms


def working_dtype(program: Program) -> Any:
    """Choose the precision to judge in: long double if an input or output is float64, and otherwise float64."""
    wide = _FLOAT64 in input_formats(program) or any(program.output(name).fmt == "float64" for name in program.outputs)
    return np.longdouble if wide else np.float64


def input_formats(program: Program) -> tuple[Format, ...]:
    """The floating-point formats that decide the accumulator."""
    formats = {STORAGE[step.fmt]: None for step in program.inputs.values()}
    return tuple(fmt for fmt in formats if not fmt.integer) or (_FLOAT32,)


def quantised_formats(program: Program) -> tuple[Format, ...]:
    """Those that the program quantises to. A tensor core may take such values, as it does narrow inputs."""
    return tuple({STORAGE[step.fmt]: None for step in program.steps if "quantiser" in step.kinds})


def coarsest_input(program: Program) -> Format | None:
    """The least precise format of an input, of those that have more than 8 bits."""
    return min((x for x in input_formats(program) if x.bits > 8), key=lambda x: x.precision, default=None)


def _of_product(program: Program, step: Step, contract: Contract) -> tuple[Contract, Format | None]:
    """The contract of a matrix product, and the format to which its partial sums may be rounded."""
    narrowest, call = _narrowest_output(program), program.origins[step.origin].call
    contract = contract if "conv" in call or not contract.transform_bits else replace(contract, transform_bits=None)
    if not contract.library:
        return contract, narrowest if contract.extra_roundings else None
    operands = []
    for source in (program.steps[arg] for arg in step.args):
        while source.kinds & {"widening", "view"}:
            source = program.steps[source.args[0]]
        operands.append(STORAGE[source.fmt])
    out = min(narrowest or STORAGE[step.fmt], STORAGE[step.fmt], key=lambda fmt: fmt.precision)
    stored = _FLOAT32 if "attention" in call else out  # a fused kernel stores no product
    specific = libraries.of_product(contract, "convolution" if "conv" in call else "matrix", operands, stored)
    return specific, out if specific.extra_roundings else None


def _narrowest_output(program: Program) -> Format | None:
    formats = (STORAGE[program.output(name).fmt] for name in program.outputs)
    return min((fmt for fmt in formats if not fmt.integer), key=lambda fmt: fmt.precision, default=None)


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
