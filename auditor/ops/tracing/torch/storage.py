"""The values that a reference's tensors stand for. The tensors are real, but their memory is not used."""

import mmap
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from auditor.ops.tracing.builder import Builder, Shape, Value
from auditor.ops.tracing.memory import Laid, Memory
from auditor.ops.tracing.operations.elementwise import bitcast
from auditor.ops.tracing.reading import MOST_CONCRETE
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.torch.real import copy_of, dressed, require_plain, set_version, span_of, values_of, version_of
from auditor.ops.tracing.torch.table import dtype_of, format_of
from oracles.programs.slicing import strides_of

CPU = torch.device("cpu")
_KEPT = "_auditor_table"
_MOST_BACKED, _SCRATCH = 1 << 12, 1 << 28


@dataclass
class _Allocation:
    latest: Value
    device: Any
    """Where it would really be."""
    strides: Shape | None = None
    """Unless it is row-major."""
    writable: bool = True


@dataclass
class _Alias:
    """An allocation as some tensors see it. `detach` shares its numbers under another history, `view` another dtype."""

    tensor: Any
    """Kept alive, so that no other storage takes its address."""
    memory: Memory
    allocation: _Allocation
    seen: Value
    requires_grad: bool = False


def with_history_of(old: Value, new: Value) -> Value:
    """Autograd does not see a write that goes round it, so gradients pass through as if nothing had changed."""
    return new if new.fmt.integer else new.builder.with_gradient(new, [old], lambda grad: [grad])


class Storage:
    def __init__(self, builder: Builder, placed: bool = False) -> None:
        """Stand-ins are on the CPU, where references take their plainest path, unless they are to be `placed`."""
        self.builder, self.placed = builder, placed
        self._aliases: dict[int, _Alias] = {}
        self._captured: dict[Any, tuple[Any, int | None, Any]] = {}
        self._handed_out: list[weakref.ref[Any]] = []

    def tensor(self, value: Value, device: Any = CPU, strides: Shape | None = None, requires_grad: bool = False) -> Any:
        return self._over(value, _Allocation(value, device, strides), requires_grad and not value.fmt.integer)

    def argument(self, value: Value, original: Any, wanted: bool) -> Any:
        """A stand-in that resembles the caller's tensor, if there is one, in all that a reference can ask of it."""
        if not isinstance(original, torch.Tensor):
            return self.tensor(value, requires_grad=wanted)
        require_plain(original)
        tensor = self.tensor(value, original.device, _strides_of(original), wanted or original.requires_grad)
        return dressed(tensor, original)

    def traced(self, tensor: Any) -> Any:
        """The tensor itself or, for one that the reference did not get from its arguments, a constant in its place."""
        if tensor.layout == torch.strided and _address(tensor) in self._aliases:
            return tensor
        require_plain(tensor)
        if (key := (_address(tensor), tensor.dtype, *_place(tensor))) not in self._captured:
            kept, version = getattr(tensor.untyped_storage(), _KEPT, None), version_of(tensor)
            if kept and kept[1] == version:
                own = self.tensor(self.builder.adopted(kept[0]), tensor.device).as_strided(*_place(tensor))
            else:
                value = self.builder.constant(values_of(tensor), format_of(tensor.dtype))
                own = self.tensor(value, tensor.device, _strides_of(tensor), tensor.requires_grad)
            self._captured[key] = tensor, version, own
        return self._captured[key][2]

    def device_of(self, tensors: Sequence[Any]) -> Any:
        return next((x for x in (self._aliases[_address(x)].allocation.device for x in tensors) if x != CPU), CPU)

    def requires_grad(self, tensor: Any, setting: bool | None = None) -> bool:
        """Whether the real tensor would, after any new setting."""
        alias = self._aliases[_address(self.traced(tensor))]
        alias.requires_grad = alias.requires_grad if setting is None else setting
        return alias.requires_grad

    def whole(self, tensor: Any) -> Value:
        """All of the allocation that a tensor is a view of."""
        return self._alias(tensor).memory.value

    def read(self, tensor: Any) -> Value:
        alias = self._alias(tensor := self.traced(tensor))
        whole = tensor is alias.tensor and tensor.shape == alias.memory.value.shape and tensor.is_contiguous()
        return alias.memory.value if whole and not alias.allocation.strides else alias.memory.read(*_place(tensor))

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
        return self._over(convert(source.memory.value), source.allocation).as_strided(*_place(tensor))

    def copy_for_view(self, tensor: Any, values: Value) -> Any:
        """A copy that stands in for a view. Neither may be written to afterwards."""
        self._alias(tensor).allocation.writable = False
        return self._over(
            values, _Allocation(values, self.device_of([tensor]), writable=False), self.requires_grad(tensor)
        )

    def watch(self, tensor: Any) -> None:
        self._handed_out.append(weakref.ref(tensor))

    def release(self) -> None:
        """Let go of the tensors. A table that the reference has kept, in a place out of our reach, gets its numbers."""
        tables = {
            address: (alias.memory, alias.allocation.device)
            for address, alias in self._aliases.items()
            if not self.builder.varies[alias.memory.value.number]
        }
        for tensor, version, _ in self._captured.values():
            set_version(tensor, version)
        self._aliases, self._captured = {}, {}
        kept = {id(x): x for reference in self._handed_out if (x := reference()) is not None}.values()
        for tensor, (memory, device) in [(x, tables[_address(x)]) for x in kept if _address(x) in tables]:
            if self.builder.program({"": [value := memory.read(*_place(tensor))]}).elements <= MOST_CONCRETE:
                tensor.data = copy_of(self.builder.concrete(value)).to(device)
                setattr(tensor.untyped_storage(), _KEPT, (value, version_of(tensor)))

    def _over(self, value: Value, allocation: _Allocation, requires_grad: bool = False) -> Any:
        strides = allocation.strides
        with torch._C._InferenceMode(False):  # or one that the reference keeps would be of no use to autograd
            tensor = _hollow(value, strides, allocation.device if self.placed else CPU)
        memory = Memory(value) if strides is None else Laid(value, strides)
        self._aliases[_address(tensor)] = _Alias(tensor, memory, allocation, allocation.latest, requires_grad)
        self.watch(tensor)
        return tensor

    def _alias(self, tensor: Any) -> _Alias:
        alias = self._aliases[_address(tensor)]
        if alias.seen is not alias.allocation.latest:
            old, alias.seen = alias.memory.value, alias.allocation.latest
            alias.memory.value = with_history_of(old, bitcast(alias.seen, old.fmt))
        return alias


def _hollow(value: Value, strides: Shape | None, device: Any) -> Any:
    """A large tensor has a size but no memory of its own, so a reference can be traced at any size."""
    dtype, length = dtype_of(value.fmt), value.size if strides is None else span_of(value.shape, strides)
    if length <= _MOST_BACKED and strides is None:
        return torch.empty(value.shape, dtype=dtype, device=device)
    scratch = _scratch(device)
    storage = torch._C._construct_storage_from_data_pointer(scratch.data_ptr(), scratch.device, length * dtype.itemsize)
    tensor = torch.empty(0, dtype=dtype, device=device).set_(
        storage, 0, value.shape, strides or strides_of(value.shape)
    )
    if device != CPU:  # or an extension's kernel would fault, and end this process's use of the GPU
        torch._C._set_throw_on_mutable_data_ptr(tensor)
    return tensor


@cache
def _scratch(device: Any) -> Any:
    """What hollow tensors point at. The host's pages cost nothing, unless an extension's code touches them."""
    return (
        torch.frombuffer(mmap.mmap(-1, _SCRATCH), dtype=torch.uint8) if device == CPU else torch.empty(1, device=device)
    )


def _strides_of(tensor: Any) -> Shape | None:
    """A real tensor's strides, unless it is row-major or its elements may overlap."""
    if tensor.is_contiguous():
        return None
    reach = 1
    for stride, size in sorted(axis for axis in zip(tensor.stride(), tensor.shape, strict=True) if axis[1] > 1):
        if stride < reach:
            return None
        reach += stride * (size - 1)
    return tuple(tensor.stride())


def _address(tensor: Any) -> int:
    return tensor.untyped_storage()._cdata


def _place(tensor: Any) -> tuple[tuple[int, ...], tuple[int, ...], int]:
    return tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
