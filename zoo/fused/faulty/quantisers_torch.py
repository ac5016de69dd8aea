"""Faults of float8 and simulated quantisers."""

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.quantisers_torch import fake_quantise, group_fp8, static_fp8


@auditor.target(static_fp8, dtypes=["float32"])
def rounds_twice_through_half(x, scale):
    """Converts to float8 by way of float16, so a value just off a tie can go the wrong way."""
    return (x / scale).clamp(-448, 448).half().to(torch.float8_e4m3fn)


@auditor.target(static_fp8, dtypes=["bfloat16"])
def clamps_at_the_fnuz_limit(x, scale):
    """Saturates at 240, the largest value of the other e4m3 format."""
    return (x.float() / scale).clamp(-240, 240).to(torch.float8_e4m3fn)


@auditor.target(group_fp8, dtypes=["float16"])
def subnormal_codes_flushed(x):
    """Writes 0 for whatever falls below the least normal float8."""
    scales = x.float().abs().amax(-1, keepdim=True).clamp(min=1e-10) / 448
    scaled = (x.float() / scales).clamp(-448, 448)
    return scaled.masked_fill(scaled.abs() < 2**-6, 0).to(torch.float8_e4m3fn), scales


@auditor.target(auditor.grad(fake_quantise), dtypes=["float16"])
def pass_through_range_is_symmetric(x, step, grad_output):
    """Passes the gradient up to 128 steps on both sides, though the top code is 127."""
    return parts.narrow(x, torch.where((x.float() / step).abs() <= 128, grad_output, 0))
