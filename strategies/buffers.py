"""Guarded buffers: operands laid out in one block of memory, with poison in every byte around and between them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.formats import STORAGE, Format, format_of
from strategies.layouts import Layout
from strategies.repeating import Repeating

BOUNDARY = 256
PAGE = 1 << 16
"""The length of a fence: a multiple of the page size of every Linux machine."""
_GUARD_BYTES = (1024, 1 << 16)


@dataclass(frozen=True)
class View:
    """An operand's place in the arena."""

    start: int
    """The address of its first element, in bytes."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    dtype: str
    pairs: str = ""
    """The format of the two values in each byte, if it is packed."""

    @property
    def itemsize(self) -> int:
        return STORAGE[self.dtype].dtype.itemsize

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(stride * self.itemsize for stride in self.strides)

    def flat(self) -> "View":
        """The buffer that BLAS takes: from the lowest address, through the padding after the last line."""
        axes = list(zip(self.shape, self.strides, strict=True))
        below = sum((size - 1) * stride for size, stride in axes if stride < 0 and size)
        length = max([1, *(size * abs(stride) for size, stride in axes)])
        return View(self.start + below * self.itemsize, (length,), (1,), self.dtype)

    def of(self, memory: Any, dtype: Any = None) -> Array:
        return np.ndarray(self.shape, dtype or STORAGE[self.dtype].dtype, memory, self.start, self.byte_strides)


@dataclass(frozen=True)
class Arena:
    """`size` bytes of address space, of which only the windows are ever filled or read back."""

    image: Array
    """The windows' bytes, end to end."""
    size: int
    windows: tuple[tuple[int, int, int], ...]
    """Each one's place in the image, its address, and its length."""
    views: Mapping[str, View]
    """Where the kernel finds each operand."""
    in_image: Mapping[str, View]
    """Where the image holds it. The two differ only where a layout is far or fenced."""
    regions: Mapping[str, range]
    """Each operand's share of the image, guards included."""
    fences: tuple[int, ...] = ()
    """The addresses of the pages that the kernel must not touch."""
    repeats: tuple[tuple[int, int, int], ...] = ()
    """For each operand of which the image holds one period: its address, that period's bytes, and all its bytes."""


@cache
def poison(fmt: Format, variant: int = 0) -> Array:
    """One NaN, or the largest value where the format has none.

    The NaN is signalling where it can be, so that computing with it and storing it back changes its bits. Variants
    differ in payload, so that copying one operand's poison over another's shows too.
    """
    if fmt.dtype.kind in "iu":  # a float would not hold the largest int64
        return np.full(1, np.iinfo(fmt.dtype).max, fmt.dtype)
    value = np.full(2 if fmt.part else 1, np.nan if fmt.has_nan else fmt.largest).astype(fmt.real.dtype)
    if fmt.has_inf:
        bits = value.view(f"u{value.itemsize}")
        quiet = 1 << (fmt.precision - 2)
        bits[...] = int(bits[0]) ^ quiet | quiet >> 1 | variant % max(quiet >> 1, 1)
    return value.view(fmt.dtype)


def lay_out(operands: Mapping[str, tuple[Array, Layout]]) -> Arena:
    """An arena holding each operand in its layout."""
    views, in_image, regions, fences = {}, {}, {}, []
    windows: list[tuple[int, int, int]] = []
    repeats, held = list[tuple[int, int, int]](), {name: values for name, (values, _) in operands.items()}
    used = address = 0
    for name, (values, layout) in operands.items():
        size, strides = values.itemsize, layout.strides(values.shape)
        widest = max(map(abs, strides), default=1) * size
        guard = _aligned(min(max(2 * widest, _GUARD_BYTES[0]), _GUARD_BYTES[1]), layout.align * size)
        if isinstance(values, Repeating):
            lead = guard + layout.offset * size
            views[name], span = _placed(View(address + lead, values.shape, strides, values.fmt), guard, address)
            count = 1 + sum((length - 1) * abs(stride) for length, stride in zip(values.shape, strides, strict=True))
            held[name] = values.first(count)
            in_image[name] = View(used + lead, held[name].shape, (1,), values.fmt)
            head, end = lead + held[name].nbytes, lead + count * size
            tail = span - end - (head + span - end) % BOUNDARY
            _extend(windows, used, address, head)
            _extend(windows, used + head, address + end, tail)
            repeats.append((address + lead, held[name].nbytes, count * size))
            regions[name] = range(used, used + head + tail)
            used, address = used + head + tail, address + span
            continue
        near, far, lines, pitches = list(strides), list(strides), 1, (0, 0)
        axis = layout.nesting(max(values.ndim, 1))[-1]
        if layout.far and values.size > 1 and values.shape[axis] > 1 and strides[axis]:
            # Each line of the outermost axis gets its own window, with its own guards.
            lines, sign = values.shape[axis], 1 if strides[axis] > 0 else -1
            pitch = _aligned(abs(strides[axis]) * size + 2 * guard, layout.align * size) // size
            near[axis] = sign * pitch
            far[axis] = sign * (pitch + _aligned((1 << layout.far) // max(lines - 1, 3), layout.align))
            pitches = abs(near[axis]) * size, abs(far[axis]) * size

        lead, trail = guard + layout.offset * size, guard
        if layout.fence_after and lines == 1:
            extent = View(0, values.shape, strides, values.dtype.name).flat().shape[0] * size
            extent += -extent % layout.fence_after
            lead, trail = guard + -extent % BOUNDARY, 0
            fences.append(_aligned(address + lead + extent, PAGE))
            address = fences[-1] - extent - lead
        elif layout.fence_before and lines == 1:
            fences.append(_aligned(address, PAGE))
            lead, address = 0, fences[-1] + PAGE
        in_image[name], length = _placed(View(used + lead, values.shape, tuple(near), values.dtype.name), trail, used)
        views[name], span = _placed(View(address + lead, values.shape, tuple(far), values.dtype.name), trail, address)
        for line in range(lines):
            extent = pitches[0] if line < lines - 1 else length - line * pitches[0]
            _extend(windows, used + line * pitches[0], address + line * pitches[1], extent)
        regions[name] = range(used, used + length)
        used, address = used + length, address + span + (0 if trail else PAGE)

    image = np.empty(used, np.uint8)
    for variant, (name, values) in enumerate(held.items()):
        raw, region, layout = bits_dtype(values.dtype), regions[name], operands[name][1]
        image[region.start : region.stop].view(raw)[...] = poison(format_of(values.dtype), variant).view(raw)
        stored = np.asarray(values.conj()) if layout.conjugated and values.dtype.kind == "c" else values
        in_image[name].of(image, raw)[...] = stored.view(raw)
    return Arena(image, address, tuple(windows), views, in_image, regions, tuple(fences), tuple(repeats))


def poisoned(fmt: Format, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(poison(fmt).reshape(()), shape).copy()


def bits_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A dtype of the same size that is copied bit for bit."""
    return np.dtype(f"u{dtype.itemsize}" if dtype.itemsize <= 8 else f"V{dtype.itemsize}")


def _aligned(count: int, multiple: int) -> int:
    return count + -count % max(multiple, BOUNDARY)


def _placed(view: View, guard: int, origin: int) -> tuple[View, int]:
    """Move a view so that its lowest address is where its first element was. Also the length of its region."""
    flat = view.flat()
    end = view.start + flat.shape[0] * view.itemsize + guard
    return replace(view, start=2 * view.start - flat.start), _aligned(end - origin, BOUNDARY)


def _extend(windows: list[tuple[int, int, int]], place: int, address: int, length: int) -> None:
    if windows and windows[-1][1] + windows[-1][2] == address:
        place, address, before = windows.pop()
        length += before
    windows.append((place, address, length))
