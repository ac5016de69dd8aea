"""The fixed sweep of boundaries that every audit begins with. It is the same for every seed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, cycle, permutations, product, zip_longest

from strategies.dimensions import affordable
from strategies.recipes import fill_weights
from strategies.scales import SCALES
from strategies.space import Planted, Recipe, Space
from strategies.sparsity import PATTERNS
from strategies.specials import EXTREME_SCALARS, SCALARS, SPECIALS

_EDGES = (33, 17, 65, 2, 9, 32, 129, 257, 31, 16, 8, 64, 63, 128, 256, 1025, 4097)
_SMALL = {"m": 3, "n": 4, "k": 5, "batch": 2}


def sweep(space: Space) -> list[Recipe]:
    """Recipes that each try one thing. The kinds take turns, so that even a short run sees all of them."""
    kinds = [kind(space) for kind in (_fills, _edges, _layouts, _scalars, _specials, _choices, _paths)]
    cheap = (recipe for turn in zip_longest(*kinds) for recipe in turn if recipe)
    later = (recipe for kind in (_layout_pairs, _ranges, _corners, _costly) for recipe in kind(space))
    everything = chain([Recipe({}), Recipe(_SMALL)], cheap, later)
    names, shapes = cycle(space.fills), cycle(space.shapes)
    recipes = []
    for seed, recipe in enumerate(everything):
        dims = next(shapes) if space.shapes else affordable(space.fit(recipe.dims), space.dims)
        recipe = replace(recipe, dims=dims, seed=seed, positive=recipe.positive or space.positive)
        if space.fills:
            recipe = replace(
                recipe, fill=next(names), other_fills={}, scale="unit", planted=(), positive=space.positive
            )
        recipes.append(recipe)
    return recipes


def _named(space: Space, *roles: str) -> list[str]:
    return [name for name, slot in space.slots.items() if slot.role in roles]


def _fills(space: Space) -> Iterator[Recipe]:
    weights = fill_weights(space)
    for length, least_weight in ((3, 1), (40, 1), (2051, 3)):
        for name in (name for name, weight in weights.items() if weight >= least_weight):
            yield Recipe(_SMALL | {space.reduction: length}, name, pattern="dense")


def _paths(space: Space) -> Iterator[Recipe]:
    """Kernels hand a single row, column or output to other routines, and full tiles to quicker and looser ones."""
    free = [dim for dim in space.dims if dim not in (space.reduction, "batch")]
    thin = [_SMALL | {space.reduction: 9} | dict.fromkeys(ones, 1) for ones in dict.fromkeys([tuple(free), *zip(free)])]
    tiles = dict.fromkeys(space.dims, 32) | {"batch": 2}
    for name, weight in sorted(fill_weights(space).items(), key=lambda pair: -pair[1]):
        shapes = [*thin * (weight >= 5), *[tiles] * (weight >= 3)]
        yield from (Recipe(dims, name, pattern="dense") for dims in shapes)


def _edges(space: Space) -> Iterator[Recipe]:
    for name, beta in product(space.dims, ("zero", "power of two")):
        yield Recipe(_SMALL | {name: 0}, beta=beta)
        yield Recipe(_SMALL | {name: 1}, beta=beta)
    for size in _EDGES:
        for name in space.dims:
            yield Recipe(
                dict.fromkeys(space.dims, 2) | {name: size}, beta="one" if size % 3 else "zero", pattern="dense"
            )
        if size <= 65:
            yield Recipe(dict.fromkeys(space.dims, size) | {"batch": 2}, alpha="power of two", beta="minus one")


def _layouts(space: Space) -> Iterator[Recipe]:
    for dims in (_SMALL, {"m": 35, "n": 37, "k": 34, "batch": 2}):
        for name, slot in space.slots.items():
            for layout in slot.freedom.variants():
                yield Recipe(_SMALL | {"m": 5, "batch": 4} if layout.far else dims, layouts={name: layout}, beta="one")


def _layout_pairs(space: Space) -> Iterator[Recipe]:
    """Every operand at once, since no operand's layout can hide a fault in another's."""
    pairs = {name: list(slot.freedom.pairs()) for name, slot in space.slots.items()}
    for turn in range(max(map(len, pairs.values()))):
        layouts = {name: each[turn % len(each)] for name, each in pairs.items() if each}
        yield Recipe(_SMALL, layouts=layouts, beta="one" if turn % 2 else "zero", pattern="dense")


def _scalars(space: Space) -> Iterator[Recipe]:
    alphas, betas = (
        ("one", "zero", "minus one", "small integer")[: 4 if x in space.scalars else 1] for x in ("alpha", "beta")
    )
    for alpha, beta in product(alphas, betas if "beta" in space.scalars else ["zero"]):
        recipe = Recipe(_SMALL, alpha=alpha, beta=beta)
        yield recipe
        ignored = _named(space, *["addend"] * (beta == "zero"), *["left", "right"] * (alpha == "zero"))
        if ignored:
            yield replace(recipe, other_fills=dict.fromkeys(ignored, "nan"))
    for name, kind in product(space.scalars, [*SCALARS, *EXTREME_SCALARS]):
        yield replace(Recipe(_SMALL | {space.reduction: 2}, "full_mantissa"), **{name: kind})  # type: ignore[arg-type]


def _specials(space: Space) -> Iterator[Recipe]:
    places = cycle(["last", "first", "tail"])
    for value, name in product(SPECIALS, _named(space, "left", "right", "addend", "logits")):
        recipe = Recipe(_SMALL, beta="one", pattern="dense")
        yield replace(recipe, planted=(Planted(name, value, next(places)),))  # type: ignore[arg-type]
        if value in ("nan", "inf"):
            facing = replace(recipe, planted=(Planted(name, value, facing_zero=True),))
            # Libraries hand an operand of size one to some other routine, which may treat a zero differently.
            ones = [{}, *({dim: 1, space.reduction: 1} for dim in space.dims), dict.fromkeys(space.dims, 1)]
            yield from (replace(facing, dims=_SMALL | each) for each in ones[: None if value == "nan" else 1])


def _choices(space: Space) -> Iterator[Recipe]:
    for name, values in space.options.items():
        for value in list(dict.fromkeys(values))[1:]:
            yield Recipe(_SMALL, options={name: value}, alpha="power of two", beta="minus one", pattern="dense")
    for pattern, size in product(PATTERNS if space.sparse else (), (5, 40)):
        yield Recipe({"m": 3, "n": size, "k": size}, pattern=pattern, beta="power of two")


def _ranges(space: Space) -> Iterator[Recipe]:
    for fill, scale in product(("signed_int", "full_mantissa"), SCALES):
        yield Recipe(_SMALL | {space.reduction: 3}, fill, scale=scale)


def _corners(space: Space) -> Iterator[Recipe]:
    """Two rare things at once, which the random search would be slow to bring together."""
    variants = {name: list(slot.freedom.variants()) for name, slot in space.slots.items()}
    for dim, turn in product(space.dims, range(max(map(len, variants.values())))):
        layouts = {name: each[turn] for name, each in variants.items() if turn < len(each) and not each[turn].far}
        yield Recipe(_SMALL | {dim: 1}, layouts=layouts, pattern="dense")
    for name, other in permutations(_named(space, "left", "right")) if _named(space, "left") else ():
        dims, nan = _SMALL | {space.reduction: 65}, Planted(name, "nan", "first")
        yield Recipe(dims, other_fills={other: "zero"}, planted=(nan,), pattern="dense")
    for name in _named(space, "logits"):
        yield from [Recipe(_SMALL | {"m": 100}, "shifted_rows")] * 3
        yield Recipe({space.reduction: 70_001}, planted=(Planted(name, "half-max"),))


def _costly(space: Space) -> Iterator[Recipe]:
    side = 129 if "k" in space.dims else 1025
    for fill in ("ones", "dominant" if _named(space, "logits") else "balanced"):
        yield Recipe({"m": 2, "n": 2} | {space.reduction: 70_001}, fill, pattern="dense")
    for name in space.dims:
        yield Recipe(dict.fromkeys(space.dims, 2) | {"batch": 1, name: 65_537}, pattern="dense")
    yield Recipe({"m": side, "n": side + 2, "k": side + 4}, pattern="dense")
    for name in space.dims:
        yield Recipe({name: (1 << 20) + 1}, pattern="dense")
