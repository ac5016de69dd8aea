"""Normalisation layers and their gradients, in other forms."""

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.parts import shares
from zoo.fused.references.norms_torch import add_rms_norm, group_norm, layer_norm, offset_rms_norm, rms_norm


@auditor.target(rms_norm, dtypes=["float32", "float16", "bfloat16"])
def squares_summed_by_lanes(x, weight, eps):
    """Each of 32 lanes sums its own squares, and the result is rounded once, at the end."""
    total = parts.split(x.float().square(), 32).sum(1).sum(-1, keepdim=True)
    return parts.scale_rows(x, 1 / (total * (1 / x.shape[1]) + eps).sqrt(), weight)


@auditor.target(offset_rms_norm, dtypes=["float16"])
def offset_multiplied_out(x, weight, eps):
    """Computes u + u · weight. With float16 operands neither term can overflow float32."""
    unit = x.float() * parts.inverse_rms(x, eps)
    return torch.addcmul(unit, unit, weight.float()).to(x.dtype)


@auditor.target(add_rms_norm, dtypes=["float32", "bfloat16"])
def residual_norm_in_float64(x, residual, weight, eps):
    """Computes everything wider than the reference does."""
    total = x.double() + residual.double()
    return parts.narrow(x, parts.scale_rows(total, parts.inverse_rms(total, eps), weight), total)


@auditor.target(group_norm, dtypes=["float32", "float16"])
def mean_corrected_by_a_second_pass(x, weight, eps):
    """Subtracts the mean of the deviations too, which takes out the first mean's rounding."""
    deviations = parts.centred(parts.centred(x.flatten(2)))
    unit = deviations * parts.inverse_rms(deviations, eps)
    return (unit.reshape(x.shape) * weight.float()[..., None]).to(x.dtype)


@auditor.target(rms_norm, dtypes=["float32", "float16", "bfloat16"], backward=True)
def weight_gradient_in_partials(x, weight, eps):
    """Each of 16 programs sums its rows' part of the weight's gradient in float32."""

    def forward(x, weight):
        return parts.scale_rows(x, parts.inverse_rms(x, eps), weight)

    @parts.widened_on_overflow
    def backward(x, weight, grad_output):
        grad_x, terms = parts.rms_gradients(x, weight, parts.inverse_rms(x, eps), grad_output)
        return parts.narrow(x, grad_x, sum(terms[share].sum(0) for share in shares(len(x), 16)))

    return parts.WithGradients.apply(forward, backward, x, weight)


@auditor.target(auditor.grad(layer_norm), dtypes=["float32", "bfloat16"])
def layer_gradient_centred_last(x, weight, bias, eps, grad_output):
    """Takes the gradient of an RMS norm of the deviations, then centres it, all in float64."""
    grad_x, terms = parts.layer_gradients(x.double(), weight, eps, grad_output.double())
    return parts.narrow(x, grad_x, terms.sum(0), grad_output.double().sum(0))
