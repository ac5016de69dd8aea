"""Counting what a search measured and covered, case by case."""

import math
import re
from collections import Counter, defaultdict

import numpy as np

from auditor.engine.judge.measured import constrained_shares
from auditor.engine.judge.trial import Trial
from auditor.model.profile import MAP_SIDE, Errors, Length, Outputs, Profile, greatest
from auditor.targets.call import invalid_argument
from auditor.targets.target import INVALID
from oracles.judging.metrics import CONDITION_EDGES, Tally
from strategies.space import Recipe, Space

_SIZE_CLASSES = (
    (0, "0"),
    (1, "1"),
    (8, "2–8"),
    (64, "9–64"),
    (256, "65–256"),
    (4096, "257–4,096"),
    (65_535, "4,097–65,535"),
)
_LARGE = 10**6
_ORDINARY_CLASSES = CONDITION_EDGES.index(2.0**10) + 1


class Coverage:
    def __init__(self, space: Space) -> None:
        self.space = space
        self.cases = self.failures = self.spot_checks = 0
        self.declines: Counter[str] = Counter()
        self._tally = Tally()
        self._outputs: dict[str, Outputs] = defaultdict(Outputs)
        self._max_ratio: float | None = None
        self._frobenius: float | None = None
        self._lengths: dict[int, Length] = defaultdict(Length)
        self._map = np.zeros((MAP_SIDE, MAP_SIDE))
        self._largest: Counter[str] = Counter()
        self._covered: Counter[tuple[str, str]] = Counter()

    @property
    def attempted(self) -> int:
        return self.cases + self.declines.total()

    def decline(self, reason: str) -> None:
        # A kernel's reasons may hold sizes, and so be endless.
        reason = re.sub(r"[\[(][\d, ]+[\])]", "…", reason)[:120]
        self.declines[reason if reason in self.declines or len(self.declines) < 4 else "other reasons"] += 1

    def add_setting(self, setting: str) -> None:
        """Count a further call of a case that has been added."""
        self._covered["setting", setting] += 1

    def add(self, recipe: Recipe, trial: Trial) -> None:
        case, measured = trial.case, trial.measurement
        self.cases += 1
        self.failures += trial.is_red
        self._largest |= Counter(case.dims)
        self._covered.update(self._classes(recipe, trial))
        for name, share in trial.in_place.constrained.items() if trial.in_place else ():
            self._outputs[name] += Outputs(elements := math.prod(case.shape(name)), round(share * elements))
        if not (measured and measured.tally and measured.tally.elements):
            return
        self._tally.merge(measured.tally)
        shares = constrained_shares(case, measured, trial.measured)
        for name, (elements, _) in measured.constrained.items():
            self._outputs[name] += Outputs(elements, round(shares[name] * elements))
        self._max_ratio = greatest(self._max_ratio, measured.max_ratio)
        # Cases are built to cancel and to underflow, which makes any kernel's relative error as large as one likes.
        ordinary = 2 * self.space.out.unit * (measured.tally.worst[:_ORDINARY_CLASSES].max() + 1)
        if self.space.out.integer or (measured.frobenius or 0) <= ordinary:
            self._frobenius = greatest(self._frobenius, measured.frobenius)
        length = math.prod(case.dims[dim] for dim in case.reduced)
        seen = Length(1, float(measured.tally.worst[0]), measured.allowed_ulp, measured.max_ratio)
        self._lengths[1 << max(length - 1, 0).bit_length()] += seen
        if measured.ratios is not None:
            first, batches = case.signature.outputs[0], case.signature.batch_dims
            shown = [at for at, axis in enumerate(case.axes(first)) if axis not in batches][-2:]
            worst = np.atleast_2d(measured.ratios.max(axis=tuple(set(range(measured.ratios.ndim)) - set(shown))))
            for axis, size in enumerate(worst.shape):
                worst = np.maximum.reduceat(worst, np.arange(MAP_SIDE) * size // MAP_SIDE, axis)
            self._map = np.maximum(self._map, worst)

    def profile(self) -> Profile:
        tally, coverage = self._tally, defaultdict(dict)  # type: ignore[var-annotated]
        for (aspect, name), count in sorted(self._covered.items()):
            coverage[aspect][name] = count
        classes = zip(tally.counts, tally.worst.tolist(), tally.total.tolist(), tally.signed.tolist(), strict=True)
        return Profile(
            cases=self.cases,
            declines=dict(self.declines),
            failures=self.failures,
            spot_checks=self.spot_checks,
            elements=tally.elements,
            constrained=sum(each.constrained for each in self._outputs.values()),
            by_output=dict(self._outputs),
            max_ratio=self._max_ratio,
            frobenius=self._frobenius,
            by_condition=[Errors(np.trim_zeros(counts, "b").tolist(), *sums) for counts, *sums in classes],
            by_length={str(length): seen for length, seen in sorted(self._lengths.items())},
            error_map=self._map.ravel().tolist(),
            largest=dict(self._largest),
            coverage=dict(coverage),
        )

    def _classes(self, recipe: Recipe, trial: Trial) -> set[tuple[str, str]]:
        case, space = trial.case, self.space
        seen = {("fill", name) for name in (recipe.fill, *recipe.other_fills.values())} | {("scale", recipe.scale)}
        seen |= {("special", planted.value) for planted in recipe.planted}
        seen |= {(name, recipe.scalars.get(name, "one" if x.plain else "zero")) for name, x in space.scalars.items()}
        seen |= {(name, str(case.params[name]) or "none") for name in space.drawn if name != INVALID}
        for dim, size in case.dims.items():
            seen.add((f"size of {dim}", next((text for most, text in _SIZE_CLASSES if size <= most), "65,536 and up")))
        for name, layout in case.layouts.items():
            if space.slots[name].tensor.strided:
                respects = layout.differences(space.slots[name].freedom.plain) or ["packed"]
                seen |= {(f"layout of {name}", respect.replace("_", " ")) for respect in respects}
        rare = {
            ("fill", "positive only"): recipe.positive,
            ("work", "past a million"): case.cost > _LARGE,
            ("pattern", recipe.pattern): space.signature.sparse and not space.matrix,
            ("rank", str(len(case.axes(case.signature.inputs[0])))): case.signature.optional_dims,
            ("setting", case.setting): case.setting,
            ("work", "a model's sizes"): case.is_large,
            ("invalid", invalid_argument(case)): invalid_argument(case),
        }
        return seen | {key for key, present in rare.items() if present}
