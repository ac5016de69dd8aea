"""What `assert_accurate` says of a result that fails, or of which it could tell little."""

import math
from collections.abc import Callable

import numpy as np

from auditor.engine.causes.advice import NO_LINE
from auditor.engine.causes.diagnosis import NO_CAUSE
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.causes.relaxations import preset_that_accepts
from auditor.engine.causes.simulations import hides_errors, reproduced
from auditor.engine.judge.verdict import Judgement
from auditor.model.verdict import Verdict, makes_nan, measured_only
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.programs.evaluate import losing_low_bits

_MOST_PLACES = 6
_STRONGER = "`auditor.inputs` gives operands of the same shape on which far smaller errors show"


def weakness(judged: Judgement) -> str:
    """Say that a result passes, but that little or nothing was checked."""
    name, shares = judged.case.op.name, judged.constrained(by_line=True)
    advice = _of_wide_integers(judged) or (f"Note that {makes_nan(judged.made_nan)}" if judged.made_nan else _STRONGER)
    if judged.least_slack >= 1:
        return f"{name}: the contract allows almost any result for these operands, so nothing was checked. {advice}"
    output = min(shares, key=shares.__getitem__)
    return (
        f"{name}: the result passes, but that says little. An error of a tenth of the result's size would have been "
        f"seen in only {shares[output]:.0%} of {output if len(shares) > 1 else 'its elements'}. {advice}"
    )


def _of_wide_integers(judged: Judgement) -> str | None:
    case = judged.proof.measurement.case if judged.proof else None
    if not (case and (program := case.op.program) and (step := losing_low_bits(program, case.operands))):
        return None
    origin = program.origins[step.origin]
    return (
        f"Its {origin.call}, at {origin.where}, meets integers of 2^53 or more, whose low bits are followed only "
        "through elementwise arithmetic and moves: mask or shift them first"
    )


def failure(judged: Judgement, verdict: Verdict, cause: list[str]) -> str:
    """Write the message for a failure."""
    case, contract, places = judged.case, judged.contract, _wrong_places(judged)
    if len(places) > _MOST_PLACES:
        places[_MOST_PLACES - 1 :] = [f"wrong: {len(places) - _MOST_PLACES + 1} more outputs"]
    if verdict.untraced:
        headline = f"errs {max(verdict.max_ratio, verdict.typical_ratio or 0):.3g} times as much as rounding explains"
        places.append(f"this is {measured_only(verdict.untraced)}")
    elif verdict.proved:
        sizes = f"error over bound {verdict.max_ratio:.3g}, up to {verdict.max_ulp:.3g} ULP"
        headline = (
            f'breaks the contract "{contract}": {sizes if verdict.kind == "inaccurate" else "a wrong NaN or Inf"}'
        )
    else:
        headline = (
            f'errs {verdict.typical_ratio:.3g} times as much as rounding explains under the contract "{contract}"'
        )
        places.append("this is measured and not proved; statistical=False leaves it out")
    lines = [
        f"{case.op.name} in {case.out} {headline}",
        *_scale(verdict),
        verdict.worst,
        *places,
        f"severity: {verdict.severity}",
        *cause,
    ]
    return "\n  ".join(lines)


def _scale(verdict: Verdict) -> list[str]:
    if not (verdict.input_roundings and verdict.outer_ratio is not None and math.isfinite(verdict.outer_ratio)):
        return []
    within = ", and no part of it is more than that explains" * (verdict.outer_ratio <= 1)
    return [
        f"in all, the error is {verdict.input_roundings:.3g} times what one more rounding of the inputs does{within}"
    ]


def arithmetic_of(judged: Judgement, passes: Callable[[Contract], bool]) -> Relaxation | None:
    """The arithmetic that reproduces a failure. `passes` judges the result again."""
    proved = judged.proof.measurement if judged.proof else None
    return reproduced(judged.case, judged.contract, proved, judged.result, judged.measured, passes)


def cause(
    judged: Judgement, found: Relaxation | None, arrays: str | None, passes: Callable[[Contract], bool]
) -> list[str]:
    case, result = judged.case, judged.result
    if not found:
        search = "`auditor.audit(kernel, reference=, example=)`" if case.op.program else "`auditor run`"
        leans = [f"its errors lean {judged.lean}"] if judged.grade.excuse and judged.lean else []
        return [*leans, f"{NO_CAUSE}; {search} can shrink it"]
    contract = found.of(judged.contract)
    if result and hides_errors(result, case.op.specific(case, contract)):
        return [f"likely cause: the kernel {found.text}", NO_LINE]
    lines = [f"likely cause: the kernel {found.text}", f"to accept it: {contract.declaration()}"]
    return [*lines, *filter(None, [preset_that_accepts(found.fields, case, arrays, passes)])]


def _wrong_places(judged: Judgement) -> list[str]:
    """For each output: how many elements are wrong, and the least box that holds them all."""
    if judged.proof and judged.proved and judged.proof.box is None:
        proved = judged.proof.measurement
        return [
            _within(name, np.argwhere(proved.wrong(name)), None, proved.got[name].shape)
            for name in proved.wrong_outputs
        ]
    assert judged.result and judged.measured
    lines = []
    for name, survey in judged.measured.surveys.items():
        if count := int(survey.sums.wrong):
            lines.append(_within(name, np.array(survey.extent), count, judged.result.got[name].shape))
        elif survey.ratio > 1:
            lines.append(f"wrong: no one element of {name} by itself, but their errors are too large together")
    return lines


def _within(name: str, places: Array, count: int | None, shape: tuple[int, ...]) -> str:
    ends, count = zip(places.min(axis=0), places.max(axis=0), shape, strict=True), count or len(places)
    spans = [
        str(first) if first == last else ":" if last - first == size - 1 else f"{first}:{last + 1}"
        for first, last, size in ends
    ]
    where = f", all within {name}[{', '.join(spans)}]" if set(spans) - {":"} and count > 1 else f" of {name}"
    return f"wrong: {count:,} of the {math.prod(shape):,} elements{where}"
