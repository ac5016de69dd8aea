"""The caller's real tensors: seeing their values, copying them, and keeping them as they are."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.torch.table import format_of
from oracles.resident import Resident

_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def require_plain(tensor: Any) -> None:
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise Refusal.no_rule("a sparse, nested or quantized tensor")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Refusal(f"uses a {type(tensor).__name__}, whose operators are its own: give it plain tensors")


def values_of(tensor: Any) -> Any:
    """A read-only view of a tensor's memory, or a Resident if that is not the host's."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        plain, dtype = tensor.detach().resolve_neg(), format_of(tensor.dtype).dtype
        if not plain.is_cpu:
            return Resident(plain, dtype, lambda part: values_of(part.cpu()))
        bits = np.from_dlpack(plain.view(_BITS[dtype.itemsize]))  # `numpy()` would leave its storage unable to resize
    bits.setflags(write=False)
    return bits.view(dtype)


def copy_of(array: Any, like: Any = None) -> Any:
    """A tensor's copy has its strides, its class and its attributes. A NumPy array's goes where `like` is."""
    if isinstance(array, np.ndarray):
        copy = torch.from_numpy(np.array(array).view(f"i{array.itemsize}"))
        with torch._C._DisableTorchDispatch():
            copy = copy.view(getattr(torch, array.dtype.name))
        return copy if like is None else copy.to(like.device).requires_grad_(like.requires_grad and like.is_leaf)
    with torch._C.DisableTorchFunction(), torch.enable_grad():
        plain = array.detach().resolve_neg()
        memory = plain.as_strided([span_of(plain.shape, plain.stride())], [1])
        memory = memory.requires_grad_(not array.is_leaf).clone()
        copy = memory.as_strided(plain.shape, plain.stride())
        return dressed(copy.detach().requires_grad_(array.requires_grad) if array.is_leaf else copy, array)


def span_of(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements of memory lie from a tensor's first to its last."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) if all(shape) else 0


def dressed(tensor: Any, original: Any) -> Any:
    tensor.__class__ = type(original)
    vars(tensor).update(vars(original))
    return tensor


@contextmanager
def kept(tensors: Sequence[Any]) -> Iterator[None]:
    """Undo whatever is done to these tensors: to their values, their shapes and what autograd knows of them."""
    with torch._C.DisableTorchFunction():
        plain = [x for x in tensors if x.layout == torch.strided and not (x.is_meta or x.is_nested or x.is_quantized)]
        before = [(x, x.data, x.requires_grad, x.is_leaf, version_of(x)) for x in plain]
        memory = {x.untyped_storage()._cdata: _bytes(x) for x in plain}.values()
        copies = [each.clone() for each in memory]
    try:
        yield
    finally:
        with torch._C.DisableTorchFunction():
            for now, copy in zip(memory, copies, strict=True):
                if not now.equal(copy):
                    now.copy_(copy)
            for tensor, data, requires_grad, is_leaf, version in before:
                if is_leaf and not tensor.is_leaf and not tensor._is_view():
                    tensor.detach_()
                if is_leaf and tensor.is_leaf and tensor.requires_grad != requires_grad:
                    tensor.requires_grad_(requires_grad)
                if not tensor.is_set_to(data):
                    tensor.data = data
                set_version(tensor, version)


def version_of(tensor: Any) -> int | None:
    return None if tensor.is_inference() else tensor._version


def set_version(tensor: Any, version: int | None) -> None:
    """Autograd refuses a backward pass through a tensor that it believes to have been changed."""
    if version_of(tensor) != version:
        torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))


def _bytes(tensor: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
