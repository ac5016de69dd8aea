"""An axis of a tensor: a dimension's name, an integer, or a sum of products of them, such as `2*n` or `n+1`.

A name may be divided by an integer: `k/128` counts the blocks of 128 along k, of which the last may be short.
"""

import math
import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from oracles.arrays import Ints


class Blocks(NamedTuple):
    """A dimension, counted in blocks of this size."""

    dim: str
    size: int = 1


Term = tuple[int | Blocks, ...]

_FACTOR = r"(?:[^\W\d]\w*(?:/[1-9]\d*)?|\d+)"
_AXIS = re.compile(rf"{_FACTOR}(?:[*+]{_FACTOR})*(?:-\d+)?")


@cache
def terms(axis: str) -> tuple[Term, ...]:
    """The factors of each term. Only a last integer may be subtracted, as in `out+window-1`."""
    if not _AXIS.fullmatch(axis):
        raise ValueError(
            f"the axis {axis!r} should be a name, an integer, a sum or product of them such as 2*n+1, "
            "or a name over an integer such as k/128"
        )
    products = (term.split("*") for term in axis.replace("-", "+-").split("+"))
    return tuple(tuple(map(_factor, each)) for each in products)


@cache
def names(axis: str) -> tuple[str, ...]:
    """The dimensions on which the axis depends."""
    return tuple(dict.fromkeys(factor.dim for term in terms(axis) for factor in term if isinstance(factor, Blocks)))


def length(axis: str, sizes: Mapping[str, int]) -> int:
    if axis in sizes:
        return sizes[axis]
    return max(sum(math.prod(_shape(term, sizes)) for term in terms(axis)), 0)


def kept_places(axis: str, sizes: Mapping[str, int], dim: str, places: Ints) -> Ints:
    """The places along the axis that remain when only these places of one dimension are kept.

    A product is laid out with its first factor outermost, and the terms of a sum follow one another. Each new
    block is the old block of its first place.
    """
    if axis == dim:
        return places
    pieces, start = [], 0
    for term in terms(axis):
        shape = _shape(term, sizes)
        if min(shape) < 0:
            break
        grid = start + np.arange(math.prod(shape)).reshape(shape)
        start += grid.size
        for at, factor in enumerate(term):
            if isinstance(factor, Blocks) and factor.dim == dim:
                blocks = places[:: factor.size] // factor.size
                grown = (*grid.shape[:at], len(blocks), *shape[at + 1 :])
                grid = grid.take(blocks, at) if grid.size else np.zeros(grown, grid.dtype)
        pieces.append(grid.ravel())
    kept = np.concatenate(pieces)[: length(axis, {**sizes, dim: len(places)})]
    return np.minimum(kept, max(length(axis, sizes) - 1, 0)).astype(np.intp)


def places_for_each(part: str, whole: str, sizes: Mapping[str, int]) -> int:
    """How many places of an axis go with each place of a factor of it, or each of its blocks. It is 0 for any other."""
    own, theirs = terms(part)[0], terms(whole)[0]
    if len(own) == 1 and isinstance(own[0], Blocks) and own[0].dim == whole:
        return own[0].size
    numbers = [math.prod(x for x in term if isinstance(x, int)) for term in (own, theirs)]
    is_factor = {x for x in own if isinstance(x, Blocks)} <= set(theirs) and not numbers[1] % max(numbers[0], 1)
    return is_factor * length(whole, sizes) // max(length(part, sizes), 1)


def _factor(text: str) -> int | Blocks:
    name, _, size = text.partition("/")
    return Blocks(name, int(size or 1)) if name.isidentifier() else int(text)


def _shape(term: Term, sizes: Mapping[str, int]) -> list[int]:
    return [-(-sizes[factor.dim] // factor.size) if isinstance(factor, Blocks) else factor for factor in term]
