"""The table of relaxations that may explain a failure."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from auditor.engine.causes import narrowings
from auditor.engine.causes.narrowings import Simulation
from auditor.engine.causes.relaxation import PARTICULAR, Relaxation
from auditor.engine.judge.values import Measurement
from auditor.ops.case import Case
from oracles.contract import Contract, accumulation
from oracles.formats import FORMATS, STORAGE, Format
from oracles.formats.rounding import decode, round_to
from oracles.libraries import PROMOTED
from oracles.programs.freedom import input_formats
from oracles.programs.program import Program

PAST_ROUNDING = 3
NEAR_UNDERFLOW = Relaxation(
    {"subnormals": "flush"},
    "loses bits near underflow, by no more than flushing would",
    reproduces=lambda failure: failure.kind == "inaccurate",
)
"""For a kernel that flushing excuses, though nothing is seen to become zero. Splitting float32 into tf32s does that."""

_NARROWINGS = [FORMATS[name] for name in ("float32", "tf32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")]
_FLOAT8_CORES = "accumulates with 14 bits, as float8 tensor cores do"


def relaxations(case: Case, contract: Contract) -> Iterator[Relaxation]:
    """Those that could matter to a case.

    The bound of a built-in op is tight enough to show a relaxation at work. A program's is not, so there a relaxation
    must also be simulated, or the failure must have its marks.
    """
    program, out = case.program, FORMATS[case.out].real
    given = input_formats(program) if program else [case.format_of(name).real for name in case.signature.inputs]
    accumulator, inputs = accumulation(contract, *given).fmt, [FORMATS[contract.inputs]] if contract.inputs else given
    yield Relaxation({"saturate": True}, "saturates instead of overflowing")
    if out.integer and not program:
        return
    yield from _for_particular_values(case, contract, accumulator)
    stores = out.precision < accumulator.precision and not out.integer
    if stores or not (program or "exp" in case.op.steps):  # it is lost among exponentials' errors
        directed = Simulation([narrowings.outputs], out, ("chop", "away", "up", "down")) if program else None
        yield Relaxation(
            {"rounding": "any"}, "does not round to nearest even", out.precision + 0.3, reproduces=directed
        )
    if stores and program:
        text = f"errs as if it stored each step in {out}"
        yield Relaxation({"extra_roundings": 1}, text, out.precision + 0.2, resembles=narrowings.is_slight)
    for count, often in ((1, "once"), (2, "twice")) if stores and not program else ():
        text = f"rounds {'partial sums ' * ('product' in case.op.steps)}to {out}, {often} before the last rounding"
        yield Relaxation({"extra_roundings": count}, text, out.precision + 0.3 - count / 10)
    if program and program.products and accumulator.precision > FORMATS["tf32"].precision:
        only_inputs = narrowings.operands(program) <= narrowings.inputs(program)
        text = f"narrows {'its inputs' if only_inputs else 'the operands of its matrix products'} to tf32"
        reproduces = Simulation([narrowings.operands], FORMATS["tf32"], ("nearest", "chop", "away"))
        yield Relaxation({"inputs": "tf32"}, text, 11.7, reproduces=reproduces)
    if program and program.products and any(fmt.bits == 8 for fmt in given):
        yield Relaxation(PROMOTED, f"{_FLOAT8_CORES}, for {PROMOTED['promote_every']} terms at a time", 14.1)
        yield Relaxation(PROMOTED | {"promote_every": None}, _FLOAT8_CORES, 14)
    if not program:
        yield from _of_products_and_exponentials(case, contract, accumulator, list(inputs))
    for fmt in _NARROWINGS:
        if not program:
            yield from _in_a_format(fmt, out, accumulator, list(inputs), contract)
        elif fmt.stored and fmt.bits > 8 and fmt.precision < accumulator.precision:
            yield from _simulated_in_a_format(fmt, out, program, contract)


def _for_particular_values(case: Case, contract: Contract, accumulator: Format) -> Iterator[Relaxation]:
    yield Relaxation({"zero_alpha": "multiply"}, "multiplies by alpha = 0, so a NaN or Inf survives it", step="product")
    yield Relaxation({"skip_zeros": True}, "skips zeros, so 0·NaN and 0·Inf vanish", step="product")
    yield Relaxation({"subnormals": "flush"}, "flushes subnormals to zero")
    if FORMATS[case.out].part:
        yield Relaxation({"complex_3m": True}, "multiplies complex numbers with three real products", step="product")
    if contract.intermediates == "accumulator":
        yield Relaxation({"intermediates": "reference"}, "rounds where its reference does", PARTICULAR - 1)
    if contract.max_of_nan == "nan":
        yield Relaxation({"max_of_nan": "either"}, "drops a NaN in a maximum")
    if case.program and any(STORAGE[step.fmt].largest > accumulator.largest for step in case.program.steps):
        yield Relaxation({"accumulate": accumulator.name}, f"overflows {accumulator} where its reference is wider")


def _of_products_and_exponentials(
    case: Case, contract: Contract, accumulator: Format, inputs: list[Format]
) -> Iterator[Relaxation]:
    out = FORMATS[case.out].real
    yield Relaxation({"prescale": True}, "scales before it subtracts the maximum", 60, "exp", PAST_ROUNDING)
    if all(fmt.bits <= 8 for fmt in inputs):
        unpromoted = {"promote_every": None} if contract.promote_every else {}
        yield Relaxation({"accumulate_bits": PROMOTED["accumulate_bits"]} | unpromoted, _FLOAT8_CORES, 14, "product")
    if all(fmt.name == "float32" for fmt in inputs):
        for kept in (22, 20, 16, 14):
            text = f"keeps about {kept} bits of its inputs, as splitting them into narrower pieces does"
            yield Relaxation({"input_bits": kept}, text, kept - 0.5, "product")
    if contract.inputs:
        text = "scales its inputs before it narrows them"
        yield Relaxation({"scaled_inputs": True}, text, inputs[0].precision + 0.4, "product")
    if out.bits == 16:
        text = f"holds x − max, the exponentials and their sum in {out}"
        yield Relaxation({"differences": out.name, "extra_roundings": 1}, text, out.precision + 0.05, "exp")
    if any(case.dims[dim] > 1 for dim in case.reduced):  # with one entry, any error looks like that of exp(0)
        for power in (3, *range(4, min(accumulator.precision - 7, 41), 2)):
            text = f"uses an exp that is off by up to about {1 << power:,} ULP"
            yield Relaxation({"exp_ulps": 1 << power}, text, accumulator.precision - power - 1.5, "exp")


def _in_a_format(
    fmt: Format, out: Format, accumulator: Format, inputs: list[Format], contract: Contract
) -> Iterator[Relaxation]:
    narrower, coarser = fmt.precision < accumulator.precision, any(fmt.precision < x.precision for x in inputs)
    narrows = coarser or any(fmt.emax < x.emax for x in inputs)
    if narrower and fmt.bits > 8:
        # It also allows a mere rounding where a sum would otherwise be exact, which says nothing about scalars.
        excess = 2.0 ** ((out.precision - fmt.precision) / 2)
        yield Relaxation({"scalars": fmt.name}, f"narrows its scalars to {fmt}", 60 + (fmt == out), "product", excess)
    if narrower and narrows:
        bits = fmt.precision + 0.5 if coarser else PARTICULAR
        yield Relaxation({"inputs": fmt.name}, f"narrows its inputs to {fmt}", bits)
    # A float16 accumulator allows about as much as one more rounding to bfloat16, which is far likelier.
    summed = min(fmt.precision, out.precision + 0.05) if out.bits == 16 else fmt.precision
    if narrower and fmt.stored and fmt.bits > 8:
        yield Relaxation({"accumulate": fmt.name}, f"accumulates in {fmt}", summed, "sum")
    if fmt.stored and fmt.bits > 8 and (narrower or fmt.name == contract.accumulate) and narrows:
        both = {"accumulate": fmt.name, "inputs": fmt.name}
        yield Relaxation(both, f"computes in {fmt} throughout", summed - 0.1 if narrower else 70, "sum")


def _simulated_in_a_format(fmt: Format, out: Format, program: Program, contract: Contract) -> Iterator[Relaxation]:
    around = [narrowings.operands, narrowings.around_products, narrowings.around_calls] * bool(program.products)
    reproduces = Simulation([narrowings.inputs, *around], fmt, ("nearest", "chop"))
    yield Relaxation({"inputs": fmt.name}, f"narrows its inputs to {fmt}", fmt.precision + 0.7, reproduces=reproduces)
    # What cannot be simulated is only offered in a format that the kernel has some reason to use.
    if fmt == out or out.precision > FORMATS["float16"].precision:
        text = f"errs as if it computed in {fmt} throughout"
        yield Relaxation({"accumulate": fmt.name}, text, fmt.precision, resembles=partial(_is_held_by, fmt))
    yield from (each for each in narrowings.of_calls(program, fmt, contract) if fmt == out or each.reproduces)


def _is_held_by(fmt: Format, failure: Measurement) -> bool:
    """Whether the error is slight, and the wrong outputs hold only numbers of this format."""
    results = (decode(failure.got[name]) for name in failure.wrong_outputs)
    return narrowings.is_slight(failure) and all(np.array_equal(round_to(x, fmt), x, equal_nan=True) for x in results)
