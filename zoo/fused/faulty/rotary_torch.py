"""Faults of rotary embeddings and of their gradients."""

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.rotary_torch import rope


@auditor.target(rope, dtypes=["bfloat16"])
def head_stride_assumed(x, cos, sin):
    """Takes the heads of a token to be packed, which they are not in a transposed tensor."""
    strides = (x.stride(0), x.stride(1), x.shape[3] * x.stride(3), x.stride(3))
    return parts.rotate_halves(parts.read_with_strides(x, strides), cos, sin)


@auditor.target(rope, dtypes=["float16"])
def leftover_heads_stay_unturned(x, cos, sin):
    """Turns heads in blocks of 8, and copies those after the last full block."""
    covered = x.shape[2] // 8 * 8 or x.shape[2]
    return torch.cat([parts.rotate_halves(x[:, :, :covered], cos, sin), x[:, :, covered:]], 2)


@auditor.target(auditor.grad(rope), dtypes=["float32"])
def backward_position_wraps_with_the_tile(x, cos, sin, grad_output):
    """The gradient of x indexes the tables by the position within its tile of 256."""
    within = torch.arange(len(cos)) % 256
    return parts.rotate_halves(grad_output, cos[within], -sin[within]), *parts.table_gradients(x, grad_output)
