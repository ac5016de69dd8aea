"""Which elements of a or b share a scale and a zero point. That is said by the axes of those tensors."""

import re
from collections.abc import Mapping
from typing import Any

from auditor.errors import UsageError
from strategies import axes
from strategies.signature import LEADING

OPERAND_AXES = {"a": ("m", "k"), "b": ("k", "n")}
WHOLE = ("1",)
SCALES = {"scale_a": (-1, 1), "scale_b": (1, -1)}
"""The shape in which each meets a matrix of results."""

_TILE = re.compile(r"([1-9]\d*)[x×]([1-9]\d*)")
_RECIPES = {
    "block": ("1x128", "128x128", "float32"),
    "mx": ("1x32", "1x32", "float8_e8m0fnu"),
    "nvfp4": ("1x16", "1x16", "float8_e4m3fn"),
}
"""The tile of a, the tile of b, and the format of the scales."""


def scales_named(scales: Any) -> dict[str, tuple[tuple[str, ...], str]]:
    """The axes and the format of each operand's scale, from the keyword `scales`."""
    if isinstance(scales, Mapping) and not scales.keys() <= OPERAND_AXES.keys():
        raise UsageError(f'scales go by operand, as in {{"a": "1x128", "b": "128x128"}}, not {scales!r}')
    chosen = scales if isinstance(scales, Mapping) else dict.fromkeys(OPERAND_AXES, scales)
    return {operand: _named(operand, chosen.get(operand, "tensor")) for operand in OPERAND_AXES}


def _named(operand: str, name: Any) -> tuple[tuple[str, ...], str]:
    *tiles, fmt = _RECIPES.get(str(name), (name, name, "float32"))
    tile, line = tiles[operand == "b"], "m" if operand == "a" else "n"
    if tile in ("tensor", "row"):
        return WHOLE if tile == "tensor" else (line,), fmt
    if not (sides := _TILE.fullmatch(str(tile))):
        raise UsageError(f'scales must be tensor, row, {", ".join(_RECIPES)} or a tile such as "1x128", not {name!r}')
    return tuple(_axis(dim, int(sides[1 + (dim == "k")])) for dim in OPERAND_AXES[operand]), fmt


def axes_for_shape(name: str, shape: tuple[int, ...], sizes: Mapping[str, int]) -> tuple[str, ...]:
    """The axes of a caller's scale or zero point. A block's length is a power of two if one gives this shape."""
    dims = OPERAND_AXES[name[-1]]
    line, long = dims[name[-1] == "b"], [size for size in shape if size != 1]
    if not long:
        return WHOLE
    if len(shape) == 1 or (long == [sizes[line]] and sizes[line] in shape[-2:]) or 0 in shape:
        return (line,)
    lengths = [_block_length(sizes[dim], count) for dim, count in zip(dims, shape[-2:], strict=True)]
    if not all(lengths):
        raise UsageError(
            f"{name} has shape {shape}, which does not cut {name[-1]} of shape {tuple(sizes[x] for x in dims)} into "
            'blocks: give it in the same order of axes, or say what its blocks are, as in scales="1x128"'
        )
    return (LEADING,) * (len(shape) > 2) + tuple(map(_axis, dims, lengths))


def _block_length(size: int, count: int) -> int:
    lengths = [*(1 << power for power in range(size.bit_length() + 1)), size // count]
    return next((each for each in lengths if each and -(-size // each) == count), 0)


def _axis(dim: str, length: int) -> str:
    return dim if length == 1 else f"{dim}/{length}"


def blocks_of(names: tuple[str, ...]) -> dict[str, int]:
    """For each dimension along which a tensor with these axes varies: how many places share an entry."""
    factors = (axes.terms(axis)[0][0] for axis in names if axis != LEADING)
    return {each.dim: each.size for each in factors if isinstance(each, axes.Blocks)}


def require_axes(name: str, names: tuple[str, ...], dims: tuple[str, ...]) -> None:
    """Each axis is 1, or is one of these dimensions, whole or in blocks."""
    own = [axis for axis in names if axis not in (LEADING, *WHOLE)]
    simple = all(re.fullmatch(rf"[{''.join(dims)}](/\d+)?", axis) for axis in own)
    if not simple or len(blocks_of(names)) != len(own):
        raise UsageError(
            f"the axes of {name} may be {' and '.join(dims)}, whole or in blocks as in {dims[1]}/128, "
            f"not {' '.join(names)}"
        )
