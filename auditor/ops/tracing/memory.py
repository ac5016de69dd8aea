"""Arrays that share memory, as NumPy's and PyTorch's views do. The library works out the strides."""

from auditor.ops.tracing.builder import Shape, Value
from auditor.ops.tracing.operations import moves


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
