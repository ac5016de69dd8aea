"""Finding the smallest relaxation of the contract that explains some failures."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from auditor.engine.causes.narrowings import program_relaxations, says_nothing
from auditor.engine.causes.relaxation import PARTICULAR, Relaxation
from auditor.engine.judge.values import Measurement, measure
from auditor.ops.case import Case
from oracles.contract import PRESETS, Contract, accumulation, allows_more
from oracles.formats import FORMATS
from oracles.formats.rounding import decode, encode
from oracles.libraries import PROMOTED

_LEAST_COVERED = 0.9
"""A relaxation must explain this share of the failures that look like the minimal one."""
_LEAST_USED = 0.05
"""Errors must reach this share of the relaxed bound, since any small error fits under a loose enough one."""
_PAST_ROUNDING = 3
_MOST_SIMULATED = 24
_HABITS_IN_PROGRAMS = ({"inputs": "tf32"}, {"extra_roundings": 1}, PROMOTED)
_LIBRARIES = {"torch": ("pytorch", "triton"), "jax": ("jax",), "cupy": ("cublas",)}
_NARROWINGS = [FORMATS[name] for name in ("float32", "tf32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")]


def _shown(relaxation: Relaxation, failure: Measurement, contract: Contract) -> bool:
    """Whether a failure that it excuses is what such arithmetic does, rather than merely something that it allows.

    A narrower format also allows an overflow, and flushing also allows the least subnormal to be rounded down.
    """
    if relaxation.reproduces:
        # Keeping fewer bits than the output would show on ordinary results, so a 0 or an Inf alone proves nothing.
        coarse = relaxation.bits < FORMATS[failure.case.out].precision
        return relaxation.reproduces(failure) and not (coarse and _out_of_range(failure))
    if not relaxation.loose:
        return failure.max_ratio >= _PAST_ROUNDING
    line = failure.worst_line()
    if failure.kind != "inaccurate" or _ratio(line, relaxation.of(contract)) < _LEAST_USED:
        return False
    return not (relaxation.fields.keys() <= {"inputs", "exp_ulps"} and _off_by_one_factor(line))


def _out_of_range(failure: Measurement) -> bool:
    assert failure.worst
    output, index = failure.worst
    return failure.kind == "nonfinite" or not decode(np.asarray(failure.got[output][index])).any()


def _table(case: Case, contract: Contract) -> Iterator[Relaxation]:
    out, given = FORMATS[case.out].real, [case.format_of(name).real for name in case.signature.inputs]
    accumulator, inputs = accumulation(contract, *given).fmt, [FORMATS[contract.inputs]] if contract.inputs else given
    yield Relaxation({"saturate": True}, "saturates instead of overflowing")
    if out.integer:
        return
    yield Relaxation({"zero_alpha": "multiply"}, "multiplies by alpha = 0, so a NaN or Inf survives it", step="product")
    yield Relaxation({"skip_zeros": True}, "skips zeros, so 0·NaN and 0·Inf vanish", step="product")
    yield Relaxation({"subnormals": "flush"}, "flushes subnormals to zero")
    if FORMATS[case.out].part:
        yield Relaxation({"complex_3m": True}, "multiplies complex numbers with three real products", step="product")
    yield Relaxation({"prescale": True}, "scales before it subtracts the maximum", 60, "exp", _PAST_ROUNDING)
    if out.precision < accumulator.precision or "exp" not in case.op.steps:  # it is lost among exponentials' errors
        yield Relaxation({"rounding": "any"}, "does not round to nearest even", out.precision + 0.3)
    for count, often in ((1, "once"), (2, "twice")) if out.precision < accumulator.precision else ():
        text = f"rounds {'partial sums ' * ('product' in case.op.steps)}to {out}, {often} before the last rounding"
        yield Relaxation({"extra_roundings": count}, text, out.precision + 0.3 - count / 10)
    if all(fmt.bits <= 8 for fmt in inputs):
        text = "accumulates with 14 bits, as float8 tensor cores do"
        unpromoted = {"promote_every": None} if contract.promote_every else {}
        yield Relaxation(PRESETS["hopper-fp8"].changes() | unpromoted, text, 14, "product")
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
    for fmt in _NARROWINGS:
        narrower, coarser = fmt.precision < accumulator.precision, any(fmt.precision < x.precision for x in inputs)
        narrows = coarser or any(fmt.emax < x.emax for x in inputs)
        if narrower and fmt.bits > 8:
            # It also allows a mere rounding where a sum would otherwise be exact, which says nothing about scalars.
            excess = 2.0 ** ((out.precision - fmt.precision) / 2)
            yield Relaxation(
                {"scalars": fmt.name}, f"narrows its scalars to {fmt}", 60 + (fmt == out), "product", excess
            )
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


def preset_that_accepts(
    fields: Mapping[str, Any], case: Case, arrays: str | None, passes: Callable[[Contract], bool]
) -> str | None:
    """A note on a relaxation, if it is a habit of a library that takes such arrays, and the case passes as that."""
    for name in _LIBRARIES.get(arrays or "", ()):
        own = case.op.specific(case, PRESETS[name])
        habit = not any(allows_more(field, value, getattr(own, field)) for field, value in fields.items())
        if (fields in _HABITS_IN_PROGRAMS if case.op.program else habit) and passes(PRESETS[name]):
            return f'contract="{name}" accepts it too, with all else that that library does by default'
    return None


def excusing(failure: Measurement, contract: Contract, loose: bool = True) -> list[Relaxation]:
    """The relaxations under which one failure passes: the smallest first, and those that reproduce it before others."""
    case = failure.case
    table = program_relaxations(case, contract) if case.program else _table(case, contract)
    offered = [each for each in table if each.step in ("", *case.op.steps) and (loose or not each.loose)]
    offered.sort(key=lambda each: (each.loose, not each.reproduces, -each.bits))
    excuses = (each for each in offered if _excuses(each, failure, contract))
    if case.program:
        excuses = (each for each in excuses if not says_nothing(failure, each.of(contract)))
    return [each for each in excuses if not each.reproduces or each.reproduces(failure)]


@dataclass
class Evidence:
    """Failures, by how surely they come from the bug that is being explained."""

    certain: list[Measurement]
    likely: list[Measurement] = field(default_factory=list)
    possible: list[Measurement] = field(default_factory=list)
    witnesses: int = 1
    """How many must show a relaxation at work."""


def best_explanation(excuses: Sequence[Relaxation], evidence: Evidence, contract: Contract) -> Relaxation | None:
    """The smallest excuse that explains every certain failure and nearly every likely one.

    A larger one is taken if it explains a possible failure too, rather than being so loose as to say nothing about it.
    """
    best, left = None, evidence.possible
    for relaxation in excuses:
        if not all(_excuses(relaxation, each, contract) for each in evidence.certain):
            continue
        explained = evidence.certain + [each for each in evidence.likely if _excuses(relaxation, each, contract)]
        if len(explained) < _LEAST_COVERED * (len(evidence.certain) + len(evidence.likely)):
            continue
        if relaxation.reproduces and not all(map(relaxation.reproduces, explained[:_MOST_SIMULATED])):
            continue
        if max((each.max_ratio for each in explained), default=0.0) < relaxation.excess:
            continue
        gained: list[Measurement] = []
        rest: list[Measurement] = []
        for each in left:
            (gained if _excuses(relaxation, each, contract) else rest).append(each)
        witnesses, needed = (gained, 1) if best else (explained, evidence.witnesses)
        if len(list(islice((each for each in witnesses if _shown(relaxation, each, contract)), needed))) == needed:
            best, left = relaxation, rest
        if best and (best.reproduces or not left):
            break
    return best


def _off_by_one_factor(line: Measurement) -> bool:
    """Whether a common factor mends a whole line, as it does a wrong denominator, and not an error in each entry."""
    if not line.worst or (got := line.got[output := line.worst[0]]).size == 1 or got.dtype.kind == "c":
        return False
    with np.errstate(all="ignore"):
        (values,) = decode(got)
        mended = encode(values * (line.truth(output).sum() / values.sum()), line.case.format_of(output))
    return not measure(line.case, {**line.got, output: mended}, line.contract).kind


def _excuses(relaxation: Relaxation, failure: Measurement, contract: Contract) -> bool:
    resembles = not relaxation.resembles or relaxation.resembles(failure)
    return resembles and _ratio(failure, relaxation.of(contract)) <= 1


def _ratio(failure: Measurement, contract: Contract) -> float:
    return measure(failure.case, failure.got, contract).max_ratio
