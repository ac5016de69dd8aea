"""The table of rules for NumPy's functions, and the trace that each thread is writing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from auditor.ops.tracing.builder import Builder, format_for
from oracles.formats import STORAGE, Format

F = TypeVar("F", bound=Callable[..., Any])

RULES: dict[Any, Callable[..., Any]] = {}
"""By function. A rule takes those of the function's arguments that it follows, and gives traced arrays or Values."""
STAND_INS: dict[str, dict[str, Callable[..., Any]]] = {"numpy": {}, "scipy.special": {}}
"""By module and name, the rules of functions that never ask their arguments. Each takes the real function first."""


class _Thread(threading.local):
    builder: Builder | None = None
    in_rule = False
    """Whether the tracer's own code is running, which gets no stand-ins."""


THREAD = _Thread()


@contextmanager
def inside_rule() -> Iterator[bool]:
    """Mark the tracer's own work, and say whether it was the reference that called for it."""
    outermost, THREAD.in_rule = not THREAD.in_rule, True
    try:
        yield outermost
    finally:
        THREAD.in_rule = not outermost


def active() -> Builder:
    if THREAD.builder is None:
        raise TypeError("a traced array has outlived its trace")
    return THREAD.builder


def rule(*functions: Any) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        RULES.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def stand_in(module: str, *names: str) -> Callable[[F], F]:
    def register(implementation: F) -> F:
        STAND_INS[module].update(dict.fromkeys(names, implementation))
        return implementation

    return register


@cache
def format_of(dtype: Any) -> Format:
    return format_for(np.dtype(dtype).name)


def has_format(dtype: np.dtype[Any]) -> bool:
    return dtype.name in STORAGE and not STORAGE[dtype.name].part
