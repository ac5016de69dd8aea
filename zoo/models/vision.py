"""Faults for DINOv2, a vision transformer with layer norms, full attention and GELU."""

import math

import torch
from torch.nn import functional
from transformers import AutoModel

from .planting import bind, collector, heads, merge

CHECKPOINT = "facebook/dinov2-small"
LOADER = AutoModel
SIDE = 112

FAULTS = []
fault = collector("vision", FAULTS)


def loss(model, seed):
    """Give the squared distance of the features of a smooth image from a random target, both chosen by the seed."""
    generator = torch.Generator().manual_seed(seed)
    image = functional.interpolate(torch.randn(1, 3, 7, 7, generator=generator), size=SIDE, mode="bicubic")
    features = model(pixel_values=image.to(model.device, model.dtype)).last_hidden_state.float()
    return functional.mse_loss(features, torch.randn(features.shape, generator=generator).to(features.device))


def affine(norm, normalised):
    """Apply a layer norm's weight and bias in float32 and round to their dtype."""
    return (normalised * norm.weight.float() + norm.bias.float()).to(norm.weight.dtype)


@fault("norm", "encoder.layer.0.norm1")
def eps_outside_root(module):
    """An eps of 1e-3 is added to the standard deviation instead of 1e-6 to the variance."""

    def forward(self, x):
        deviation, mean = torch.std_mean(x.float(), -1, correction=0, keepdim=True)
        return affine(self, (x - mean) / (deviation + 1e-3))

    bind(module, forward)


@fault("norm", "encoder.layer.6.norm2")
def variance_of_first_block(module):
    """The variance is taken over the first 256 of the 384 channels."""

    def forward(self, x):
        centred = x.float() - x.float().mean(-1, keepdim=True)
        return affine(self, centred / (centred[..., :256].square().mean(-1, keepdim=True) + self.eps).sqrt())

    bind(module, forward)


@fault("norm", "encoder.layer.10.norm1")
def norm_bias_left_out(module):
    """The layer norm never adds its bias."""
    bind(module, lambda self, x: functional.layer_norm(x, self.normalized_shape, self.weight, None, self.eps))


@fault("attention", "encoder.layer.2.attention")
def last_key_dropped(module):
    """Keys are read in whole blocks of 64, so the last of the 65 is never seen."""

    def forward(self, hidden_states, attention_mask=None, **_):
        q, k, v = heads(self, hidden_states)
        end = max(64, k.shape[2] // 64 * 64)
        mixed = functional.scaled_dot_product_attention(q, k[:, :, :end], v[:, :, :end], scale=self.scaling)
        return merge(self, mixed)

    bind(module, forward)


@fault("attention", "encoder.layer.5.attention")
def scale_from_model_width(module):
    """The scores are scaled by the width of the model instead of the width of a head."""
    module.scaling = module.q_proj.out_features**-0.5


@fault("attention", "encoder.layer.9.attention")
def padding_keys_unmasked(module):
    """Keys and values are padded with zeros to a multiple of 16, and the padding takes part in the softmax."""

    def forward(self, hidden_states, attention_mask=None, **_):
        q, k, v = heads(self, hidden_states)
        k, v = (functional.pad(x, (0, 0, 0, -x.shape[2] % 16)) for x in (k, v))
        return merge(self, functional.scaled_dot_product_attention(q, k, v, scale=self.scaling))

    bind(module, forward)


@fault("activation", "encoder.layer.1.mlp.activation_fn")
def quick_gelu_for_gelu(module):
    """The sigmoid approximation stands in for the exact GELU."""
    bind(module, lambda self, x: x * (1.702 * x).sigmoid())


@fault("activation", "encoder.layer.7.mlp.activation_fn")
def gelu_lacks_root_two(module):
    """The argument of the error function is not divided by the square root of two."""
    bind(module, lambda self, x: (x * (1 + x.float().erf()) / 2).to(x.dtype))


@fault("activation", "encoder.layer.11.mlp.activation_fn")
def gelu_cubic_constant(module):
    """A hook recomputes the GELU in its tanh form, with 0.44715 for the constant 0.044715."""

    def recompute(_, inputs, output):
        x = inputs[0].float()
        return (x * (1 + (math.sqrt(2 / math.pi) * (x + 0.44715 * x**3)).tanh()) / 2).to(output.dtype)

    module.register_forward_hook(recompute)


class ShortSoftmax(torch.autograd.Function):
    """A softmax whose backward pass keeps only the diagonal of the Jacobian."""

    @staticmethod
    def forward(ctx, scores):
        weights = scores.softmax(-1)
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx, grad):
        (weights,) = ctx.saved_tensors
        return grad * weights * (1 - weights)


@fault("gradient", "encoder.layer.3.attention")
def softmax_gradient_diagonal(module):
    """The softmax is differentiated element by element, like a sigmoid."""

    def forward(self, hidden_states, attention_mask=None, **_):
        q, k, v = (x.float() for x in heads(self, hidden_states))
        return merge(self, (ShortSoftmax.apply(q @ k.mT * self.scaling) @ v).to(hidden_states.dtype))

    bind(module, forward)


class ShortNormalise(torch.autograd.Function):
    """A normalisation whose backward pass forgets that the mean depends on the input."""

    @staticmethod
    def forward(ctx, x, eps):
        variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
        scale = (variance + eps).rsqrt()
        normalised = (x - mean) * scale
        ctx.save_for_backward(normalised, scale)
        return normalised

    @staticmethod
    def backward(ctx, grad):
        normalised, scale = ctx.saved_tensors
        return scale * (grad - normalised * (grad * normalised).mean(-1, keepdim=True)), None


@fault("gradient", "encoder.layer.8.norm2")
def norm_gradient_lacks_mean(module):
    """The input gradient of the layer norm leaves out the term for the mean."""
    bind(module, lambda self, x: affine(self, ShortNormalise.apply(x.float(), self.eps)))


@fault("gradient", "encoder.layer.11.mlp.fc1")
def bias_gradient_halved(module):
    """A hook averages the bias gradient over two replicas although there is only one."""
    module.bias.register_hook(lambda grad: grad / 2)
