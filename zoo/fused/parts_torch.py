"""Correct steps that the PyTorch kernels share."""

import math

import torch
import torch.nn.functional as F

from zoo.fused.parts import retrying, tiles

GELU_SLOPE = math.sqrt(2 / math.pi)
GELU_CUBIC = 0.044715

widened_on_overflow = retrying(
    widen=lambda x: x.double() if torch.is_tensor(x) else x,
    is_finite=lambda x: x.isfinite().all(),
    mend=lambda first, second: torch.where(first.isfinite(), first, second.to(first.dtype)),
)


def wide(x):
    """In the accumulator's format: float32, or float64 for float64. It may be `x` itself."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def narrow(like, *values):
    return tuple(value.to(like.dtype) for value in values)


def split(x, size, fill=0.0):
    """The last axis as (tiles, size), with `fill` in the lanes past its end. A short axis is one short tile."""
    size = min(size, x.shape[-1])
    return F.pad(x, (0, -x.shape[-1] % size), value=fill).unflatten(-1, (-1, size))


def read_with_strides(x, strides):
    """What a kernel loads from the memory of `x` if it believes in `strides`. Addresses wrap to stay in bounds."""
    span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    offsets = torch.zeros((), dtype=torch.int64)
    for size, stride in zip(x.shape, strides, strict=True):
        offsets = offsets[..., None] + torch.arange(size) * stride
    return x.as_strided((span,), (1,))[offsets % span]


def read_as_packed(x):
    return read_with_strides(x, [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)])


class WithGradients(torch.autograd.Function):
    """Joins `forward(*tensors)` to a handwritten `backward(*tensors, grad_output)`."""

    @staticmethod
    def forward(ctx, forward, backward, *tensors):
        ctx.gradients = backward
        ctx.save_for_backward(*tensors)
        return forward(*tensors)

    @staticmethod
    def backward(ctx, grad_output):
        return None, None, *ctx.gradients(*ctx.saved_tensors, grad_output)


def safe_shift(peak):
    """A maximum that can be subtracted: 0 where everything was masked, since −Inf − −Inf is NaN."""
    return peak.masked_fill(peak == -math.inf, 0)


def inverse_rms(x, eps):
    return torch.rsqrt(wide(x).square().mean(-1, keepdim=True) + eps)


def scale_rows(x, scale, weight):
    return (wide(x) * scale * wide(weight)).to(x.dtype)


def centred(x):
    return wide(x) - wide(x).mean(-1, keepdim=True)


def rms_gradients(x, weight, scale, grad_output):
    """The gradient of x, and each row's term of the gradient of weight."""
    unit, pulled = wide(x) * scale, wide(grad_output) * wide(weight)
    return (pulled - unit * (pulled * unit).mean(-1, keepdim=True)) * scale, wide(grad_output) * unit


def layer_gradients(x, weight, eps, grad_output):
    """The gradient of x, and each row's term of the gradient of weight."""
    deviations = centred(x)
    grad_x, terms = rms_gradients(deviations, weight, inverse_rms(deviations, eps), grad_output)
    return centred(grad_x), terms


def at_labels(values, labels):
    return values.gather(-1, labels.clamp(min=0)[:, None])[:, 0]


def one_hot(labels, logits):
    return (torch.arange(logits.shape[-1]) == labels[:, None]).to(wide(logits).dtype)


def unless_ignored(labels, values):
    return torch.where((labels != -100).reshape(-1, *[1] * (values.ndim - 1)), values, 0)


def token_losses(logits, labels):
    return unless_ignored(labels, -at_labels(wide(logits).log_softmax(-1), labels))


def token_gradients(logits, labels, scale):
    return unless_ignored(labels, (wide(logits).softmax(-1) - one_hot(labels, logits)) * scale)


def scaled_scores(q, k):
    return wide(q) @ wide(k).mT * q.shape[-1] ** -0.5


def future(length):
    return torch.ones(length, length, dtype=torch.bool).triu(1)


def hide_future(scores):
    return scores.masked_fill(future(scores.shape[-1]), -math.inf)


def online_attention(scores, v, size, shift=safe_shift):
    """Attention a tile of keys at a time. The output stays normalised, so it cannot outgrow v."""
    peak = torch.full_like(scores[..., :1], -math.inf)
    total, out = torch.zeros_like(peak), 0
    for tile in tiles(scores.shape[-1], size):
        previous, peak = peak, torch.maximum(peak, scores[..., tile].amax(-1, keepdim=True))
        weights, kept = (scores[..., tile] - shift(peak)).exp(), total * (previous - shift(peak)).exp()
        total = kept + weights.sum(-1, keepdim=True)
        divisor = total.masked_fill(total == 0, 1)
        out = out * (kept / divisor) + (weights / divisor) @ wide(v[..., tile, :])
    return out.masked_fill(total == 0, math.nan)


def attention_gradients(q, k, v, weights, grad_output, delta=None, hidden=None):
    """Gradients of q, k and v. `delta` is each row's weighted mean of the gradient of its weights."""
    pulled = wide(grad_output) @ wide(v).mT
    if delta is None:
        delta = (weights * pulled).sum(-1, keepdim=True)
    grad_scores = weights * (pulled - delta) * q.shape[-1] ** -0.5
    if hidden is not None:
        grad_scores = grad_scores.masked_fill(hidden, 0)
    return grad_scores @ wide(k), grad_scores.mT @ wide(q), weights.mT @ wide(grad_output)


def silu_product(gate, up):
    return (F.silu(wide(gate)) * wide(up)).to(gate.dtype)


def silu_slope(x):
    return x.sigmoid() * (1 + x * (-x).sigmoid())


@widened_on_overflow
def swiglu_gradients(gate, up, grad_output):
    pulled = wide(grad_output)
    return narrow(gate, pulled * wide(up) * silu_slope(wide(gate)), pulled * F.silu(wide(gate)))


def gelu_argument(x):
    return GELU_SLOPE * (x + GELU_CUBIC * x**3)


def rotate_halves(x, cos, sin):
    """Turns (batch, seq, heads, 2·half) by tables of (seq, half)."""
    (first, second), cos, sin = wide(x).chunk(2, -1), wide(cos)[:, None], wide(sin)[:, None]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


@widened_on_overflow
def table_gradients(x, grad_output):
    """Gradients of the cos and sin of `rotate_halves`."""
    (first, second), (along, across) = wide(x).chunk(2, -1), wide(grad_output).chunk(2, -1)
    return narrow(x, (along * first + across * second).sum((0, 2)), (across * first - along * second).sum((0, 2)))


def suffix_sums(x):
    return x.flip(-1).cumsum(-1).flip(-1)


def causal_windows(x, taps):
    """The `taps` inputs that end at each step, on a new last axis."""
    return F.pad(wide(x), (taps - 1, 0)).unfold(-1, taps, 1)


def causal_input_gradient(weight, grad_output):
    pulled = wide(grad_output)
    total, length = torch.zeros(pulled.shape, dtype=pulled.dtype), pulled.shape[-1]
    for ahead in range(min(weight.shape[-1], length)):
        total[..., : length - ahead] += pulled[..., ahead:] * wide(weight[:, -1 - ahead, None])
    return total


def causal_weight_gradient(history, grad_output):
    return (history * wide(grad_output)[..., None]).sum((0, 2))
