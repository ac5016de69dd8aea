"""One adapter for each array library. None is imported until a target asks for it."""

import importlib

from auditor.errors import Unavailable
from auditor.targets.arrays.host import HostArrays
from auditor.targets.arrays.reading import to_host
from oracles.backends.choice import library_of, on_gpu

__all__ = ["LIBRARIES", "library_named", "library_of", "on_gpu", "to_host"]

LIBRARIES = {
    "numpy": "numpy",
    "numba": "numba-cuda",
    "numba_cuda_mlir": "numba-cuda-mlir",
    "torch": "torch",
    "cupy": "cupy-cuda13x",
    "jax": "jax",
}
"""With the package that provides each."""


def library_named(name: str, gpu: bool) -> HostArrays:
    """The adapter of a library, with its memory on the GPU if there is one and the library can use it."""
    if name == "numpy":
        return HostArrays()
    try:
        return importlib.import_module(f"auditor.targets.arrays.{name}_arrays").adapter(gpu)
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed: pip install {LIBRARIES[name]}") from None
