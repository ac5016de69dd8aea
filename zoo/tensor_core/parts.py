"""The arithmetic and the addressing that all the algorithms share."""

import math

import torch

LOG2_E = math.log2(math.e)


def dot(a, b, dtype):
    """A tensor-core product, which rounds its operands to a 16-bit format and sums in float32."""
    return a.to(dtype).float() @ b.to(dtype).float()


def ceil_div(a, b):
    return (a + b - 1) // b


def tiles(size, width):
    return [slice(start, min(start + width, size)) for start in range(0, size, width)]


def finite_shift(peak):
    """What to subtract from scores, so that a row with nothing visible gets weights of zero."""
    return peak.masked_fill(peak == -math.inf, 0)


def chop(x, dtype):
    """Rounds float32 towards zero to a 16-bit format."""
    nearest = x.to(dtype)
    return (nearest.view(torch.int16) - (nearest.float().abs() > x.abs()).to(torch.int16)).view(dtype)


def read_with_strides(x, strides):
    """Reads from the pointer of `x` with the given strides. An address past its allocation gives the last element."""
    memory = x.as_strided((x.untyped_storage().nbytes() // x.element_size(),), (1,), 0)
    address = torch.tensor(x.storage_offset())
    for size, stride in zip(x.shape, strides, strict=True):
        address = address[..., None] + torch.arange(size) * stride
    return memory[address.clamp(max=len(memory) - 1)]
