"""Catching the calls that would reach a tensor's memory, or autograd, without dispatching an operator."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from auditor.ops.tracing.builder import Refusal
from auditor.ops.tracing.torch.storage import Storage
from oracles.arrays import Array

_POINTERS = ("data_ptr", "__dlpack__")
_READERS = ("numpy", "__array__", "tolist")
_TAKE_LISTS = ("tensor", "as_tensor", "asarray", "new_tensor")
_SUBSCRIPTS = ("__getitem__", "__setitem__")
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {"__float__": float, "__int__": int, "__index__": operator.index}
_LONG_LIST = 32
"""PyTorch takes a shorter list of tensors for a tuple of indices, and reads the numbers of a longer one."""
_REFUSED = ("backward", "grad", "register_hook", "apply_", "map_", "ctc_loss", "_pack_padded_sequence")


class Bypasses(TorchFunctionMode):
    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self._storage = storage

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        transform = torch._C._functorch.peek_interpreter_stack()
        if transform is not None and transform.key().name != "Vmap":
            raise Refusal.no_rule("a derivative from torch.func")
        if name in _REFUSED:
            raise Refusal.no_rule(name)
        if name in _POINTERS:
            raise Refusal.reads_data()
        if name in _READERS:
            return self._numbers(args[0]).tolist() if name == "tolist" else self._numbers(args[0])
        if name in _CONVERSIONS and args[0].numel() == 1:
            return _CONVERSIONS[name](self._numbers(args[0]).item())
        if name in ("__get__", "__set__") and getattr(func.__self__, "__name__", "") == "data":
            if name == "__set__":
                raise Refusal.no_rule("an assignment to .data")
            return args[0].detach()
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
        with torch._C._DisableTorchDispatch():  # the caller's own tensors may be read too
            value = self._storage.read(tensor)
            return np.asarray(value.builder.concrete(value))

    def _spelled_out(self, entry: Any, nested: bool = False) -> Any:
        """A list with its tensors as NumPy's numbers, since PyTorch would read those from memory."""
        if isinstance(entry, list | tuple):
            return [self._spelled_out(each, True) for each in entry]
        return self._numbers(entry).reshape(())[()] if nested and isinstance(entry, torch.Tensor) else entry
