"""PyTorch's tensors, on the CPU or on a GPU. They are strided views of the arena, but have no negative strides."""

from typing import Any

import numpy as np
import torch

from auditor.errors import Unavailable
from auditor.targets.arrays.host import HostArrays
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
    def view(self, view: View) -> Any:
        return _over(torch.from_numpy(self.memory), view)


class CudaTensors(HostArrays):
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


def adapter(gpu: bool) -> HostArrays:
    return CudaTensors() if gpu else CpuTensors()
