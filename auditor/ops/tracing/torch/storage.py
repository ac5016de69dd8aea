"""The values that a reference's tensors stand for. The tensors are real, but their memory is never touched."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from auditor.ops.tracing.builder import Builder, Refusal, Value
from auditor.ops.tracing.memory import Memory
from auditor.ops.tracing.operations.elementwise import bitcast
from auditor.ops.tracing.torch.table import dtype_of, format_of


@dataclass
class _Allocation:
    latest: Value
    writable: bool = True


@dataclass
class _Alias:
    """An allocation as some tensors see it. `detach` shares its numbers under another history, `view` another dtype."""

    tensor: Any
    """Kept alive, so that no other storage takes its address."""
    memory: Memory
    allocation: _Allocation
    seen: Value


def with_history_of(old: Value, new: Value) -> Value:
    """Autograd does not see a write that goes round it, so gradients pass through as if nothing had changed."""
    return new if new.fmt.integer else new.builder.with_gradient(new, [old], lambda grad: [grad])


class Storage:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._aliases: dict[int, _Alias] = {}
        self._captured: dict[int, tuple[Any, Any]] = {}

    def tensor(self, value: Value, allocation: _Allocation | None = None) -> Any:
        tensor = torch.empty(value.shape, dtype=dtype_of(value.fmt), device="cpu")
        allocation = allocation or _Allocation(value)
        self._aliases[_address(tensor)] = _Alias(tensor, Memory(value), allocation, allocation.latest)
        return tensor

    def traced(self, tensor: Any) -> Any:
        """The tensor itself or, for one that the reference did not get from its arguments, a constant in its place."""
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise Refusal.no_rule("a sparse, nested or quantized tensor")
        if _address(tensor) in self._aliases:
            return tensor
        if id(tensor) not in self._captured:
            fmt, host = format_of(tensor.dtype), tensor.detach().cpu()
            packed = host.reshape(-1).clone(memory_format=torch.contiguous_format)
            values = packed.view(torch.uint8).numpy().view(fmt.dtype).reshape(tuple(host.shape))
            self._captured[id(tensor)] = tensor, self.tensor(self._builder.constant(values, fmt))
        return self._captured[id(tensor)][1]

    def whole(self, tensor: Any) -> Value:
        """All of the allocation that a tensor is a view of."""
        return self._alias(tensor).memory.value

    def read(self, tensor: Any) -> Value:
        return self._alias(tensor := self.traced(tensor)).memory.read(*_place(tensor))

    def write(self, tensor: Any, values: Value, history: Callable[[Value, Value], Value] | None = None) -> None:
        """`history` takes the allocation before and after, and gives it another gradient than that of the write."""
        alias = self._alias(tensor := self.traced(tensor))
        if not alias.allocation.writable:
            raise Refusal.no_rule("a write to a tensor that has a view which depends on permuted strides")
        old = alias.memory.value
        alias.memory.write(*_place(tensor), values)
        if history:
            alias.memory.value = history(old, alias.memory.value)
        alias.seen = alias.allocation.latest = alias.memory.value

    def alias(self, tensor: Any, convert: Callable[[Value], Value]) -> Any:
        """A tensor on the same memory, which sees it converted."""
        source = self._alias(tensor)
        return self.tensor(convert(source.memory.value), source.allocation).as_strided(*_place(tensor))

    def copy_for_view(self, tensor: Any, values: Value) -> Any:
        """A copy that stands in for a view. Neither may be written to afterwards."""
        self._alias(tensor).allocation.writable = False
        return self.tensor(values, _Allocation(values, writable=False))

    def _alias(self, tensor: Any) -> _Alias:
        alias = self._aliases[_address(tensor)]
        if alias.seen is not alias.allocation.latest:
            old, alias.seen = alias.memory.value, alias.allocation.latest
            alias.memory.value = with_history_of(old, bitcast(alias.seen, old.fmt))
        return alias


def _address(tensor: Any) -> int:
    return tensor.untyped_storage()._cdata


def _place(tensor: Any) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
