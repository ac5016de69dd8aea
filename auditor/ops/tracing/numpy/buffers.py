"""The memory behind traced arrays."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import Shape, Value
from auditor.ops.tracing.memory import Memory
from auditor.ops.tracing.numpy.table import THREAD
from auditor.ops.tracing.refusal import Untraceable


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


class Buffer(Memory):
    """An allocation, with a real one of its shape on which NumPy works out the strides of views."""

    def __init__(self, value: Value, row_major: bool = True) -> None:
        self._value = value
        self.real = np.empty(value.shape, value.fmt.dtype)
        self.row_major = row_major or value.ndim < 2
        """Whether NumPy would surely lay it out in this order too. Its results follow the order of their operands."""
        self.in_order = self.row_major
        """Whether its axes are in this order, though there may be gaps between its elements."""
        self._relatives = [self]
        self._stale = False

    @cached_property
    def address(self) -> int:
        return address_of(self.real)

    @property
    def value(self) -> Value:
        if self._stale:
            raise Untraceable("writes to an array that shares memory with another only in some layouts")
        if THREAD.builder:
            self._value = THREAD.builder.adopted(self._value)
        return self._value

    @value.setter
    def value(self, value: Value) -> None:
        self._value = value
        for other in self._relatives:
            other._stale |= other is not self

    def may_share(self, source: "Buffer") -> None:
        """NumPy might have made this new buffer a view of the source, so a write to one leaves the other unknown."""
        self._relatives = source._relatives
        self._relatives.append(self)


class Selection(Buffer):
    """A view whose place depends on an input, as x[i] is. Reading it gathers, and writing to it scatters."""

    def __init__(self, source: Buffer, gather: Callable[[], Value], scatter: Callable[[Value], None]) -> None:
        super().__init__(gather(), row_major=False)
        self._relatives, self._gather, self._scatter = source._relatives, gather, scatter

    @property
    def value(self) -> Value:
        return self._gather()

    @value.setter
    def value(self, value: Value) -> None:
        self._scatter(value)


def place_in(buffer: Buffer, view: Any) -> tuple[Shape, Shape, int]:
    """The shape, the strides and the offset of a view of the real allocation."""
    offset = (address_of(view) - buffer.address) // view.itemsize if view.size else 0
    return view.shape, tuple(stride // view.itemsize for stride in view.strides), offset
