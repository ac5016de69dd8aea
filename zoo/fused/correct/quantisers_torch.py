"""Float8 and simulated quantisers, in other forms."""

import torch

import auditor
from zoo.fused.references.quantisers_torch import fake_quantise, static_fp8


@auditor.target(static_fp8, dtypes=["float32", "bfloat16"])
def fp8_rounded_by_hand(x, scale):
    """Rounds to a multiple of the binade's spacing, so that the conversion itself is exact."""
    scaled = (x.float() / scale).clamp(-448, 448)
    spacing = torch.ldexp(torch.ones_like(scaled), (torch.frexp(scaled).exponent - 4).clamp(-9, 5))
    return ((scaled / spacing).round() * spacing).to(torch.float8_e4m3fn)


@auditor.target(auditor.grad(fake_quantise), dtypes=["float32", "float16"])
def pass_through_by_comparing_inputs(x, step, grad_output):
    """Compares x itself with the ends of the range, and leaves out the steps that cancel."""
    return (torch.where((x.float() >= -128 * step) & (x.float() <= 127 * step), grad_output, 0),)
