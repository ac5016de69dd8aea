"""Which cases of a shard are large."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.search.shard import SWEEP, Shard
from strategies.dimensions import MOST_COST
from strategies.model_sizes import may_be_large, model_recipe
from strategies.space import Recipe, Space

_IN_A_SWEEP, _IN_A_ROUND, _ROUNDS = 16, 4, 4
_MOST_ON_HOST = 1 << 24


class ModelSizes:
    def __init__(self, runner: CaseRunner, shard: Shard, space: Space) -> None:
        self._shard, self._space = shard, space
        target, asked = runner.target, shard.job.focus.model_sizes
        self._on_gpu = runner.kernel.gpu is not None and target.arrays != "numpy"
        self._possible = (self._on_gpu if asked is None else asked) and not getattr(target.op, "untraced", None)
        self._is_narrowed = bool(space.fills or space.shapes)

    def recipes(self) -> Iterator[Recipe]:
        """Those of the sweep, which are the same for every seed, or a few in every fourth round."""
        shard = self._shard
        if not self._possible or self._is_narrowed or shard.index % _ROUNDS:
            return
        first = 0 if shard.index == SWEEP else _IN_A_SWEEP + shard.seed % 10**6 + shard.index
        for turn in islice(count(first), _IN_A_SWEEP if shard.index == SWEEP else _IN_A_ROUND):
            recipe = model_recipe(self._space, turn, self._on_gpu)
            if recipe and self._space.cost(recipe.dims) > MOST_COST:
                yield replace(recipe, positive=recipe.positive or self._space.positive)

    def fitted(self, recipe: Recipe) -> Recipe:
        """A recipe of a reference at sizes that the user named is large too, if the host could not judge it."""
        space, dims = self._space, dict(recipe.dims)
        if not (
            self._possible and space.signature.traced and space.cost(dims) > _MOST_ON_HOST and may_be_large(space, dims)
        ):
            return recipe
        near = {name: x for name, x in recipe.layouts.items() if not x.is_spread_out}
        return replace(recipe, large=True, fill="norm_dist", other_fills={}, scale="unit", planted=(), layouts=near)
