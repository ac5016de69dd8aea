"""flash-linear-attention, which compiles and tunes afresh for each number of heads and each width."""

from fla.modules.activations import swiglu as fla_swiglu
from fla.modules.norm import fused_norm_gate, l2norm, layernorm
from fla.ops.attn import parallel_attn
from fla.ops.linear_attn import chunk_linear_attn
from fla.ops.simple_gla import chunk_simple_gla, fused_recurrent_simple_gla

from benchmarks.shipped import references
from benchmarks.shipped.references import target

HEADS = {"heads": (2, 2), "dim": (32, 32), "batch": (2, 2)}
WIDTH = {"hidden": (96, 96)}


@target(references.linear_attention, limits=HEADS)
def chunk_linear_attention(q, k, v):
    return chunk_linear_attn(q, k, v, normalize=False)[0]


@target(references.gated_linear_attention, limits=HEADS, backward=False)  # it refuses that on Hopper with Triton 3.6
def chunk_gla(q, k, v, g):
    return chunk_simple_gla(q, k, v, g)[0]


@target(references.gated_linear_attention, limits=HEADS)
def recurrent_gla(q, k, v, g):
    return fused_recurrent_simple_gla(q, k, v, g)[0]


@target(references.attention, limits=HEADS)
def parallel_attention(q, k, v):
    return parallel_attn(q, k, v)


@target(references.rms_norm, limits=WIDTH)
def rms_norm(x, weight):
    return layernorm.rms_norm(x, weight, None, eps=1e-6)


@target(references.gated_rms_norm, limits=WIDTH)
def gated_rms_norm(x, gate, weight):
    return fused_norm_gate.rms_norm_gated(x, gate, weight, None)


@target(references.l2_norm, limits=WIDTH)
def l2_norm(x):
    return l2norm.l2norm(x)


@target(references.swiglu, limits={"n": (96, 96)})
def swiglu(gate, up):
    return fla_swiglu(gate, up)
