"""The table of relaxations that may explain a failure."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from auditor.engine.causes import narrowings
from auditor.engine.causes.relaxation import Relaxation, Simulation
from auditor.engine.judge.values import Measurement
from auditor.ops.case import Case
from oracles.contract import Contract, accumulation
from oracles.formats import FORMATS, STORAGE, Format
from oracles.formats.rounding import decode, round_to
from oracles.libraries import PROMOTED
from oracles.programs.freedom import input_formats, quantised_formats
from oracles.programs.program import Program

PAST_ROUNDING = 3
NEAR_UNDERFLOW = Relaxation(
    {"subnormals": "flush"},
    "loses bits near underflow, by no more than flushing would",
    loose=False,
    resembles=lambda failure: failure.kind == "inaccurate",
)
"""For a kernel that flushing excuses, though nothing is seen to become zero. Splitting float32 into tf32s does that."""

_NARROWINGS = [FORMATS[name] for name in ("float32", "tf32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")]
_DIRECTIONS = {"chop": "towards zero", "up": "up", "down": "down", "away": "its ties away from zero"}
_FLOAT8_CORES = "accumulates with 14 bits, as float8 tensor cores do"


def relaxations(case: Case, contract: Contract) -> Iterator[Relaxation]:
    """Those that could matter to a case.

    The bound of a built-in op is tight enough to show a relaxation at work. A program's is not, so there a relaxation
    must also be simulated, or the failure must have its marks.
    """
    program, out = case.program, FORMATS[case.out].real
    given = input_formats(program) if program else [case.format_of(name).real for name in case.signature.inputs]
    accumulator, inputs = accumulation(contract, *given).fmt, [FORMATS[contract.inputs]] if contract.inputs else given
    yield Relaxation({"saturate": True}, "saturates instead of overflowing", loose=False, resembles=_is_a_number)
    if out.integer and not program:
        return
    yield from (replace(each, loose=False) for each in _for_particular_values(case, contract, accumulator))
    if contract.intermediates == "accumulator":
        yield Relaxation({"intermediates": "reference"}, "rounds where its reference does")
    stores = out.precision < accumulator.precision and not out.integer
    if not program:
        yield from _of_a_built_in_op(case, contract, accumulator, list(inputs), stores)
        return
    for direction, way in _DIRECTIONS.items() if not out.integer else ():
        simulation = Simulation([narrowings.outputs], out, [direction])
        yield Relaxation({"rounding": "any"}, f"rounds {way}", simulation=simulation, is_biased=direction != "away")
    yield from narrowings.of_skipped_casts(program, accumulator)
    narrower = [each for each in _NARROWINGS if each.bits > 8 and each.precision < accumulator.precision]
    for fmt in sorted(narrower, key=lambda each: (-each.precision, each not in given)):  # tf32 rounds like float16
        if fmt.stored or program.products:
            yield from narrowings.of_inputs(program, fmt)
        if fmt.stored:
            yield from _in_steps(fmt, out, program, contract)
    if stores:
        yield Relaxation(
            {"extra_roundings": 1}, f"errs as if it stored each step in {out}", resembles=narrowings.is_slight
        )
    if program.products and any(fmt.bits == 8 for fmt in (*given, *quantised_formats(program))):
        yield Relaxation(PROMOTED, f"{_FLOAT8_CORES}, for {PROMOTED['promote_every']} terms at a time")
        yield Relaxation(PROMOTED | {"promote_every": None}, _FLOAT8_CORES)
    yield from _beside_larger_terms(program, accumulator)


def _is_a_number(failure: Measurement) -> bool:
    """Whether the worst result is finite. Where a sum may saturate, the contract allows any NaN or Inf too."""
    assert failure.worst
    output, index = failure.worst
    return bool(np.isfinite(decode(np.asarray(failure.got[output][index]))).all())


def _beside_larger_terms(program: Program, accumulator: Format) -> Iterator[Relaxation]:
    """Other formulas, whose errors are a few roundings of something larger than the result."""
    calls = dict.fromkeys(program.origins[step.origin].call for step in program.steps if "beside one" in step.kinds)
    convolves = any("conv" in program.origins[step.origin].call for step in program.steps if "product" in step.kinds)
    for bits in range(accumulator.precision + 5, accumulator.precision - 9, -2):
        if calls:
            text = f"computes {' or '.join(calls)} with an absolute error of up to 2^-{bits}"
            yield Relaxation({"absolute_bits": bits}, f"{text}, as a formula that adds or subtracts 1 does")
        if convolves:
            text = f"errs by up to 2^-{bits} of its largest input times its largest weight"
            yield Relaxation({"transform_bits": bits}, f"{text}, as an FFT or Winograd's method does")


def _of_a_built_in_op(
    case: Case, contract: Contract, accumulator: Format, inputs: list[Format], stores: bool
) -> Iterator[Relaxation]:
    out = FORMATS[case.out].real
    if stores or "exp" not in case.op.steps:  # it is lost among exponentials' errors
        yield Relaxation({"rounding": "any"}, "does not round to nearest even")
    for count, often in ((1, "once"), (2, "twice")) if stores else ():
        text = f"rounds {'partial sums ' * ('product' in case.op.steps)}to {out}, {often} before the last rounding"
        yield Relaxation({"extra_roundings": count}, text)
    for fmt in _NARROWINGS:
        yield from _in_a_format(fmt, out, accumulator, inputs, contract)
    yield from _of_products_and_exponentials(case, contract, accumulator, inputs)


def _for_particular_values(case: Case, contract: Contract, accumulator: Format) -> Iterator[Relaxation]:
    yield Relaxation({"zero_alpha": "multiply"}, "multiplies by alpha = 0, so a NaN or Inf survives it", step="product")
    yield Relaxation({"skip_zeros": True}, "skips zeros, so 0·NaN and 0·Inf vanish", step="product")
    yield Relaxation({"subnormals": "flush"}, "flushes subnormals to zero")
    if FORMATS[case.out].part:
        yield Relaxation({"complex_3m": True}, "multiplies complex numbers with three real products", step="product")
    if contract.max_of_nan == "nan":
        yield Relaxation({"max_of_nan": "either"}, "drops a NaN in a maximum")
    if case.program and any(STORAGE[step.fmt].largest > accumulator.largest for step in case.program.steps):
        yield Relaxation({"accumulate": accumulator.name}, f"overflows {accumulator} where its reference is wider")


def _of_products_and_exponentials(
    case: Case, contract: Contract, accumulator: Format, inputs: list[Format]
) -> Iterator[Relaxation]:
    out = FORMATS[case.out].real
    yield Relaxation({"prescale": True}, "scales before it subtracts the maximum", step="exp", excess=PAST_ROUNDING)
    if all(fmt.bits <= 8 for fmt in inputs):
        unpromoted = {"promote_every": None} if contract.promote_every else {}
        yield Relaxation({"accumulate_bits": PROMOTED["accumulate_bits"]} | unpromoted, _FLOAT8_CORES, step="product")
    if all(fmt.name == "float32" for fmt in inputs):
        for kept in (22, 20, 16, 14):
            text = f"keeps about {kept} bits of its inputs, as splitting them into narrower pieces does"
            yield Relaxation({"input_bits": kept}, text, step="product")
    if contract.inputs:
        text = "scales its inputs before it narrows them"
        yield Relaxation({"scaled_inputs": True}, text, step="product")
    if out.bits == 16:
        text = f"holds x − max, the exponentials and their sum in {out}"
        yield Relaxation({"differences": out.name, "extra_roundings": 1}, text, step="exp")
    if any(case.dims[dim] > 1 for dim in case.reduced):  # with one entry, any error looks like that of exp(0)
        for power in (3, *range(4, min(accumulator.precision - 7, 41), 2)):
            text = f"uses an exp that is off by up to about {1 << power:,} ULP"
            yield Relaxation({"exp_ulps": 1 << power}, text, step="exp")


def _in_a_format(
    fmt: Format, out: Format, accumulator: Format, inputs: list[Format], contract: Contract
) -> Iterator[Relaxation]:
    narrower, coarser = fmt.precision < accumulator.precision, any(fmt.precision < x.precision for x in inputs)
    narrows = coarser or any(fmt.emax < x.emax for x in inputs)
    if narrower and fmt.bits > 8:
        # It also allows a mere rounding where a sum would otherwise be exact, which says nothing about scalars.
        excess = 2.0 ** ((out.precision - fmt.precision) / 2)
        yield Relaxation({"scalars": fmt.name}, f"narrows its scalars to {fmt}", step="product", excess=excess)
    if narrower and narrows:
        yield Relaxation({"inputs": fmt.name}, f"narrows its inputs to {fmt}", loose=coarser)
    if narrower and fmt.stored and fmt.bits > 8:
        yield Relaxation({"accumulate": fmt.name}, f"accumulates in {fmt}", step="sum")
    if fmt.stored and fmt.bits > 8 and (narrower or fmt.name == contract.accumulate) and narrows:
        both = {"accumulate": fmt.name, "inputs": fmt.name}
        yield Relaxation(both, f"computes in {fmt} throughout", step="sum")


def _in_steps(fmt: Format, out: Format, program: Program, contract: Contract) -> Iterator[Relaxation]:
    # What cannot be simulated is only offered in a format that the kernel has some reason to use.
    if fmt == out or out.precision > FORMATS["float16"].precision:
        text = f"errs as if it computed in {fmt} throughout"
        yield Relaxation({"accumulate": fmt.name}, text, resembles=partial(_is_held_by, fmt))
    yield from (each for each in narrowings.of_calls(program, fmt, contract) if fmt == out or each.simulation)


def _is_held_by(fmt: Format, failure: Measurement) -> bool:
    """Whether the error is slight, and the wrong outputs hold only numbers of this format."""
    results = (decode(failure.got[name]) for name in failure.wrong_outputs)
    return narrowings.is_slight(failure) and all(np.array_equal(round_to(x, fmt), x, equal_nan=True) for x in results)
