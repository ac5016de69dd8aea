"""From the device's screening to a verdict. Every rejection is the host's, on a patch of the result."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from auditor.checking.device.calls import Call
from auditor.checking.device.screening import Screening, screen
from auditor.checking.verdict import Judged, Verdict, on_host, ulp_figures
from auditor.engine.exhibit import observation
from auditor.engine.judge.values import Witness
from oracles.contract import Contract
from oracles.device.evaluation import Unsure, can_screen
from oracles.device.library import Library
from oracles.device.survey import Worst
from oracles.formats import FORMATS
from oracles.judging.confirm import screened
from oracles.judging.expectation import OracleError
from oracles.programs.slicing import Box, sliced, tile_shape, tiles

LEAST_WORK = 1 << 21
"""Below so many numbers in all of a program's steps, the host is quick enough."""
TILE_ELEMENTS = (1 << 25, 1 << 21)
"""About fifteen float64 arrays of the first size are alive at once. The second is for a GPU with no room for
that, and for the host."""
PATCH_ELEMENTS, _HOST_TILE_ELEMENTS = 1 << 13, 1 << 21
_MOST_FOR_FIGURES = 1 << 19
"""The patch of a result that passes goes to the host only if its program computes no more numbers than this."""


def judge(lib: Library, call: Call, contract: Contract, statistical: bool) -> Judged | None:
    """Judge a result where it lies. Returns None if the host must judge everything."""
    if call.program.elements + call.program.products // 256 < LEAST_WORK or not can_screen(call.program):
        return None
    if _is_stricter(call, contract) or not (found := _screened(lib, call, contract, statistical)):
        return None
    assert found.worst
    (output, worst), tally = found.worst, found.tally
    share = tally.constrained / tally.elements
    first = _patch(call, output, tile_shape(call.program, output, PATCH_ELEMENTS, call.uncut), worst.place)
    if not found.doubts and sliced(call.program, output, first).program.elements > _MOST_FOR_FIGURES:
        judged = _unaided(call, output, worst, statistical)
    else:
        judged = _of_patch(call, output, first, contract, statistical)
        if judged.verdict.proved and not found.doubts:
            raise OracleError("the device accepted an element that the host proves wrong")
        for name, box in _doubtful_patches(call, found) if judged.verdict else ():
            if (name, box) != (output, first):
                judged = max(judged, _of_patch(call, name, box, contract, statistical), key=_badness)
            if not judged.verdict:
                break
        share = min(share, judged.verdict.constrained or 0)
    verdict = replace(judged.verdict, **ulp_figures(tally), frobenius=found.frobenius, constrained=share)
    return replace(judged, verdict=verdict, least_slack=min(judged.least_slack, tally.least_slack), part=_doubts(found))


def _is_stricter(call: Call, contract: Contract) -> bool:
    """Whether the contract names a wider accumulator, which tightens a built-in op's bound but no program's."""
    case, named = call.case, contract.accumulate
    return bool(named and not case.program and FORMATS[named].precision > case.op.scalar_format(case).precision)


def _screened(lib: Library, call: Call, contract: Contract, statistical: bool) -> Screening | None:
    with suppress(Unsure):
        for most in TILE_ELEMENTS[-1:] if type(lib) is Library else TILE_ELEMENTS:
            with suppress(*lib.out_of_memory):
                return screen(lib, call, contract, statistical, most)
    return None


def _badness(judged: Judged) -> tuple[bool, float]:
    return not judged.verdict, judged.verdict.max_ratio


def _patch(call: Call, output: str, shape: Sequence[int], place: Sequence[int]) -> Box:
    """The tile of this shape that holds an element."""
    axes = zip(call.program.output(output).shape, shape, place, strict=True)
    return tuple(range(at - at % side, min(at - at % side + side, size)) for size, side, at in axes)


def _doubtful_patches(call: Call, found: Screening) -> Iterator[tuple[str, Box]]:
    """Small patches around the doubtful elements of each tile, or else large ones that cover it."""
    seen = set[tuple[str, Box]]()
    for output, box, survey in sorted(found.doubts, key=lambda each: -each[2].worst.ratio):
        small, large = (tile_shape(call.program, output, x, call.uncut) for x in (PATCH_ELEMENTS, _HOST_TILE_ELEMENTS))
        patches = list(tiles(box, large))
        if survey.doubtful is not None:
            around = {_patch(call, output, small, place.tolist()) for place in survey.doubtful + [x.start for x in box]}
            if _work(call, output, list(around)) < _work(call, output, patches):
                patches = sorted(around, key=str)
        yield from ((output, patch) for patch in patches if (output, patch) not in seen)
        seen.update((output, patch) for patch in patches)


def _work(call: Call, output: str, patches: Sequence[Box]) -> int:
    return len(patches) * sliced(call.program, output, patches[0]).program.elements


def _of_patch(call: Call, output: str, box: Box, contract: Contract, statistical: bool) -> Judged:
    def placed(witness: Witness) -> Witness:
        index = witness.index[len(witness.index) - len(box) :]
        return replace(witness, index=tuple(axis[at] for axis, at in zip(box, index, strict=True)))

    return on_host(*call.part(output, box), contract, statistical, placed)


def _unaided(call: Call, output: str, worst: Worst, statistical: bool) -> Judged:
    """A pass, with the device's own figures. Its allowance is the smaller, so its ratio is an upper limit."""
    element = screened(worst.got, worst.true, worst.allowance, call.case.format_of(output))
    text = observation(Witness(output, worst.place, [element]), call.case, typical=statistical)
    typical = worst.ratio if statistical else None
    verdict = Verdict(True, None, 0.0, worst.ratio, None, None, None, (), text, typical_ratio=typical)
    return Judged(verdict, call.case.op.name, None, None, math.inf)


def _doubts(found: Screening) -> str:
    """How many elements the device doubted, and where."""
    lines = []
    for output in dict.fromkeys(output for output, _, _ in found.doubts):
        own = [(box, survey) for name, box, survey in found.doubts if name == output]
        ends = np.array([survey.extent + [axis.start for axis in box] for box, survey in own])
        spans = (str(x) if x == y else f"{x}:{y + 1}" for x, y in zip(ends.min((0, 1)), ends.max((0, 1)), strict=True))
        count = sum(survey.count for _, survey in own)
        lines.append(f"{count:,} within {output}[{', '.join(spans)}]")
    return (
        f"of {found.tally.elements:,} elements, the first pass on the GPU flagged {', and '.join(lines)}"
        if lines
        else ""
    )
