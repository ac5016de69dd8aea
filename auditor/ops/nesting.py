"""Arrays inside lists, dictionaries, dataclasses, caches and modules, each named by the path that leads to it.

A path is the Python expression for it, such as `cache.keys[0]`. A complex array holds a `.real` and an `.imag` one.
"""

import ast
import copy
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

_STEP = re.compile(r"\.\w+|\[(?:'[^']*'|[^\]]*)\]")
_PARTS = (".real", ".imag")
_MOST_DEPTH = 12


def is_array(value: Any) -> bool:
    return not isinstance(value, type | Mapping) and hasattr(value, "shape") and hasattr(value, "reshape")


def arrays_in(value: Any, path: str, modules: bool = False) -> dict[str, Any]:
    """Every real array, by path. A module's parameters count only with `modules`."""
    return {name: leaf for name, leaf in leaves_of(value, path, modules).items() if is_array(leaf)}


def leaves_of(value: Any, path: str, modules: bool = False, above: tuple[int, ...] = ()) -> dict[str, Any]:
    """What has no array inside it is one leaf, as an array is."""
    found: dict[str, Any] = {}
    if id(value) not in above and len(above) < _MOST_DEPTH and (modules or not callable(value)):
        for step, child in _children(value):
            found |= leaves_of(child, path + step, modules, (*above, id(value)))
    return found if any(map(is_array, found.values())) else {path: value}


def matched(names: Sequence[str], found: Mapping[str, Any]) -> dict[str, Any] | None:
    """Arrays under these names: by path if the paths agree, and otherwise in order. None if the counts differ."""
    if found.keys() == set(names):
        return {name: found[name] for name in names}
    return dict(zip(names, found.values(), strict=True)) if len(found) == len(names) else None


def is_nested(path: str) -> bool:
    return not path.isidentifier()


def root_of(path: str) -> str:
    return re.split(r"[.\[]", path, maxsplit=1)[0]


def with_leaves(value: Any, path: str, leaves: Mapping[str, Any]) -> Any:
    """A copy of the value with these leaves in place of its own. What holds none of them is shared."""
    if path in leaves:
        return leaves[path]
    if not any(name.startswith((f"{path}.", f"{path}[")) for name in leaves):
        return value
    children = {step: with_leaves(child, path + step, leaves) for step, child in _children(value)}
    if is_array(value):
        return _complex(*children.values())
    if isinstance(value, tuple):
        return getattr(value, "_make", type(value))(children.values())
    new = copy.copy(value)
    if isinstance(value, list | Mapping):
        for key, child in zip(range(len(new)) if isinstance(new, list) else list(new), children.values(), strict=True):
            new[key] = child
    elif _is_module(value):
        for table in ("_parameters", "_modules"):
            vars(new)[table] = {name: children[f".{name}"] for name in getattr(value, table)}
    else:
        for step, child in children.items():
            object.__setattr__(new, step[1:], child)
    return new


def assembled(leaves: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments from their leaves alone, in lists, dictionaries and plain objects."""
    trees: dict[str, Any] = {}
    for path, leaf in leaves.items():
        *steps, last = root_of(path), *_STEP.findall(path)
        node = trees
        for step in steps:
            node = node.setdefault(step, {})
        node[last] = leaf

    def built(node: Any) -> Any:
        if type(node) is not dict:
            return node
        children = {step: built(child) for step, child in node.items()}
        if children.keys() == set(_PARTS):
            return _complex(*map(children.get, _PARTS))
        if all(step.startswith(".") for step in children):
            return SimpleNamespace(**{step[1:]: child for step, child in children.items()})
        items = {ast.literal_eval(step[1:-1]): child for step, child in children.items()}
        return [items[at] for at in range(len(items))] if items.keys() == set(range(len(items))) else items

    return {name: built(node) for name, node in trees.items()}


def _children(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, type | ModuleType):
        return
    if is_array(value):
        if "complex" in str(getattr(value, "dtype", "")):
            yield from zip(_PARTS, (value.real, value.imag), strict=True)
    elif isinstance(value, Mapping):
        yield from ((f"[{key!r}]", child) for key, child in value.items())
    elif isinstance(value, tuple | list):
        yield from ((f"[{at}]", child) for at, child in enumerate(value))
    elif _is_module(value):
        yield from ((f".{name}", child) for name, child in (value._parameters | value._modules).items())
    elif is_dataclass(value):
        yield from ((f".{field.name}", getattr(value, field.name, None)) for field in fields(value))
    elif not callable(value):
        yield from ((f".{name}", child) for name, child in getattr(value, "__dict__", {}).items())


def _is_module(value: Any) -> bool:
    """A compiled one is left whole, since its code holds on to the original."""
    return hasattr(value, "_parameters") and not any(hasattr(value, x) for x in ("_orig_mod", "_c"))


def _complex(real: Any, imag: Any) -> Any:
    return sys.modules["torch"].complex(real, imag) if hasattr(real, "detach") else real + 1j * imag
