import numpy as np
import pytest
from numba.cuda.cudadrv.devicearray import DeviceNDArray

from auditor import hostcuda
from auditor.kernels.codec import item_type
from auditor.kernels.device import cuda
from oracles.formats import STORAGE

MARGIN = 256


@pytest.fixture(autouse=True, scope="module")
def gpu_or_cpu_runner():
    if not cuda.is_available():
        hostcuda.install()


class Placed:
    """Values laid out on the device with the given steps, among bytes of 0xFF: a NaN in most formats."""

    def __init__(self, values, steps, offset=0):
        self.dtype, self.shape, self.steps = values.dtype, values.shape, steps
        self.places = sum(index * step for index, step in zip(np.indices(values.shape), steps, strict=True))
        self.lowest = MARGIN + offset
        self.first = self.lowest - self.places.min(initial=0)
        self.places += self.first
        self.end = self.places.max(initial=self.lowest - 1) + 1
        self.before = np.full((self.end + MARGIN) * values.itemsize, 0xFF, np.uint8).view(values.dtype)
        self.before[self.places] = values
        stored = values.dtype if values.dtype == np.float16 else item_type(STORAGE[values.dtype.name])
        self.memory = cuda.to_device(self.before.view(stored))

    @property
    def buffer(self):
        """As BLAS takes it."""
        return self.memory[self.lowest : self.end]

    @property
    def view(self):
        strides = tuple(step * self.dtype.itemsize for step in self.steps)
        return DeviceNDArray(self.shape, strides, self.memory.dtype, gpu_data=self.memory[self.first :].gpu_data)

    def result(self):
        """The values now, having checked that nothing around them has changed."""
        after = self.memory.copy_to_host().view(self.dtype)
        values = after[self.places]
        after[self.places] = self.before[self.places]
        assert after.tobytes() == self.before.tobytes()
        return values


@pytest.fixture
def place():
    return Placed


@pytest.fixture
def integers():
    """Small integers, whose sums of products are exact in any order."""
    rng = np.random.default_rng(0)

    def draw(shape, name):
        values = rng.integers(-3, 4, shape)
        return (values + 1j * rng.integers(-3, 4, shape) if STORAGE[name].part else values).astype(name)

    return draw
