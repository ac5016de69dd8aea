"""Convolution and pooling, and their gradients, in other forms."""

import math

import torch
import torch.nn.functional as F

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.convolution_torch import causal_conv, conv3x3, max_pool

TAPS = {"taps": (1, 8)}


@auditor.target(conv3x3, dtypes=["float32", "float16", "bfloat16"])
@parts.widened_on_overflow
def convolution_by_im2col(x, weight, bias, stride):
    """Lays the patches out as columns, and takes one matrix product."""
    patches = F.pad(parts.wide(x), (1, 1, 1, 1)).unfold(2, 3, stride).unfold(3, 3, stride)
    columns = patches.permute(0, 2, 3, 1, 4, 5).flatten(3)
    out = columns @ parts.wide(weight).flatten(1).T + parts.wide(bias)
    return out.permute(0, 3, 1, 2).to(x.dtype).contiguous()


@auditor.target(causal_conv, dtypes=["float32", "float16", "bfloat16"], limits=TAPS)
@parts.widened_on_overflow
def accumulator_starts_at_the_bias(x, weight, bias):
    """Adds the taps to the bias one at a time, the newest first."""
    history, total = parts.causal_windows(x, weight.shape[1]), parts.wide(bias)[:, None]
    for tap in reversed(range(weight.shape[1])):
        total = total + history[..., tap] * parts.wide(weight[:, tap, None])
    return total.to(x.dtype)


@auditor.target(max_pool, dtypes=["float32", "float16", "float64"])
def maximum_of_shifted_views(x):
    """Takes the maximum of three views, each a step further on."""
    padded = F.pad(x, (1, 1), value=-math.inf)
    return torch.maximum(torch.maximum(padded[..., :-2:2], padded[..., 2::2]), padded[..., 1:-1:2])


@auditor.target(auditor.grad(causal_conv), dtypes=["float32", "bfloat16"], limits=TAPS)
@parts.widened_on_overflow
def gradients_by_direct_correlation(x, weight, bias, grad_output):
    """Gathers each input's gradient from the steps ahead of it, with the taps reversed."""
    grad_weight = parts.causal_weight_gradient(parts.causal_windows(x, weight.shape[1]), grad_output)
    grad_bias = parts.wide(grad_output).sum(2).sum(0)
    return parts.narrow(x, parts.causal_input_gradient(weight, grad_output), grad_weight, grad_bias)
