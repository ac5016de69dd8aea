"""Liger-Kernel, which refuses a row of more than 65,536 elements and writes gradients over its inputs."""

from liger_kernel.transformers import functional as liger

from benchmarks.shipped import references
from benchmarks.shipped.references import target

ROW = (1, 65_536)


@target(references.rms_norm, limits={"hidden": ROW}, overwrites=["grad_output"])
def rms_norm(x, weight):
    return liger.liger_rms_norm(x, weight, 1e-6)


@target(references.add_rms_norm, limits={"hidden": ROW}, overwrites=["grad_output"])
def add_rms_norm(x, residual, weight):
    return liger.liger_fused_add_rms_norm(x, residual, weight, 1e-6)


@target(references.layer_norm, limits={"hidden": ROW})
def layer_norm(x, weight, bias):
    return liger.liger_layer_norm(x, weight, bias, 1e-5)


@target(references.swiglu, limits={"n": ROW}, overwrites=["gate", "up"])
def swiglu(gate, up):
    return liger.liger_swiglu(gate, up)


@target(references.geglu, limits={"n": ROW}, overwrites=["gate", "up"])
def geglu(gate, up):
    return liger.liger_geglu(gate, up)


@target(references.softmax)
def softmax(x):
    return liger.liger_softmax(x)


@target(references.cross_entropy, overwrites=["logits"])
def cross_entropy(logits, labels):
    return liger.liger_cross_entropy(logits, labels, reduction="none")


@target(
    references.rope,
    limits={"heads": (4, 4), "kv_heads": (2, 2), "half": (32, 32)},
    overwrites=["q", "k", "grad_output"],
)
def rope(q, k, cos, sin):
    return liger.liger_rope(q, k, cos.tile(2), sin.tile(2))
