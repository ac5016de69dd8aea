"""Hooking `torch.empty` and its like in the dispatcher, where C++ extensions and PyTorch's own operators call them too.

A dispatch mode would see less, and makes some operators take other paths.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from auditor.targets.arrays.allocations import Allocations
from oracles.arrays import Array

_FACTORIES = ("empty.memory_format", "empty_strided")


class TorchAllocations(Allocations):
    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device
        self._library: Any = None

    @contextmanager
    def hooked(self) -> Iterator[None]:
        """Registering takes milliseconds, so the hook stays. Before PyTorch 2.9 there can be none."""
        if not self._library and hasattr(torch.library, "get_kernel"):
            self._library, key = torch.library.Library("aten", "IMPL"), self._device.upper()
            with warnings.catch_warnings(action="ignore"):
                for name in _FACTORIES:
                    usual = torch.library.get_kernel(f"aten::{name}", key)
                    self._library.impl(name, partial(self._empty, usual), key, with_keyset=True)
            # Or Dynamo would compile the hook itself, when it is called from between two graphs.
            frames = torch._C._dynamo.eval_frame
            skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
            frames.set_code_exec_strategy(self._empty.__code__, skip)
            # Inductor's code goes past the dispatcher, by a function that it looks up as it is loaded.
            setattr(torch._C._dynamo.guards, f"_empty_strided_{self._device}", self._for_inductor)
        yield

    def unhook(self) -> None:
        if self._library:
            self._library._destroy()
        self._library = None

    def read(self, parts: Sequence[tuple[Any, int, int]]) -> Array:
        return torch.cat([block[start:stop] for block, start, stop in parts]).cpu().numpy()

    def _for_inductor(self, shape: Any, strides: Any, dtype: Any) -> Any:
        return torch.empty_strided(shape, strides, dtype=dtype, device=self._device)

    def _empty(self, usual: Any, keys: Any, *args: Any, **options: Any) -> Any:
        tensor = usual.call_boxed(keys, *args, **options)
        capturing = tensor.is_cuda and torch.cuda.is_current_stream_capturing()
        if self.byte is None or capturing or options.get("pin_memory") or not tensor.numel():
            return tensor
        # The trees of mode="reduce-overhead" account for every storage, and know none that is part of another.
        self.guards &= "torch._inductor.cudagraph_trees" not in sys.modules
        own = tensor.untyped_storage()

        def raw(size: int) -> Any:
            storage = own if size == own.nbytes() else torch.UntypedStorage(size, device=own.device)
            return torch.empty(0, dtype=torch.uint8, device=own.device).set_(storage)

        block, start = self.allocate(own.nbytes(), raw)
        if start:  # a part of a storage is a storage too, in which the tensor still has an offset of zero
            inner = block.untyped_storage()[start : start + own.nbytes()]
            tensor.set_(inner, 0, tensor.shape, tensor.stride())
        return tensor
