"""Shrinking a failure to its least dimensions, plainest call and plainest values.

Two stages take turns. One cuts and simplifies the concrete case. The other goes back to recipes, because other values
often fail at sizes where these ones cannot: all ones need 2,049 terms to expose a float16 accumulator, and
[2048, 1, 1] needs three.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, cycle, islice, product

import numpy as np

from auditor.engine.causes.features import previous_size
from auditor.engine.judge.trial import VALUES, Trial
from auditor.engine.shrink.experiment import Acceptance, Experiment
from auditor.engine.shrink.values import simplify_values
from auditor.model.case import Case
from oracles.arrays import Ints
from strategies.recipes import fill_weights
from strategies.scales import SCALES
from strategies.space import Planted, Recipe, work

_EVERY_SIZE_UP_TO = 40
_COSTLY_WORK = 1 << 15
_PLAIN_SCALARS = {"alpha": (1.0, 2.0, -1.0, 0.5, 3.0, 1j, 0.0), "beta": (0.0, 1.0, 2.0, -1.0, 0.5, 3.0, 1j)}
_OTHER_VALUES = 96
_ORDINARY_VALUES = 12
_OUTPUTS_AT_ONCE = (16, 2500)
"""New values are tried on many outputs, since any one that fails will do. Few at first, which meet no other bug."""
_MOST_SINGLE_CUTS = 6


class Shrinker:
    def __init__(self, experiment: Experiment, failure: Trial, acceptable: Acceptance) -> None:
        self.experiment, self.best, self.acceptable = experiment, failure, acceptable
        self.op, self.space = experiment.runner.op, experiment.runner.space
        self._cut_before: dict[str, int] = {}
        """The size at which each dimension was left. Cutting a long one twice costs much and gains little."""

    @property
    def case(self) -> Case:
        return self.best.case

    def shrink(self) -> Trial:
        self._prefer_finite()
        self._settle()
        if self.experiment.family == VALUES and self.experiment.tries == 1 and self._other_values():
            self._settle()
        return self.best

    def attempt(self, case: Case) -> bool:
        """Keep a case if it fails in the same way."""
        if self.experiment.expired:
            return False
        trial = self.experiment.run(case)
        fault, before = trial.faults.get(self.experiment.family), self.best.faults[self.experiment.family]
        # A wrong NaN often shrinks to a plain wrong number, which is easier to read. The reverse is another story.
        if not fault or (fault.kind, before.kind) == ("nonfinite", "inaccurate") or not self.acceptable(trial):
            return False
        self.best = trial
        return True

    def _prefer_finite(self) -> None:
        """What overflows on odd values is often plainly inaccurate on ordinary ones, and that is the clearer case."""
        dims = {name: max(size, 3) for name, size in self.case.dims.items()}
        for recipe in islice(self._recipes(dims), _ORDINARY_VALUES if work(dims) <= _COSTLY_WORK else 0):
            if self.best.faults[self.experiment.family].kind != "nonfinite":
                return
            trial = self.experiment.run(case := self.experiment.like(self.case, recipe))
            if trial.measurement and trial.measurement.kind == "inaccurate":
                self.attempt(case)

    def _settle(self) -> None:
        self._refill(dict(self.case.dims))
        for _ in range(3):
            before = self.case
            self._simplify_call()
            self._cut_dimensions()
            self._simplify_call()
            simplify_values(lambda: self.case, self.attempt, lambda: self.experiment.expired, self.space)
            if self.case is before:
                return

    def _refill(self, dims: dict[str, int]) -> bool:
        """Small integers show most faults of structure, and keep showing them however the case is cut."""
        case = self.experiment.like(self.case, Recipe(dims, pattern="dense"))
        if case.beta == 0 and self.op.output in case.operands:
            case = case.with_operands(**{self.op.output: np.zeros_like(case.operands[self.op.output])})
        return self.attempt(case)

    def _simplify_call(self) -> None:
        for name, values in self.space.options.items():
            if self.case.options.get(name) != values[0]:
                self.attempt(self.case.with_options(**{name: values[0]}))
        for name, slot in self.space.slots.items():
            plain = slot.freedom.plain
            if self.case.layouts[name] == plain or self.attempt(self.case.with_layouts(**{name: plain})):
                continue
            # The first variant that fails is the same whichever layout was found, which keeps reports stable.
            if any(self.attempt(self.case.with_layouts(**{name: variant})) for variant in slot.freedom.variants()):
                continue
            for respect in self.case.layouts[name].differences(plain):
                rest = {k: v for k, v in self.case.layouts[name].differences(plain).items() if k != respect}
                self.attempt(self.case.with_layouts(**{name: slot.freedom.vary(rest)}))
        for name in self.space.scalars:
            fmt = self.space.accumulator
            for value in _PLAIN_SCALARS[name]:
                held = (fmt.part or not value.imag) and not (fmt.integer and value.real % 1)
                if value == getattr(self.case, name) or (held and self.attempt(replace(self.case, **{name: value}))):  # type: ignore[arg-type]
                    break

    def _cut_dimensions(self) -> None:
        sizes = self.op.sizes(self.case)
        order = sorted(sizes, key=lambda dim: (dim not in self.case.dims, -sizes[dim]))
        for dim in order:
            if self.op.sizes(self.case)[dim] == 0 and dim in self.space.dims and (one := self.space.dims[dim].fit(1)):
                self.attempt(self.op.take(self.case, dim, np.arange(one)))
            self._cut([dim])
        dims = self.case.dims
        for size in sorted(set(dims.values())):  # a fault of square matrices needs its dimensions cut together
            if len(equal := [dim for dim in dims if dims[dim] == size]) > 1:
                self._cut(equal)

    def _cut(self, dims: list[str]) -> None:
        """Failure is not monotonic in size, so try likely sizes from the least up, and only then bisect."""
        size, passing = self.op.sizes(self.case)[dims[0]], 0
        powers = [1 << bit for bit in range(5, size.bit_length())]
        edges = ((power, power + 1, power * 3 // 2 + 1, size % power) for power in powers)
        likely = chain(range(1, _EVERY_SIZE_UP_TO), *edges)
        if self._cut_before.get(dims[0]) == size > _EVERY_SIZE_UP_TO**2:
            return
        for smaller in sorted({self._fit(dims[0], each) for each in likely if each}):
            if smaller >= size or self._cut_to(dims, smaller):
                break
            passing = smaller
        while (size := self.op.sizes(self.case)[dims[0]]) - passing > 1 and not self.experiment.expired:
            middle = self._fit(dims[0], (passing + size) // 2)
            if middle >= size:
                break
            if not self._cut_to(dims, middle):
                passing = middle
        while (below := previous_size(self.space, dims[0], self.op.sizes(self.case)[dims[0]])) and self._cut_to(
            dims, below
        ):
            pass
        self._cut_before[dims[0]] = self.op.sizes(self.case)[dims[0]]

    def _fit(self, dim: str, size: int) -> int:
        return self.space.dims[dim].fit(size) if dim in self.space.dims else size

    def _cut_to(self, dims: list[str], size: int) -> bool:
        target = {**self.op.sizes(self.case), **dict.fromkeys(dims, size)}
        if self.experiment.expired or any(self._fit(dim, size) != size for dim in dims):
            return False
        costly = work(target) > _COSTLY_WORK
        for choice in islice(zip(*(self._selections(dim, size) for dim in dims), strict=True), 2 if costly else None):
            case = self.case
            for dim, places in zip(dims, choice, strict=True):
                case = self.op.take(case, dim, places)
            if self.attempt(case):
                return True
        if dims[0] in self.case.dims and self._refill({dim: target[dim] for dim in self.case.dims}):
            return True
        return len(dims) == 1 and any(map(self.attempt, self.op.folds(self.case, dims[0], size)))

    def _selections(self, dim: str, size: int) -> Iterator[Ints]:
        """Which places to keep: those that matter to the worst output, either end, or the chief one over and over."""
        old, measurement = self.op.sizes(self.case)[dim], self.best.measurement
        weights = np.zeros(old)
        if measurement and (index := measurement.index):
            worst = dict(zip(self.op.axes(self.op.output, self.case.dims, self.case.options), index, strict=True))
            if dim == self.op.reduction_of(self.case.options):
                weights = self.op.importance(self.case, worst)
            elif dim in worst:
                weights[worst[dim]] = 1
        ranked = np.argsort(-weights, kind="stable")[:size]
        yield np.sort(ranked)
        yield np.arange(old - size, old)
        yield ranked[::-1]
        yield np.arange(size)
        yield np.full(size, ranked[0])
        if size + 1 == old <= _MOST_SINGLE_CUTS:
            yield from (np.delete(np.arange(old), place) for place in range(1, size))

    def _other_values(self) -> bool:
        """Look for values that fail with a shorter reduction."""
        dim = self.op.reduction_of(self.case.options)
        size = self.case.dims[dim]
        shorter = sorted(
            {self._fit(dim, each) for each in (1, 2, 3, 4, 6, size // 8, size // 2, size * 3 // 4) if each}
        )
        for length in (each for each in shorter if each * 1.2 < size and each <= _COSTLY_WORK):
            narrow, wide = (self._broadened(dim, length, outputs) for outputs in _OUTPUTS_AT_ONCE)
            count = max(4, min(_OTHER_VALUES, 16 * _COSTLY_WORK // work(narrow)))
            for recipe in islice(self._recipes(narrow), count):
                recipe = replace(recipe, dims=wide) if recipe.seed >= _OTHER_VALUES // 4 else recipe
                if self.experiment.expired:
                    return False
                rival = Shrinker(self.experiment, self.best, self.acceptable)
                if rival.attempt(self.experiment.like(self.case, recipe, keep_scalars=recipe.seed % 3 != 2)):
                    rival._cut_dimensions()
                    if work(rival.case.dims) < work(self.case.dims):
                        self.best = rival.best
                        return True
        return False

    def _broadened(self, reduction: str, length: int, outputs: int) -> dict[str, int]:
        """The case's dimensions with this reduction and about this many outputs, if that costs little."""
        dims = {**self.case.dims, reduction: length}
        free = [dim for dim in dims if dim not in (reduction, "batch")]
        side = int(min(outputs, _COSTLY_WORK // length) ** (1 / len(free)))
        wide = dims | {dim: max(dims[dim], side) for dim in free}
        return wide if work(wide) <= _COSTLY_WORK else dims

    def _recipes(self, dims: dict[str, int]) -> Iterator[Recipe]:
        weights = fill_weights(self.space)
        fills = sorted((name for name in weights if weights[name] > 1), key=lambda name: -weights[name])
        scales = cycle(chain.from_iterable(("unit", name) for name in SCALES))
        betas, alphas = cycle(["one", "full mantissa", "zero"]), cycle(["one", "full mantissa", "tiny", "huge"])
        planted = cycle([(), (), (), (Planted(self.op.inputs[0], "largest"),)])
        for seed, (turn, fill) in enumerate(product(range(_OTHER_VALUES), fills)):
            scalars = {"alpha": next(alphas), "beta": next(betas)} if seed % 3 == 2 else {}
            scale, extra = (next(scales), next(planted)) if turn else ("unit", ())
            yield Recipe(dims, fill, seed=seed, scale=scale, planted=extra, pattern="dense", **scalars)  # type: ignore[arg-type]
