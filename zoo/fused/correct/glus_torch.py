"""Gated activations and their gradients, in other forms."""

import math

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.parts import LOG2_E
from zoo.fused.references.glus_torch import geglu, gelu_and_mul, swiglu


@auditor.target(swiglu, dtypes=["float32", "bfloat16", "float64"])
def silu_in_base_two(gate, up):
    """Takes the sigmoid from exp2 of −|gate| and a reciprocal."""
    g = parts.wide(gate)
    small = (g.abs() * -LOG2_E).exp2()
    return (g * torch.where(g < 0, small, 1) * (1 + small).reciprocal() * parts.wide(up)).to(gate.dtype)


@auditor.target(geglu, dtypes=["float32", "float16", "bfloat16"])
def gelu_as_a_sigmoid(gate, up):
    """Uses (1 + tanh u) / 2 = sigmoid(2u)."""
    g = gate.float()
    return (g * (2 * parts.gelu_argument(g)).sigmoid() * up.float()).to(gate.dtype)


@auditor.target(gelu_and_mul, dtypes=["float32", "float16", "float64"])
def gelu_from_erfc(x):
    """Uses erfc, which does not cancel for negative gates as 1 + erf does."""
    gate, up = parts.wide(x).chunk(2, -1)
    return (gate * (0.5 * torch.erfc(gate * -math.sqrt(0.5))) * up).to(x.dtype)


@auditor.target(swiglu, dtypes=["float32", "float16", "bfloat16"], backward=True)
def silu_recomputed_in_backward(gate, up):
    """Saves only the inputs, and takes 1 − sigmoid(g) as sigmoid(−g)."""
    return parts.WithGradients.apply(parts.silu_product, parts.swiglu_gradients, gate, up)
