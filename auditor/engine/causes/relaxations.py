"""Finding the smallest relaxation of the contract that explains some failures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from auditor.engine.judge.values import Measurement, measure
from auditor.model.case import Case
from auditor.ops import OPS
from oracles.arrays import Array
from oracles.contract import PRESETS, Contract, accumulation
from oracles.formats import FORMATS, Format

_LEAST_COVERED = 0.9
"""A relaxation must explain this share of the failures that look like the minimal one."""
_LEAST_USED = 0.05
"""Errors must reach this share of the relaxed bound, since any small error fits under a loose enough one."""
_PAST_ROUNDING = 3
_EXP_BITS = (3, *range(4, 41, 2))
_NARROWINGS = ("float32", "tf32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2")


@dataclass(frozen=True)
class Relaxation:
    fields: dict[str, Any]
    text: str
    loose: bool = True
    """Whether it widens every error bound, rather than only allowing something for particular values."""
    pervasive: bool = False
    """Whether such a kernel fails on ordinary values at any size. A softmax's bounds cover many rarer faults too."""
    excess: float = 1.0
    """How many times past the bound such a kernel goes, at the least, on some values."""
    entrywise: bool = False
    """Whether each entry gets an error of its own, so that one factor cannot mend a whole line."""

    def of(self, contract: Contract) -> Contract:
        return replace(contract, **self.fields)

    def shown_by(self, failure: Measurement, contract: Contract) -> bool:
        """Whether a failure that it excuses is what such arithmetic does, rather than merely something that it allows.

        A narrower format also allows an overflow, and flushing also allows the least subnormal to be rounded down.
        """
        if not self.loose:
            return failure.max_ratio >= _PAST_ROUNDING
        case, got = _worst_line(failure)
        if failure.kind != "inaccurate" or measure(case, got, self.of(contract)).max_ratio < _LEAST_USED:
            return False
        mended = OPS[case.op].renormalised(case, got) if self.entrywise else None
        return mended is None or measure(case, mended, contract).kind is not None


def candidates(case: Case, contract: Contract) -> Iterator[Relaxation]:
    """The relaxations that could matter to this case, roughly from the smallest up."""
    op, out = OPS[case.op], FORMATS[case.out].real
    inputs = [case.format_of(name).real for name in op.inputs]
    accumulator, linear = accumulation(contract, *inputs).fmt, "alpha" in op.optional
    narrower = [FORMATS[name] for name in _NARROWINGS if FORMATS[name].precision < accumulator.precision]

    yield Relaxation({"saturate": True}, "saturates instead of overflowing", loose=False)
    if out.integer:
        return
    if linear:
        yield Relaxation(
            {"zero_alpha": "multiply"}, "multiplies by alpha = 0, so a NaN or Inf survives it", loose=False
        )
        yield Relaxation({"skip_zeros": True}, "skips zeros, so 0·NaN and 0·Inf vanish", loose=False)
    yield Relaxation({"subnormals": "flush"}, "flushes subnormals to zero", loose=False)
    if contract.accumulate and not contract.inputs and any(accumulator.precision < x.precision for x in inputs):
        yield _throughout(accumulator)
    if linear:
        # The output's format is by far the likeliest, and tf32 has the precision of float16, so it would fit too.
        for fmt in sorted(narrower[:-2], key=lambda fmt: fmt != out):
            # It also allows a mere rounding where a sum would otherwise be exact, which says nothing about scalars.
            excess = 2.0 ** ((out.precision - fmt.precision) / 2)
            yield Relaxation({"scalars": fmt.name}, f"narrows its scalars to {fmt}", excess=excess)
    else:
        yield Relaxation({"prescale": True}, "scales before it subtracts the maximum", excess=_PAST_ROUNDING)
    if FORMATS[case.out].part:
        yield Relaxation({"complex_3m": True}, "multiplies complex numbers with three real products", loose=False)
    # One more rounding to a narrow output would cover any finer loss too, so those are tried before it. So is narrowing
    # the inputs just as far, which exact inputs refute at once.
    steps = list(_narrow_steps(case, contract, narrower, accumulator))
    finer = [step for bits, step in steps if linear and bits + (list(step.fields) == ["inputs"]) > out.precision]
    yield from finer
    if linear or out.precision < accumulator.precision:  # otherwise it is lost among the exponentials' errors
        yield Relaxation({"rounding": "any"}, "does not round to nearest even", pervasive=not linear)
    if out.precision < accumulator.precision:
        yield Relaxation({"extra_roundings": 1}, f"rounds to {out} once more before the end", pervasive=not linear)
        yield Relaxation({"extra_roundings": 2}, f"rounds to {out} twice more before the end", pervasive=not linear)
    # An exponential no better than a narrow output is most often one step of many in that format.
    coarse = [
        step for bits, step in steps if "exp_ulps" in step.fields and bits <= out.precision + 1 < accumulator.precision
    ]
    rest = [step for _, step in steps if step not in finer]
    yield from sorted(rest, key=lambda step: step in coarse)


def _narrow_steps(
    case: Case, contract: Contract, narrower: list[Format], accumulator: Format
) -> Iterator[tuple[int, Relaxation]]:
    """Narrowed inputs, a loose exponential and narrow accumulators, each with the bits that it keeps."""
    op, out = OPS[case.op], FORMATS[case.out].real
    linear = "alpha" in op.optional
    inputs = [FORMATS[contract.inputs]] if contract.inputs else [case.format_of(name).real for name in op.inputs]
    narrowings = [fmt for fmt in narrower if any(fmt.precision < x.precision or fmt.emax < x.emax for x in inputs)]
    for fmt in narrowings:
        coarser, text = any(fmt.precision < x.precision for x in inputs), f"narrows its inputs to {fmt}"
        yield fmt.precision, Relaxation({"inputs": fmt.name}, text, coarser, coarser and not linear, entrywise=True)
    if not linear and case.dims[op.reduction_of(case.options)] > 1:  # with one entry, any error looks like exp(0)'s
        for power in (power for power in _EXP_BITS if power <= accumulator.precision - 8):
            text = f"uses an exp that is off by up to about {1 << power:,} ULP"
            loose_exp = Relaxation({"exp_ulps": 1 << power}, text, pervasive=True, entrywise=True)
            yield accumulator.precision - power, loose_exp
    if linear and all(fmt.bits <= 8 for fmt in inputs):
        yield 14, Relaxation(PRESETS["hopper-fp8"].changes(), "accumulates with 14 bits, as float8 tensor cores do")
    # A softmax's few terms cannot tell one 16-bit accumulator from the other, and its own format is the likely one.
    for fmt in sorted((fmt for fmt in narrower[:-2] if fmt.stored), key=lambda fmt: linear or fmt != out):
        yield fmt.precision, Relaxation({"accumulate": fmt.name}, f"accumulates in {fmt}", pervasive=not linear)
        if fmt in narrowings:
            yield fmt.precision, replace(_throughout(fmt), pervasive=not linear)


def _throughout(fmt: Format) -> Relaxation:
    return Relaxation({"accumulate": fmt.name, "inputs": fmt.name}, f"computes in {fmt} throughout")


def excusing(failure: Measurement, contract: Contract) -> list[Relaxation]:
    """The relaxations under which one failure passes."""
    return [each for each in candidates(failure.case, contract) if _ratio(failure, each.of(contract)) <= 1]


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
        relaxed = relaxation.of(contract)
        if any(_ratio(each, relaxed) > 1 for each in evidence.certain):
            continue
        explained = evidence.certain + [each for each in evidence.likely if _ratio(each, relaxed) <= 1]
        if len(explained) < _LEAST_COVERED * (len(evidence.certain) + len(evidence.likely)):
            continue
        if max((each.max_ratio for each in explained), default=0.0) < relaxation.excess:
            continue
        gained: list[Measurement] = []
        rest: list[Measurement] = []
        for each in left:
            (rest if _ratio(each, relaxed) > 1 else gained).append(each)
        witnesses, needed = (gained, 1) if best else (explained, evidence.witnesses)
        if len(list(islice((each for each in witnesses if relaxation.shown_by(each, contract)), needed))) == needed:
            best, left = relaxation, rest
        if best and not left:
            break
    return best


def declaration(contract: Contract) -> str:
    """The line that declares a contract in `@auditor.target`."""
    return f'contract="{contract}"' if contract in PRESETS.values() else f"contract={contract!r}"


def _worst_line(failure: Measurement) -> tuple[Case, Array]:
    """The worst output alone, with any others that it is normalised with."""
    case, got, op = failure.case, failure.got, OPS[failure.case.op]
    for axis, (dim, place) in enumerate(
        zip(op.axes(op.output, case.dims, case.options), failure.index or (), strict=True)
    ):
        if dim != op.reduction_of(case.options):
            case, got = op.take(case, dim, np.array([place])), got.take([place], axis)
    return case, got


def _ratio(failure: Measurement, contract: Contract) -> float:
    return measure(failure.case, failure.got, contract).max_ratio
