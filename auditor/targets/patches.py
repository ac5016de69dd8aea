"""The globals and class attributes that a test has changed, which a kernel's own process would import afresh.

They travel among the switches, as "file.name" or "file.Class.name". docs/pytest.md says which are followed.
"""

import dis
import pickle
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from auditor.errors import UsageError
from auditor.targets.pickling import dumps
from auditor.targets.reachable import namespaces, objects_from

_PLAIN = (bool, int, float, str, type(None))
_OF_THE_MACHINE = re.compile("cuda|gpu|device|interpret|^__", re.IGNORECASE)
"""The other process may see other devices, so it keeps its own values of these."""


@dataclass(frozen=True)
class Function:
    """One that stands under another name than its own, as a replacement does."""

    where: str
    pickled: bytes | None

    def __str__(self) -> str:
        return f"the function at {self.where}"


def current(kernel: Any) -> dict[str, Any]:
    found = {}
    for key, value, _ in _bindings(kernel):
        if type(value) in _PLAIN and not _OF_THE_MACHINE.search(value if isinstance(value, str) else ""):
            found[key] = value
        elif type(value) is FunctionType and not key.endswith(f".{value.__qualname__}"):
            try:
                found[key] = Function(_where(value), dumps(value, [value]))
            except Exception:  # that matters only if the other process has another function there
                found[key] = Function(_where(value), None)
    return found


def apply(kernel: Any, patches: Mapping[str, Any]) -> dict[str, Any]:
    """Set those that differ here, and give them as plain data."""
    changed = {}
    for key, value, assign in list(_bindings(kernel)):
        if isinstance(new := patches.get(key, value), Function):
            if type(value) is not FunctionType or _where(value) != new.where:
                if not new.pickled:
                    raise UsageError(f"{key} is now {new}, which cannot be sent to another process: pass isolate=False")
                assign(pickle.loads(new.pickled))
                changed[key] = str(new)
        elif type(value) in _PLAIN and repr(new) != repr(value):
            assign(new)
            changed[key] = new
    return changed


def _bindings(kernel: Any) -> Iterator[tuple[str, Any, Any]]:
    """What the kernel's code names and never assigns, outside installed packages, each with what sets it."""
    functions = [x for x in objects_from(kernel) if type(x) is FunctionType]
    assigned = {name for function in functions for name in _assigned(function.__code__)}
    for named, space in (pair for function in functions for pair in namespaces(function)):
        if not (file := space.get("__file__")) or "-packages/" in file:
            continue
        stem = Path(file).parent.name if file.endswith("__init__.py") else Path(file).stem
        names = {name for name in named if name not in assigned and not _OF_THE_MACHINE.search(name)}
        for name in names & space.keys():
            yield f"{stem}.{name}", (value := space[name]), partial(space.__setitem__, name)
            if type(value) is dict:
                yield from ((f"{stem}.{name}[{x!r}]", value[x], partial(value.__setitem__, x)) for x in list(value))
            elif getattr(type(value) if not isinstance(value, type) else value, "__module__", "") == space["__name__"]:
                own = names & getattr(value, "__dict__", {}).keys()
                yield from ((f"{stem}.{name}.{x}", vars(value)[x], partial(setattr, value, x)) for x in own)


def _assigned(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("STORE_GLOBAL", "STORE_ATTR"))
    yield from (name for inner in code.co_consts if isinstance(inner, CodeType) for name in _assigned(inner))


def _where(function: FunctionType) -> str:
    return f"{Path(function.__code__.co_filename).name}, line {function.__code__.co_firstlineno}"
