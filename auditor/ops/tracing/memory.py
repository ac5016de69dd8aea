"""Arrays that share memory, as NumPy's and PyTorch's views do. The library works out the strides."""

from auditor.ops.tracing.builder import Shape, Value
from auditor.ops.tracing.operations import moves
from oracles.programs.slicing import strides_of


class Memory:
    """One allocation. Offsets and strides count its elements in row-major order."""

    def __init__(self, value: Value) -> None:
        self.value = value

    def read(self, shape: Shape, strides: Shape, offset: int) -> Value:
        return moves.view(self.value, shape, strides, offset)

    def write(self, shape: Shape, strides: Shape, offset: int, values: Value) -> None:
        """The values are cast and broadcast to suit the view."""
        values = values.to(self.value.fmt)
        while values.ndim > len(shape) and values.shape[0] == 1:
            values = values.reshape(values.shape[1:])
        self.value = moves.overwrite(self.value, moves.broadcast(values, shape), strides, offset)


class Laid(Memory):
    """An allocation whose axes are in another order, or have gaps between them. Its value is still row-major."""

    def __init__(self, value: Value, strides: Shape) -> None:
        super().__init__(value)
        self._strides = strides
        self._order = sorted(range(value.ndim), key=lambda axis: -strides[axis])

    def read(self, shape: Shape, strides: Shape, offset: int) -> Value:
        if (shape, strides, offset) == (self.value.shape, self._strides, 0):
            return self.value
        return moves.view(moves.transpose(self.value, self._order), shape, *self._without_gaps(strides, offset))

    def write(self, shape: Shape, strides: Shape, offset: int, values: Value) -> None:
        if (shape, strides, offset) == (self.value.shape, self._strides, 0):
            super().write(shape, tuple(strides_of(shape)), 0, values)
            return
        stored = Memory(moves.transpose(self.value, self._order))
        stored.write(shape, *self._without_gaps(strides, offset), values)
        self.value = moves.transpose(stored.value, [self._order.index(axis) for axis in range(self.value.ndim)])

    def _without_gaps(self, strides: Shape, offset: int) -> tuple[Shape, int]:
        def elements_before(place: int) -> int:
            count = 0
            for axis in (axis for axis in self._order if self.value.shape[axis] > 1):
                index, place = divmod(place, self._strides[axis])
                count = count * self.value.shape[axis] + index
            return count

        start = elements_before(offset)
        return tuple(elements_before(offset + stride) - start for stride in strides), start
