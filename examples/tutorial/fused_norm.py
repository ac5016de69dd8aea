"""An RMS norm in Triton, with three believable bugs that docs/tutorial.md finds one at a time."""

import torch
import triton
import triton.language as tl


@triton.jit
def forward_kernel(x, weight, out, scales, hidden, eps, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside, places = columns < hidden, row * hidden + columns
    h = tl.load(x + places, inside, other=0).to(tl.float32)
    w = tl.load(weight + columns, inside, other=0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(h * h) / BLOCK + eps).to(scales.dtype.element_ty)
    tl.store(scales + row, scale)
    tl.store(out + places, h * scale * w, inside)


@triton.jit
def backward_kernel(x, weight, scales, grad_output, grad_x, grad_weight, hidden, BLOCK: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, BLOCK)
    inside, places = columns < hidden, row * hidden + columns
    scale = tl.load(scales + row).to(tl.float32)
    h = tl.load(x + places, inside, other=0).to(tl.float32)
    w = tl.load(weight + columns, inside, other=0).to(tl.float32)
    g = tl.load(grad_output + places, inside, other=0).to(tl.float32)
    slope = tl.sum(g * w * h) * (scale * scale * scale) / hidden
    tl.store(grad_x + places, g * w * scale - tl.where(inside, h * slope, 0), inside)
    tl.store(grad_weight + places, g * (h * scale), inside)


class FusedNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        x, weight, (rows, hidden) = x.contiguous(), weight.contiguous(), x.shape
        out, scales = x.new_empty(x.shape), x.new_empty(rows)
        forward_kernel[(rows,)](x, weight, out, scales, hidden, eps, triton.next_power_of_2(hidden))
        ctx.save_for_backward(x, weight, scales)
        return out

    @staticmethod
    def backward(ctx, grad_output):
        x, weight, scales = ctx.saved_tensors
        (rows, hidden), grad_x, grad_weight = x.shape, x.new_empty(x.shape), x.new_empty(x.shape, dtype=torch.float32)
        block = triton.next_power_of_2(hidden)
        backward_kernel[(rows,)](x, weight, scales, grad_output, grad_x, grad_weight, hidden, block)
        return grad_x, grad_weight.sum(0).to(weight.dtype), None


def fused_norm(x, weight, eps):
    return FusedNorm.apply(x, weight, eps)
