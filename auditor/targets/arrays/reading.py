"""Reading a caller's array of any library, on the host or where it lies."""

import importlib
from typing import Any

import numpy as np

from oracles.arrays import Array
from oracles.backends.choice import backend_for, computed_on, on_gpu
from oracles.backends.host import HOST
from oracles.formats import STORAGE
from oracles.resident import Resident


def to_host(array: Any) -> Array:
    """The values of any library's array, in their own format. Raises TypeError for anything else."""
    if hasattr(array, "detach"):
        return importlib.import_module("auditor.targets.arrays.torch_arrays").tensor_to_host(array)
    if hasattr(array, "copy_to_host"):
        return importlib.import_module("auditor.targets.arrays.numba_arrays").device_to_host(array)
    if hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):
        return array.get()
    if hasattr(array, "__array__") or hasattr(array, "__array_interface__"):
        return np.asarray(array)
    if hasattr(array, "__dlpack__"):
        return np.from_dlpack(array, device="cpu")
    raise TypeError(f"a {type(array).__name__} is not an array")


def in_place(array: Any) -> Any:
    """A `Resident` for a real array on a GPU that a backend computes for. Any other comes to the host."""
    fmt = STORAGE.get(str(getattr(array, "dtype", "")).removeprefix("torch."))
    stays = fmt and not fmt.part and on_gpu(array) and backend_for(array) is not HOST
    return Resident(computed_on(array), fmt.dtype, to_host) if fmt and stays else to_host(array)
