"""Recipes at the sizes of real models, large in two dimensions at once."""

import math
import re
from dataclasses import replace

from strategies import axes
from strategies.recipes import some_choices
from strategies.repeating import MOST_REPEATING
from strategies.space import MOST_ELEMENTS, Recipe, Space

HEAD_WIDTHS = (128, 64, 96, 256, 80, 192, 576)
HIDDEN_SIZES = (
    *(4096, 1024, 7168, 5120, 2880, 14336, 896, 8192, 3584, 18432),
    *(768, 11008, 2048, 1152, 28672, 2560, 12288, 1536, 3072),
)
VOCABULARIES = (128256, 32000, 50257, 151936, 262144)
_TOKENS = (8192, 16384, 4099, 40001, 2048, 32768, 1000, 70001, 131072)
_HEADS, _BATCHES = (32, 8, 40, 12, 16), (2, 8, 1, 64, 3)
_LOOPED, _MOST_STEPS = 500, 65
"""A dimension over which the reference loops costs so much a step. No device makes that quicker."""
_MOST_COST, _MOST_PRODUCTS, _MOST_BUILT = 1 << 30, 1 << 35, 1 << 22
_HOST_SHARE = 8


def may_be_large(space: Space, dims: dict[str, int]) -> bool:
    """Whether its real numbers can repeat, and the host can build the rest."""
    slots, signature = space.slots, space.signature
    odd = signature.sparse or space.out.part or any(x.fmt.part or x.fmt.bits < 8 for x in slots.values())
    built = (name for name, x in slots.items() if name not in space.filled and x.tensor.use != "out")
    return bool(space.filled and not odd and all(math.prod(signature.shape(x, dims)) <= _MOST_BUILT for x in built))


def model_recipe(space: Space, turn: int, on_gpu: bool) -> Recipe | None:
    """The turns go through the widths, and give the tokens to each of the other dimensions in turn."""
    tensors = [space.signature.tensors[name] for name in space.filled]
    last = {dim for tensor in tensors for axis in tensor.axes[-1:] for dim in axes.names(axis)}
    widths = [dim for dim in space.usual_dims if dim in last]
    others = [dim for dim in space.usual_dims if dim not in last]
    counts = [dim for dim in others if "head" not in dim]
    long = counts[turn % len(counts)] if counts else ""
    dims = {dim: _width(space, dim, turn + at, at == len(widths) - 1) for at, dim in enumerate(widths)}
    dims |= {dim: _pick(_HEADS if "head" in dim else _BATCHES, turn + at) for at, dim in enumerate(others)}
    dims |= {long: _pick(_TOKENS, turn // len(counts))} if long else {}
    if long and widths and turn % 6 == 2:  # a row for each head of each token, as in a norm of the queries
        dims |= {widths[-1]: _pick(HEAD_WIDTHS[2:], turn // 6), long: 32 * dims[long] + 1}
    if len(dims) == 1:
        dims = {dim: _pick(_TOKENS, turn) * _pick(HIDDEN_SIZES, turn) for dim in dims}
    if turn % 8 == 4:  # the largest sizes that the kernel says it takes
        dims |= {dim: space.dims[dim].most for dim in dims if space.dims[dim].most < MOST_ELEMENTS}
    dims = {dim: min(size, _MOST_STEPS) if _is_looped(space, dim) else size for dim, size in dims.items()}
    minor, share = [dim for dim in others if dim != long], 1 if on_gpu else _HOST_SHARE
    if not ((dims := _affordable(space, space.fit(dims), minor, long, share)) and may_be_large(space, dims)):
        return None
    recipe = Recipe(dims, "norm_dist", seed=turn, sample=turn % 2 == 0, large=True, choices=some_choices(space, turn))
    turned = {name: next(slot.freedom.variants(), slot.freedom.plain) for name, slot in space.slots.items()}
    near = {name: layout for name, layout in turned.items() if not layout.far}
    return replace(recipe, positive=turn % 4 == 3, layouts=near if turn % 5 == 4 else {})


def _pick(sizes: tuple[int, ...], turn: int) -> int:
    return sizes[turn % len(sizes)]


def _width(space: Space, dim: str, turn: int, is_last: bool) -> int:
    """A narrow limit, or four dimensions, mark the width of a head. Indices mark a vocabulary."""
    indexed = any(x.below == dim and x.kind == "indices" for x in space.signature.tensors.values())
    if space.dims[dim].most < min(HIDDEN_SIZES) or len(space.usual_dims) > 3:
        return _pick(HEAD_WIDTHS[:4], turn)
    if (turn % 3 < 2) if indexed or re.search("vocab|class", dim) else (is_last and turn % 6 == 5):
        return _pick(VOCABULARIES, turn)
    return _pick(HIDDEN_SIZES, turn)


def _is_looped(space: Space, dim: str) -> bool:
    short, long = (space.fit({dim: size}) for size in (8, 16))
    alone = 2 * space.signature.largest_tensor(long)
    return space.cost(long) - space.cost(short) > max(_LOOPED * (long[dim] - short[dim]), 64 * alone)


def _affordable(space: Space, dims: dict[str, int], minor: list[str], long: str, share: int) -> dict[str, int]:
    """Halve the minor dimensions, then the tokens while they are many, and then the largest. Empty if that fails."""
    most = (_MOST_COST if space.signature.traced else _MOST_PRODUCTS) // share
    while space.cost(dims) > most or space.signature.largest_tensor(dims) > MOST_REPEATING // share:
        halves = {x: half for x, size in dims.items() if (half := space.dims[x].fit((size + 1) // 2)) < size}
        halves = {x: half for x, half in halves.items() if space.has_room(dims | {x: half})}
        first = [x for x in minor if x in halves and halves[x] > 1] or [
            x for x in halves if x == long and halves[x] > 128
        ]
        if not halves:
            return {}
        dim = max(first or halves, key=halves.__getitem__)
        dims = dims | {dim: halves[dim]}
    return dims
