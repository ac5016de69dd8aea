"""Cases of ordinary random data: those on which accuracy is reported, and those that get the measured verdict."""

from strategies.space import Recipe, Space

NORMAL = "norm_dist"
_RANDOM_FILLS = (NORMAL, "uniform_01", "hpl")
_MOST_COST = 1 << 20
_SIDE, _SHORT_SIDE, _LENGTH = 64, 16, 4096
_SEED = 1 << 20


def samples(space: Space) -> list[Recipe]:
    """Standard normal values at sizes that are all alike, and with each of the first two sums long in turn."""
    if space.fills or space.shapes or space.positive:
        return []
    shapes = [_affordable(space, _SIDE, {})]
    shapes += [_affordable(space, _SHORT_SIDE, {dim: _LENGTH}) for dim in space.long_dims()[:2]]
    distinct = [dims for at, dims in enumerate(shapes) if dims not in shapes[:at] and space.cost(dims) <= _MOST_COST]
    return [Recipe(dims, NORMAL, seed=_SEED, pattern="random", sample=True) for dims in distinct]


def is_ordinary(recipe: Recipe) -> bool:
    fills = {recipe.fill, *recipe.other_fills.values()}
    return fills <= set(_RANDOM_FILLS) and recipe.scale == "unit" and not recipe.planted


def _affordable(space: Space, side: int, long: dict[str, int]) -> dict[str, int]:
    """The other sizes are halved first, down to 4, and then the long one."""
    while True:
        sizes = {dim: 1 if dim in space.signature.batch_dims else side for dim in space.usual_dims} | long
        if space.cost(dims := space.fit(sizes)) <= _MOST_COST or max([side, *long.values()]) <= 4:
            return dims
        side, long = (side // 2, long) if side > 4 else (side, {dim: size // 2 for dim, size in long.items()})
