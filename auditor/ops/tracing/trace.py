"""Running a reference on traced arrays, in whichever library it is written."""

import importlib
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from auditor.errors import Unavailable, Unsupported, UsageError
from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.refusal import Refusal, Undecided
from auditor.ops.tracing.source import origin_among
from oracles.programs.program import Origin

LIBRARIES = ("torch", "numpy", "jax")
OPERATIONS = "operations"
"""The library of a reference that is written in our own operations, and so takes Values as they are."""


@dataclass(frozen=True)
class Traced:
    returned: Any
    """What the function returned, with a Value for each array, alone or in a tuple or list."""
    changed: Mapping[str, Value]
    """The arguments that it changed in place. One that it also returns is the same Value there."""


def trace(library: str, builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    """Call the function with the library's stand-in for each argument that is a Value."""
    if library == OPERATIONS:
        return Traced(function(**arguments), {})

    def _call_reference(**given: Any) -> Any:
        return function(**given)

    return front_end(library).trace(builder, _call_reference, arguments)


def front_end(library: str) -> ModuleType:
    """The module `LIBRARY/trace.py`.

    Beside `trace`, it has the library's `ARRAY` type, `copy_of`, which copies such an array or one of NumPy's into the
    library, `values_of`, which gives such an array's values without copying them, and the context `in_float64`.
    """
    try:
        return importlib.import_module(f"auditor.ops.tracing.{library}.trace")
    except ModuleNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed: pip install {library}") from None


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Raise UsageError for a reference that cannot be judged, and Unsupported for one that fails on these arguments."""
    try:
        yield
    except Refusal as refusal:
        raise UsageError(f"the reference {name} {why_untraced(refusal)}") from None
    except Unavailable:
        raise
    except Undecided as error:
        raise Unsupported(f"the reference branches on its data, and {error}") from None
    except Exception as error:
        text = " ".join(str(error).split())[:300]
        raise Unsupported(
            f"the reference raises {type(error).__name__}: {text}{pointing_at(origin_of(error))}"
        ) from None


def why_untraced(error: BaseException) -> str:
    """It continues "the reference ...". An ordinary error is the stand-ins' own, if the reference runs without them."""
    if isinstance(error, Refusal):
        return f"{error}{pointing_at(error.origin or origin_of(error))}"
    return f"raises {type(error).__name__} on stand-ins for its arrays{pointing_at(origin_of(error))}"


def pointing_at(origin: Origin) -> str:
    return f" ({origin.where}{': ' * bool(origin.text)}{origin.text})" if origin.file else ""


def origin_of(error: BaseException) -> Origin:
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return origin_among("", reversed(frames))
