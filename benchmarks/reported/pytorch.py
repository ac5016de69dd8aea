"""PyTorch's own kernels, with those of cuDNN."""

from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import auditor

target = partial(auditor.target, dtypes=["bfloat16"], backward=True)
FUSED = {"multiple_of": {"dim": 8}, "layouts": "contiguous"}
MASK = auditor.Tensor("batch 1 seq seq", dtype="bool")
HEADS, ONE_HEAD = "batch heads seq dim", "batch 1 seq dim"


@auditor.op(x="batch channels height width", size=[3, 2], stride=[1, 2], padding=[0, 1])
def average(x, size, stride, padding):
    return F.avg_pool2d(x.float(), size, stride, padding).to(x.dtype)


@auditor.op(x="batch channels length")
def reflect(x):
    return F.pad(x.float(), (1, 1), mode="reflect").to(x.dtype)


@auditor.op(q=HEADS, k=HEADS, v=HEADS, mask=MASK)
def attention(q, k, v, mask):
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5
    return (scores.masked_fill(~mask, -torch.inf).softmax(-1) @ v.float()).to(q.dtype)


@auditor.op(q=HEADS, k=ONE_HEAD, v=ONE_HEAD, mask=MASK)
def multi_query(q, k, v, mask):
    return attention(q, k, v, mask)


@target(average, dtypes=["float32"], limits={"height": (3, None), "width": (3, None)})
def avg_pool(x, size, stride, padding):
    """pytorch/pytorch#188344"""
    return F.avg_pool2d(x, size, stride, padding)


@target(reflect, dtypes=["float32"], limits={"length": (2, None)})
def reflection_pad(x):
    """pytorch/pytorch#185024"""
    return F.pad(x, (1, 1), mode="reflect")


@target(attention, limits={"dim": (8, 128), "seq": (2, None)}, **FUSED)
def masked_cudnn_attention(q, k, v, mask):
    """pytorch/pytorch#196678"""
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return F.scaled_dot_product_attention(q, k, v, mask)


@target(multi_query, backward=False, **FUSED)
def multi_query_attention(q, k, v, mask):
    """pytorch/pytorch#191937"""
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        return F.scaled_dot_product_attention(q, k.expand_as(q), v.expand_as(q), mask)
