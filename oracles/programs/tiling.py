"""Planning how a large program is run in tiles, so that no step of it is ever whole in memory if it need not be.

A stage computes one step or output a tile at a time, with all that leads up to it. What its tiles would compute again
and again is kept whole instead, and is the target of an earlier stage.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from oracles.programs import needs
from oracles.programs.needs import Box, Part, Shape, shape_of, whole
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.program import Program, Step, cached_by_form
from oracles.programs.slicing import halved, parts_for

_REPEATED = 1.5
"""A step is repeated if the tiles together take this many times its elements."""
_MOST_CHEAP_STEPS, _MOST_REPEATED_STEPS = 4, 48
"""The longest chain of pointwise steps that every tile may compute again, and of any steps that every stage may."""
_KEEPING_COST, _LARGE_KEEPING_COST, _LOADING_COST, _LEAST_RUN = 2, 32, 2, 16
"""In elements computed: keeping one, keeping one of a large step, reading one, and starting a run of memory."""
_PRODUCTS_AN_ELEMENT = 32
_AFFORDED = 0.15
"""Once a tile fits in memory, making it smaller for the cache's sake may add only this share to its stage's work."""
_WORTH_HALVING = 0.8
_MOST_TILES_REMEMBERED = 16
_FEW_ELEMENTS = 1 << 12


@dataclass(frozen=True, eq=False)
class Stage:
    program: Program
    targets: tuple[int, ...]
    """One step that is kept whole, or the formulas of an output."""
    output: str | None
    tile: Shape
    terms: int
    """How many of its target's terms a tile combines at a time, or 0 if it takes them all."""
    takes: frozenset[int]
    """The steps that earlier stages have kept for it."""

    @property
    def count(self) -> int:
        return math.prod(-(-x // y) for x, y in zip(self.program.steps[self.targets[0]].shape, self.tile, strict=True))

    def boxes(self) -> Iterator[Box]:
        return _cut(self.program.steps[self.targets[0]].shape, self.tile)

    def parts(self, box: Box) -> Iterator[dict[int, Part]]:
        """The steps of one tile, for each run of terms in turn."""
        steps = self.program.steps
        for (terms,) in _cut((_terms(steps, self.targets[0]),), (self.terms,)) if self.terms else [(None,)]:
            parts = self._remembered.get((box, terms))
            parts = parts or parts_for(steps, self.targets, box, lambda number, _: number in self.takes, terms)
            if len(self._remembered) < _MOST_TILES_REMEMBERED:
                self._remembered[box, terms] = parts
            yield parts

    @cached_property
    def _remembered(self) -> dict[tuple[Box, range | None], dict[int, Part]]:
        return {}


class _Trial(NamedTuple):
    cost: float
    """Of all the tiles, and of keeping what they share, in elements computed."""
    excess: int
    """The elements of a tile's steps that are larger than a backend likes."""
    fits: bool
    kept: frozenset[int]


@cached_by_form
def stages_of(program: Program, tile: int, kept: int, least_terms: int = 1) -> list[Stage]:
    """The stages in the order in which they run. `tile` and `kept` are a backend's sizes.

    No run of a sum's terms is cut shorter than `least_terms`.
    """
    planner, stages = _Planner(program, tile, kept, least_terms), []
    for name, formulas in program.outputs.items():
        stages += [planner.output_stage(formulas, name)] if program.output(name).size else []
    while waiting := planner.kept - {stage.targets[0] for stage in stages if stage.output is None}:
        stages.append(planner.stage((max(waiting),), None))
    return sorted(stages, key=lambda stage: (max(stage.targets), stage.output is not None))


class _Planner:
    def __init__(self, program: Program, tile: int, kept: int, least_terms: int) -> None:
        self._program, self._tile, self._most_kept, self._least_terms = program, tile, kept, least_terms
        self.kept = set[int]()
        self._takers: dict[int, set[int]] = defaultdict(set)
        self._depth: list[int] = []
        self._cheap: list[bool] = []
        for number, step in enumerate(program.steps):
            for arg in step.args:
                self._takers[arg].add(number)
            free = "move" in step.kinds or "widening" in step.kinds
            self._depth.append(max((self._depth[arg] + (not free) for arg in step.args), default=0))
            light = not step.args or free or ("pointwise" in step.kinds and self._depth[-1] <= _MOST_CHEAP_STEPS)
            self._cheap.append(light and all(self._cheap[arg] for arg in step.args))
        self._small = max(step.size for step in program.steps) <= tile

    def output_stage(self, formulas: tuple[int, ...], name: str) -> Stage:
        """An output whose tiles would be tiny is gathered first, since an element's spread is pooled with others'."""
        stage, steps = self.stage(formulas, name), self._program.steps
        tiny = stage.count > 1 and math.prod(stage.tile) < min(_FEW_ELEMENTS, self._tile // 16)
        if not tiny:
            return stage
        for number in formulas:
            while "view" in steps[number].kinds:
                (number,) = steps[number].args
            if steps[number].size <= self._most_kept and not self._cheap[number]:
                self.kept.add(number)
        return self.stage(formulas, name)

    def stage(self, targets: tuple[int, ...], output: str | None) -> Stage:
        """Halve the tile along whichever axis costs least, until its steps are small enough."""
        steps = self._program.steps
        rank, terms = len(steps[targets[0]].shape), 0 if output else _terms(steps, targets[0])
        shape = (*steps[targets[0]].shape, terms)
        least = [1] * rank + [self._least_terms if "sum" in steps[targets[0]].kinds else 1]
        current = self._try(targets, output, shape, terms, frozenset())
        while current.excess:
            halves = (halved(shape, axis) for axis, size in enumerate(shape) if size >= 2 * least[axis])
            tried = [(self._try(targets, output, half, terms, current.kept), half) for half in halves]
            if not (useful := [x for x in tried if x[0].excess <= _WORTH_HALVING * current.excess]):
                break
            best = min(useful, key=lambda each: each[0].cost)
            if current.fits and best[0].cost > (1 + _AFFORDED) * current.cost:
                break
            current, shape = best
        self.kept |= current.kept
        return Stage(self._program, targets, output, shape[:rank], shape[rank] * (shape[rank] < terms), current.kept)

    def _try(
        self, targets: tuple[int, ...], output: str | None, shape: Shape, terms: int, kept: frozenset[int]
    ) -> _Trial:
        steps, sizes = self._program.steps, (*self._program.steps[targets[0]].shape, terms)
        count = math.prod(-(-size // side) for size, side in zip(sizes, shape, strict=True) if size)
        stops, visited, behind_large = set[int](), set[int](), set[int]()

        def stop(number: int, box: Box) -> bool:
            step, repeated = steps[number], count * math.prod(shape_of(box)) >= _REPEATED * steps[number].size
            may = step.size and not self._cheap[number] and "view" not in step.kinds
            may = may and (output is not None or number not in targets)
            if may and (number in kept or repeated or self._is_kept(number, visited, number in behind_large)):
                stops.add(number)
                return True
            visited.add(number)
            behind_large.update(step.args if number in behind_large or step.size > self._tile else ())
            return False

        parts = parts_for(steps, targets, whole(shape[:-1]), stop, range(shape[-1]) if shape[-1] < terms else None)
        cost, excess, fits = float(count * math.prod(shape[:-1]) * _KEEPING_COST * (shape[-1] < terms)), 0, True
        for number, (box, step, operands) in parts.items():
            size, entire = step.size, steps[number].size
            shared = count * size >= _REPEATED * entire
            excess += size * (size > (self._most_kept if shared else self._tile))
            fits &= size <= self._most_kept // (1 if shared or not step.args else 4)
            if not step.args:
                cost += count * size * (_LOADING_COST + _LEAST_RUN / max(len(box[-1]) if box else 1, 1))
            elif "view" not in step.kinds:
                products = len(operands[0][-1]) / _PRODUCTS_AN_ELEMENT if "product" in step.kinds else 0
                cost += count * size * (1 + products)
            if number in stops - self.kept:
                cost += entire * (_KEEPING_COST if entire <= self._most_kept else _LARGE_KEEPING_COST)
        cost += sum(map(self._cost_alone, stops - self.kept))
        return _Trial(cost, excess, fits, frozenset(stops))

    def _cost_alone(self, number: int) -> float:
        """About what a step's own stage would cost, so that keeping a step is not mistaken for sparing it."""
        steps, cost, waiting, seen = self._program.steps, 0.0, [number], set[int]()
        while waiting and len(seen) < _MOST_REPEATED_STEPS:
            if (at := waiting.pop()) in seen or at in self.kept:
                continue
            step = steps[at]
            seen.add(at)
            waiting += step.args
            products = steps[step.args[0]].shape[-1] / _PRODUCTS_AN_ELEMENT if "product" in step.kinds else 0
            cost += step.size * (1 + products if step.args else _LOADING_COST) * ("view" not in step.kinds)
        return cost

    def _is_kept(self, number: int, visited: set[int], behind_large: bool) -> bool:
        """Whether a step is worth keeping whole, however the tiles are cut."""
        steps, step = self._program.steps, self._program.steps[number]
        if number in self.kept:
            return True
        shared = not self._takers[number] <= visited  # with another stage
        if shared and (step.size <= self._most_kept or self._depth[number] > _MOST_REPEATED_STEPS):
            return True
        if self._small or not _terms(steps, number):
            return False
        if "product" in step.kinds and step.size <= self._most_kept and any(map(self._is_one_of_many, step.args)):
            return True  # or a stage would load every expert's weights at once
        if "product" in step.kinds and step.size <= self._most_kept and self._depth[number] > _MOST_REPEATED_STEPS:
            return True  # which keeps the stages of a deep network short
        # Only a stage of its own can take a step's terms a few at a time.
        large = steps[step.args[0]].size > self._tile
        return large and ("lookup" in step.kinds or not (behind_large or step.size > self._tile))

    def _is_one_of_many(self, number: int) -> bool:
        """Whether a step is a small part of a large array, of which others take other parts."""
        steps, size = self._program.steps, self._program.steps[number].size
        while steps[number].kinds & {"view", "widening"}:
            (number,) = steps[number].args
        source = steps[number]
        return not source.args and source.size > max(2 * size, self._most_kept) and len(self._takers[number]) > 1


def _terms(steps: tuple[Step, ...], number: int) -> int:
    """How many terms a step combines, if it can do that a few at a time. A gather's are the rows of its source."""
    step = steps[number]
    axis = {needs.line: -1, needs.row_and_column: -1, needs.any_row: 0}.get(PRIMITIVES[step.primitive].needs)
    return 0 if axis is None or PRIMITIVES[step.primitive].effect == "decides" else steps[step.args[0]].shape[axis]


def _cut(shape: Shape, tile: Shape) -> Iterator[Box]:
    runs = (
        [range(size)[at : at + side] for at in range(0, size, side)] for size, side in zip(shape, tile, strict=True)
    )
    return itertools.product(*runs)
