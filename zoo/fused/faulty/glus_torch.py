"""Faults of gated activations and of their gradients."""

import torch
import torch.nn.functional as F

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.references.glus_torch import geglu, gelu_and_mul, swiglu


@auditor.target(gelu_and_mul, dtypes=["float32"])
def tanh_form_for_the_exact_gelu(x):
    """Uses the tanh approximation where the reference uses erf."""
    gate, up = x.chunk(2, -1)
    return F.gelu(gate, approximate="tanh") * up


@auditor.target(geglu, dtypes=["float16"])
def tanh_from_one_exponential(gate, up):
    """Takes tanh as (e − 1) / (e + 1), which is NaN for gates above about 10."""
    g = gate.float()
    grown = (2 * parts.gelu_argument(g)).exp()
    return (0.5 * g * (1 + (grown - 1) / (grown + 1)) * up.float()).to(gate.dtype)


@auditor.target(swiglu, dtypes=["float16"])
def operands_multiplied_before_the_sigmoid(gate, up):
    """Forms gate · up in float16 first, which overflows even where the sigmoid would bring it back."""
    return ((gate * up).float() * gate.float().sigmoid()).to(gate.dtype)


@auditor.target(swiglu, dtypes=["bfloat16"])
def grid_stops_at_65535_rows(gate, up):
    """Launches a program for each row on a grid axis that holds 65,535, and leaves later rows 0."""
    out = torch.zeros(gate.shape, dtype=gate.dtype)
    out[:65535] = parts.silu_product(gate[:65535], up[:65535])
    return out


@auditor.target(auditor.grad(swiglu), dtypes=["float32"])
def sigmoid_recovered_by_division(gate, up, grad_output):
    """Recovers the sigmoid as silu(gate) / gate, which is NaN at 0."""
    silu = F.silu(gate)
    sigmoid = silu / gate
    return grad_output * up * (sigmoid + silu * (1 - sigmoid)), grad_output * silu


@auditor.target(auditor.grad(swiglu), dtypes=["bfloat16"])
def gate_gradient_assumes_unit_column_stride(gate, up, grad_output):
    """Passes the row stride of grad_output, but takes its columns to be adjacent."""
    return parts.swiglu_gradients(gate, up, parts.read_with_strides(grad_output, (grad_output.stride(0), 1)))


@auditor.target(geglu, dtypes=["float32"], backward=True)
def cubic_slope_has_a_short_constant(gate, up):
    """The backward pass has 0.134 for 3 · 0.044715."""

    def forward(gate, up):
        return F.gelu(gate, approximate="tanh") * up

    def backward(gate, up, grad_output):
        # The slope is 0 or 1 beyond ±20, and the clamp keeps the cube finite.
        g = gate.clamp(-20, 20)
        tanh = parts.gelu_argument(g).tanh()
        slope = 0.5 * (1 + tanh) + 0.5 * g * (1 - tanh * tanh) * parts.GELU_SLOPE * (1 + 0.134 * g * g)
        return grad_output * up * slope, grad_output * F.gelu(gate, approximate="tanh")

    return parts.WithGradients.apply(forward, backward, gate, up)
