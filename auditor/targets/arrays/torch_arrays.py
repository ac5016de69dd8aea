"""PyTorch's tensors, on the CPU or on a GPU. They are strided views of the arena, but have no negative strides."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from auditor.errors import Unavailable
from auditor.targets.arrays.host import HostArrays, StreamedArrays
from auditor.targets.arrays.torch_allocations import TorchAllocations
from auditor.targets.packing import unpacked
from oracles.arrays import Array
from oracles.formats import FORMATS
from strategies.buffers import View

_FLOAT4 = "float4_e2m1fn"


def tensor_to_host(tensor: Any) -> Array:
    """NumPy takes no bfloat16 or float8, so their bits cross as integers.

    `Tensor.numpy` would leave the caller's storage unable to resize.
    Pairs of 4-bit values are unpacked along the last axis.
    """
    name = str(tensor.dtype).removeprefix("torch.")
    values = tensor.detach().to_dense().resolve_conj().resolve_neg()
    if name == f"{_FLOAT4}_x2":
        return unpacked(values.view(torch.uint8).cpu().numpy(), FORMATS[_FLOAT4])
    if name not in FORMATS or FORMATS[name].dtype.isbuiltin == 1:
        return np.from_dlpack(values.cpu())
    return np.from_dlpack(values.view(getattr(torch, f"int{8 * values.element_size()}")).cpu()).view(name)


def _over(memory: Any, view: View) -> Any:
    if not hasattr(torch, name := f"{_FLOAT4}_x2" if view.pairs == _FLOAT4 else view.dtype):
        raise Unavailable(f"PyTorch {torch.__version__} has no {name}")
    offset = (memory.storage_offset() + view.start) // view.itemsize
    tensor = torch.empty(0, dtype=getattr(torch, name), device=memory.device)
    return tensor.set_(memory.untyped_storage(), offset, view.shape, view.strides)


class CpuTensors(HostArrays):
    allocations = TorchAllocations("cpu")

    def view(self, view: View) -> Any:
        return _over(torch.from_numpy(self.memory), view)


class CudaTensors(StreamedArrays):
    allocations = TorchAllocations("cuda")

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            raise Unavailable(
                f"PyTorch {torch.__version__} cannot use this GPU: install a CUDA build of it, or pass --device cpu"
            )
        self.device = torch.cuda.get_device_name()

    def allocate(self, size: int) -> Any:
        torch.cuda.empty_cache()  # other workers share the GPU, and the last arena may have been huge
        return torch.empty(size, dtype=torch.uint8, device="cuda")

    def write(self, address: int, content: Array) -> None:
        self.memory[address : address + len(content)].copy_(torch.from_numpy(np.require(content, requirements="W")))

    def read(self, address: int, length: int) -> Array:
        return self.memory[address : address + length].cpu().numpy()

    def view(self, view: View) -> Any:
        return _over(self.memory, view)

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def copied(self, array: Any) -> Any:
        return array.detach().clone()

    @cached_property
    def _stream(self) -> Any:
        return torch.cuda.Stream()

    def side_stream(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._stream)

    def delay(self, cycles: int) -> None:
        torch.cuda._sleep(cycles)

    def captured(self, launch: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin()
        try:
            with warnings.catch_warnings(action="ignore"):  # it says that this mode is a prototype
                torch.cuda.set_sync_debug_mode("error")  # which refuses a read before that spoils the capture
            return launch(), graph.replay
        finally:
            torch.cuda.set_sync_debug_mode("default")
            self.is_broken = True
            graph.capture_end()
            self.is_broken = False


def adapter(gpu: bool) -> HostArrays:
    return CudaTensors() if gpu else CpuTensors()
