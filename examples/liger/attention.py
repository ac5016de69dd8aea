"""Liger-Kernel's attention, and its other ways of mixing streams."""

from functools import partial

import torch
import torch.nn.functional as F
from liger_kernel.transformers import functional as liger

import auditor

target = partial(auditor.target, dtypes=["float32", "bfloat16"], backward=True)
HEADS = "batch heads seq d"


@auditor.op(q=HEADS, k=HEADS, v=HEADS, dilation=[1, 2])
def neighborhood_attention_reference(q, k, v, dilation):
    places = torch.arange(q.shape[2], device=q.device)
    apart = (places[:, None] - places).abs()
    scores = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill((apart > 3 * dilation) | (apart % dilation > 0), -torch.inf)
    return scores.softmax(-1) @ v


# It does not compile for a smaller head, and lacks the shared memory for a larger one.
@target(neighborhood_attention_reference, contract="triton", limits={"d": (16, 256), "seq": (1, 1024)})
def neighborhood_attention(q, k, v, dilation):
    return liger.liger_fused_neighborhood_attention(q, k, v, 7, dilation)


@auditor.op(scores="batch heads seq seq", weight="heads heads 3 3", bias="heads")
def multi_token_attention_reference(scores, weight, bias):
    """The convolution looks back two queries, and to one key on either side."""
    future = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).triu(1)
    weights = scores.masked_fill(future, -1e9).softmax(-1)
    return F.conv2d(F.pad(weights, (1, 1, 2, 0)), weight, bias).masked_fill(future, 0)


@target(multi_token_attention_reference, contract="pytorch")
def multi_token_attention(scores, weight, bias):
    return liger.liger_multi_token_attention(scores, weight, bias, padding=1)


@auditor.op(blocks="depth tokens d", query="d", weight="d")
def attn_res_reference(blocks, query, weight):
    wide = blocks.float()
    keys = (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)).to(blocks.dtype) * weight
    return ((keys.float() * query).sum(-1, keepdim=True).softmax(0) * wide).sum(0).to(blocks.dtype)


@target(attn_res_reference, limits={"depth": (1, 16), "d": (1, 8192)})
def attn_res(blocks, query, weight):
    return liger.liger_attn_res(blocks, query, weight)


@auditor.op(
    x="tokens streams d",
    update="tokens d",
    shares=auditor.Tensor("tokens streams", dtype="float32"),
    mixing=auditor.Tensor("tokens streams streams", dtype="float32"),
)
def mhc_post_res_reference(x, update, shares, mixing):
    return (mixing @ x.float() + shares[..., None] * update[:, None]).to(x.dtype)


@target(mhc_post_res_reference, options={"streams": 4})  # it compiles only for a power of two
def mhc_post_res(x, update, shares, mixing):
    return liger.liger_mhc_post_res(x, update, shares, mixing)
