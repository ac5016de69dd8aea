"""A module's own code as a function. The modules that it calls are answered with results that are given."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

import torch

from auditor.ops.nesting import leaves_of, with_leaves
from auditor.ops.state import Reach, undone

Key = tuple[str, int]
"""A module's name within its caller, and which of its calls."""
Answer = Callable[[Key, Any, Any, dict[str, Any]], tuple[Any] | None]
"""From a key, the module and its arguments, it gives the result, or None if the module is to run."""


def tensors_in(value: Any, path: str = "") -> dict[str, Any]:
    """By path. Those that an object such as a cache holds are its state, and are left out."""
    if isinstance(value, torch.Tensor):
        return {path: value}
    if isinstance(value, Mapping):
        children = {f"[{key!r}]": child for key, child in value.items()}
    elif isinstance(value, tuple | list):
        children = {f"[{at}]": child for at, child in enumerate(value)}
    elif is_dataclass(value) and not isinstance(value, type):
        children = {f".{field.name}": getattr(value, field.name, None) for field in fields(value)}
    else:
        return {}
    return {name: x for step, child in children.items() for name, x in tensors_in(child, path + step).items()}


def copied(value: Any, copy_of: Callable[[Any], Any]) -> Any:
    """A deep copy that shares any function or module."""
    leaves = leaves_of(value, "").values()
    memo = {
        id(x): copy_of(x) if isinstance(x, torch.Tensor) else x for x in leaves if torch.is_tensor(x) or callable(x)
    }
    return copy.deepcopy(value, memo)


@contextmanager
def answered(module: Any, keys: Iterable[Key], answer: Answer) -> Iterator[None]:
    """An answer takes the place of a module's hooks too. PyTorch keeps this attribute for `Module.compile`."""
    counts = Counter[str]()

    def call(name: str, child: Any, usual: Any, /, *args: Any, **kwargs: Any) -> Any:
        counts[name] += 1
        found = answer((name, counts[name] - 1), child, args, kwargs)
        return found[0] if found else (usual or child._call_impl)(*args, **kwargs)

    with ExitStack() as stack:
        for name in {name for name, _ in keys}:
            own = vars(child := module.get_submodule(name))
            stack.callback(own.__setitem__, "_compiled_call_impl", usual := own.get("_compiled_call_impl"))
            own["_compiled_call_impl"] = partial(call, name, child, usual)
        yield


@dataclass(frozen=True)
class Child:
    """A call that is answered."""

    result: Any
    sources: dict[str, str]
    """By path in the result: the argument of the function that goes there."""
    sinks: dict[int, str]
    """By place among the call's tensors: the output of the function that it is."""


@dataclass(frozen=True)
class OwnCode:
    """It takes the module's tensors, its parameters and its children's results, and gives its children's arguments and
    its own result, all by name."""

    func: Any
    """The module."""
    arguments: tuple[Any, dict[str, Any]]
    sources: dict[str, str]
    """By path in those."""
    parameters: dict[str, str]
    held: dict[str, Any]
    """Buffers, and the parameters that are no arguments."""
    children: dict[Key, Child]
    sinks: dict[str, str]
    """By path in its result."""
    outputs: tuple[str, ...]
    """Those of all the sinks that it gives."""
    training: bool
    autocast: tuple[str, Any] | None

    def giving(self, outputs: list[str]) -> "OwnCode":
        return replace(self, outputs=tuple(outputs))

    def __call__(self, **tensors: Any) -> dict[str, Any]:
        found: dict[str, Any] = {}

        def filled(value: Any, sources: dict[str, str]) -> Any:
            own = {path: tensors[name].clone() for path, name in sources.items()}
            return with_leaves(copied(value, torch.clone), "", own)

        def answer(key: Key, _: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any] | None:
            if not (child := self.children.get(key)):
                return None
            given = list(tensors_in((args, kwargs)).values())
            found.update({name: given[at].clone() for at, name in child.sinks.items()})
            return (filled(child.result, child.sources),)

        state = {name: x.clone() if x.numel() < 1 << 20 else x for name, x in self.held.items()}
        state |= {path: tensors[name] for path, name in self.parameters.items()}
        arguments, answers = filled(self.arguments, self.sources), answered(self.func, self.children, answer)
        result = run(self.func, state, arguments, self.training, self.autocast, answers)
        found |= {self.sinks[path]: x for path, x in tensors_in(result).items() if path in self.sinks}
        return {name: found[name] for name in self.outputs}


def run(
    module: Any,
    state: dict[str, Any],
    arguments: Any,
    training: bool,
    autocast: tuple[str, Any] | None,
    within: AbstractContextManager[Any],
) -> Any:
    """Call a module with these parameters and buffers, and put back whatever the call changes."""
    with undone(Reach(module), real=True, lock=False), within, ExitStack() as stack:
        if autocast:
            stack.enter_context(torch.autocast(*autocast, cache_enabled=False))
        if module.training != training:
            module.train(training)
        return torch.func.functional_call(module, state, *arguments, tie_weights=False)
