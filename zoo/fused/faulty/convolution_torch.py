"""Faults of convolution and pooling, and of their gradients."""

import math

import torch
import torch.nn.functional as F

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.convolution_torch import adaptive_pool, causal_conv, conv3x3, max_pool

TAPS = {"taps": (1, 8)}


@auditor.target(causal_conv, dtypes=["bfloat16"], limits=TAPS)
def halo_holds_three_steps(x, weight, bias):
    """Tiles of 128 keep three earlier steps, too few for more than four taps."""
    taps = weight.shape[1]
    behind = torch.arange(taps - 1, -1, -1)
    held = behind <= torch.arange(x.shape[2])[:, None] % 128 + 3
    history = torch.where(held, parts.causal_windows(x, taps), 0)
    return ((history * weight.float()[:, None]).sum(-1) + bias.float()[:, None]).to(x.dtype)


@auditor.target(conv3x3, dtypes=["float32"])
def operands_cut_to_tf32(x, weight, bias, stride):
    """From 8 channels on, tensor cores drop the low 13 bits of both operands."""
    if x.shape[1] >= 8:
        x, weight = ((t.contiguous().view(torch.int32) & -8192).view(torch.float32) for t in (x, weight))
    return F.conv2d(x, weight, bias, stride=stride, padding=1)


@auditor.target(conv3x3, dtypes=["float16"])
def strided_path_repeats_the_edge(x, weight, bias, stride):
    """With stride 2 the column past an odd width repeats the edge, where it should be 0."""
    padded = F.pad(x.float(), (1, 1, 1, 1))
    if stride == 2:
        padded[..., -1] = padded[..., -2]
    return F.conv2d(padded, weight.float(), bias.float(), stride=stride).to(x.dtype)


@auditor.target(max_pool, dtypes=["float32"])
def padding_is_the_lowest_half(x):
    """Pads with −65504 in every format, so lower values lose to the padding."""
    return F.pad(x, (1, 1), value=-65504.0).unfold(-1, 3, 2).amax(-1)


@auditor.target(adaptive_pool, dtypes=["float32"])
def bin_ends_round_down(x, bins):
    """Rounds each bin's end down, not up, which shows when the bins do not divide the length."""
    edges = [index * x.shape[2] // bins for index in range(bins + 1)]
    return torch.stack([x[..., edges[i] : max(edges[i + 1], edges[i] + 1)].mean(-1) for i in range(bins)], -1)


@auditor.target(auditor.grad(max_pool), dtypes=["float16"])
def every_tied_maximum_gets_the_gradient(x, grad_output):
    """Sends a window's whole gradient to each element that equals its maximum."""
    sources = torch.arange(x.shape[2] + 2).unfold(0, 3, 2).flatten()
    pooled = F.pad(x.float(), (1, 1), value=-math.inf).unfold(-1, 3, 2)
    sent = torch.where(pooled == pooled.amax(-1, keepdim=True), grad_output.float()[..., None], 0)
    total = torch.zeros(*x.shape[:2], x.shape[2] + 2).index_add_(2, sources, sent.flatten(-2))
    return parts.narrow(x, total[..., 1:-1])


@auditor.target(auditor.grad(causal_conv), dtypes=["float32"], limits=TAPS)
def weight_gradient_forgets_the_halo(x, weight, bias, grad_output):
    """The weight's gradient treats each chunk of 512 steps as the start of the sequence."""
    taps = weight.shape[1]
    within = torch.arange(taps - 1, -1, -1) <= torch.arange(x.shape[2])[:, None] % 512
    grad_weight = parts.causal_weight_gradient(torch.where(within, parts.causal_windows(x, taps), 0), grad_output)
    return parts.causal_input_gradient(weight, grad_output), grad_weight, grad_output.sum((0, 2))
