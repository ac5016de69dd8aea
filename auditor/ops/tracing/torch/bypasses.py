"""Catching the calls that would reach a tensor's memory, or autograd, without dispatching an operator."""

import operator
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils.hooks import RemovableHandle

from auditor.ops.tracing.refusal import Refusal, Untraceable
from auditor.ops.tracing.source import is_users
from auditor.ops.tracing.torch.storage import Storage
from auditor.ops.tracing.torch.table import format_of
from oracles.arrays import Array

_POINTERS = ("data_ptr", "__dlpack__")
_READERS = ("numpy", "__array__", "tolist")
_TAKE_LISTS = ("tensor", "as_tensor", "asarray", "new_tensor")
_SUBSCRIPTS = ("__getitem__", "__setitem__")
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"__float__": float, "__int__": int, "__index__": operator.index}
_LONG_LIST = 32
"""PyTorch takes a shorter list of tensors for a tuple of indices, and reads the numbers of a longer one."""
_REFUSED = ("backward", "grad", "register_hook", "apply_", "map_", "ctc_loss", "_pack_padded_sequence")
_HOOKING = ("torch/utils/hooks.py", "torch/nn/modules/module.py")
"""These ask a tensor about its gradient as they set up a module's backward hooks."""


@contextmanager
def _undispatched() -> Iterator[None]:
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


class NeedsDevice(Refusal):
    """Only stand-ins that are on the GPU could follow the reference."""


class Bypasses(TorchFunctionMode):
    def __init__(self, storage: Storage, on_gpu: bool) -> None:
        """`on_gpu` says whether the caller's tensors are there."""
        super().__init__()
        self._storage, self._on_gpu = storage, on_gpu
        self.autocast: list[str] = []
        """The devices for which it is on. The dispatcher hides that from an operator's handler."""
        self._lent: list[tuple[Any, Array, bytes]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in ("__get__", "__set__"):
            return self._attribute(func, args, sys._getframe(1).f_code.co_filename)
        self.autocast = [device for device in ("cpu", "cuda") if torch.is_autocast_enabled(device)]
        if self.autocast and not self._storage.placed and (self._on_gpu or "cuda" in self.autocast):
            raise NeedsDevice("uses autocast on a GPU, which only `check` follows: write its casts out")
        self.take_back()
        result = self._called(func, name, args, kwargs)
        for each in result if type(result) in (tuple, list) else [result]:
            if isinstance(each, torch.Tensor):
                self._storage.watch(each)
        return result

    def take_back(self) -> None:
        """Follow what the reference has written to the arrays that `numpy()` gave it."""
        for at, (tensor, array, before) in enumerate(self._lent):
            if array.tobytes() != before:
                with _undispatched():
                    self._storage.write(tensor, self._storage.builder.constant(array, format_of(tensor.dtype)))
                self._lent[at] = tensor, array, array.tobytes()

    def _attribute(self, func: Any, args: Any, caller: str) -> Any:
        name = getattr(func.__self__, "__name__", "")
        if name == "data":
            if len(args) > 1:
                raise Refusal.no_rule("an assignment to .data")
            return args[0].detach()
        if name in ("requires_grad", "grad_fn") and self._storage.builder.differentiated and caller.endswith(_HOOKING):
            raise Untraceable("has a backward hook, which may change its gradient")
        # PyTorch's own code is not told, since it would go on to look for autograd's graph.
        if name == "requires_grad" and (len(args) > 1 or is_users(caller)):
            with _undispatched():
                return self._storage.requires_grad(*args)
        return func(*args)

    def _called(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        transform = torch._C._functorch.peek_interpreter_stack()
        if transform is not None and transform.key().name != "Vmap":
            raise Refusal.no_rule("a derivative from torch.func")
        if name == "requires_grad_":
            with _undispatched():
                self._storage.requires_grad(args[0], next(iter([*args[1:], *kwargs.values()]), True))
            return args[0]
        if name == "retain_grad" or (name == "register_hook" and not self._storage.builder.differentiated):
            return RemovableHandle(OrderedDict())
        if name in _REFUSED:
            raise Refusal.no_rule(name)
        if name in _POINTERS:
            raise Refusal.reads_data()
        if name in _READERS:
            numbers = self._numbers(args[0])
            self._lent += [] if name == "tolist" else [(args[0], numbers, numbers.tobytes())]
            return numbers.tolist() if name == "tolist" else numbers
        if name in _CONVERSIONS and args[0].numel() == 1:
            return _CONVERSIONS[name](self._numbers(args[0]).item())
        if name == "__deepcopy__":
            return args[0].detach().clone()
        if name == "tensor_split" and len(args) > 1 and isinstance(args[1], torch.Tensor):
            args = (args[0], self._numbers(args[1]).tolist(), *args[2:])
        elif name in _TAKE_LISTS:
            args, kwargs = map(self._spelled_out, args), {key: self._spelled_out(x) for key, x in kwargs.items()}
        elif name in _SUBSCRIPTS and isinstance(args[1], tuple):
            args = (args[0], tuple(map(self._spelled_out, args[1])), *args[2:])
        elif name in _SUBSCRIPTS and isinstance(args[1], list) and len(args[1]) >= _LONG_LIST:
            args = (args[0], self._spelled_out(args[1]), *args[2:])
        return func(*args, **kwargs)

    def _numbers(self, tensor: Any) -> Array:
        with _undispatched():  # the caller's own tensors may be read too
            value = self._storage.read(tensor)
            return np.asarray(value.builder.concrete(value))

    def _spelled_out(self, entry: Any, nested: bool = False) -> Any:
        """A list with its tensors as NumPy's numbers, since PyTorch would read those from memory."""
        if isinstance(entry, list | tuple):
            return [self._spelled_out(each, True) for each in entry]
        return self._numbers(entry).reshape(())[()] if nested and isinstance(entry, torch.Tensor) else entry
