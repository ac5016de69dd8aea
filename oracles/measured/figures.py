"""The ULP and Frobenius errors of a result, taken where it lies. They describe, and decide nothing."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from oracles.arrays import Floats
from oracles.judging.metrics import CONDITION_EDGES, ULP_EDGES, Tally, bins_of
from oracles.measured.survey import Tile
from oracles.programs.needs import Box, index_of, shape_of


@dataclass
class Figures:
    stacks: Mapping[str, tuple[int, ...]]
    """For each output, the leading axes along which it is a stack of matrices that are measured apart."""
    tally: Tally = field(default_factory=Tally)
    _squares: dict[str, Floats] = field(default_factory=dict)

    @property
    def frobenius(self) -> float | None:
        errors, truths = np.concatenate([np.zeros((2, 0)), *(x.reshape(2, -1) for x in self._squares.values())], axis=1)
        known = (truths > 0) & np.isfinite(errors + truths)
        return math.sqrt((errors[known] / truths[known]).max()) if known.any() else None

    def add(self, output: str, box: Box, tile: Tile) -> None:
        backend, xp, stack = tile.backend, tile.backend.xp, self.stacks[output]
        error, true, measured = tile.error, tile.true, None
        if not tile.finite:
            measured = xp.isfinite(error)
            error, true = backend.finite(error), xp.where(measured, true, 0.0)
        matrices = (x.reshape(*shape_of(box[: len(stack)]), -1) for x in (error, true))
        squares = backend.fetch(xp.stack([backend.dots(x, x) for x in matrices]))
        self._squares.setdefault(output, np.zeros((2, *stack)))[:, *index_of(box[: len(stack)])] += squares

        ulps = error / xp.copysign(tile.spacing, true)
        sizes, tally = abs(ulps), self.tally
        keys, classes = bins_of(sizes.view(xp.int64)), [None]
        if tile.size is not None:
            condition = tile.size / abs(true).clip(min=tile.out.least_normal)
            above = [condition > edge for edge in CONDITION_EDGES[:-1]]
            keys = keys + backend.cast(sum(backend.cast(each, "int8") for each in above), "int64") * len(ULP_EDGES)
            classes = [~above[0], *(x & ~y for x, y in pairwise(above)), above[-1]]
        keys = keys if measured is None else xp.where(measured, keys, tally.counts.size)
        counts = backend.fetch(xp.bincount(keys.reshape(-1), minlength=tally.counts.size + 1))[:-1]
        tally.counts += (counts := counts.reshape(tally.counts.shape))
        for number in np.flatnonzero(counts.any(axis=1)):
            own = ulps if classes[number] is None else ulps * classes[number]
            own_sizes = sizes if classes[number] is None else abs(own)
            worst, total, signed = backend.fetch(xp.stack([own_sizes.max(), own_sizes.sum(), own.sum()]))
            tally.worst[number] = max(tally.worst[number], worst)
            tally.total[number] += total
            tally.signed[number] += signed
