"""PyTorch's own norms, losses, activations and fused attention, each audited against its own definition.

auditor run benchmarks/pytorch_layers.py --cases 400 --seed 0
"""

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import auditor

FLOATS = ["float32", "float16", "bfloat16"]
LABELS = auditor.Tensor("rows", below="classes", also=[-100])
SHARES = auditor.Tensor("rows classes", between=(0, 1))
REDUCTIONS = ["none", "mean", "sum"]


def audited(backward=True, limits=None, **arguments):
    """The function is both the reference, which is traced, and the kernel, which PyTorch runs."""

    def declare(function):
        op = auditor.op(**arguments)(function)
        return auditor.target(op, dtypes=FLOATS, backward=backward, limits=limits)(function)

    return declare


@audited(x="rows hidden", weight="hidden", bias="hidden", eps=[1e-5, 1e-12])
def layer_norm(x, weight, bias, eps):
    return F.layer_norm(x, x.shape[-1:], weight, bias, eps)


@audited(x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def rms_norm(x, weight, eps):
    return F.rms_norm(x, x.shape[-1:], weight, eps)


@audited(x="batch 2*half length", weight="2*half", bias="2*half", groups=[2, 1], limits={"length": (2, None)})
def group_norm(x, weight, bias, groups):
    return F.group_norm(x, groups, weight, bias)


@audited(x="batch channels length", weight="channels", bias="channels", limits={"length": (2, None)})
def batch_norm(x, weight, bias):
    return F.batch_norm(x, None, None, weight, bias, training=True)


@audited(x="rows n", dim=[-1, 0])
def softmax(x, dim):
    return F.softmax(x, dim)


@audited(x="rows n", dim=[-1, 0])
def log_softmax(x, dim):
    return F.log_softmax(x, dim)


@audited(logits="rows classes", labels=LABELS, reduction=REDUCTIONS, smoothing=[0.0, 0.1])
def cross_entropy(logits, labels, reduction, smoothing):
    return F.cross_entropy(logits, labels, reduction=reduction, label_smoothing=smoothing)


@audited(x="rows classes", y="rows classes", reduction=REDUCTIONS)
def mse_loss(x, y, reduction):
    return F.mse_loss(x, y, reduction=reduction)


@audited(x="rows classes", y="rows classes", reduction=REDUCTIONS)
def smooth_l1_loss(x, y, reduction):
    return F.smooth_l1_loss(x, y, reduction=reduction)


@audited(logits="rows classes", shares=SHARES, reduction=REDUCTIONS, backward=["logits"])
def binary_cross_entropy(logits, shares, reduction):
    return F.binary_cross_entropy_with_logits(logits, shares, reduction=reduction)


@audited(logs="rows classes", shares=SHARES, reduction=["none", "batchmean"], backward=["logs"])
def kl_div(logs, shares, reduction):
    return F.kl_div(logs, shares, reduction=reduction)


@audited(x="rows n", approximate=["none", "tanh"])
def gelu(x, approximate):
    return F.gelu(x, approximate=approximate)


@audited(x="rows n", name=["silu", "relu", "sigmoid", "tanh", "softplus", "elu", "mish", "logsigmoid", "hardswish"])
def activation(x, name):
    return getattr(F, name)(x)


@audited(x="rows 2*n")
def glu(x):
    return F.glu(x)


@auditor.op(q="batch heads queries d", k="batch heads keys d", v="batch heads keys d", causal=[False, True])
def attention(q, k, v, causal):
    return F.scaled_dot_product_attention(q, k, v, is_causal=causal)


def attention_by(backend, dtypes, grad_output="row-major"):
    @auditor.target(
        attention,
        dtypes=dtypes,
        backward=True,
        layouts=dict.fromkeys("qkv", "row-major") | {"grad_output": grad_output},
        align=16,
        limits={"d": (8, 128)},
        multiple_of={"d": 8},
    )
    def kernel(q, k, v, causal):
        with sdpa_kernel(backend):
            parameters = torch.backends.cuda.SDPAParams(q, k, v, None, 0.0, causal, False)
            if not (q.is_cuda and CAN_USE[backend](parameters)):
                raise auditor.Unsupported("this back end does not take the case")
            return attention(q, k, v, causal)

    return kernel


CAN_USE = {
    SDPBackend.FLASH_ATTENTION: torch.backends.cuda.can_use_flash_attention,
    SDPBackend.EFFICIENT_ATTENTION: torch.backends.cuda.can_use_efficient_attention,
    SDPBackend.CUDNN_ATTENTION: torch.backends.cuda.can_use_cudnn_attention,
}
flash_attention = attention_by(SDPBackend.FLASH_ATTENTION, FLOATS[1:])
efficient_attention = attention_by(SDPBackend.EFFICIENT_ATTENTION, FLOATS)
cudnn_attention = attention_by(SDPBackend.CUDNN_ATTENTION, FLOATS[1:])
# cuDNN's backward pass fails once grad_output has had two layouts, and that would hide anything else.
cudnn_attention_packed = attention_by(SDPBackend.CUDNN_ATTENTION, FLOATS[1:], grad_output="contiguous")
