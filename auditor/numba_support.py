"""Finding numba-cuda, which is optional, and making it load under a current NumPy."""

import importlib.util
from typing import Any

from auditor.import_hooks import Execute, around_import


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
