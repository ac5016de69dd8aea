"""The memory behind traced arrays."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import Builder, Refusal, Shape, Value
from auditor.ops.tracing.memory import Memory
from auditor.ops.tracing.numpy.table import THREAD
from oracles.formats import STORAGE


def address_of(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


class Buffer(Memory):
    """An allocation, with a real one of its shape on which NumPy works out the strides of views."""

    def __init__(self, value: Value, row_major: bool = True) -> None:
        self._value = value
        self.real = np.empty(value.shape, value.fmt.dtype)
        self.row_major = row_major or value.ndim < 2
        """Whether NumPy would surely lay it out in this order too. Its results follow the order of their operands."""
        self._relatives = [self]
        self._stale = False

    @cached_property
    def address(self) -> int:
        return address_of(self.real)

    @property
    def value(self) -> Value:
        if self._stale:
            raise Refusal("writes to an array that shares memory with another only in some layouts: copy it first")
        if THREAD.builder not in (None, self._value.builder):
            self._value = _replayed(self._value, THREAD.builder)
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


def _replayed(value: Value, builder: Any) -> Value:
    """A table that the reference has kept from an earlier trace, as `functools.cache` would, written down again."""
    earlier: Builder = value.builder
    if earlier.varies[value.number]:
        raise Refusal("keeps an array from an earlier call: compute its result from its arguments alone")
    program, values = earlier.program({"": [value]}), list[Value]()
    for step in program.steps:
        args, fmt = [values[arg] for arg in step.args], STORAGE[step.fmt]
        if step.primitive == "constant":
            values.append(builder.constant(program.constants[step.options[0]], fmt))
        else:
            values.append(builder.emit(step.primitive, args, step.shape, fmt, step.options))
    return values[-1]
