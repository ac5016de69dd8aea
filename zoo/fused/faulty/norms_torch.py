"""Faults of normalisation layers and of their gradients."""

import torch

import auditor
from zoo.fused import parts_torch as parts
from zoo.fused.parts import shares
from zoo.fused.references.norms_torch import add_rms_norm, group_norm, layer_norm, offset_rms_norm, rms_norm


@auditor.target(rms_norm, dtypes=["bfloat16"])
def eps_outside_the_root(x, weight, eps):
    """Adds eps to the root mean square, not to the mean square."""
    return parts.scale_rows(x, 1 / (x.float().square().mean(-1, keepdim=True).sqrt() + eps), weight)


@auditor.target(rms_norm, dtypes=["float16"])
def squares_before_widening(x, weight, eps):
    """Squares in float16, which overflows from 256 on."""
    return parts.scale_rows(x, torch.rsqrt((x * x).float().mean(-1, keepdim=True) + eps), weight)


@auditor.target(offset_rms_norm, dtypes=["bfloat16"])
def offset_added_before_widening(x, weight, eps):
    """Forms 1 + weight in bfloat16, which rounds small weights away."""
    return parts.scale_rows(x, parts.inverse_rms(x, eps), 1 + weight)


@auditor.target(add_rms_norm, dtypes=["float16"])
def residual_read_with_the_strides_of_x(x, residual, weight, eps):
    """Takes one set of strides for both x and the residual."""
    total = x.float() + parts.read_with_strides(residual, x.stride()).float()
    return parts.narrow(x, parts.scale_rows(total, parts.inverse_rms(total, eps), weight), total)


@auditor.target(group_norm, dtypes=["float32"])
def idle_lanes_enter_the_variance(x, weight, eps):
    """In groups of over 256, masked lanes load 0 and so add the squared mean to the variance."""
    flat = x.flatten(2)
    count, mean = flat.shape[-1], flat.mean(-1, keepdim=True)
    loaded = parts.split(flat, 256).flatten(2)
    variance = (loaded - mean).square().sum(-1, keepdim=True) / count
    return ((flat - mean) * torch.rsqrt(variance + eps)).reshape(x.shape) * weight[..., None]


@auditor.target(auditor.grad(layer_norm), dtypes=["bfloat16"])
def weight_partials_kept_narrow(x, weight, bias, eps, grad_output):
    """Each of 32 programs stores its part of the weight's gradient in bfloat16."""
    grad_x, terms = parts.layer_gradients(x, weight, eps, grad_output)
    partials = torch.stack([terms[share].sum(0).to(x.dtype) for share in shares(len(x), 32)])
    return parts.narrow(x, grad_x, partials.float().sum(0), grad_output.float().sum(0))


@auditor.target(auditor.grad(layer_norm), dtypes=["float32"])
def bias_gradient_skips_leftover_rows(x, weight, bias, eps, grad_output):
    """Rows per program are rounded down, so past 64 rows the leftover ones miss the bias's gradient."""
    grad_x, terms = parts.layer_gradients(x, weight, eps, grad_output)
    covered = len(x) // 64 * 64 or len(x)
    return grad_x, terms.sum(0), grad_output[:covered].sum(0)


@auditor.target(auditor.grad(rms_norm), dtypes=["float32"])
def norm_gradient_assumed_packed(x, weight, eps, grad_output):
    """Reads grad_output as if it were contiguous."""
    grad_x, terms = parts.rms_gradients(x, weight, parts.inverse_rms(x, eps), parts.read_as_packed(grad_output))
    return grad_x, terms.sum(0)


@auditor.target(rms_norm, dtypes=["float32"], backward=True)
def backward_uses_the_default_eps(x, weight, eps):
    """The backward pass recomputes the scale with 1e-6, whatever eps was."""

    def forward(x, weight):
        return parts.scale_rows(x, parts.inverse_rms(x, eps), weight)

    def backward(x, weight, grad_output):
        grad_x, terms = parts.rms_gradients(x, weight, parts.inverse_rms(x, 1e-6), grad_output)
        return grad_x, terms.sum(0)

    return parts.WithGradients.apply(forward, backward, x, weight)


@auditor.target(auditor.grad(rms_norm), dtypes=["float32"])
def input_recovered_from_the_output(x, weight, eps, grad_output):
    """Saves memory by dividing the output by the weight, which fails for weights at or near 0."""
    scale = parts.inverse_rms(x, eps)
    unit = parts.scale_rows(x, scale, weight) / torch.copysign(weight.abs().clamp(min=1e-5), weight)
    grad_x, terms = parts.rms_gradients(unit / scale, weight, scale, grad_output)
    return grad_x, terms.sum(0)
