"""Finding numba-cuda, which is optional, making it load under a current NumPy, and knowing its successor."""

import importlib.util
from typing import Any

from auditor.errors import Unavailable
from auditor.import_hooks import Execute, around_import, on_import

MLIR_KERNELS = "numba_cuda_mlir.descriptor"
"""The module of numba-cuda-mlir that defines the class of its kernels."""
MLIR_NEEDS_A_GPU = "numba-cuda-mlir kernels need an NVIDIA GPU: only numba-cuda's can run on the CPU"


def installed() -> bool:
    """Whether numba-cuda is installed. It is not imported."""
    return importlib.util.find_spec("numba_cuda") is not None


def adapt_to_numpy() -> None:
    """Let numba-cuda 0.30 be imported under NumPy 2.5, which removed a name that one of its modules reads."""
    around_import("numba.cuda.np.arrayobj", _with_row_stack)


def _with_row_stack(execute: Execute, module: Any) -> None:
    """The name exists only while that module loads, so the user's own code sees NumPy as it is."""
    import numpy as np

    if hasattr(np, "row_stack"):
        return execute(module)
    vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        return execute(module)
    finally:
        del vars(np)["row_stack"]


def refuse_mlir_launches() -> None:
    """Make launching a numba-cuda-mlir kernel raise Unavailable. Without a GPU it could crash the process."""

    def refuse(*args: Any, **kwargs: Any) -> None:
        raise Unavailable(MLIR_NEEDS_A_GPU)

    on_import(MLIR_KERNELS, lambda module: setattr(module.MLIRDispatcher, "configure", refuse))
