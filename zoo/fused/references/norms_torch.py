"""Normalisation layers in PyTorch."""

import torch
import torch.nn.functional as F

import auditor


@auditor.op(x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def rms_norm(x, weight, eps):
    h = x.float()
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


@auditor.op(x="rows hidden", weight="hidden", eps=[1e-6])
def offset_rms_norm(x, weight, eps):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps) * (1.0 + weight.float())).type_as(x)


@auditor.op(x="rows hidden", residual="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def add_rms_norm(x, residual, weight, eps):
    h = x.float() + residual.float()
    normed = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)
    return normed.to(x.dtype) * weight, h.to(x.dtype)


@auditor.op(x="rows hidden", weight="hidden", bias="hidden", eps=[1e-5, 1e-12])
def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x.float(), x.shape[-1:], weight.float(), bias.float(), eps).to(x.dtype)


@auditor.op(x="batch groups channels length", weight="groups channels", eps=[1e-5])
def group_norm(x, weight, eps):
    h = x.float()
    h = h - h.mean((2, 3), keepdim=True)
    return (h / torch.sqrt(h.square().mean((2, 3), keepdim=True) + eps) * weight.float()[..., None]).to(x.dtype)
