"""Float8 and simulated quantisers in PyTorch."""

import torch

import auditor


@auditor.op(x="rows hidden", scale=auditor.Tensor("1", dtype="float32", between=(0.001, 16)))
def static_fp8(x, scale):
    return (x.float() / scale).clamp(-448, 448).to(torch.float8_e4m3fn)


@auditor.op(x="rows groups size")
def group_fp8(x):
    scales = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    return (x.float() / scales).clamp(-448, 448).to(torch.float8_e4m3fn), scales


@auditor.op(x="rows hidden", step=[0.0625, 0.5])
def fake_quantise(x, step):
    h = (x.float() / step).clamp(-128, 127)
    return ((h + (h.round() - h).detach()) * step).to(x.dtype)
