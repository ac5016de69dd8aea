"""The fixed sweep of boundaries that every audit begins with. It is the same for every seed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, cycle, islice, permutations, product, zip_longest
from typing import Any

from strategies import axes
from strategies.dimensions import affordable, is_loop_bound, thinned
from strategies.fills import WEIGHTS
from strategies.model_sizes import HEAD_WIDTHS, HIDDEN_SIZES, VOCABULARIES
from strategies.ordinary import samples
from strategies.recipes import ORDINARY_FILLS, fill_weights, some_choices
from strategies.scales import SCALES
from strategies.space import Planted, Recipe, Space
from strategies.sparsity import PATTERNS
from strategies.specials import EXTREME_SCALARS, SCALARS, SPECIALS

_EDGES = (65, 33, 17, 2, 9, 32, 129, 257, 31, 16, 8, 64, 63, 128, 256, 1025, 4097)
_MODEL_SIZES = sorted({*HEAD_WIDTHS, *HIDDEN_SIZES, *VOCABULARIES} - {*_EDGES, 1024})
_FOR_SUMS = ("balanced", "one_term", "cancelling")
_STRONGEST = (
    *("signed_int", "norm_dist", "loud_tail", "few_terms", "dominant", "ones", "large_offset", "few_unmasked"),
    *_FOR_SUMS,
)
_OWN_SHAPE_COST = 1 << 26
_BEFORE_SAMPLES = 12
"""The samples come early, so that a short run has them, but a gross bug is met on a small case first."""
_ORDINARY_FIRST = 0.3
_EDGE_FILLS = {
    *("norm_dist_one_special", "nan", "nan_tri", "inf", "special", "denorm", "denorm2", "subnormal"),
    *("wide_range", "any_finite", "masked_ends", "few_unmasked"),
}
_GOLDEN = (5**0.5 - 1) / 2
_SEEDS_A_CLASS = 1200
_HIGH_RANK_SIZES = ((2, 3), (1, 1, 3), (3, 1), (8, 8, 8, 2, 2, 1, 3), (1, 2, 1, 3), (4, 1, 2, 3, 1, 2))
"""From the last axis outwards, over and over. Compilers merge and drop axes of 1, and do not always do it right."""


def sweep(space: Space) -> list[Recipe]:
    """Recipes that each try one thing. Ordinary values come first, and after those the classes are interleaved."""
    placed = []
    for number, kind in enumerate(_CLASSES):
        members = sorted(
            enumerate(_varied(space, kind) if space.signature.traced else kind(space)),
            key=lambda pair: pair[0] * _GOLDEN % 1,
        )
        for turn, (index, recipe) in enumerate(members):
            dims = space.fit(recipe.dims)
            dims = dims if kind is _long_and_wide and is_loop_bound(dims, space) else affordable(dims, space)
            dims = thinned(dims, space) if space.signature.traced and kind in _OF_VALUES else dims
            place = (
                _ORDINARY_FIRST + (1 - _ORDINARY_FIRST) * turn / len(members)
                if _on_edge(recipe)
                else turn / len(members)
            )
            placed.append((place, replace(recipe, dims=dims, seed=number * _SEEDS_A_CLASS + index)))
    ordered = [recipe for _, recipe in sorted(placed, key=lambda pair: pair[0])]
    fills, shapes = cycle(space.fills), cycle(space.shapes)
    recipes, own = [], list(_own_shapes(space))
    least = (affordable(space.fit(dims), space) for dims in (_sized(space, 1), small(space)))
    for recipe in (*own, *(Recipe(dims, seed=seed) for seed, dims in enumerate(least)), *ordered):
        dims = dict(next(shapes)) if space.shapes else space.fit(recipe.dims)
        recipe = replace(recipe, dims=dims, positive=space.positive)
        if space.fills:
            recipe = replace(recipe, fill=next(fills), other_fills={}, scale="unit", planted=())
        recipes.append(recipe)
    early = len(own) + _BEFORE_SAMPLES
    return [*recipes[:early], *samples(space), *recipes[early:]]


def _on_edge(recipe: Recipe) -> bool:
    """Whether it may hold a special or an extreme value. A bug that those bring on is seldom the worst."""
    fills = {recipe.fill, *recipe.other_fills.values()}
    return bool(
        recipe.planted
        or recipe.scale != "unit"
        or fills & _EDGE_FILLS
        or set(recipe.scalars.values()) & set(EXTREME_SCALARS)
    )


def strongest(space: Space, dims: Mapping[str, int]) -> Iterator[Recipe]:
    """Recipes of one shape with the fills that show most in a large case, the best first.

    Every second one leaves a reference's other tensors ordinary.
    """
    weights = fill_weights(space)
    products = any(slot.tensor.role == "left" for slot in space.slots.values())
    fills = [x for x in _STRONGEST if x in weights and (products or x not in _FOR_SUMS)]
    # One term of a long product is within the outer limit, unless it outweighs the others.
    fills += ["loud_tail"] * (products and not space.fills and "loud_tail" not in fills)
    for seed, name in enumerate(fills or space.fills):
        others = dict.fromkeys(space.filled[1:], ORDINARY_FILLS[0]) if space.signature.traced and seed % 2 else {}
        yield Recipe(dims, name, {} if name in _FOR_SUMS else others, seed)


def _own_shapes(space: Space) -> Iterator[Recipe]:
    """The target's own shapes, each with as many of the strongest fills as its cost allows."""
    recipes = [
        islice(strongest(space, small(space) | dict(dims)), max(_OWN_SHAPE_COST // space.cost(space.fit(dims)), 3))
        for dims in space.own_shapes
    ]
    for turn, recipe in enumerate(filter(None, chain.from_iterable(zip_longest(*recipes)))):
        yield replace(recipe, choices=some_choices(space, turn))


def _varied(space: Space, kind: Callable[[Space], Iterator[Recipe]]) -> Iterator[Recipe]:
    """A class of recipes for a reference, in which no sum need be exact and any parameter may pick another kernel.

    So the parameters take turns, and the plain fill gives way to others that show one term, or every bit.
    """
    fills = cycle([("norm_dist", "norm_dist"), ("loud_tail", "signed_int"), ("signed_int",) * 2, ("loud_tail",) * 2])
    for turn, recipe in enumerate(kind(space)):
        if (recipe.fill, recipe.other_fills, recipe.scale) == ("signed_int", {}, "unit"):
            first, rest = next(fills) if turn % 5 else ("few_terms", "full_mantissa")
            recipe = replace(recipe, fill=first, other_fills=dict.fromkeys(space.filled[1:], rest))
        yield replace(recipe, choices=some_choices(space, turn) | dict(recipe.choices))


def small(space: Space, length: int | None = None) -> dict[str, int]:
    """A small shape whose sizes differ, so that no mix-up of axes hides. `length` is for the first long dimension."""
    batches, others = cycle([2, 3]), cycle([3, 4, 5, 2, 6])
    dims = {name: next(batches if name in space.signature.batch_dims else others) for name in space.usual_dims}
    return dims if length is None else dims | dict.fromkeys(space.long_dims()[:1], length)


def _sized(space: Space, size: int, spread: int = 0) -> dict[str, int]:
    """Each dimension at this size or, with `spread`, that much past the one before. Batches stay at 2 or less."""
    batches = space.signature.batch_dims
    return {name: min(size, 2) if name in batches else size + spread * at for at, name in enumerate(space.usual_dims)}


def _lengthened(space: Space, length: int, dims: dict[str, int] | None = None) -> list[dict[str, int]]:
    """A shape with each long dimension in turn at this length."""
    dims = small(space) if dims is None else dims
    return [dims | {name: length} for name in space.long_dims()] or [dims]


def _scalars(space: Space, *, factors: str = "one", addends: str = "zero") -> dict[str, str]:
    """One class for the scalars whose plain value is 1, and one for those whose plain value, 0, leaves a term out."""
    return {name: factors if param.plain else addends for name, param in space.scalars.items()}


def _fills(space: Space) -> Iterator[Recipe]:
    weights = fill_weights(space)
    for length, least_weight in ((3, 1 + space.signature.traced), (40, 1), (2051, 3)):
        for dims, name in product(_lengthened(space, length), weights):
            if weights[name] >= least_weight and (length == 40 or not _stands_alone(space, name)):
                yield Recipe(dims, name)


def _paths(space: Space) -> Iterator[Recipe]:
    """The stronger fills on a single row, column or output, and on whole tiles, which often have their own paths."""
    free = [dim for dim in space.usual_dims if dim not in (*space.long_dims(), *space.signature.batch_dims)]
    thin = [small(space, 9) | dict.fromkeys(ones, 1) for ones in dict.fromkeys([tuple(free), *zip(free)])]
    for name, weight in sorted(fill_weights(space).items(), key=lambda pair: -pair[1]):
        yield from (Recipe(dims, name) for dims in [*thin * (weight >= 5), *[_sized(space, 32)] * (weight >= 3)])


def _least_sizes(space: Space) -> Iterator[Recipe]:
    for name, addends, size in product(space.usual_dims, ("zero", "power of two"), (0, 1)):
        yield Recipe(small(space) | {name: size}, scalars=_scalars(space, addends=addends), pattern="random")


def _edges(space: Space) -> Iterator[Recipe]:
    for size in _EDGES:
        if size <= 65:
            scalars = _scalars(space, factors="power of two", addends="minus one")
            yield Recipe(_sized(space, size), scalars=scalars, pattern="random")
        for name in space.usual_dims:
            yield Recipe(
                _sized(space, 2) | {name: size}, scalars=_scalars(space, addends="one" if size % 3 else "zero")
            )


def _layouts(space: Space) -> Iterator[Recipe]:
    scalars, batches = _scalars(space, addends="one"), dict.fromkeys(space.signature.batch_dims[:2], 2)
    for dims, (name, slot) in product((small(space), _sized(space, 34, spread=1)), space.slots.items()):
        for layout in slot.freedom.variants():
            sizes = dict.fromkeys(space.usual_dims, 5) if layout.far else batches | dims
            yield Recipe(sizes, layouts={name: layout}, scalars=scalars, pattern="random")


def _layout_pairs(space: Space) -> Iterator[Recipe]:
    """Layouts that differ in two ways, in every operand at once, since one cannot hide a fault in another."""
    pairs = {name: list(slot.freedom.pairs()) for name, slot in space.slots.items()}
    for turn in range(max(map(len, pairs.values()))):
        layouts = {name: each[turn % len(each)] for name, each in pairs.items() if each}
        yield Recipe(small(space), layouts=layouts, scalars=_scalars(space, addends="one" if turn % 2 else "zero"))


def _fences(space: Space) -> Iterator[Recipe]:
    """Every operand against an unreadable page, at sizes that leave a vector loop each kind of remainder."""
    shapes = [small(space), *(_sized(space, size, spread) for size in (1, 2, 7, 17) for spread in (0, 1))]
    shapes += [*_lengthened(space, 3, _sized(space, 2)), _sized(space, 64)]
    for side in range(2):
        fenced = {name: list(slot.freedom.variants(fenced=True)) for name, slot in space.slots.items()}
        if layouts := {name: each[side] for name, each in fenced.items() if each}:
            for turn, dims in enumerate(shapes[:: 1 + 2 * side]):
                yield Recipe(dims, layouts=layouts, scalars=_scalars(space, addends="zero" if turn % 2 else "one"))


def _scalar_classes(space: Space) -> Iterator[Recipe]:
    factors = ("one", "zero", "minus one", "small integer")
    pairs = [_scalars(space, factors=first, addends=second) for first, second in product(factors, repeat=2)]
    for scalars in (each for at, each in enumerate(pairs) if each and each not in pairs[:at]):
        yield (recipe := Recipe(small(space), scalars=scalars, pattern="random"))
        if unread := [x for name, kind in scalars.items() if kind == "zero" for x in space.scalars[name].tensors]:
            yield replace(recipe, other_fills=dict.fromkeys(unread, "nan"))
    for name, kind in product(space.scalars, [*SCALARS, *EXTREME_SCALARS]):
        yield Recipe(small(space, 2), "full_mantissa", scalars={name: kind})


def _specials(space: Space) -> Iterator[Recipe]:
    places: Iterator[Any] = cycle(["last", "first", "tail"])
    recipe = Recipe(small(space), scalars=_scalars(space, addends="one"))
    # Libraries hand an operand of size one to some other routine, which may treat a zero differently.
    thin = [small(space), *(small(space, 1) | {dim: 1} for dim in space.usual_dims), _sized(space, 1)]
    for value, name in product(SPECIALS, space.filled):
        yield replace(recipe, planted=(Planted(name, value, next(places)),))
        for dims in thin if value == "nan" else thin[:1] if value == "inf" else ():
            yield replace(recipe, dims=dims, planted=(Planted(name, value, facing_zero=True),))


def _choices(space: Space) -> Iterator[Recipe]:
    scalars = _scalars(space, factors="power of two", addends="minus one")
    for name, param in space.drawn.items():
        for value in list(dict.fromkeys(param.choices))[1:]:
            yield Recipe(small(space), choices={name: value}, scalars=scalars)
    if sparse := space.signature.sparse:
        for pattern, size in product(PATTERNS, (5, 40)):
            dims = small(space) | dict.fromkeys(sparse[1:], size)
            yield Recipe(dims, pattern=pattern, scalars=_scalars(space, addends="power of two"))


def _ranks(space: Space) -> Iterator[Recipe]:
    """Each rank and, where a parameter picks an axis, each axis: among axes of 1, and among larger ones."""
    signature, axis = space.signature, space.signature.axis_param
    optional, patterns = signature.optional_dims, cycle(_HIGH_RANK_SIZES)
    for count in range(len(optional) + 1) if optional or axis else ():
        dims = space.fit(dict.fromkeys(optional[:count], 1))
        tensor = signature.params[axis].tensors[0] if axis else signature.inputs[0]
        names = [name for name in signature.axes(tensor, dims)[::-1] if name in dims]
        for sizes in _HIGH_RANK_SIZES:
            shape = dims | dict(zip(names, cycle(sizes)))
            if axis and len(sizes) == len(names):
                yield from (Recipe(shape, choices={axis: at}) for at in range(len(names)))
            else:
                yield Recipe(shape)
        if not axis:
            continue
        for at, name in enumerate(names):
            yield Recipe(dims | {name: 3}, choices={axis: len(names) - 1 - at})
            yield Recipe(dims | dict(zip(names, cycle(next(patterns)))) | {name: 5}, choices={axis: -1 - at})


def _ranges(space: Space) -> Iterator[Recipe]:
    for fill, scale in product(("signed_int", "full_mantissa"), SCALES):
        yield Recipe(small(space, 3), fill, scale=scale)


def _corners(space: Space) -> Iterator[Recipe]:
    """Two rare things at once, which the random search would be slow to bring together."""
    variants = {name: list(slot.freedom.variants()) for name, slot in space.slots.items()}
    for dim, turn in product(space.usual_dims, range(max(map(len, variants.values())))):
        layouts = {name: each[turn] for name, each in variants.items() if turn < len(each) and not each[turn].far}
        yield Recipe(small(space) | {dim: 1}, layouts=layouts)
    for name, other in permutations(space.signature.inputs, 2):
        yield Recipe(small(space, 65), other_fills={other: "zero"}, planted=(Planted(name, "nan", "first"),))
    if "shifted_rows" in fill_weights(space) and space.filled:
        yield from [Recipe(small(space) | _many_lines(space, 100), "shifted_rows")] * 3
        yield Recipe(_lengthened(space, 70_001, {})[0], planted=(Planted(space.filled[0], "half-max"),))


def _many_lines(space: Space, count: int) -> dict[str, int]:
    """A size for the first dimension that is not summed along. A fill such as a mask treats each line differently."""
    return dict.fromkeys([dim for dim in space.usual_dims if dim not in space.long_dims()][:1], count)


def _costly(space: Space) -> Iterator[Recipe]:
    weights, batches = fill_weights(space), dict.fromkeys(space.signature.batch_dims, 1)
    two, three = ({dim: batches.get(dim, size) for dim in space.usual_dims} for size in (2, 3))
    for name in dict.fromkeys([*space.long_dims(), *space.usual_dims]):
        yield Recipe(two | {name: 65_537})
        yield Recipe(three | {name: 32_769})  # thinner shapes often take a path of their own
        yield Recipe({name: (1 << 20) + 1})
    for fill, dims in product(("ones", "dominant", "balanced"), _lengthened(space, 70_001, two)):
        if fill in weights:
            yield Recipe(dims, fill)
    side = 1 << -(-20 // max(len(two.keys() - batches), 1))  # more than a million products
    yield Recipe(_sized(space, side + 1, spread=2) | {dim: 1 for dim in two if dim in batches})


def _large_choices(space: Space) -> Iterator[Recipe]:
    """The other values of each parameter at sizes that start threads, with the operands in either order."""
    shapes = [_sized(space, 65, spread=2), *(_sized(space, 3) | {name: 200_000} for name in space.usual_dims)]
    turned = {name: next(slot.freedom.variants(), slot.freedom.plain) for name, slot in space.slots.items()}
    for name, param in space.drawn.items():
        for value in list(dict.fromkeys(param.choices))[1:3] if param.at_every_size else ():
            for turn, dims in enumerate(shapes):
                yield Recipe(dims, choices={name: value}, layouts=turned if turn % 2 else {})


def _stands_alone(space: Space, fill: str) -> bool:
    """Whether a fill suits one tensor of a reference. Masks or huge shifts in all of them leave little to judge."""
    return space.signature.traced and not space.fills and bool(WEIGHTS[fill]["logits"]) and not WEIGHTS[fill]["left"]


def _one_tensor_at_a_time(space: Space) -> Iterator[Recipe]:
    """For a reference: the stronger fills in each tensor along each of its long axes, and ordinary values elsewhere."""
    weights, ordinary = fill_weights(space), cycle(ORDINARY_FILLS)
    for at, name in enumerate(space.filled if space.signature.traced else ()):
        own = {dim for axis in space.slots[name].tensor.axes for dim in axes.names(axis)}
        long = [dim for dim in space.long_dims() if dim in own] or [""]
        for (turn, fill), dim in product(enumerate(weights), long):
            if _stands_alone(space, fill):
                lengths = [(3, 7, 2)[turn % 3], 150, 2051][: 3 if not at else 2 if dim else 1]
            else:
                lengths = [(7, 2, 70, 16, 3)[turn % 5]] * (weights[fill] >= (6 if at else 4) and len(space.filled) > 1)
            for length in lengths:
                others = dict.fromkeys(set(space.filled) - {name}, next(ordinary))
                lines = _many_lines(space, 12) if length > 1000 else {}
                yield Recipe(small(space) | lines | ({dim: length} if dim else {}), fill, others)


def _long_and_wide(space: Space) -> Iterator[Recipe]:
    """Each dimension past several tiles, while the others are past the few that an unrolled loop or a halo holds."""
    for length, name in product((1031, 300) if space.signature.traced else (), space.usual_dims):
        yield Recipe(_sized(space, 9, spread=1) | {name: length})


def _configurations(space: Space) -> Iterator[Recipe]:
    """Each value of the kernel's own parameters, with each dimension just short of a tile, and just past one."""
    shapes = [_sized(space, 127), _sized(space, 129), *(small(space) | {name: 4097} for name in space.usual_dims)]
    for name, dims in product(space.configs, shapes):
        yield from (Recipe(dims, choices={name: value}) for value in space.params[name].choices)


def _model_sizes(space: Space) -> Iterator[Recipe]:
    """The widths and vocabularies of real models, for which kernels have paths and tunings of their own."""
    inputs = (space.signature.tensors[name] for name in space.filled)
    widths = {dim for tensor in inputs for axis in tensor.axes[-1:] for dim in axes.names(axis)}
    for name, size in product((dim for dim in space.usual_dims if dim in widths), _MODEL_SIZES):
        shapes = (space.fit(_sized(space, others) | {name: size}) for others in (2, 1))
        if dims := next((x for x in shapes if x[name] == size and affordable(x, space) == x), None):
            yield Recipe(dims)


def _sequences(space: Space) -> Iterator[Recipe]:
    """Many draws of any lengths, offsets and distinct indices, along an axis that is short or past a few tiles."""
    tensors = [slot.tensor for slot in space.slots.values() if slot.tensor.kind != "indices" or slot.tensor.distinct]
    for dim in dict.fromkeys(dim for tensor in tensors for dim in axes.names(tensor.below)):
        yield from (Recipe(small(space) | {dim: size}) for size in (3, 5, 9, 20, 40, 70, 140) * 2)


_OF_VALUES = (_fills, _paths, _layouts, _one_tensor_at_a_time)
"""The classes that do not try sizes. A reference's cases in those need only be long, which is quicker."""
_CLASSES: tuple[Callable[[Space], Iterator[Recipe]], ...] = (
    _edges,
    _layouts,
    _specials,
    _costly,
    _fills,
    _scalar_classes,
    _least_sizes,
    _choices,
    _ranges,
    _paths,
    _ranks,
    _fences,
    _layout_pairs,
    _corners,
    _large_choices,
    _one_tensor_at_a_time,
    _long_and_wide,
    _configurations,
    _sequences,
    _model_sizes,
)
