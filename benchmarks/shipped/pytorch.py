"""PyTorch's own kernels, with those of cuBLAS and cuDNN."""

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.shipped import references
from benchmarks.shipped.references import target

FUSED = {"limits": {"dim": (8, 128)}, "multiple_of": {"dim": 8}, "layouts": "contiguous"}


def attend(backend, *tensors):
    with sdpa_kernel(backend):
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in tensors), is_causal=True).transpose(1, 2)


@target(references.attention, **FUSED)
def flash_attention(q, k, v):
    return attend(SDPBackend.FLASH_ATTENTION, q, k, v)


@target(references.attention, dtypes=["float16"], **FUSED)
def efficient_attention(q, k, v):
    return attend(SDPBackend.EFFICIENT_ATTENTION, q, k, v)


@target(references.attention, **FUSED | {"limits": {"dim": (64, 64), "seq": (2, None)}})
def cudnn_attention(q, k, v):
    return attend(SDPBackend.CUDNN_ATTENTION, q, k, v)


@target(references.conv2d)
def cudnn_conv2d(x, weight):
    return F.conv2d(x, weight, padding=1)


@target(references.linear)
def linear(x, weight, bias):
    return F.linear(x, weight, bias)


@target(references.bmm, dtypes=["float16"])
def bmm(a, b):
    return torch.bmm(a, b)


@target(references.mlp)
def mlp(x, up, gate, down):
    return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)


@target(references.rms_norm)
def rms_norm(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


@target(references.layer_norm, dtypes=["float16"])
def layer_norm(x, weight, bias):
    return F.layer_norm(x, weight.shape, weight, bias)


@target(references.softmax)
def softmax(x):
    return x.softmax(-1)


@target(references.log_softmax, dtypes=["float16"])
def log_softmax(x):
    return x.log_softmax(-1)


@target(references.cross_entropy)
def cross_entropy(logits, labels):
    return F.cross_entropy(logits, labels, reduction="none")


@target(references.mean)
def mean(x):
    return x.mean(-1)


@target(references.gelu)
def gelu(x):
    return F.gelu(x, approximate="tanh")


@target(references.silu, dtypes=["float16"])
def silu(x):
    return F.silu(x)


@target(references.swiglu)
def swiglu(gate, up):
    return F.silu(gate) * up


@target(references.embedding)
def embedding(table, ids):
    return F.embedding(ids, table)
