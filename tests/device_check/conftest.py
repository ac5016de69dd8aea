import numpy as np
import pytest

from auditor.targets.arrays import operations
from oracles.device.library import Library


def _torch(device):
    torch = pytest.importorskip("torch")

    def place(x):
        exact = x.astype(np.float64) if x.dtype.isbuiltin != 1 else x
        return torch.tensor(exact.copy()).to(device, getattr(torch, x.dtype.name))

    return place, operations.Torch


def _jax(device):
    jax = pytest.importorskip("jax")
    return lambda x: jax.device_put(x, jax.devices(device)[0]), operations.Jax


PLACES = {
    "numpy": lambda: (np.asarray, lambda array: Library()),
    "torch-cpu": lambda: _torch("cpu"),
    "jax-cpu": lambda: _jax("cpu"),
    "torch-gpu": lambda: _torch("cuda"),
    "cupy-gpu": lambda: (pytest.importorskip("cupy").asarray, operations.CuPy),
    "jax-gpu": lambda: _jax("gpu"),
}


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.gpu] * name.endswith("gpu")) for name in PLACES])
def placed(request):
    """A function that puts a NumPy array in some library, and that library."""
    place, library_of = PLACES[request.param]()
    return place, library_of(place(np.zeros(1, np.float32)))


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield
