"""Finding where the elements of a Numba array on the GPU are, with no copy."""

from dataclasses import dataclass, replace
from typing import Any

from oracles.formats import Format, format_named


@dataclass(frozen=True)
class Resident:
    address: int
    shape: tuple[int, ...]
    steps: tuple[int, ...]
    """In elements."""
    fmt: Format
    owner: Any
    """Keeps the memory alive."""

    def matrix(self, batch: int) -> "Resident":
        """One matrix of a stack. A lone matrix is shared by all batches."""
        offset = batch * self.steps[0] * self.fmt.dtype.itemsize if len(self.shape) == 3 else 0
        return replace(self, address=self.address + offset, shape=self.shape[-2:], steps=self.steps[-2:])

    def transposed(self) -> "Resident":
        return replace(self, shape=self.shape[::-1], steps=self.steps[::-1])


def resident(array: Any) -> Resident | None:
    """None for anything but a Numba array in one of our formats, whose strides are whole elements."""
    try:
        return in_format(array, format_named(array.dtype)) if hasattr(array, "copy_to_host") else None
    except ValueError:
        return None


def in_format(array: Any, fmt: Format) -> Resident:
    """Describe a Numba array whose elements have this format. Numba holds a format that it lacks as unsigned bits."""
    size = fmt.dtype.itemsize
    # The array's interface is no source of strides, since it calls a broadcast array contiguous.
    if any(stride % size for stride in array.strides):
        raise ValueError("the strides are not whole elements")
    steps = tuple(stride // size for stride in array.strides)
    return Resident(array.__cuda_array_interface__["data"][0], tuple(array.shape), steps, fmt, array)
