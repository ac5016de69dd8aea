"""Shapes: mostly tiny, often on either side of a tile's edge, and a steady share long and thin or large."""

from functools import cache
from itertools import combinations

from hypothesis import strategies as st

from strategies.choices import one_of, weighted
from strategies.space import Space

MOST_COST, _MOST_OF_LOOPS = 1 << 22, 1 << 26
_THIN_COST, _WORTH_THINNING = 1 << 18, 0.75
_ALL = 100

_TINY = weighted({1: 12, 2: 12, 3: 10, 4: 6, 5: 5, 6: 2, 7: 3, 8: 3, 9: 2, 0: 2})
_THIN = weighted({1: 3, 2: 3, 3: 1})
_REMAINDERS = weighted({0: 25, 1: 25, -1: 12, 2: 4, 3: 4, -2: 2} | dict.fromkeys(range(4, 32), 1))


@cache
def near_tiles(tiles: tuple[int, ...], counts: tuple[int, ...] = (1, 1, 2, 3)) -> st.SearchStrategy[int]:
    """count × tile + remainder. A remainder past 3 is a number of thirty-seconds of the tile."""

    def size(tile: int, count: int, remainder: int) -> int:
        return count * tile + (remainder if remainder < 4 else remainder * tile // 32)

    return st.builds(size, one_of(tiles), one_of(counts), _REMAINDERS)


_SMALL = near_tiles((4, 8, 8, 16, 16, 32), (1, 1, 1, 2, 3))
_MEDIUM = near_tiles((4, 8, 16, 16, 32, 32, 48, 64, 64, 128, 256), (1, 1, 1, 2, 2, 3, 4, 5))

# Each kind of shape: how many dimensions stand out, their sizes, and the others' sizes.
_KINDS = {
    "tiny": (0, _TINY, _TINY),
    "one past a tile": (1, _MEDIUM, _TINY),
    "two past a tile": (2, near_tiles((8, 16, 32, 32, 64, 128), (1, 1, 2)), _TINY),
    "all past a tile": (_ALL, _SMALL, _THIN),
    "square": (_ALL, _SMALL, _THIN),
    "long": (1, near_tiles((512, 1024, 1024, 2048, 4096, 8192), (1, 1, 1, 2, 3)), _TINY),
    "long and wide": (1, near_tiles((256, 512, 1024, 4096), (1, 1, 2)), near_tiles((4, 8, 16, 32), (1,))),
    "very long": (1, near_tiles((16384, 32768, 65536, 65536), (1, 1, 1, 2)), one_of([1, 1, 2, 3, 5])),
    "large": (_ALL, near_tiles((64, 128, 128, 256), (1,)), _THIN),
    "longest": (1, near_tiles((1 << 18, 1 << 20), (1,)), one_of([1, 1, 1, 2])),
}
_COMMON = weighted(
    {"tiny": 30, "one past a tile": 31, "two past a tile": 10, "all past a tile": 13, "square": 4, "long": 8, "": 4}
)
_COSTLY = weighted({"long and wide": 8, "very long": 7, "large": 8, "longest": 1})


@st.composite
def shapes(draw: st.DrawFn, space: Space) -> dict[str, int]:
    """A size for each dimension, within its limits. Any number of the optional ones may be there."""
    kind = draw(_COMMON) or draw(_COSTLY)
    count, chosen, others = _KINDS[kind]
    optional, batches = space.signature.optional_dims, space.signature.batch_dims
    dims = space.fit(dict.fromkeys(optional[: draw(one_of(range(len(optional) + 1))) if optional else 0], 1))
    names = [name for name in dims if name not in batches]
    if count >= len(names):
        standing_out = names
    elif count == 2:
        standing_out = list(draw(one_of(combinations(names, 2))))
    else:
        standing_out = [draw(one_of([*space.long_dims(dims), *dims]))] if count else []

    sizes = {name: draw(chosen if name in standing_out else others) for name in dims}
    if kind == "square" and names:
        sizes |= dict.fromkeys(names, sizes[names[0]])
    if kind == "large" and len(names) <= 2:
        sizes |= {name: sizes[name] + 256 * draw(one_of([0, 0, 1, 1, 3])) for name in names}
    most = 9 if kind == "tiny" else 3 if space.cost(sizes) < MOST_COST >> 6 else 2
    sizes |= {name: min(sizes[name], most) for name in dims if name in batches and name not in standing_out}
    # Where sizes come in multiples, tiny means a few multiples.
    multiples = {name: size * space.dims[name].multiple if size < 4 else size for name, size in sizes.items()}
    return affordable(space.fit(multiples), space)


def thinned(sizes: dict[str, int], space: Space) -> dict[str, int]:
    """Halve the dimensions beside the longest, as long as a case is costly and that saves a good part of its time."""
    longest = max(sizes, key=sizes.__getitem__, default="")
    while (cost := space.cost(sizes)) > _THIN_COST:
        halves = (sizes | {x: space.dims[x].fit((size + 1) // 2)} for x, size in sizes.items() if x != longest)
        if (
            space.cost(cheapest := min(filter(space.has_room, halves), key=space.cost, default=sizes))
            > cost * _WORTH_THINNING
        ):
            break
        sizes = cheapest
    return sizes


def is_loop_bound(sizes: dict[str, int], space: Space) -> bool:
    """Whether a case's cost is that of a reference's loop in Python, which no thinner shape saves, and is bearable."""
    longest = max(sizes, key=sizes.__getitem__)
    return space.cost(sizes) <= min(2 * space.cost(space.fit({longest: sizes[longest]})), _MOST_OF_LOOPS)


def affordable(sizes: dict[str, int], space: Space) -> dict[str, int]:
    """Halve the largest dimension, as far as the limits allow, until the case is worth its time."""
    while space.cost(sizes) > MOST_COST:
        halves = {name: half for name, size in sizes.items() if (half := space.dims[name].fit(size // 2 + 1)) < size}
        halves = {name: half for name, half in halves.items() if space.has_room(sizes | {name: half})}
        if not halves:
            break
        name = max(halves, key=halves.__getitem__)
        sizes = sizes | {name: halves[name]}
    return sizes
