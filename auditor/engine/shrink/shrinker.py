"""Shrinking a failure to its least dimensions, plainest call and plainest values.

Two stages take turns. One cuts and simplifies the concrete case. The other goes back to recipes, because other values
often fail at sizes where these ones cannot: all ones need 2,049 terms to expose a float16 accumulator, and
[2048, 1, 1] needs three.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, cycle, islice, product

import numpy as np

from auditor.engine.judge.trial import Trial
from auditor.engine.shrink.experiment import Experiment
from auditor.engine.shrink.values import simplify_values
from auditor.model.cause import VALUES
from auditor.ops.case import Case
from oracles.arrays import Ints
from strategies import axes
from strategies.indices import demands
from strategies.layouts import FENCES
from strategies.recipes import fill_weights
from strategies.scales import SCALES
from strategies.settings import FRESH_COMPILE
from strategies.space import Planted, Recipe, product_of
from strategies.specials import plain_scalars

_EVERY_SIZE_UP_TO = 40
_COSTLY = 1 << 15
_OTHER_VALUES = 96
_ORDINARY_VALUES = 12
_OUTPUTS_AT_ONCE = (16, 2500)
"""New values are tried on many outputs, since any one that fails will do. Few at first, which meet no other bug."""
_MOST_SINGLE_CUTS = 6


class Shrinker:
    def __init__(self, experiment: Experiment, failure: Trial) -> None:
        self.experiment, self.best = experiment, failure
        self.op, self.space = experiment.runner.op, experiment.space
        self._cut_before: dict[str, int] = {}
        """The size at which each dimension was left. Cutting a long one twice costs much and gains little."""

    @property
    def case(self) -> Case:
        return self.best.case

    def shrink(self) -> Trial:
        self._prefer_finite()
        self._settle()
        if self.experiment.symptom == VALUES and self.experiment.tries == 1:
            for dim in self.space.long_dims(self.case.dims, self.case.params):
                if dim in self.case.dims and self._other_values(dim):
                    self._settle()
        return self.best

    def attempt(self, case: Case) -> bool:
        """Keep a case if it fails in the same way."""
        if self.experiment.expired:
            return False
        trial, symptom = self.experiment.run(case), self.experiment.symptom
        fault, before = trial.faults.get(symptom), self.best.faults[symptom]
        # A wrong NaN often shrinks to a plain wrong number, which is easier to read. The reverse is another story.
        if not fault or (fault.kind, before.kind) == ("nonfinite", "inaccurate") or not self.experiment.counts(trial):
            return False
        self.best = trial
        return True

    def _prefer_finite(self) -> None:
        """Try to trade a wrong NaN or Inf for a wrong number on ordinary values, which is the clearer case."""
        dims = {name: max(size, 3) for name, size in self.case.dims.items()}
        for recipe in islice(self._recipes(dims), _ORDINARY_VALUES if self.op.cost(dims) <= _COSTLY else 0):
            if self.best.faults[self.experiment.symptom].kind != "nonfinite":
                return
            trial = self.experiment.run(case := self.experiment.like(self.case, replace(recipe, scalars={})))
            if trial.measurement and trial.measurement.kind == "inaccurate":
                self.attempt(case)

    def _settle(self) -> None:
        self.attempt(self.experiment.refilled(self.case, dict(self.case.dims)))
        for _ in range(3):
            before = self.case
            self._simplify_call()
            self._drop_axes()
            self._cut_dimensions()
            self._simplify_call()
            simplify_values(lambda: self.case, self.attempt, lambda: self.experiment.expired, self.space)
            if self.case is before:
                return

    def _simplify_call(self) -> None:
        for name, param in self.space.choices.items():
            if self.case.params[name] not in (param.plain, FRESH_COMPILE):  # whose code a plain call would reuse
                self.attempt(self.case.with_params(**{name: param.plain}))
        for name, slot in self.space.slots.items():
            plain, layout = slot.freedom.plain, self.case.layouts[name]
            if layout == plain or self.attempt(self.case.with_layouts(**{name: plain})):
                continue
            # The first variant that fails is the same whichever layout was found, which keeps reports stable.
            variants = slot.freedom.variants(fenced=any(getattr(layout, fence) for fence in FENCES))
            if any(self.attempt(self.case.with_layouts(**{name: variant})) for variant in variants):
                continue
            for respect in layout.differences(plain):
                rest = {k: v for k, v in self.case.layouts[name].differences(plain).items() if k != respect}
                self.attempt(self.case.with_layouts(**{name: slot.freedom.vary(rest)}))
        for name, param in self.space.scalars.items():
            for value in plain_scalars(param.plain, self.space.accumulator):
                if value == self.case.params[name] or self.attempt(self.case.with_params(**{name: value})):
                    break

    def _drop_axes(self) -> None:
        while any(self.attempt(self.op.without_axis(self.case, dim)) for dim in self._droppable()):
            pass

    def _droppable(self) -> Iterator[str]:
        """The optional dimensions, from the outermost in, whose loss leaves the others within their limits."""
        present = [dim for dim in self.op.signature.optional_dims if dim in self.case.dims]
        for dim in reversed(present):
            moved = zip(present, (self.case.dims[name] for name in present if name != dim), strict=False)
            if all(size in self.space.dims[name] for name, size in moved):
                yield dim

    def _cut_dimensions(self) -> None:
        sizes = self.case.sizes
        pools = {dim for demand in demands(self.op.signature, sizes) for dim in axes.names(demand.more)[:1]}
        for dim in sorted(sizes, key=lambda dim: (dim not in self.case.dims, dim in pools, -sizes[dim])):
            if self.case.sizes[dim] == 0 and dim in self.case.dims and (one := self.space.dims[dim].fit(1)):
                self.attempt(self.op.take(self.case, dim, np.arange(one)))
            self._cut([dim])
        dims = self.case.dims
        for size in sorted(set(dims.values())):  # a fault of square matrices needs its dimensions cut together
            if len(equal := [dim for dim in dims if dims[dim] == size]) > 1:
                self._cut(equal)
        if len(longer := {dim: size for dim, size in self.case.dims.items() if size > 1}) > 1:
            # And a fault that needs one to exceed another needs them cut by the same amount.
            less = min(longer.values()) - 1
            self.attempt(
                self.experiment.refilled(self.case, dict(self.case.dims) | {x: y - less for x, y in longer.items()})
            )

    def _cut(self, dims: list[str]) -> None:
        """Make dimensions smaller. A bug may come and go with size, so likely sizes are tried before bisecting."""
        size, passing, sizes = self.case.sizes[dims[0]], 0, self.space.sizes_of(dims[0])
        powers = [1 << bit for bit in range(5, size.bit_length())]
        edges = ((power, power + 1, power * 3 // 2 + 1, size % power) for power in powers)
        likely = chain(range(1, _EVERY_SIZE_UP_TO), *edges)
        if self._cut_before.get(dims[0]) != size or size <= _EVERY_SIZE_UP_TO**2:
            for smaller in sorted({sizes.fit(each) for each in likely if each}):
                if smaller >= size or self._cut_to(dims, smaller):
                    break
                passing = smaller
            self._bisect(dims, passing)
        # A cut moves the values, so a size that passed may fail now. If the next one down does, all are tried again.
        while (below := sizes.before(self.case.sizes[dims[0]])) and self._cut_to(dims, below):
            self._bisect(dims, 0)
        if self.space.has_room(self.case.sizes | {dims[0]: self.case.sizes[dims[0]] - 1}):
            self._cut_before[dims[0]] = self.case.sizes[dims[0]]

    def _bisect(self, dims: list[str], passing: int) -> None:
        sizes = self.space.sizes_of(dims[0])
        while (size := self.case.sizes[dims[0]]) - passing > 1 and not self.experiment.expired:
            if (middle := sizes.fit((passing + size) // 2)) >= size:
                break
            if not self._cut_to(dims, middle):
                passing = middle

    def _cut_to(self, dims: list[str], size: int) -> bool:
        target = {**self.case.sizes, **dict.fromkeys(dims, size)}
        if self.experiment.expired or any(size not in self.space.sizes_of(dim) for dim in dims):
            return False
        if not self.space.has_room(target):
            return False
        costly = product_of(target) > _COSTLY
        for choice in islice(zip(*(self._selections(dim, size) for dim in dims), strict=True), 2 if costly else None):
            case = self.case
            for dim, places in zip(dims, choice, strict=True):
                case = self.op.take(case, dim, places)
            if self.attempt(case):
                return True
        drawn = {dim: target[dim] for dim in self.case.dims}
        if dims[0] in drawn and self.attempt(self.experiment.refilled(self.case, drawn)):
            return True
        return len(dims) == 1 and any(map(self.attempt, self.op.folds(self.case, dims[0], size)))

    def _selections(self, dim: str, size: int) -> Iterator[Ints]:
        """Which places to keep: those that matter to the worst output, either end, or the chief one over and over."""
        old, measurement = self.case.sizes[dim], self.best.measurement
        weights = np.zeros(old)
        if measurement and measurement.worst:
            output, index = measurement.worst
            worst = dict(zip(self.case.axes(output), index, strict=True))
            if dim in self.case.reduced:
                weights = self.op.importance(self.case, dim, worst)
            elif dim in worst:
                weights[worst[dim]] = 1
        for name, tensor in self.op.signature.tensors.items():
            if tensor.distinct and tensor.below == dim and name in self.case.operands:
                weights[np.setdiff1d(np.arange(old), self.case.operands[name])] = -1
        ranked = np.argsort(-weights, kind="stable")[:size]
        yield np.sort(ranked)
        yield np.arange(old - size, old)
        yield ranked[::-1]
        yield np.arange(size)
        yield np.full(size, ranked[0])
        if size + 1 == old <= _MOST_SINGLE_CUTS:
            yield from (np.delete(np.arange(old), place) for place in range(1, size))

    def _other_values(self, dim: str) -> bool:
        """Look for values that fail with this dimension shorter."""
        size, sizes = self.case.dims[dim], self.space.dims[dim]
        shorter = sorted({sizes.fit(each) for each in (1, 2, 3, 4, 6, size // 8, size // 2, size * 3 // 4) if each})
        for length in (each for each in shorter if each * 1.2 < size and each <= _COSTLY):
            narrow, wide = (self._broadened(dim, length, outputs) for outputs in _OUTPUTS_AT_ONCE)
            count = max(4, min(_OTHER_VALUES, 16 * _COSTLY // self.op.cost(narrow)))
            for recipe in islice(self._recipes(narrow), count):
                recipe = replace(recipe, dims=wide) if recipe.seed >= _OTHER_VALUES // 4 else recipe
                if self.experiment.expired:
                    return False
                rival = Shrinker(self.experiment, self.best)
                if rival.attempt(self.experiment.like(self.case, recipe)):
                    rival._cut_dimensions()
                    if rival.case.cost < self.case.cost:
                        self.best = rival.best
                        return True
        return False

    def _broadened(self, long: str, length: int, outputs: int) -> dict[str, int]:
        """The case's dimensions with this one at this length, and about this many outputs if that costs little."""
        dims, signature = {**self.case.dims, long: length}, self.op.signature
        free = [x for x in signature.separable(dims, self.case.params) if x != long and x not in signature.batch_dims]
        side = int(min(outputs, _COSTLY // length) ** (1 / max(len(free), 1)))
        wide = dims | {dim: max(dims[dim], side) for dim in free}
        return wide if self.op.cost(wide) <= _COSTLY else dims

    def _recipes(self, dims: dict[str, int]) -> Iterator[Recipe]:
        """The stronger fills, and then the same with scales and a huge value. Every third has other scalars."""
        weights = fill_weights(self.space)
        fills = sorted((name for name in weights if weights[name] > 1), key=lambda name: -weights[name])
        scales = cycle(chain.from_iterable(("unit", name) for name in SCALES))
        kinds = {
            name: cycle(["one", "full mantissa", *(["tiny", "huge"] if param.plain else ["zero"])])
            for name, param in self.space.scalars.items()
        }
        planted = cycle([(), (), (), (Planted(self.op.signature.inputs[0], "largest"),)])
        for seed, (turn, fill) in enumerate(product(range(_OTHER_VALUES), fills)):
            scalars = {name: next(each) for name, each in kinds.items()} if seed % 3 == 2 else {}
            scale, extra = (next(scales), next(planted)) if turn else ("unit", ())
            yield Recipe(dims, fill, seed=seed, scale=scale, planted=extra, scalars=scalars)
