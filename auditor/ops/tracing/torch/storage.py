"""The values that a reference's tensors stand for. The tensors are real, but their memory is not used."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from auditor.ops.tracing.builder import Builder, Refusal, Value
from auditor.ops.tracing.memory import Memory
from auditor.ops.tracing.operations.elementwise import bitcast
from auditor.ops.tracing.torch.table import dtype_of, format_of

_KEPT = "_auditor_table"
_MOST_BACKED, _SOMEWHERE = 1 << 26, np.zeros(64)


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
        with torch.inference_mode(False):  # or one that the reference keeps would be of no use to autograd
            huge = value.size > _MOST_BACKED and self._builder.varies[value.number]
            tensor = _unbacked(value) if huge else torch.empty(value.shape, dtype=dtype_of(value.fmt), device="cpu")
        allocation = allocation or _Allocation(value)
        self._aliases[_address(tensor)] = _Alias(tensor, Memory(value), allocation, allocation.latest)
        return tensor

    def traced(self, tensor: Any) -> Any:
        """The tensor itself or, for one that the reference did not get from its arguments, a constant in its place."""
        if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            raise Refusal.no_rule("a sparse, nested or quantized tensor")
        if _address(tensor) in self._aliases:
            return tensor
        if (kept := getattr(tensor.untyped_storage(), _KEPT, None)) and kept[1] == tensor._version:
            return self.tensor(self._builder.adopted(kept[0])).as_strided(*_place(tensor))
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
        """Write to a tensor. `history` takes the allocation before and after, and gives it another gradient."""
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

    def release(self) -> None:
        """Let go of the tensors. Any that the reference has kept, as in a cache, gets its numbers if it is a table."""
        watched = [
            (weakref.ref(alias.tensor.untyped_storage()), alias.tensor._version, alias.memory.value)
            for alias in self._aliases.values()
            if not self._builder.varies[alias.memory.value.number] and alias.tensor.data_ptr() != _SOMEWHERE.ctypes.data
        ]
        self._aliases, self._captured = {}, {}
        for reference, version, value in watched:
            if (storage := reference()) is not None:
                numbers = np.array(self._builder.concrete(value), order="C").reshape(-1).view(np.uint8)
                storage.copy_(torch.from_numpy(numbers).untyped_storage())
                setattr(storage, _KEPT, (value, version))

    def _alias(self, tensor: Any) -> _Alias:
        alias = self._aliases[_address(tensor)]
        if alias.seen is not alias.allocation.latest:
            old, alias.seen = alias.memory.value, alias.allocation.latest
            alias.memory.value = with_history_of(old, bitcast(alias.seen, old.fmt))
        return alias


def _unbacked(value: Value) -> Any:
    """A tensor that has a size but no memory, so that a reference can be traced at sizes that the machine lacks."""
    length = value.size * value.fmt.dtype.itemsize
    storage = torch._C._construct_storage_from_data_pointer(_SOMEWHERE.ctypes.data, torch.device("cpu"), length)
    return torch.empty(0, dtype=dtype_of(value.fmt), device="cpu").set_(storage, 0, value.shape)


def _address(tensor: Any) -> int:
    return tensor.untyped_storage()._cdata


def _place(tensor: Any) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
