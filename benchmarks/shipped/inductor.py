"""What `torch.compile` generates, FlexAttention included."""

from functools import partial

import torch
import torch.nn.functional as F
from torch.nn.attention.flex_attention import flex_attention as flex

from benchmarks.shipped import references

compiled = partial(torch.compile, dynamic=True)
# Dynamo compiles afresh for each layout, and for each size of 1.
target = partial(references.target, layouts="contiguous")
LEAST = (2, None)


def causal(score, batch, head, query, key):
    return torch.where(query >= key, score, -torch.inf)


_flex = compiled(lambda *tensors: flex(*(x.transpose(1, 2) for x in tensors), causal).transpose(1, 2))
_rms_norm = compiled(lambda x, weight: F.rms_norm(x, weight.shape, weight, 1e-6))
_softmax = compiled(lambda x: x.softmax(-1))
_swiglu = compiled(lambda gate, up: F.silu(gate) * up)
_cross_entropy = compiled(lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"))


@target(references.attention, limits={"dim": (64, 64), "heads": (2, 2), "batch": (2, 2), "seq": LEAST})
def flex_attention(q, k, v):
    return _flex(q, k, v)


@target(references.rms_norm, limits={"rows": LEAST, "hidden": LEAST})
def rms_norm(x, weight):
    return _rms_norm(x, weight)


@target(references.softmax, limits={"rows": LEAST, "n": LEAST})
def softmax(x):
    return _softmax(x)


@target(references.swiglu, limits={"rows": LEAST, "n": LEAST})
def swiglu(gate, up):
    return _swiglu(gate, up)


@target(references.cross_entropy, limits={"rows": LEAST, "vocab": LEAST})
def cross_entropy(logits, labels):
    return _cross_entropy(logits, labels)
