"""Every code of a format, in runs that one call of a kernel can hold. A code is a number's bits, as an integer."""

import math
from collections.abc import Iterator

import numpy as np

from oracles.arrays import Array
from oracles.formats import Format
from oracles.formats.rounding import decode
from strategies import axes
from strategies.buffers import bits_dtype
from strategies.domains import range_of
from strategies.space import Slot, Space

MOST_SWEPT_BITS = 16
"""Every sweep covers each code of a format this small."""
_ROW = 1 << 10
"""Each dimension grows to this before any grows further, since many kernels hold a row in one block."""


def sole_argument(space: Space, float32: bool) -> str | None:
    """The tensor that a reference takes, if it takes only one, and that holds numbers of a small format or float32."""
    given = [(name, slot) for name, slot in space.slots.items() if not slot.tensor.argument]
    if not space.signature.traced or len(given) != 1:
        return None
    ((name, slot),) = given
    few = slot.fmt.bits <= MOST_SWEPT_BITS or (float32 and slot.fmt.name == "float32")
    return name if few and slot.tensor.numeric else None


def values_of(codes: range, fmt: Format) -> Array:
    return np.arange(codes.start, codes.stop, codes.step, dtype=bits_dtype(fmt.dtype)).view(fmt.dtype)


def domain(slot: Slot) -> list[range]:
    """The codes that a tensor may hold. Among the codes of one sign, the values are in order."""
    fmt, everything = slot.fmt, range(1 << slot.fmt.bits)
    if not slot.tensor.between:
        return [everything]
    low, high = range_of(slot.tensor.between, fmt)
    if fmt.bits <= MOST_SWEPT_BITS:
        values = decode(values_of(everything, fmt))[0]
        ends = np.flatnonzero(np.diff((low <= values) & (values <= high), prepend=False, append=False))
        return [range(*pair) for pair in ends.reshape(-1, 2).tolist()]
    pairs = [(0.0 if low <= 0 else low, abs(high))] * bool(high >= 0)
    pairs += [(-0.0 if high >= 0 else high, -abs(low))] * bool(low <= 0)
    return [range(first, last + 1) for first, last in np.array(pairs, fmt.dtype).view(bits_dtype(fmt.dtype)).tolist()]


def runs(codes: list[range], length: int) -> Iterator[range]:
    """The codes, cut at each multiple of this length."""
    for each in codes:
        for start in range(each.start - each.start % length, each.stop, length):
            yield range(max(start, each.start), min(start + length, each.stop))


def sizes_holding(space: Space, name: str, count: int) -> dict[str, int]:
    """Sizes at which a tensor has at least so many elements, or else as many as the limits allow."""
    signature = space.signature
    dims = space.fit({} if space.usual_dims else dict.fromkeys(signature.optional_dims[:1], 1))
    own = [dim for axis in signature.axes(name, dims)[::-1] for dim in axes.names(axis)]
    for most in (_ROW, count):
        for dim in own:
            while math.prod(signature.shape(name, dims)) < count and dims[dim] < most:
                if (larger := space.dims[dim].fit(2 * dims[dim])) == dims[dim]:
                    break
                dims[dim] = larger
    return dims
