from copy import copy

import numpy as np
import pytest

from auditor.targets.arrays import to_host
from oracles.backends.devices import backend_named
from oracles.backends.host import HOST
from oracles.resident import Resident


def _torch(device):
    torch = pytest.importorskip("torch")

    def place(x):
        exact = x.astype(np.float64) if x.dtype.isbuiltin != 1 else x
        return torch.tensor(exact.copy()).to(device, getattr(torch, x.dtype.name))

    return place, backend_named("torch", place(np.zeros(1)).device)


def _jax(device):
    jax = pytest.importorskip("jax")
    return lambda x: jax.device_put(x, jax.devices(device)[0]), backend_named("jax", jax.devices(device)[0])


PLACES = {
    "numpy": lambda: (np.asarray, HOST),
    "torch-cpu": lambda: _torch("cpu"),
    "jax-cpu": lambda: _jax("cpu"),
    "torch-gpu": lambda: _torch("cuda"),
    "cupy-gpu": lambda: (pytest.importorskip("cupy").asarray, backend_named("cupy", 0)),
    "jax-gpu": lambda: _jax("gpu"),
}


@pytest.fixture(params=[pytest.param(name, marks=[pytest.mark.gpu] * name.endswith("gpu")) for name in PLACES])
def placed(request):
    """A function that puts a NumPy array in some library, and that library's backend."""
    return PLACES[request.param]()


@pytest.fixture
def resident(placed):
    return lambda arrays: {name: Resident(placed[0](x), x.dtype, to_host) for name, x in arrays.items()}


@pytest.fixture
def in_tiles():
    def tiled(backend, tile, kept):
        backend = copy(backend)
        backend.tile, backend.kept = tile, kept
        return backend

    return tiled


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    with np.errstate(all="ignore"):
        yield
