"""Comparing one tile of a result with its true values and its noisy runs, where it lies."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from oracles.backends.host import Tensor
from oracles.contract import Contract
from oracles.formats import Format
from oracles.judging.comparison import CONSTRAINING
from oracles.measured.evaluation import MAGNIFIED
from oracles.measured.limits import CHANCE, ELEMENT, LINE, LINE_LEAN, SURELY, Place, Sums, Survey, Worst, widened
from oracles.programs.needs import Box, shape_of
from oracles.programs.noise.runs import Noisy, Runs
from oracles.programs.noise.variance import TINY, in_lines, pooled_variance

_LONG_LINE, _FEW = 64, 32
_RMS_OF_MEAN = math.sqrt(math.pi / 2)
_MOST_OF_AN_ELEMENT, _MOST_OF_A_LINE = 40.0, 9.0
"""No one element counts for more spreads in its line, and no line for a greater share of squares in a deep network."""
_SHOWN = 0.53
"""The mean square that an error of one spread shows through a coarser rounding, over spread/ULP."""
_SAMPLED_LINES, _SAMPLED_COLUMNS, _ALL_SAMPLED = 16, 1024, 1 << 14
_MOST_DOUBTS = 16


class Tile:
    """A box of results beside its true values, as matrices whose rows are lines.

    If its program `decides`, a few elements of a line that are zero in only some runs are `switched`, and say nothing
    of the rest. Those that are −Inf in every run are `masked`, and a result may not mask fewer than any run does.
    """

    def __init__(
        self, runs: Runs, formulas: Sequence[Noisy], got: Tensor, out: Format, contract: Contract, decides: bool = False
    ) -> None:
        self.backend, self.runs, self.out, self.contract = runs.backend, runs, out, contract
        xp, stacks = self.backend.xp, [in_lines(x.rows) for x in formulas]
        self.got, self.true, self.drift = in_lines(got[None])[0], stacks[0][0], max(x.drift for x in formulas)
        self.size = None if formulas[0].size is None else in_lines(formulas[0].size)[0]
        self.spacing, self.error = self.backend.spacing(self.true, out), self.got - self.true
        self.gaps = runs.deviations(stacks[0])
        self.own = self._mean_square(self.gaps)
        self.switched = self.masked = self.unmasked = None
        if decides and len(stacks) == 1:
            switched, masks = ((stacks[0] == 0) != (self.true == 0)).any(axis=0), stacks[0] == -math.inf
            self.switched = switched & (switched.sum(axis=-1, keepdims=True) * _FEW <= switched.shape[-1])
            self.masked, kept = masks.all(axis=0), abs(self.got) < out.largest
            self.unmasked = self.masked & kept & ((~kept).sum(axis=-1) < masks.sum(axis=-1)).all(axis=0)[:, None]
        nearest = self.error
        if len(stacks) > 1:  # anything between the formulas' values is legal
            low, high = (reduce(way, (x[0] for x in stacks)) for way in (xp.minimum, xp.maximum))
            nearest = self.got - self.got.clip(low, high)
            self.own = reduce(xp.maximum, (self._mean_square(runs.deviations(x)) for x in stacks[1:]), self.own)
        rounding = self.spacing * (0.0 if out.integer else 1.0 if contract.rounding == "any" or not out.signed else 0.5)
        self.excess = nearest - nearest.clip(-rounding, rounding)
        if contract.flushes:
            self.excess = xp.where((self.got == 0) & (abs(self.true) <= out.least_normal), 0.0, self.excess)
        self.finite = math.isfinite(self.own.sum() + self.error.sum())

    def same_special(self) -> Tensor:
        """Where a result is its true value, be that NaN or Inf, or is the Inf that its true value overflows to."""
        got, true = self.got, self.true
        overflows = (abs(self.backend.on_grid(true, self.out)) > self.out.largest) & (got == true * math.inf)
        return (got == true) | overflows | ((got != got) & (true != true))

    def _mean_square(self, gaps: Tensor) -> Tensor:
        return reduce(lambda total, x: self.backend.fma(x, x, total), gaps[1:], gaps[0] * gaps[0]) / len(gaps)


def surveyed(tile: Tile, box: Box, deep: bool, outer: bool) -> Survey:
    """Most tiles have nothing special, so that is looked for only if something seems wrong."""
    if tile.finite and (found := _Scores(tile, box, None).survey(deep, outer)).worst.spreads <= ELEMENT:
        return found
    out, sizes = tile.out, abs(tile.true)
    least = 0.0 if out.integer else max(out.accumulator.least_normal * MAGNIFIED, math.sqrt(TINY))
    tiny = (sizes < least) & (abs(tile.got) < least) & (tile.excess != 0)
    return _Scores(tile, box, (sizes <= out.largest + out.integer) & (tile.own < math.inf) & ~tiny).survey(deep, outer)


class _Scores:
    """Each error in spreads, positive away from zero. It is zero for an element that is not `judged`."""

    def __init__(self, tile: Tile, box: Box, judged: Tensor | None) -> None:
        self.tile, self.box, self.judged = tile, box, judged
        self.backend, self.xp = backend, xp = tile.backend, tile.backend.xp
        self.true, self.gaps, own, excess = tile.true, tile.gaps, tile.own, tile.excess
        if judged is not None:
            self.true, self.gaps, own, excess = (xp.where(judged, x, 0.0) for x in (self.true, self.gaps, own, excess))
        if tile.out.integer:
            own = own + TINY
        else:  # the least number of the accumulator stands for its underflows
            squares = backend.fma(self.true, self.true, backend.full((), TINY))
            if tile.switched is None:
                own = pooled_variance(backend, squares, own)
            else:
                own = xp.maximum(own, pooled_variance(backend, squares, xp.where(tile.switched, 0.0, own)))
            own = own.clip(min=max(tile.out.accumulator.least**2, TINY))
            own = backend.fma(squares, backend.full((), (tile.drift / CHANCE) ** 2), own) if tile.drift else own
        self.weights = xp.copysign(backend.rsqrt(own), self.true)
        if judged is not None:  # a NaN or an Inf is wrong where no run comes near a zero or the end of the range
            reach, sizes = ELEMENT / abs(self.weights), abs(self.true)
            clear = (reach <= CONSTRAINING * sizes.mean(axis=-1, keepdims=True)) & (sizes + reach < tile.out.largest)
            self.judged = judged & (xp.isfinite(tile.got) | clear) & (reach < math.inf)
            excess = xp.where(self.judged, xp.where(xp.isfinite(tile.got), excess, math.inf), 0.0)
            if tile.masked is not None:
                excess = xp.where(tile.unmasked, math.inf, excess)
                self.judged = self.judged | (tile.masked & (tile.got < math.inf))
        self.scores = excess * self.weights
        self.sizes, (self.lines, self.length) = abs(self.scores), excess.shape
        self.scale = self.true * self.weights
        self.drifts = backend.finite(backend.dots(self.scale, self.scale) * (tile.drift**2 / self.length))
        # A few runs may all err little in a long line. It answers for that itself, and an element for standing out.
        levels = self.sizes.mean(axis=-1) * (_RMS_OF_MEAN * (self.length >= _LONG_LINE)) / (1 + self.drifts)
        self.levels = backend.finite(levels).clip(1, LINE + CHANCE)

    def survey(self, deep: bool, outer: bool) -> Survey:
        tile, backend, xp, runs = self.tile, self.backend, self.xp, self.tile.runs.count
        scores = self.scores.clip(-_MOST_OF_AN_ELEMENT, _MOST_OF_AN_ELEMENT) if tile.runs.careful else self.scores
        squares, by_run = backend.dots(scores, scores), backend.dots(self.gaps, self.gaps)
        by_run = backend.finite(by_run / by_run.mean(axis=0))
        # Lines whose runs differ most in their squared errors have the fewest independent roundings.
        variation = ((by_run - xp.sign(by_run.sum(axis=0))) ** 2).sum(axis=0) / (runs - 1)
        chances = xp.sqrt(xp.maximum(variation, variation.mean()).clip(2 / self.length, 2) / 2)
        limits, sure = (xp.sqrt(self.drifts + LINE**2) + each * chances for each in (CHANCE, widened(runs)))
        ratios = xp.sqrt(squares / self.length) / limits
        sure = ratios * limits / sure
        if outer:
            ratios, sure = map(xp.maximum, (ratios, sure), self._leans(scores))
        errors = tile.error if tile.finite else backend.finite(tile.error)
        spacing = tile.spacing if tile.finite else xp.where(xp.isfinite(tile.error), tile.spacing, 0.0)
        figures = self._fetched(
            {
                "judged": backend.full((), self.lines * self.length) if self.judged is None else self.judged.sum(),
                "squares": squares.sum(),
                "signed": scores.sum(),
                "drifts": self.drifts.sum() * self.length,
                "sizes": self.scale.sum(),
                "run_squares": by_run.sum(axis=-1),
                "run_signed": self.gaps.reshape(len(self.gaps), -1) @ self.weights.reshape(-1),
                "error": backend.dots(errors, errors).sum(),
                "rounding": backend.dots(spacing, spacing).sum() / 12,
                "lines": xp.stack([ratios.max(), sure.max()]),
                "worst": self._worst_of(
                    xp.stack([(xp.amax(self.sizes, axis=-1) / self.levels).argmax(), ratios.argmax()])
                ),
                **self._sampled(limits),
                **(self._centred() if deep and tile.finite and self.length >= _LONG_LINE else {}),
            }
        )
        worst = (
            Worst(spreads / level, self._place(int(at)), got, true, level * ELEMENT / max(abs(weight), TINY))
            for spreads, got, true, weight, level, at in figures.pop("worst").T.tolist()
        )
        (line, sure_line), slack = figures.pop("lines"), figures.pop("slack")
        found = Survey(
            runs, Sums(self.lines * self.length, **figures), next(worst), next(worst), line, sure_line, slack
        )
        if found.ratio > 1:
            found.doubts = [found.worst.place]
            self._locate(found, (self.sizes > ELEMENT) | ((ratios > 1)[:, None] & (self.sizes > LINE)))
        if self.judged is not None:
            places = xp.argwhere((~self.judged & ~tile.same_special() & (tile.excess != 0)).reshape(-1))[:, 0]
            found.doubts += map(self._place, backend.fetch(places[:: len(places) // _MOST_DOUBTS + 1]))
            if (nans := backend.cast(tile.true != tile.true, "int64").reshape(-1)).any():
                found.nan = self._place(int(nans.argmax()))
        return found

    def _leans(self, scores: Tensor) -> list[Tensor]:
        """Each line's signed mean over its limit, and over the wider one. The runs show how much a line errs as one."""
        xp, means = self.xp, self.backend.finite((self.gaps * self.weights).mean(axis=-1))
        shared = (means * means).mean(axis=0)
        chances = xp.sqrt(xp.maximum(shared, shared.mean()).clip(min=1 / self.length))
        lean, least = abs(scores.mean(axis=-1)), LINE_LEAN + xp.sqrt(self.drifts)
        return [lean / (least + each * chances) for each in (CHANCE, widened(self.tile.runs.count))]

    def _fetched(self, figures: Mapping[str, Tensor]) -> dict[str, Any]:
        """They leave the device in one copy."""
        flat = self.backend.fetch(
            self.xp.concatenate([self.backend.cast(x, "float64").reshape(-1) for x in figures.values()])
        )
        parts = np.split(flat, np.cumsum([math.prod(x.shape) for x in figures.values()]))
        return {name: part.reshape(tuple(x.shape))[()] for (name, x), part in zip(figures.items(), parts, strict=False)}

    def _worst_of(self, rows: Tensor) -> Tensor:
        places = rows * self.length + self.sizes[rows].argmax(axis=-1)
        picked = (x.reshape(-1)[places] for x in (self.sizes, self.tile.got, self.tile.true, self.weights))
        return self.xp.stack([*picked, self.levels[rows], self.backend.cast(places, "float64")])

    def _sampled(self, line_limits: Tensor) -> dict[str, Tensor]:
        """The figures that a large tile takes from some of its lines and columns."""
        tile, xp, count = self.tile, self.xp, self.lines * self.length
        strides = self.lines // _SAMPLED_LINES, self.length // _SAMPLED_COLUMNS
        rows, columns = (slice(None, None, each * (count > _ALL_SAMPLED) | 1) for each in strides)
        spread, spacing = 1 / abs(self.weights[rows, columns]), tile.spacing[rows, columns]
        around, own = (
            abs(self.true[rows, columns]).mean(axis=-1, keepdims=True),
            self.backend.finite(abs(tile.error[rows, columns]) + spacing / 2),
        )
        around = xp.where(around > 0, around, tile.out.least_normal / CONSTRAINING)
        found = {"shown": (spread / spacing * _SHOWN + tile.out.integer).clip(max=1).mean() * count}
        for name, limits in {
            "constrained": ELEMENT * self.levels,
            "constrained_in_line": line_limits.clip(max=ELEMENT),
        }.items():
            allowed = spread * (limits[rows, None] * SURELY)
            slack = (allowed + xp.minimum(allowed, own)) / around
            slack = slack if self.judged is None else xp.where(self.judged[rows, columns], slack, math.inf)
            found |= {name: self.backend.cast(slack < CONSTRAINING, "float64").mean() * count, "slack": slack.min()}
        return found

    def _centred(self) -> dict[str, Tensor]:
        """An error that a whole line shares is often the largest, and would hide the rest."""
        tile, backend = self.tile, self.backend
        own, runs = (backend.dots(x, x) - x.sum(axis=-1) ** 2 / self.length for x in (tile.error, tile.gaps))
        runs = runs + backend.dots(tile.true, tile.true) * tile.drift**2 + backend.dots(tile.spacing, tile.spacing) / 12
        own, runs = (backend.finite(x / runs.mean(axis=0)).clip(0, _MOST_OF_A_LINE).sum(axis=-1) for x in (own, runs))
        return {"centred": own, "run_centred": runs} if len(runs) > 1 and not tile.out.integer else {}

    def _locate(self, found: Survey, wrong: Tensor) -> None:
        shape = shape_of(self.box)
        found.sums.wrong, wrong = int(wrong.sum()), wrong.reshape(shape)
        if found.sums.wrong:
            lines = (self.xp.moveaxis(wrong, at, 0).reshape(size, -1).any(axis=1) for at, size in enumerate(shape))
            ends = [
                np.flatnonzero(self.backend.fetch(x))[[0, -1]] + y.start for x, y in zip(lines, self.box, strict=True)
            ]
            found.extent = [tuple(int(each[side]) for each in ends) for side in (0, 1)]

    def _place(self, flat: int) -> Place:
        return tuple(axis[at] for axis, at in zip(self.box, np.unravel_index(flat, shape_of(self.box)), strict=True))
