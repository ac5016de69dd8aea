"""Liger-Kernel's rotary embeddings, which work in place."""

from functools import partial

import torch
from liger_kernel.ops import LigerLlama4RopeFunction
from liger_kernel.transformers import functional as liger

import auditor

# One program holds all the heads of a token.
LIMITS = {"heads": (1, 128), "kv_heads": (1, 128), "half": (1, 256)}
target = partial(
    auditor.target, dtypes=["float32", "bfloat16"], backward=True, limits=LIMITS, overwrites=["q", "k", "grad_output"]
)
table = partial(auditor.Tensor, between=(-1, 1), requires_grad=False)
HEADS_FIRST = {"q": "batch heads seq 2*half", "k": "batch kv_heads seq 2*half"}


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


@auditor.op(**HEADS_FIRST, cos=table("batch seq half"), sin=table("batch seq half"))
def rope_reference(q, k, cos, sin):
    return tuple(rotated(x, cos[:, None], sin[:, None]) for x in (q, k))


@target(rope_reference)
def rope(q, k, cos, sin):
    return liger.liger_rope(q, k, cos.tile(2), sin.tile(2))


def sections(half):
    """How many of the frequencies follow the time, the height and the width."""
    return [half // 4, half // 3, half - half // 4 - half // 3]


@auditor.op(**HEADS_FIRST, cos=table("3 batch seq half"), sin=table("3 batch seq half"))
def qwen2vl_mrope_reference(q, k, cos, sin):
    parts = (x.split(sections(x.shape[-1]), -1) for x in (cos, sin))
    return rope_reference(q, k, *(torch.cat([each[at][at] for at in range(3)], -1) for each in parts))


@target(qwen2vl_mrope_reference)
def qwen2vl_mrope(q, k, cos, sin):
    return liger.liger_qwen2vl_mrope(q, k, cos.tile(2), sin.tile(2), sections(cos.shape[-1]))


@auditor.op(q="batch seq heads 2*half", k="batch seq kv_heads 2*half", turns=table("seq half 2", dtype="float32"))
def llama4_rope_reference(q, k, turns):
    """Neighbouring elements are the parts of one complex number."""
    cos, sin = turns[:, None].chunk(2, -1)
    return tuple(rotated(x.float().unflatten(-1, (-1, 2)), cos, sin).flatten(-2).to(x.dtype) for x in (q, k))


@target(llama4_rope_reference)
def llama4_rope(q, k, turns):
    return LigerLlama4RopeFunction.apply(q, k, torch.complex(*turns.unbind(-1)))
