"""The sizes and the indices at which a minimal failure shows, found by trying it at others."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Literal

import numpy as np
from msgspec.structs import replace

from auditor.engine.causes.features import rank
from auditor.engine.causes.quantities import Point, pinned, point_of, sizes_for
from auditor.engine.causes.relations import FEW, SOME_SIZES, TILES, related, text_of, with_parameters
from auditor.engine.causes.similar_cases import neighbours, other_values, roomy
from auditor.engine.shrink.experiment import Experiment
from auditor.model.cause import RELATIVE, Condition, Feature
from auditor.ops.case import Case
from strategies import axes
from strategies.indices import ends
from strategies.ordinary import NORMAL
from strategies.space import Recipe, Sizes, product_of

_FAR_SIZES = (1024, 1025, 4096, 4097, 65_536, 65_537)
_MOST_COST = 1 << 18
_CHEAP = 1 << 10
_LEAST_TRADED = 12
_LEAST_IN_STEP = 3
COST_MARGIN = 0.9
"""A product of sizes moves in steps, so its threshold lies a little below the least one that was found."""


def size_conditions(experiment: Experiment, case: Case, variants: Sequence[Case], slight: bool) -> list[Condition]:
    """Find the conditions on sizes. `variants` are the case in other layouts that fail, perhaps at other sizes."""
    own = point_of(case)
    least = {dim: _least(experiment, case, dim) for dim in own}
    large = [dim for dim in case.dims if least[dim] > FEW]
    if _depends_on_cost(experiment, case, [dim for dim in large if least[dim] > _LEAST_TRADED]):
        text = f"{'·'.join(case.dims)} ≥ {product_of(case.dims) if case.op.program else case.cost}"
        return [Condition(text, (Feature("cost", least=int(case.cost * COST_MARGIN)),))]
    for dim in (dim for dim in case.sizes if 1 < least[dim] <= FEW):
        dims = roomy(experiment, case, large) | {dim: experiment.space.sizes_of(dim).before(least[dim]) or 1}
        if any(_shows_at(experiment, each, dims) is not False for each in (case, *variants)):
            least[dim] = 0
    alone = {dim: _condition(experiment, case, dim, least[dim], slight) for dim in own}
    found = {dim: each for dim, each in alone.items() if each}
    for name in own.keys() - case.sizes.keys() & found.keys():  # an axis is as long as an index into it makes it
        for dim in found.keys() & axes.names((tensor := case.signature.tensors[name]).below):
            shorter = own | {dim: experiment.space.sizes_of(dim).before(own[dim]) or 0}
            if not found[dim].any_of[0].is_exact and ends(tensor, shorter)[1] < own[name]:
                del found[dim]

    def shows(point: Point) -> bool | None:
        legal = all(size in _sizes_of(experiment, case, x) for x, size in point.items() if x in own)
        affordable = legal and _is_affordable(experiment, case, point)
        return _shows_at(experiment, case, point, quickly=True) if affordable and not experiment.expired else None

    whole = {
        x: [y for y in (case.params[x], *param.choices) if type(y) is int]
        for x, param in experiment.space.choices.items()
    }
    choices = {x: list(dict.fromkeys(each)) for x, each in whole.items() if type(case.params[x]) is int}
    return [*with_parameters(related(own, found, shows), own, choices, shows), *_rank_condition(experiment, case)]


def _is_affordable(experiment: Experiment, case: Case, point: Point) -> bool:
    """A reference's cases take several times as long to judge as those of a built-in op."""
    most = max(_MOST_COST // 4 if case.op.program else 4 * _MOST_COST, 5 * case.cost)
    return case.op.cost({**case.dims, **sizes_for(case, point, experiment.space)}) <= most


def _sizes_of(experiment: Experiment, case: Case, name: str) -> Sizes:
    """The values that a size or an index may have."""
    if name in case.sizes:
        return experiment.space.sizes_of(name)
    return Sizes(*ends(case.signature.tensors[name], {dim: experiment.space.sizes_of(dim).most for dim in case.sizes}))


def _least(experiment: Experiment, case: Case, dim: str) -> int:
    """The size from which it fails, or 0 if no smaller one was seen to pass. Shrinking may have run out of time."""
    size, sizes = point_of(case)[dim], _sizes_of(experiment, case, dim)
    if dim not in case.sizes:
        return size if size > sizes.least and _shows_at(experiment, case, {dim: size - 1}, quickly=True) is False else 0
    for limit in (size, size // 2) if size > 64 else (size,):
        if not (below := sizes.before(limit)):
            break
        # If nothing can show just below, the least size stands in.
        nearest = case.op.resized(case, dim, below)
        if experiment.passes(nearest if experiment.could_show(nearest) else case.op.resized(case, dim, sizes.fit(1))):
            return size if limit == size else below + 1
    return 0


def _condition(experiment: Experiment, case: Case, dim: str, least: int, slight: bool) -> Condition | None:
    """Try larger sizes of one dimension, and find the pattern of those that fail."""
    size, ladder = point_of(case)[dim], _larger_sizes(experiment, case, dim)
    outcomes = {x: _shows_at(experiment, case, {dim: x}) for x in ladder if x <= size + 2 or not experiment.expired}
    failing, passing = ([each for each in outcomes if outcomes[each] is wanted] for wanted in (True, False))
    tried = outcomes_text(dim, size, outcomes)
    if not passing:
        return from_size(dim, least, tried, always=True)
    # A slight error comes and goes with the order of a sum, which can pass for a pattern.
    patterned = (
        (size or dim not in case.sizes)
        and not slight
        and (len(outcomes) == len(ladder) or len(passing) >= _LEAST_IN_STEP)
    )
    if patterned and (tile := _tile(size, failing, passing)):
        stated = _stated(Feature("size", dim, least=size, tile=tile), tried)
        return replace(stated, text=stated.text + SOME_SIZES * any(each % tile for each in passing))
    if patterned and (period := _period(size, failing, passing)):
        return _stated(Feature("size", dim, least=size, period=period), tried)
    if patterned and _spares_powers_of_two([size, *failing], passing):
        text = f"{dim} is {f'{size} or more and ' * (size > 3)}not a power of two"
        text += SOME_SIZES * any(each.bit_count() > 1 for each in passing)
        return Condition(text, (Feature("size", dim, least=size, not_power_of_two=True),), tried=tried)
    last = max([size, *(each for each in failing if each < passing[0])])
    if (last == max([size, *failing]) and not (slight and failing)) or (size <= 1 and passing[:3] == ladder[:3]):
        last = _last_failing(experiment, case, dim, last, passing[0])
        # Exact sums, and so most faults, are harder to see in the longest cases.
        if last < _FAR_SIZES[0] or size == last:
            start = size if least or size <= 1 else 1
            return _stated(Feature("size", dim, RELATIVE * (dim not in case.sizes), least=start, most=last), tried)
    return from_size(dim, least, tried, always=False)


def outcomes_text(dim: str, size: int, outcomes: Mapping[int, bool | None]) -> str:
    failing, passing = ([each for each in outcomes if outcomes[each] is wanted] for wanted in (True, False))
    return f"it fails at {dim} = {_listed([size, *failing])}" + f", but not at {_listed(passing)}" * bool(passing)


def _stated(feature: Feature, tried: str) -> Condition:
    return Condition(text_of(feature), (feature,), tried=tried)


def _larger_sizes(experiment: Experiment, case: Case, dim: str) -> list[int]:
    size, sizes = point_of(case)[dim], _sizes_of(experiment, case, dim)
    near = (size + 1, size + 2, size + 3, 2 * size - 2, 2 * size - 1, 2 * size, 3 * size)
    whole = (
        (size // tile + 1) * tile + more
        for tile in TILES
        for more in (0, 1, *[size % tile - tile * (size % tile > tile // 2)] * (size > 1))
    )
    odd_multiples = (3 * tile for tile in TILES)  # these tell whole tiles from powers of two
    most = max(_MOST_COST * max(size, 1) // product_of(case.sizes), 4 * size)
    legal = {sizes.fit(each) for each in (*near, *whole, *odd_multiples, *_FAR_SIZES)}
    return sorted(x for x in legal if size < x <= most and _is_affordable(experiment, case, {dim: x}))


def _tile(size: int, failing: list[int], passing: list[int]) -> int | None:
    """The number whose multiples are just the sizes that pass. In a long case a lost tail may be too small to show."""
    for tile in (tile for tile in sorted({*TILES, size - 1}) if tile > 1 and all(x % tile for x in (size, *failing))):
        multiples = [x for x in passing if x % tile == 0]
        seen = min((x for x in passing if x % tile), default=math.inf)
        before = [x for x in multiples if x < seen]
        if len(before) > 1 and any(before[seen < math.inf] < x < seen for x in failing):
            return tile
    return None


def _period(size: int, failing: list[int], passing: list[int]) -> int | None:
    """The tile by which several sizes fail, and just those, that leave the same remainder as this one."""
    tried = sorted(failing + passing)
    periods = (tile for tile in TILES if failing == [x for x in tried if (x - size) % tile == 0])
    return next(periods, None) if len(failing) >= _LEAST_IN_STEP else None


def _spares_powers_of_two(failing: list[int], passing: list[int]) -> bool:
    """Whether, up to the last size that fails, just the powers of two pass, as when a row is padded to one."""
    between = [each for each in passing if each < max(failing)]
    only_those = all(x.bit_count() > 1 for x in failing) and all(x.bit_count() == 1 for x in between)
    return only_those and len(between) >= _LEAST_IN_STEP


def _last_failing(experiment: Experiment, case: Case, dim: str, last: int, beyond: int) -> int:
    while (
        middle := _sizes_of(experiment, case, dim).fit((last + beyond + 1) // 2)
    ) < beyond and not experiment.expired:
        last, beyond = (middle, beyond) if _shows_at(experiment, case, {dim: middle}) else (last, middle)
    return last


def from_size(dim: str, least: int, tried: str, always: bool) -> Condition | None:
    text = f"{dim} ≥ {least}" + SOME_SIZES * (not always)
    return Condition(text, (Feature("size", dim, least=least),), minor=least <= FEW, tried=tried) if least > 1 else None


def _shows_at(experiment: Experiment, case: Case, point: Point, quickly: bool = False) -> bool | None:
    """Whether the failure shows at these sizes. None if nothing can, or if another finding's failure may hide it.

    The case's own values are spread in several ways. Others may meet another bug, so they must fail in the same kind.
    """
    own, symptom, hidden = experiment.run(case), experiment.symptom, False
    indices = {name: value for name, value in point_of(case).items() if name not in case.sizes} | dict(point)
    for turn, (each, values) in enumerate(
        _cases_at(experiment, case, sizes_for(case, point, experiment.space), quickly)
    ):
        each = pinned(each, indices)
        if any(point_of(each).get(name, value) != value for name, value in point.items()):
            return None
        if not turn and not experiment.could_show(each):
            return None
        fault, wanted = (trial.faults.get(symptom) for trial in (experiment.run(each), own))
        if fault and not experiment.fails(each):
            hidden |= values != "other" and experiment.run(each).gross >= own.gross
        elif fault and (values == "own" or not wanted or fault.kind == wanted.kind):
            return True
    return None if hidden else False


def _cases_at(
    experiment: Experiment, case: Case, dims: dict[str, int], quickly: bool
) -> Iterator[tuple[Case, Literal["own", "plain", "other"]]]:
    """Cases of these sizes, each with the kind of values that it has."""
    front = back = case
    for dim, size in dims.items():
        front = case.op.resized(front, dim, size)
    yield front, "own"
    if len(dims) > 1 and case.op.program:  # an axis that is their sum may be as long as it was
        kept = {x: case.operands[x] for x in case.numeric if case.operands[x].shape == front.operands[x].shape}
        yield front.with_operands(**kept), "own"
    for dim, size in dims.items():  # growing at one end moves the entries that matter, so that alone may cure it
        back = case.op.take(back, dim, np.minimum(np.arange(size), max(back.sizes[dim] - 1, 0)))
    yield back, "own"
    padded = ones = back
    for name in case.signature.inputs:
        new = np.ones(back.operands[name].shape, bool)
        new[tuple(map(slice, case.operands[name].shape))] = False
        padded, ones = padded.with_values(name, 0.0, new), ones.with_values(name, 1.0)
    yield padded, "own"
    drawn = dims.keys() <= case.dims.keys()
    yield experiment.refilled(case, dict(front.dims)) if drawn else ones, "plain"
    if drawn and case.program:
        for fill in (NORMAL, "loud_tail"):
            yield experiment.like(case, Recipe(dict(front.dims), fill, sample=True)), "plain"
    if max(product_of(front.sizes), front.cost) <= _CHEAP and experiment.tries == 1 and not quickly:
        others = other_values(experiment, case, dict(front.dims)) if drawn else iter(())
        yield from ((each, "other") for each in chain(islice(neighbours(case, dims), 6), islice(others, 0, None, 4)))


def _depends_on_cost(experiment: Experiment, case: Case, large: list[str]) -> bool:
    """Whether half of one dimension can be traded for twice another, as when a library changes path at some size."""
    if not large:
        return False
    dim, space = max(large, key=case.dims.__getitem__), experiment.space
    size = case.dims[dim]
    half = space.dims[dim].fit((size + 1) // 2)
    halves = [case.op.take(case, dim, places) for places in (np.arange(size - half, size), np.arange(half))]
    others = [name for name, old in case.dims.items() if name != dim and old and 2 * old in space.dims[name]]
    traded = ((case.op.resized(each, name, 2 * case.dims[name]) for each in halves) for name in others)
    works = (any(experiment.fails(each) for each in cases if not experiment.expired) for cases in traded)
    # With only one of several, it is a relation between those two.
    return half < size and sum(works) >= max(min(len(others), 2), 1)


def _rank_condition(experiment: Experiment, case: Case) -> Iterator[Condition]:
    """Make the rank a condition if the case passes without each of its axes of size 1."""
    units = [dim for dim in case.signature.optional_dims if case.dims.get(dim) == 1]
    if units and all(experiment.passes(case.op.without_axis(case, dim)) for dim in units):
        yield Condition(f"{case.signature.inputs[0]} has {rank(case)} axes", (Feature("rank", least=rank(case)),))


def _listed(sizes: list[int]) -> str:
    words = [f"{size:,}" if size > 9999 else str(size) for size in sizes]
    return ", ".join(words[:3]) + f" and {len(words) - 3} more up to {words[-1]}" if words[5:] else ", ".join(words)
