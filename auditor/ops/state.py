"""The caller's objects that a reference can reach, and putting them back as they were once it has run."""

import gc
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache, partial
from operator import is_
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from auditor.ops.tracing.source import is_users
from oracles.arrays import Array

_ABSENT = object()
_ATOMS = {type(None), bool, int, float, str, bytes, object}
_CACHE = type(cache(len))
_MACHINERY = {
    *sys.stdlib_module_names,
    "auditor",
    "oracles",
    "strategies",
    "_pytest",
    "jax",
    "jaxlib",
    "numba",
    "triton",
}
"""The packages whose objects are no part of a reference's state: a logger, say, or a compiler's cache."""
_MOST_COPIED = 1 << 12


class Reach:
    """What some objects lead to: through containers, attributes, closures, and the globals that their code names."""

    def __init__(self, *roots: Any) -> None:
        self.objects = [each for each in roots if each is not None]
        self._contents: list[tuple[Any, list[Any]]] = []
        self._classes: list[tuple[type, dict[str, Any]]] = []
        self._bindings: list[tuple[Callable[[], Any], Any, Callable[[Any], None], Callable[[], None]]] = []
        seen = set(map(id, roots))
        for each in self.objects:
            kind: Any = type(each)
            for other in _follower(kind)(self, each):
                if type(other) not in _ATOMS and id(other) not in seen:
                    seen.add(id(other))
                    self.objects.append(other)

    def restore(self) -> None:
        for container, before in self._contents:
            if not _same(_items(container), before):
                _refill(container, before)
        for kind, attributes in self._classes:
            for name in vars(kind).keys() - attributes.keys():
                delattr(kind, name)
            for name in (name for name, value in attributes.items() if vars(kind).get(name, _ABSENT) is not value):
                setattr(kind, name, attributes[name])
        for read, before, write, delete in self._bindings:
            if (now := read()) is not before and not isinstance(now, ModuleType):  # an import stays done
                delete() if before is _ABSENT else write(before)

    def _of_container(self, container: Any) -> list[Any]:
        self._contents.append((container, items := _items(container)))
        return items

    def _of_object(self, value: Any) -> Iterator[Any]:
        kind: Any = type(value)
        yield from self._of_container(value) if issubclass(kind, dict | list | set | deque) else ()
        yield from value if issubclass(kind, tuple) else ()
        yield from (kind, _attribute(value, "__dict__"))
        yield from (self._bound(value, name) for name in _slots(kind))
        if kind.__name__ == "RecursiveScriptModule":  # its tensors are held by compiled code
            yield from (self._bound(value, name, getattr, setattr) for name, _ in value._buffers.items())

    def _of_class(self, kind: type) -> Iterator[Any]:
        for owner in filter(_is_local, kind.__mro__):
            self._classes.append((owner, dict(vars(owner))))
            yield from vars(owner).values()

    def _of_function(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__closure__, vars(function), function.__defaults__, function.__kwdefaults__)
        spaces = [function.__globals__] if is_users(function.__code__.co_filename) else []
        for space in spaces:
            for name in names_in(function.__code__):
                read = partial(space.get, name, _ABSENT)
                self._bindings.append(
                    (read, value := read(), partial(space.__setitem__, name), partial(space.pop, name))
                )
                if not isinstance(value, ModuleType):
                    yield value
                elif is_users(vars(value).get("__file__") or "<frozen") and not any(vars(value) is x for x in spaces):
                    spaces.append(vars(value))

    def _bound(self, owner: Any, name: str, get: Any = None, put: Any = object.__setattr__) -> Any:
        read = partial(get or _attribute, owner, name)
        self._bindings.append((read, read(), partial(put, owner, name), partial(object.__delattr__, owner, name)))
        return read()


@lru_cache(maxsize=1024)
def _follower(kind: Any) -> Callable[[Reach, Any], Any]:
    """How to note the state of an object of this type, and find the objects that it holds."""
    followers: dict[Any, Callable[[Reach, Any], Any]] = {
        **dict.fromkeys([dict, OrderedDict, list, set], Reach._of_container),
        tuple: lambda reach, x: x,
        FunctionType: Reach._of_function,
        CellType: lambda reach, x: [reach._bound(x, "cell_contents")],
        MethodType: lambda reach, x: [x.__func__, x.__self__],
        partial: lambda reach, x: [x.func, x.args, x.keywords],
        property: lambda reach, x: [x.fget],
        _CACHE: lambda reach, x: [x.__wrapped__, *_remembered(x)],
        np.ndarray: lambda reach, x: [x.base] * isinstance(x.base, np.ndarray),
    }
    if kind in followers or issubclass(kind, type):
        return followers.get(kind, Reach._of_class)
    if issubclass(kind, ModuleType):
        return lambda reach, x: ()
    plain = issubclass(kind, dict | list | deque | tuple | SimpleNamespace) or kind.__name__ in (
        "Namespace",
        "UserDict",
    )
    if plain or not _is_machinery(kind):
        return Reach._of_object
    return lambda reach, x: [_attribute(x, name) for name in ("__wrapped__", "__func__", "func", "_modules")]


@contextmanager
def undone(reach: Reach, real: bool, lock: bool) -> Iterator[None]:
    """Undo whatever is done to these objects, but for PyTorch's tensors.

    Unless the run is `real`, a function's cache keeps new entries that hold no stand-in, so a table that is drawn once
    stays the same. With `lock`, large NumPy arrays are made read-only for the while, which saves copying them.
    """
    with ExitStack() as stack:
        stack.callback(reach.restore)
        for each in (each for each in reach.objects if type(each) is _CACHE):
            stack.callback(_forget, each, each.cache_info().misses, set(_entries(each)), real)
        arrays = [x for x in reach.objects if issubclass(type(x), np.ndarray) and x.flags.writeable]
        for array in sorted(arrays, key=lambda x: not isinstance(x.base, np.ndarray)):  # owners are unlocked first
            if lock and array.size > _MOST_COPIED and _can_be_unlocked(array):
                array.setflags(write=False)
                stack.callback(array.setflags, write=True)
            else:
                stack.callback(_put_back, array, array.copy())
        yield


@cache
def names_in(code: CodeType) -> frozenset[str]:
    return frozenset(code.co_names).union(*(names_in(each) for each in code.co_consts if type(each) is CodeType))


def _entries(function: Any) -> dict[Any, Any]:
    """The dictionary of a cache that has no limit. One that has a limit shows none, and can only be cleared."""
    own = (x for x in gc.get_referents(function) if type(x) is dict and x is not vars(function))
    return next(own, {}) if function.cache_info().maxsize is None else {}


def _remembered(function: Any) -> list[Any]:
    return [*_entries(function).values(), *(x for x in gc.get_referents(function) if not isinstance(x, dict | type))]


def _forget(function: Any, misses: int, before: set[Any], real: bool) -> None:
    def unfit(*held: Any) -> bool:
        return real or any(hasattr(type(x), "shape") and type(x) is not np.ndarray for x in Reach(*held).objects)

    if function.cache_info().misses == misses:
        return
    entries = _entries(function)
    for key in [key for key, value in entries.items() if key not in before and unfit(key, value)]:
        del entries[key]
    if function.cache_info().maxsize and unfit(*(x for x in gc.get_referents(function) if not callable(x))):
        function.cache_clear()


def _can_be_unlocked(array: Array) -> bool:
    with suppress(ValueError):  # NumPy refuses if it cannot ask the memory's owner, as with a tensor
        array.setflags(write=True)
        return True
    return False


def _put_back(array: Array, before: Array) -> None:
    if array.tobytes() != before.tobytes():
        array[...] = before


def _attribute(owner: Any, name: str) -> Any:
    """Look one up without running any `__getattr__` of the user's."""
    try:
        return object.__getattribute__(owner, name)
    except (AttributeError, ValueError):
        return _ABSENT


@lru_cache(maxsize=1024)
def _slots(kind: Any) -> list[str]:
    owners = (vars(owner) for owner in kind.__mro__ if "__slots__" in vars(owner))
    return [name for own in owners for name, each in own.items() if type(each) is MemberDescriptorType]


@lru_cache(maxsize=1024)
def _is_local(kind: type) -> bool:
    """Whether a class is the user's own. The methods of an installed one lead to its whole library."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return not _is_machinery(kind) and is_users(file) and "-packages/" not in file


def _is_machinery(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] in _MACHINERY or str(kind.__module__).startswith("torch._")


def _same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(map(is_, now, before))


def _items(container: Any) -> list[Any]:
    """Its members, or its keys and then its values."""
    base: Any = OrderedDict if isinstance(container, OrderedDict) else dict
    return [*base.keys(container), *base.values(container)] if isinstance(container, dict) else list(container)


def _refill(container: Any, items: list[Any]) -> None:
    """A subclass's own methods are not called, since they may forbid changes or count them."""
    base: Any = next(kind for kind in (OrderedDict, dict, list, set, deque) if isinstance(container, kind))
    base.clear(container)
    if isinstance(container, dict):
        for key, value in zip(items, items[len(items) // 2 :], strict=False):
            base.__setitem__(container, key, value)
    else:
        (set.update if base is set else base.extend)(container, items)
