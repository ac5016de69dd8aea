"""The ready-made ops, one file a family. Each is a NumPy reference like any user's, and docs/ops.md describes it."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from auditor.ops.arguments import entries_of
from auditor.ops.functions import by_name, parameters_of
from auditor.ops.reference import Reference, as_function, reference_of

MATRIX = "... rows n"
"""A matrix, unless a target's `ranks` ask for a vector or for more axes."""


def ready_made(implied: Any = None, /, **arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `auditor.op` for a NumPy reference. `implied` gives the options that follow from what a kernel takes."""

    def declare(function: Callable[..., Any]) -> Callable[..., Any]:
        entries = entries_of({name: arguments[name] for name in parameters_of(function)})
        reference = Reference(function.__name__, "numpy", by_name(function), entries, ready_made=True, implied=implied)
        return as_function(reference, function)

    return declare


@cache
def ready_made_ops() -> dict[str, Callable[..., Any]]:
    """Every op that a file of this package declares, by name."""
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return {x.name: value for module in modules for value in vars(module).values() if (x := reference_of(value))}


def summary_of(reference: Reference) -> str:
    return (inspect.getdoc(reference.function) or "").partition("\n")[0].removesuffix(".")


def is_float(x: Any) -> bool:
    return x.dtype.kind not in "iub"


def wide(x: Any) -> Any:
    """Floats in the format that a kernel must compute in: float32, unless they are float64."""
    return x.astype(np.float32) if is_float(x) and x.dtype.itemsize < 4 else x


def stored(result: Any, x: Any) -> Any:
    """A result in the format of the input x, if that is one of floats."""
    return result.astype(x.dtype) if is_float(x) else result


def special() -> Any:
    """`scipy.special`, which is imported only when it is needed so that listing the ops stays quick."""
    return importlib.import_module("scipy.special")
