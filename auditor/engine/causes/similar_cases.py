"""More cases like a minimal failure, against which a guess at its cause is held."""

from collections.abc import Container, Iterator
from dataclasses import replace
from itertools import cycle, product

import numpy as np

from auditor.engine.causes.features import changed_where, numeric
from auditor.engine.shrink.experiment import Experiment
from auditor.model.case import Case
from auditor.ops.op import Op
from oracles.formats.rounding import decode
from strategies.recipes import fill_weights
from strategies.scales import SCALES
from strategies.space import Planted, Recipe, work

_MOST_WORK = 1 << 22
_NEIGHBOURS = 12


def similar_cases(experiment: Experiment, case: Case, fixed: Container[str]) -> Iterator[tuple[Case, str]]:
    """Cases with the same call as this one and the same `fixed` dimensions, each with its sort.

    The "neighbour", "near" and "scaled" ones are little larger, so they are unlikely to meet another bug. The "long"
    ones tell a rounding or two from one at every step.
    """
    op, space = experiment.runner.op, experiment.runner.space
    reduction = op.reduction_of(case.options)
    size = case.dims[reduction]
    dims = {name: old if name == "batch" or name in fixed else max(old, 5) for name, old in case.dims.items()}
    dims = dims if work(dims) <= _MOST_WORK // 64 else dict(case.dims)
    lengths = cycle([size, size + 1, max(2 * size, 8), size + 2, max(4 * size, 16)])
    fills = [name for name, weight in fill_weights(space).items() if weight > 1]
    plan = [("long", length, "unit", fill) for length in (48, 256, 4096) for fill in ("uniform_01", "ones")]
    plan += [("long", 256, "unit", fill) for fill in fills]
    plan += [("near", next(lengths), "unit", fill) for fill in fills * 2]
    plan += [("scaled", next(lengths), *pair) for pair in product(SCALES, ("signed_int", "full_mantissa", "norm_dist"))]
    plan += [("near", next(lengths), "unit", fill) for fill in fills * 6]  # as far as time allows

    yield from ((neighbour, "neighbour") for neighbour in neighbours(op, case, space.fit(dims | {reduction: size})))
    finite = all(np.isfinite(decode(case.operands[name])).all() for name in numeric(case) if name != op.output)
    specials = cycle(
        Planted(name, value, "anywhere", zero)
        for value, name, zero in product(("nan", "inf"), op.inputs, (False, True))
    )
    spent = 0
    for seed, (sort, length, scale, fill) in enumerate(plan):
        planted = () if finite or sort == "long" else (next(specials),)
        recipe = Recipe(
            dims | {reduction: size if reduction in fixed else length},
            fill,
            seed=seed,
            scale=scale,
            planted=planted,
            pattern="dense",
        )
        if spent > _MOST_WORK and sort != "long":
            return
        spent += work(recipe.dims)
        # Scalars that the bug needs take other values half of the time.
        built = experiment.like(case, replace(recipe, alpha="full mantissa", beta="full mantissa"), keep_scalars=False)
        alpha = case.alpha if seed % 2 or case.alpha in (0, 1) else built.alpha
        yield replace(built, alpha=alpha, beta=case.beta if seed % 2 or not case.beta else built.beta), sort


def neighbours(op: Op, case: Case, dims: dict[str, int]) -> Iterator[Case]:
    """The case repeated out to these dimensions, with its values nudged by less and less."""
    for dim, size in dims.items():
        case = op.take(case, dim, np.arange(size) % case.dims[dim]) if case.dims[dim] else case
    rng = np.random.default_rng(0)
    for step in range(_NEIGHBOURS if work(dims) <= _MOST_WORK // 64 else 3):
        nudged = {}
        for name in numeric(case):
            values = decode(case.operands[name])
            if step % 3 == 2:  # shrinking made zeros of everything that it could, whether or not the bug is about zeros
                values = np.where(values == 0, 1.0, values)
            with np.errstate(over="ignore"):
                moved = values * (1 + rng.uniform(-1, 1, values.shape) * 2.0 ** -(1 + step))
            nudged[name] = changed_where(case.operands[name], case.format_of(name), np.isfinite(moved), moved)
        yield case.with_operands(**nudged)
