"""Tracing PyTorch's operators as they are dispatched. All use of PyTorch's private modules is in this file.

The reference gets real tensors whose memory is never touched. PyTorch computes their views, and every other operator
goes to a rule, or else is opened by PyTorch's own decomposition.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from auditor.ops.tracing.builder import Builder, Refusal, Value
from auditor.ops.tracing.memory import Memory
from auditor.ops.tracing.operations.elementwise import detach
from auditor.ops.tracing.source import calling_frames
from auditor.ops.tracing.torch import arrays, layers, pointwise  # noqa: F401  (they fill the table)
from auditor.ops.tracing.torch.table import FACTORIES, RULES, dtype_of, format_of
from auditor.ops.tracing.trace import Traced

_READERS = {"numpy", "__array__", "tolist", "data_ptr", "__dlpack__"}
_PLACEMENT = {"device", "layout", "pin_memory", "memory_format", "non_blocking", "requires_grad"}


def trace(builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    tracer = _Tracer(builder)
    # Inference mode hands composite operators over whole. Gradients stay enabled, so that no_grad can be seen.
    with torch.inference_mode(), torch.enable_grad():
        given = {name: tracer.tensor(x) if isinstance(x, Value) else x for name, x in arguments.items()}
        with _Readers(tracer), tracer:
            returned = function(**given)
        after = {name: tracer.memory(given[name]).value for name, x in arguments.items() if isinstance(x, Value)}
        changed = {name: value for name, value in after.items() if value is not arguments[name]}
        return Traced(_mapped(returned, torch.Tensor, tracer.value), changed)


def _mapped(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)(_mapped(each, kind, function) for each in tree)
    return function(tree) if isinstance(tree, kind) else tree


@cache
def _names(func: Any) -> tuple[str, str | None, bool]:
    """An operator's name, its rule's name if it has one, and whether it works in place."""
    name, _, overload = func.__name__.partition(".")
    in_place = name.endswith("_") and not name.endswith("__")
    plain = name.removesuffix("_") if in_place else name
    known = func.namespace in ("aten", "prims")
    return plain, next((key for key in (f"{plain}.{overload}", plain) if known and key in RULES), None), in_place


class _Tracer(TorchDispatchMode):
    def __init__(self, builder: Builder) -> None:
        super().__init__()
        self.builder, self._depth = builder, 0
        self._memories: dict[int, tuple[Any, Memory]] = {}
        self._captured: dict[int, tuple[Any, Any]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import Dynamo, which takes seconds

    def tensor(self, value: Value) -> Any:
        tensor = torch.empty(value.shape, dtype=dtype_of(value.fmt), device="cpu")
        self._memories[tensor.untyped_storage()._cdata] = tensor, Memory(value)
        return tensor

    def traced(self, tensor: Any) -> Any:
        """The tensor itself or, for one that the reference did not get from its arguments, a constant in its place."""
        if tensor.layout != torch.strided:
            raise Refusal.no_rule("a sparse tensor")
        if tensor.untyped_storage()._cdata in self._memories:
            return tensor
        if id(tensor) not in self._captured:
            fmt, host = format_of(tensor.dtype), tensor.detach().cpu().contiguous()
            values = host.reshape(-1).view(torch.uint8).numpy().view(fmt.dtype).reshape(tuple(host.shape))
            self._captured[id(tensor)] = tensor, self.tensor(self.builder.constant(values, fmt))
        return self._captured[id(tensor)][1]

    def memory(self, tensor: Any) -> Memory:
        return self._memories[tensor.untyped_storage()._cdata][1]

    def value(self, tensor: Any) -> Value:
        return self.memory(tensor := self.traced(tensor)).read(*_place(tensor))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, rule, in_place = _names(func)
        args, kwargs = _mapped(args, torch.Tensor, self.traced), dict(kwargs or {})
        if not self._depth:
            self.builder.at(name.strip("_"))
            if torch.is_autocast_enabled("cuda"):
                raise Refusal("uses autocast: write its casts out")
        if name in ("_local_scalar_dense", "item", "is_nonzero"):
            return self.builder.concrete(self.value(args[0])).item()
        if rule:
            return self._by_rule(rule, in_place, args, kwargs)
        self._depth += 1
        try:
            return self._opened(func, name, args, kwargs)
        finally:
            self._depth -= 1

    def _by_rule(self, rule: str, in_place: bool, args: Any, kwargs: dict[str, Any]) -> Any:
        out = args[0] if in_place else kwargs.pop("out", None)
        options = {name: _mapped(x, torch.Tensor, self.value) for name, x in kwargs.items() if name not in _PLACEMENT}
        first = [self.builder] if rule in FACTORIES else []
        result = RULES[rule](*first, *_mapped(args, torch.Tensor, self.value), **options)
        if not torch.is_grad_enabled():
            result = _mapped(result, Value, _without_gradient)
        if out is None:
            return _mapped(result, Value, self.tensor)
        self.memory(out := self.traced(out)).write(*_place(out), result)
        return out

    def _opened(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        with self:
            result = func.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Refusal.random(name)
        if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
            return self._view(func, name, args, kwargs)
        if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(func.tags):
            raise Refusal.reads_data()
        from torch._decomp import decomposition_table

        if func not in decomposition_table or self._depth > 50:
            raise Refusal.no_rule(f"{func.namespace}.{name}")
        with self:
            return decomposition_table[func](*args, **kwargs)

    def _view(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Results are packed here, where PyTorch's may be permuted, so a view that it allows may need a copy."""
        try:
            return func(*args, **kwargs)
        except RuntimeError:
            if name != "view":
                raise
        return self.tensor(self.value(args[0]).reshape(args[1]))


def _place(tensor: Any) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()


def _without_gradient(value: Value) -> Value:
    """Gradients are off under no_grad, and inside an autograd.Function, whose own backward pass is not traced."""
    if not any(code.co_filename.endswith("torch/autograd/function.py") for code, _ in calling_frames()):
        return detach(value)

    def refuse(grad: Value) -> Any:
        raise Refusal.own_gradient()

    return value.builder.with_gradient(value, [], refuse)


class _Readers(TorchFunctionMode):
    """Catches the methods that read a tensor's memory without dispatching an operator."""

    def __init__(self, tracer: _Tracer) -> None:
        super().__init__()
        self._tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "")) not in _READERS:
            return func(*args, **(kwargs or {}))
        with torch._C._DisableTorchDispatch():
            values = self._tracer.builder.concrete(self._tracer.value(args[0]))
        if name in ("data_ptr", "__dlpack__"):
            raise Refusal.reads_data()
        return values.tolist() if name == "tolist" else np.asarray(values)
