"""From surveys of a result to the measured verdict.

A quick survey with few runs may accept a result. Only a careful one may reject it, and that is first made of a patch
around the worst place, so that a rejection costs little more than a pass.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from oracles.arrays import Array
from oracles.backends.host import HOST, Backend, Tensor
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.judging.comparison import CONSTRAINING
from oracles.measured.evaluation import Noise, evaluated, true_values
from oracles.measured.figures import Figures
from oracles.measured.limits import ELEMENT, SURELY, Survey, Worst
from oracles.measured.survey import Tile, surveyed
from oracles.programs.freedom import input_formats
from oracles.programs.needs import Box
from oracles.programs.noise.runs import runs_of
from oracles.programs.noise.variance import TINY, in_lines
from oracles.programs.program import Program
from oracles.programs.roles import is_deep
from oracles.programs.slicing import box_of, patch_at, patch_shape, sliced

T = TypeVar("T")

_PATCH = 1 << 17
_CAREFUL_RUNS = (4, 8, 32)
_TILES_AFFORDED = 512
"""A careful survey of a patch gets as many runs as come to this many tiles' work."""
_MOST_FOR_MORE_RUNS, _MOST_FOR_ALL_RUNS = 1 << 17, 1 << 12
"""In so little work, more runs cost less than another survey does."""
_SAMPLED_LINES, _OUTER_OF_INPUTS = 64, 1.5
"""The outer limit rounds other values too, which makes its variance about this many times that from the inputs."""


@dataclass(frozen=True)
class Result:
    """What a kernel gave for a program's inputs. Any of the arrays may be a `Resident`."""

    program: Program
    inputs: Mapping[str, Array]
    got: Mapping[str, Array]
    contract: Contract
    backend: Backend = HOST
    outer: bool = False
    """Whether it is held to the outer limit, which allows one more rounding of every input and output too."""

    def part(self, output: str, box: Box) -> "Result":
        piece = sliced(self.program, self.inputs, self.got, output, box)
        return replace(self, program=piece.program, inputs=piece.inputs, got=piece.results)

    def patch(
        self,
        output: str,
        place: tuple[int, ...],
        most: int = _PATCH,
        uncut: tuple[int, ...] = (),
        neighbours: bool = True,
    ) -> Box:
        """The box around an element that takes about `most` numbers to compute, if it can be cut so far."""
        return patch_at(
            place, patch_shape(self.program, output, most, uncut, neighbours), self.program.output(output).shape
        )


@dataclass(frozen=True)
class Measured:
    surveys: Mapping[str, Survey]
    """Of each output that has elements, as a whole."""
    output: str
    worst: Worst
    ratio: float
    """The worst figure over its limit."""
    rejects: bool = False
    figures: Figures | None = None
    input_roundings: float | None = None
    """The norm of the error over that of what one more rounding of the inputs does, for the worst output."""
    steady: Mapping[str, float] = field(default_factory=dict)
    """The share of each output in which an error of a tenth is far more than one more rounding of the inputs does."""

    @property
    def is_sure(self) -> bool:
        """Whether its errors are too large for more runs to explain."""
        return any(survey.sure_ratio > 1 for survey in self.surveys.values())


def quickly(result: Result, stacks: Mapping[str, tuple[int, ...]] | None = None, scaled: bool = False) -> Measured:
    """A first look, which rejects nothing.

    Given the `stacks` of its `Figures`, it takes those too. If `scaled`, it finds the error in input roundings.
    """
    small = result.program.work <= _MOST_FOR_MORE_RUNS
    rounded = Noise(8 if small else 1, inputs=True, true=False) if scaled else None
    return _survey(result, Noise(4 if small else 2, result.contract, result.outer), stacks, rounded)


def carefully(result: Result, first: Measured) -> Measured:
    """Settle what a first look has left in doubt, with no more runs than that takes."""
    if result.program.work <= _MOST_FOR_ALL_RUNS and first.ratio > 1:
        found = _survey(result, Noise(_CAREFUL_RUNS[-1], result.contract, result.outer, True))
        return replace(found, rejects=True) if found.is_sure else replace(found, ratio=min(found.ratio, 1.0))
    found = first
    for runs in _CAREFUL_RUNS:
        if found.ratio <= 1:
            return found
        box, noise = result.patch(found.output, found.worst.place), Noise(runs, result.contract, result.outer, True)
        patch = result.part(found.output, box)
        if 2 * patch.program.work > result.program.work:  # the patch would spare little
            if (found := _survey(result, noise)).is_sure:
                return replace(found, rejects=True)
            continue
        afforded = [x for x in _CAREFUL_RUNS if runs < x <= _TILES_AFFORDED * result.backend.tile / patch.program.work]
        for each in (runs, *afforded[-1:]):
            if (close := _survey(patch, replace(noise, runs=each))).is_sure:
                place = tuple(axis[at] for axis, at in zip(box, close.worst.place, strict=True))
                return replace(found, worst=close.worst._replace(place=place), ratio=close.ratio, rejects=True)
        found = _survey(result, noise)
        # Only a patch is examined closely enough to reject a single element or line.
        if max(survey.sure_of_whole for survey in found.surveys.values()) > 1:
            return replace(found, rejects=True)
    return replace(found, ratio=min(found.ratio, 1.0))


def truths_of(result: Result) -> dict[str, Array]:
    return with_room(result.backend, lambda backend: true_values(backend, result.program, result.inputs))


def relative_error(result: Result) -> float:
    """The Frobenius error of the worst output, over its finite elements. It takes no noisy runs."""

    def errors(backend: Backend) -> float:
        squares = {name: np.zeros(2) for name in result.got}
        for name, box, (x, *_) in evaluated(backend, result.program, result.inputs, Noise()):
            pair = backend.load(box_of(result.got[name], box)) - x.rows[0], x.rows[0]
            squares[name] += [float((backend.finite(each) ** 2).sum()) for each in pair]
        return max(math.sqrt(error / max(true, TINY)) for error, true in squares.values())

    return with_room(result.backend, errors)


def _survey(
    result: Result, noise: Noise, stacks: Mapping[str, tuple[int, ...]] | None = None, rounded: Noise | None = None
) -> Measured:
    program, inputs, deep = result.program, result.inputs, is_deep(result.program, result.contract)

    def surveys(backend: Backend) -> Measured:
        found, figures, effects = (
            dict[str, Survey](),
            Figures(stacks) if stacks else None,
            defaultdict[str, float](float),
        )
        steady, coarse = defaultdict[str, float](float), all(fmt.bits > 8 for fmt in input_formats(program))
        others = evaluated(backend, program, inputs, rounded, beside=noise) if rounded else None
        for name, box, formulas in evaluated(backend, program, inputs, noise, sizes=bool(figures)):
            got, out = backend.load(box_of(result.got[name], box)), STORAGE[program.output(name).fmt]
            gaps: Tensor = others and backend.finite(next(others)[2][0].rows - formulas[0].true)
            runs = runs_of(backend, noise.runs, noise.careful)
            tile = Tile(runs, formulas, got, out, result.contract, program.decides)
            found.setdefault(name, Survey(noise.runs)).merge(surveyed(tile, box, deep, noise.inputs))
            if figures:
                figures.add(name, box, tile)
            if others and not out.integer:
                effects[name] += float(backend.dots(*[gaps.reshape(-1)] * 2)) / len(gaps)
                steady[name] += _steady(backend, tile, gaps * coarse) / program.output(name).size
        output = max(found, key=lambda name: found[name].ratio)
        worst = found[output]
        return Measured(
            found, output, worst.telling, worst.ratio, False, figures, _input_roundings(found, effects), steady
        )

    return with_room(result.backend, surveys)


def _steady(backend: Backend, tile: Tile, gaps: Tensor) -> float:
    """How many elements lie in lines where the outer limit on one element is below a tenth of the usual size."""
    lines = slice(None, None, len(tile.true) // _SAMPLED_LINES + 1)
    effects, sizes = in_lines(gaps)[:, lines], backend.finite(abs(tile.true[lines])).mean(axis=-1)
    spreads = backend.xp.sqrt(_OUTER_OF_INPUTS * (effects * effects).mean(axis=-1).mean(axis=0))
    return float(backend.cast(ELEMENT * SURELY * spreads <= CONSTRAINING * sizes, "float64").mean()) * math.prod(
        tile.true.shape
    )


def _input_roundings(surveys: Mapping[str, Survey], effects: Mapping[str, float]) -> float | None:
    """That rounding of the inputs ends in one of the output, so a correctly rounded result has at most about 1."""
    pairs = ((surveys[name].sums.error, surveys[name].sums.rounding + effect) for name, effect in effects.items())
    return max((math.sqrt(error / effect) for error, effect in pairs if 0 < effect < math.inf), default=None)


def with_room(backend: Backend, work: Callable[[Backend], T]) -> T:
    """A device that has no room is tried with smaller tiles, and then the host takes over."""
    for each in (backend, backend.frugal):
        with suppress(*each.out_of_memory), each.scope():
            return work(each)
    with HOST.scope():
        return work(HOST)
