"""The conditions of a failure that only a large case shows."""

from collections.abc import Iterator

from auditor.engine.causes.conditions import choice_conditions, layout_text
from auditor.engine.causes.features import layout_features
from auditor.engine.causes.relations import FEW
from auditor.engine.causes.sizes import COST_MARGIN, from_size, outcomes_text
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import Condition, Feature
from auditor.ops.case import Case
from strategies.repeating import MOST_REPEATING

_TILE = 128


def large_conditions(experiment: Experiment, case: Case) -> list[Condition]:
    """A layout that shrinking could not make plain is needed."""
    layouts = [
        Condition(layout_text(x, case), (x,))
        for name, slot in experiment.space.slots.items()
        for x in layout_features(name, case.layouts[name], slot.freedom.plain)
    ]
    return [*_size_conditions(experiment, case), *layouts, *choice_conditions(experiment, case)]


def _size_conditions(experiment: Experiment, case: Case) -> Iterator[Condition]:
    """Two sizes that can be traded for each other are one condition, on their product. Tiles blur that a little."""

    def shows(**sizes: int) -> bool | None:
        other = case
        for dim, size in sizes.items():
            other = case.op.resized(other, dim, experiment.space.dims[dim].fit(size))
        legal = other.signature.largest_tensor(other.dims) <= MOST_REPEATING and experiment.space.has_room(other.sizes)
        if not legal or experiment.expired or other.dims == case.dims or not experiment.could_show(other):
            return None
        return experiment.fails(other)

    below = {dim: experiment.space.dims[dim].before(size) for dim, size in case.dims.items()}
    least = {dim: case.dims[dim] for dim, size in below.items() if size and shows(**{dim: size}) is False}
    # Shrinking may have run out of time, so a size counts from the last one that was seen to pass.
    least |= {
        dim: x // 2 + 1
        for dim, x in case.dims.items()
        if dim not in least and x > FEW and shows(**{dim: x // 2}) is False
    }
    if len(pair := sorted(least, key=least.__getitem__)[-2:]) == 2:
        trades = ({x: case.dims[x] // 2 + 1, y: case.dims[y] * 9 // 4} for x, y in (pair, pair[::-1]))
        if all(shows(**sizes) for sizes in trades):
            names, product = [dim for dim in case.dims if dim in pair], case.dims[pair[0]] * case.dims[pair[1]]
            least = {dim: size for dim, size in least.items() if dim not in pair}
            feature = Feature("size", "*".join(names), least=int(product * COST_MARGIN))
            yield Condition(f"{'·'.join(names)} is about {product:,} or more", (feature,))
    for dim, size in least.items():
        own = case.dims[dim]
        larger = sorted({experiment.space.dims[dim].fit(x) for x in (own + 1, own + _TILE - own % _TILE, 2 * own + 1)})
        outcomes = {x: shows(**{dim: x}) for x in larger}
        if condition := from_size(dim, size, outcomes_text(dim, own, outcomes), always=False not in outcomes.values()):
            yield condition
