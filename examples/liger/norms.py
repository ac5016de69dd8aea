"""Liger-Kernel's normalisation layers. Each reference rounds where the layer that Liger replaces does."""

from functools import partial

import torch
import torch.nn.functional as F
from liger_kernel.transformers import functional as liger

import auditor

# Liger refuses a row of more than 65,536 elements.
target = partial(auditor.target, dtypes=["float32", "bfloat16"], backward=True, limits={"hidden": (1, 65_536)})


def unit_rms(x, eps=1e-6):
    return x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + eps)


@auditor.op(x="rows hidden", weight="hidden", style=["llama", "gemma"])
def rms_norm_reference(x, weight, style):
    return weight * unit_rms(x).to(x.dtype) if style == "llama" else ((1 + weight.float()) * unit_rms(x)).to(x.dtype)


@target(rms_norm_reference, overwrites=["grad_output"])
def rms_norm(x, weight, style):
    return liger.liger_rms_norm(x, weight, 1e-6, float(style == "gemma"), style)


@auditor.op(x="rows hidden", residual="rows hidden", weight="hidden")
def fused_add_rms_norm_reference(x, residual, weight):
    return rms_norm_reference(x + residual, weight, "llama"), x + residual


@target(fused_add_rms_norm_reference, overwrites=["grad_output"])
def fused_add_rms_norm(x, residual, weight):
    return liger.liger_fused_add_rms_norm(x, residual, weight, 1e-6)


@auditor.op(x="batch seq hidden", weight="hidden", scale="batch hidden", shift="batch hidden")
def modulated_rms_norm_reference(x, weight, scale, shift):
    return rms_norm_reference(x, weight, "llama") * (1 + scale[:, None]) + shift[:, None]


@target(modulated_rms_norm_reference, overwrites=["grad_output"])
def modulated_rms_norm(x, weight, scale, shift):
    return liger.liger_modulated_rms_norm(x, weight, scale, shift)


@auditor.op(x="rows hidden", weight="hidden", bias="hidden")
def layer_norm_reference(x, weight, bias):
    return F.layer_norm(x, weight.shape, weight, bias, 1e-6)


@target(layer_norm_reference)
def layer_norm(x, weight, bias):
    return liger.liger_layer_norm(x, weight, bias, 1e-6)


@auditor.op(x="batch 2*pairs hidden", weight="2*pairs", bias="2*pairs", groups=[1, 2])
def group_norm_reference(x, weight, bias, groups):
    return F.group_norm(x, groups, weight, bias, 1e-6)


@target(group_norm_reference)
def group_norm(x, weight, bias, groups):
    return liger.liger_group_norm(x, weight, bias, x.shape[1], groups, 1e-6)


@auditor.op(x="rows hidden", weight="3", bias="")
def poly_norm_reference(x, weight, bias):
    return (sum(weight[at].float() * unit_rms(x.float() ** (3 - at)) for at in range(3)) + bias).to(x.dtype)


@target(poly_norm_reference, overwrites=["grad_output"])
def poly_norm(x, weight, bias):
    return liger.liger_poly_norm(x, weight, bias)


@auditor.op(x="rows hidden", alpha="1", gamma="hidden", beta="hidden")
def dyt_reference(x, alpha, gamma, beta):
    return (gamma * torch.tanh(alpha.float() * x) + beta).to(x.dtype)


@target(dyt_reference)  # it is autotuned, so each of its configurations is audited
def dyt(x, alpha, gamma, beta):
    return liger.liger_dyt(x, alpha, gamma, beta)
