"""Tracing PyTorch's operators as they are dispatched.

PyTorch computes the views of the reference's tensors. Every other operator goes to a rule, or else is opened by
PyTorch's own decomposition.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from auditor.ops.tracing.builder import BOOL, Builder, Refusal, Value
from auditor.ops.tracing.operations.elementwise import bitcast, detach
from auditor.ops.tracing.operations.reductions import all_of
from auditor.ops.tracing.source import calling_frames
from auditor.ops.tracing.torch import (  # noqa: F401  (they fill the table)
    arrays,
    indexing,
    losses,
    norms,
    pointwise,
    polynomials,
    pools,
    products,
    reductions,
    scatters,
)
from auditor.ops.tracing.torch.bypasses import Bypasses
from auditor.ops.tracing.torch.storage import Storage, with_history_of
from auditor.ops.tracing.torch.table import FACTORIES, RULES, Updating, format_of, promoted
from auditor.ops.tracing.trace import Traced

_PLACEMENT = {"device", "layout", "pin_memory", "memory_format", "non_blocking", "requires_grad"}
_REALLOCATING = ("resize", "resize_as", "set")
_MOST_NESTED = 50


def trace(builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    storage = Storage(builder)
    try:
        return _traced(builder, storage, function, arguments)
    finally:
        storage.release()


def _traced(builder: Builder, storage: Storage, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    # Inference mode hands composite operators over whole. Gradients stay enabled, so that no_grad can be seen.
    with torch.inference_mode(), torch.enable_grad():
        given = {name: storage.tensor(x) if isinstance(x, Value) else x for name, x in arguments.items()}
        with Bypasses(storage), _Tracer(builder, storage):
            returned = function(**given)
        after = {name: storage.whole(given[name]) for name, x in arguments.items() if isinstance(x, Value)}
        changed = {name: value for name, value in after.items() if value is not arguments[name]}
        return Traced(_mapped(returned, torch.Tensor, storage.read), changed)


def _mapped(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(_mapped(each, kind, function) for each in tree)
    return function(tree) if isinstance(tree, kind) else tree


@cache
def _names(func: Any) -> tuple[str, str | None, bool]:
    """An operator's name, its rule's name if it has one, and whether it works in place."""
    name, _, overload = func.__name__.partition(".")
    name = "copy_" if name == "copy_to" else name
    in_place = name in ("__ilshift__", "__irshift__") or (name.endswith("_") and not name.endswith("__"))
    plain = (name.replace("__i", "__") if name.endswith("__") else name[:-1]) if in_place else name
    known = func.namespace in ("aten", "prims")
    return plain, next((key for key in (f"{plain}.{overload}", plain) if known and key in RULES), None), in_place


class _Tracer(TorchDispatchMode):
    def __init__(self, builder: Builder, storage: Storage) -> None:
        super().__init__()
        self._builder, self._storage, self._depth = builder, storage, 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import Dynamo, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self._dispatch(func, _mapped(args, torch.Tensor, self._storage.traced), dict(kwargs or {}))

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        (name, rule, in_place), storage = _names(func), self._storage
        if not self._depth:
            self._builder.at(name.strip("_"))
            if torch.is_autocast_enabled("cuda"):
                raise Refusal("uses autocast: write its casts out")
        if name in ("_local_scalar_dense", "item", "is_nonzero"):
            value = storage.read(args[0])
            return self._builder.concrete(value.to(BOOL) if name == "is_nonzero" else value).item()
        if name == "equal":
            a, b = promoted(*map(storage.read, args))
            return a.shape == b.shape and bool(self._builder.concrete(all_of(a.equals(b))))
        if name == "detach":
            if in_place:
                storage.write(args[0], detach(storage.read(args[0])))
                return args[0]
            return storage.alias(args[0], _refusing_gradients if _in_function() else detach)
        if func is torch.ops.aten.view.dtype:
            return storage.alias(args[0], partial(bitcast, fmt=format_of(args[1])))
        if rule:
            return self._by_rule(rule, in_place, args, kwargs)
        self._depth += 1
        try:
            return self._opened(func, name, args, kwargs)
        finally:
            self._depth -= 1

    def _by_rule(self, rule: str, in_place: bool, args: Any, kwargs: dict[str, Any]) -> Any:
        storage, out = self._storage, args[0] if in_place else kwargs.pop("out", None)
        options = {name: _mapped(x, torch.Tensor, storage.read) for name, x in kwargs.items() if name not in _PLACEMENT}
        first = [self._builder] if rule in FACTORIES else []
        result = RULES[rule](*first, *_mapped(args, torch.Tensor, storage.read), **options)
        if isinstance(result, Updating):
            for position, values in result.arguments.items():
                storage.write(args[position], values, with_history_of)
            result = result.returned
        cut = _cut()
        if out is None:
            return _mapped(_mapped(result, Value, cut) if cut else result, Value, storage.tensor)
        storage.write(out, result, with_history_of if cut is detach else cut and (lambda old, new: cut(new)))
        return out

    def _opened(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        with self, _without_onednn() if name == "lstm" else nullcontext():
            result = func.decompose(*args, **kwargs)
        if name == "lstm" and isinstance(args[1], list):  # PyTorch 2.11's decomposition leaves its states an extra axis
            with self:
                return result[0], *(x.reshape(start.shape) for x, start in zip(result[1:], args[1], strict=True))
        if result is not NotImplemented:
            return result
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Refusal.random(name)
        if name in _REALLOCATING:
            raise Refusal.no_rule(f"{name}_")
        if torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func.is_view or name == "_unsafe_view":
            return self._view(func, name, args, kwargs)
        if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(func.tags):
            raise Refusal.reads_data()
        from torch._decomp import decomposition_table

        if func in decomposition_table and self._depth <= _MOST_NESTED:
            with self:
                result = decomposition_table[func](*args, **kwargs)
        if result is NotImplemented:
            raise Refusal.no_rule(f"{func.namespace}.{name}")
        return result

    def _view(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Results are packed here, where PyTorch's may be permuted, so a view that it allows may need a copy."""
        if name in ("_neg_view", "_conj", "view_as_complex"):
            raise Refusal.no_rule(name)
        base = self._storage.alias(args[0], cut) if (cut := _cut()) else args[0]
        try:
            return func(base, *args[1:], **kwargs)
        except RuntimeError:
            if name != "view":
                raise
        return self._storage.copy_for_view(base, self._storage.read(base).reshape(args[1]))


@contextmanager
def _without_onednn() -> Iterator[None]:
    """On a CPU, PyTorch would hand a whole layer to oneDNN, as one operator that has no decomposition."""
    before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = before


def _cut() -> Callable[[Value], Value] | None:
    """What becomes of a result's gradient: none under no_grad, and an unknown one inside an autograd.Function."""
    return _refusing_gradients if _in_function() else None if torch.is_grad_enabled() else detach


def _in_function() -> bool:
    return any(code.co_filename.endswith("torch/autograd/function.py") for code, _ in calling_frames())


def _refusing_gradients(value: Value) -> Value:
    def refuse(grad: Value) -> Any:
        raise Refusal.own_gradient()

    return value if value.fmt.integer else value.builder.with_gradient(value, [], refuse)
