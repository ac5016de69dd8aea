"""Shrinking a large failure. Its values are a recipe, so only its sizes and the way of calling can change."""

from dataclasses import replace

import numpy as np

from auditor.engine.judge.trial import Trial
from auditor.engine.shrink.shrinker import Shrinker
from auditor.ops.case import Case
from strategies.dimensions import MOST_COST


class LargeShrinker(Shrinker):
    def shrink(self) -> Trial:
        """It stops once the case is small enough for the host, which shrinks values too."""
        self._simplify_call()
        for _ in range(2):
            for dim in sorted(self.case.dims, key=self.case.dims.__getitem__, reverse=True):
                if not fits_the_host(self.case) and not self._cut_to([dim], self.space.dims[dim].fit(1)):
                    self._halve(dim)
        for dim in self.case.dims if not fits_the_host(self.case) else ():
            self._bisect([dim], self.case.dims[dim] // 2)
        return self.best

    def _halve(self, dim: str) -> None:
        """A fault may need a whole number of tiles, or a remainder, so each is kept in turn."""
        while (size := self.case.dims[dim]) > 2:
            halves = dict.fromkeys(
                self.space.dims[dim].fit(x) for x in (size // 2, size // 2 + 1, size // 256 * 128 + size % 128)
            )
            if not any(self._cut_to([dim], half) for half in halves if 0 < half < size):
                return

    def _cut_to(self, dims: list[str], size: int) -> bool:
        (dim,) = dims
        legal = size < self.case.dims[dim] and self.space.has_room({**self.case.sizes, dim: size})
        return legal and self.attempt(self.op.resized(self.case, dim, size))


def fits_the_host(case: Case) -> bool:
    return case.cost <= MOST_COST


def built(case: Case) -> Case:
    """A large case as an ordinary one."""
    return replace(case, operands={name: np.asarray(x) for name, x in case.operands.items()})
