"""Finding the line of the user's reference that is being traced."""

import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from oracles.programs.program import Origin

_NOT_THE_USERS = re.compile(
    rf"^{re.escape(str(Path(__file__).parents[2]))}/|^<frozen|/(torch|numpy|scipy|jax|jaxlib|ml_dtypes)/"
    r"|/lib/python[\d.]+/(?!(site|dist)-packages/)"
)
_READY_MADE = f"{Path(__file__).parents[1]}/library/formulas/"


REPLAYED: ContextVar[Origin | None] = ContextVar("replayed", default=None)
"""Where the call that is being traced was first made, if it is a recorded one."""


@cache
def is_users(file: str) -> bool:
    """Whether a file can hold a reference's own code, as those of the ready-made ops do."""
    return file.startswith(_READY_MADE) or not _NOT_THE_USERS.search(file)


def origin_among(call: str, frames: Iterable[tuple[CodeType, int]]) -> Origin:
    """The innermost line that is the user's. `frames` go outwards, and end where tracing began."""
    for code, line in frames:
        if code.co_name == "_call_reference":
            break
        if is_users(file := code.co_filename):
            # Users keep a place in their contracts, so one in our own formulas must outlast an edit of its lines.
            place = code.co_name + ("" if file.startswith(_READY_MADE) else f"+{line - code.co_firstlineno}")
            return Origin(call, place, file.rpartition("/")[2], line, linecache.getline(file, line).strip())
    return Origin(call)


def calling_frames() -> Iterable[FrameType]:
    """They go outwards, and end where tracing began."""
    frame = sys._getframe(1)
    while frame.f_back and (frame := frame.f_back).f_code.co_name != "_call_reference":
        yield frame


def origin_of_function(function: Callable[..., Any]) -> Origin:
    """Where a function begins."""
    inner = inspect.unwrap(function)
    code = getattr(getattr(inner, "forward", inner), "__code__", None)
    return origin_among("", [(code, code.co_firstlineno)] if code else [])._replace(text="")
