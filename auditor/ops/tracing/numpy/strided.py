"""What a traced array holds, and how Python may read it."""

import operator
from typing import Any, Self

import numpy as np

from auditor.ops.tracing.builder import Shape, Value
from auditor.ops.tracing.numpy.buffers import Buffer, place_in
from auditor.ops.tracing.numpy.table import format_of, inside_rule
from auditor.ops.tracing.operations.elementwise import bitcast
from auditor.ops.tracing.refusal import Untraceable

NEEDS_A_REAL_ARRAY = (
    "hands its data to something that needs a real array: for a proof, write x.astype(np.float32) for np.float32(x), "
    "np.stack for a list of arrays, and np.asarray(table) before indexing or filling an array from outside"
)


class Strided:
    """A view of a buffer. Its twin is the same view of the real allocation, whose elements are never used."""

    __slots__ = ("buffer", "is_scalar", "twin")

    def __init__(self, buffer: Buffer, twin: Any = None, is_scalar: bool = False) -> None:
        self.buffer, self.twin = buffer, buffer.real if twin is None else twin
        self.is_scalar = is_scalar
        """Whether it stands for one of NumPy's scalars, which cannot be changed."""

    @property
    def shape(self) -> Shape:
        return self.twin.shape

    @property
    def ndim(self) -> int:
        return self.twin.ndim

    @property
    def dtype(self) -> Any:
        return self.twin.dtype

    @property
    def value(self) -> Value:
        if self.twin is self.buffer.real:
            return self.buffer.value
        return bitcast(self.buffer.read(*place_in(self.buffer, self.twin)), format_of(self.dtype))

    @property
    def varies(self) -> bool:
        """Whether it depends on an input."""
        whole = self.buffer.value
        return whole.builder.varies[whole.number]

    @property
    def in_order(self) -> bool:
        """Whether NumPy would surely find its axes in row-major order in memory."""
        steps = [abs(stride) for stride, size in zip(self.twin.strides, self.shape, strict=True) if stride and size > 1]
        return len(steps) < 2 or (self.buffer.in_order and steps == sorted(steps, reverse=True))

    def viewed(self, twin: Any) -> Self:
        """The array that has this view of the same memory."""
        return type(self)(self.buffer, twin)

    def write(self, values: Value) -> None:
        """The values are cast and broadcast to suit."""
        if self.is_scalar or not self.twin.flags.writeable:
            raise ValueError("assignment destination is read-only")
        stored = bitcast(values.to(format_of(self.dtype)), self.buffer.value.fmt)
        self.buffer.write(*place_in(self.buffer, self.twin), stored)

    def concrete(self) -> Any:
        """A real array of its numbers, which must depend on no input."""
        value = self.value
        with inside_rule():
            return np.array(value.builder.concrete(value))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.varies:
            raise Untraceable(NEEDS_A_REAL_ARRAY)
        array = self.concrete() if dtype is None else self.concrete().astype(dtype)
        array.flags.writeable = bool(copy)  # a write to it would not reach the traced array
        return array

    def __len__(self) -> int:
        return len(self.twin)

    def __bool__(self) -> bool:
        bool(self.twin)  # raises unless there is one element
        return bool(self.concrete())

    def __float__(self) -> float:
        return float(self.concrete())

    def __int__(self) -> int:
        return int(self.concrete())

    def __index__(self) -> int:
        operator.index(self.twin)  # raises unless it is one integer
        return int(self.concrete())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.concrete()[()]) if digits is None else np.round(self, digits)

    def item(self, *place: Any) -> Any:
        return self.concrete().item(*place)

    def tolist(self) -> Any:
        return self.concrete().tolist()

    def __repr__(self) -> str:
        return f"<traced {self.dtype} array of shape {self.shape}>"

    def __format__(self, spec: str) -> str:
        return repr(self)
