"""More cases like a minimal failure, against which a guess at its cause is held."""

from collections.abc import Collection, Container, Iterator
from dataclasses import replace
from itertools import cycle, product

import numpy as np

from auditor.engine.shrink.experiment import Experiment
from auditor.ops.case import Case
from oracles.formats.rounding import decode
from strategies.ordinary import NORMAL
from strategies.recipes import fill_weights
from strategies.scales import SCALES
from strategies.space import Planted, Recipe, product_of

_MOST_COST = 1 << 22
_ROOMY_COST = 1 << 16
_ORDINARY_SIDES, _ORDINARY_COST = (18, 27), 1 << 18
_NEIGHBOURS, _LONG = 12, 512
_PLANTED = ("nan", "inf", "-inf", "largest", "least subnormal")


def _affordable(case: Case, dims: dict[str, int], most: int = _MOST_COST) -> bool:
    """Whether these sizes are worth judging for this case's sake. A reference's cost may grow as a size's square."""
    return case.op.cost(dims) <= max(most, 4 * case.cost)


def roomy(experiment: Experiment, case: Case, fixed: Container[str]) -> dict[str, int]:
    """The case's sizes, with all but the `fixed` ones and the batches made at least 5, if that costs little."""
    kept = (*case.signature.batch_dims, *(dim for dim in case.dims if dim in fixed))
    dims = experiment.space.fit({dim: size if dim in kept else max(size, 5) for dim, size in case.dims.items()})
    return dims if product_of({**case.sizes, **dims}) <= _ROOMY_COST and _affordable(case, dims) else dict(case.dims)


def ordinary_cases(experiment: Experiment, case: Case, fixed: Collection[str] = ()) -> Iterator[Case]:
    """Normal random values at two shapes with room for many outputs, called the way that this case is."""
    space, batches = experiment.space, case.signature.batch_dims
    for seed, side in enumerate(_ORDINARY_SIDES):
        side **= 2 if len(case.dims.keys() - {*fixed, *batches}) == 1 else 1
        while True:
            dims = space.fit(
                {x: size if x in fixed or x in batches else max(size, side) for x, size in case.dims.items()}
            )
            if side == 1 or _affordable(case, dims, _ORDINARY_COST):
                break
            side = side * 2 // 3
        yield experiment.like(case, Recipe(dims, NORMAL, seed=seed, pattern="random", sample=True))


def long_cases(experiment: Experiment, case: Case) -> Iterator[Case]:
    """Normal random values, with each dimension long in turn."""
    for dim in case.dims:
        dims = experiment.space.fit({x: _LONG if x == dim else max(size, 4) for x, size in case.dims.items()})
        if experiment.space.cost(dims) <= _MOST_COST // 4 and not experiment.expired:
            yield experiment.like(case, Recipe(dims, NORMAL, pattern="random", sample=True))


def neighbours(case: Case, dims: dict[str, int]) -> Iterator[Case]:
    """The case repeated out to these sizes, with its values nudged by less and less."""
    for dim, size in dims.items():
        case = case.op.take(case, dim, np.arange(size) % max(case.sizes[dim], 1))
    rng = np.random.default_rng(0)
    for step in range(_NEIGHBOURS if case.cost <= _ROOMY_COST else 3):
        nudged = case
        for name in case.numeric:
            values = decode(case.operands[name])
            if step % 3 == 2:  # shrinking made zeros of everything that it could, whether or not the bug is about zeros
                values = np.where(values == 0, 1.0, values)
            with np.errstate(over="ignore"):
                moved = values * (1 + rng.uniform(-1, 1, values.shape) * 2.0 ** -(1 + step))
            nudged = nudged.with_values(name, moved, np.isfinite(moved))
        yield nudged


def other_values(experiment: Experiment, case: Case, dims: dict[str, int]) -> Iterator[Case]:
    """Cases of these sizes with every fill, scale and special value, as far as that is affordable."""
    space = experiment.space
    recipes = [Recipe(dims, fill) for fill in fill_weights(space)]
    recipes += [Recipe(dims, fill, scale=scale) for fill, scale in product(("signed_int", "full_mantissa"), SCALES)]
    plantings = product(space.filled, _PLANTED, ("first", "last"), (False, True))
    recipes += [Recipe(dims, planted=(Planted(*each),)) for each in plantings]  # type: ignore[arg-type]
    if space.signature.sparse:
        recipes += [Recipe(dims, each.fill, planted=each.planted, pattern="random") for each in recipes[::2]]
    for seed, recipe in enumerate(recipes[: max(_MOST_COST // 4 // case.op.cost(dims), 4)]):
        yield experiment.like(case, replace(recipe, seed=seed))


def other_sums(experiment: Experiment, case: Case, fixed: Container[str]) -> Iterator[tuple[Case, str]]:
    """Cases for telling one loose arithmetic from another, each with its sort.

    The "neighbour", "near" and "scaled" ones are little larger, so they are unlikely to meet another bug. The "long"
    ones tell a rounding or two from one at every step.
    """
    space, dims = experiment.space, roomy(experiment, case, fixed)
    long = {dim: case.dims[dim] for dim in space.long_dims(case.dims, case.params)[:1]}
    size = max(long.values(), default=1)
    lengths = cycle([size, size + 1, max(2 * size, 8), size + 2, max(4 * size, 16)])
    fills = [name for name, weight in fill_weights(space).items() if weight > 1]
    plan = [("long", length, "unit", fill) for length in (48, 256, 4096) for fill in ("uniform_01", "ones")]
    plan += [("long", 256, "unit", fill) for fill in fills]
    plan += [("near", next(lengths), "unit", fill) for fill in fills * 2]
    plan += [("scaled", next(lengths), *pair) for pair in product(SCALES, ("signed_int", "full_mantissa", "norm_dist"))]
    plan += [("scaled", 3, "unit", fill) for fill in fills * 2 * (size > 8)]  # a short sum has the tightest bound
    plan += [("near", next(lengths), "unit", fill) for fill in fills * 6]  # as far as time allows

    yield from ((neighbour, "neighbour") for neighbour in neighbours(case, dims | long))
    finite = all(np.isfinite(decode(case.operands[name])).all() for name in case.signature.inputs)
    plantings = product(("nan", "inf"), case.signature.inputs, (False, True))
    specials = cycle(Planted(name, value, "anywhere", zero) for value, name, zero in plantings)
    needed = {
        name: "full mantissa" for name, param in space.scalars.items() if case.params[name] not in (0, param.plain)
    }
    spent = 0
    for seed, (sort, length, scale, fill) in enumerate(plan):
        if spent > _MOST_COST and sort != "long":
            return
        lengthened = {dim: old if dim in fixed else length for dim, old in long.items()}
        sizes = next((x for x in (dims | lengthened, {**case.dims, **lengthened}) if _affordable(case, x)), None)
        if sizes is None:
            continue
        spent += case.op.cost(sizes)
        planted = () if finite or sort == "long" else (next(specials),)
        recipe = Recipe(sizes, fill, seed=seed, scale=scale, planted=planted, scalars={} if seed % 2 else needed)
        yield experiment.like(case, recipe), sort
