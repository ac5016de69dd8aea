"""Finding the objects that a function may use, by following the names in its code. Nothing is called."""

import sys
from collections.abc import Collection, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

_NOT_FOLLOWED = {
    *sys.stdlib_module_names,
    "numpy",
    "scipy",
    "torch",
    "triton",
    "jax",
    "numba",
    "numba_cuda_mlir",
    "cupy",
} - {"__main__"}
_MOST_ITEMS = 64


def reachable(function: Any, kind: type, skip: Collection[str] = ()) -> list[Any]:
    """The instances of `kind` that it leads to, nearest first. Attributes that are named in `skip` are not followed.

    It can list an object that is never used, and it misses one that is made during the call or looked up by a library.
    """
    return [value for value in objects_from(function, kind, skip) if issubclass(type(value), kind)]


def objects_from(function: Any, last: type | tuple[()] = (), skip: Collection[str] = ()) -> list[Any]:
    """All that it leads to, without going past an instance of `last`."""
    queue, seen = [function], {id(function)}
    for value in queue:
        for each in () if issubclass(type(value), last) else _referents(value, skip):
            if id(each) not in seen:
                seen.add(id(each))
                queue.append(each)
    return queue


def _referents(value: Any, skip: Collection[str]) -> Iterator[Any]:
    kind = type(value)
    if kind is FunctionType:
        yield from _of_function(value)
    elif kind in (MethodType, staticmethod, classmethod):
        yield from (value.__func__, getattr(value, "__self__", None))
    elif kind is partial:
        yield from (value.func, value.args, value.keywords)
    elif issubclass(kind, dict | list | tuple):
        yield from (value.values() if isinstance(value, dict) else value) if len(value) <= _MOST_ITEMS else ()
    elif issubclass(kind, type):
        for owner in filter(_followed, value.__mro__):
            yield from (each for name, each in vars(owner).items() if name not in skip)
    elif (kind.__module__, kind.__name__) == ("triton.runtime.autotuner", "Heuristics"):
        yield value.fn
    elif callable(value) and _followed(kind):
        yield from (kind, *getattr(value, "__dict__", {}).values())


def _of_function(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # it has not been assigned yet
            continue
    yield from (function.__defaults__, function.__kwdefaults__)
    for names, space in namespaces(function):
        yield from (space[name] for name in names if name in space and not isinstance(space[name], ModuleType))


def namespaces(function: FunctionType) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """The names in its code, with its globals and with those of each module that it names."""
    if function.__globals__.get("__name__", "").partition(".")[0] in {*_NOT_FOLLOWED, "auditor"}:
        return
    names, spaces = list(_names(function.__code__)), [function.__globals__]
    spaces += [vars(sys.modules[name]) for name in names if name in sys.modules and _followed(sys.modules[name])]
    for space in spaces:
        yield names, space
        for each in (space[name] for name in names if isinstance(space.get(name), ModuleType)):
            if _followed(each) and not any(vars(each) is other for other in spaces):
                spaces.append(vars(each))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _followed(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__
    return str(name).partition(".")[0] not in _NOT_FOLLOWED
