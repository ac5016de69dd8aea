"""References as test suites write them: `.float()` first, and one cast at the end."""

from functools import partial

import torch
import torch.nn.functional as F

import auditor

target = partial(auditor.target, dtypes=["bfloat16"], backward=True)
LABELS = auditor.Tensor("rows", below="vocab", also=[-100])
TABLE = auditor.Tensor("batch seq half", between=(-1, 1), requires_grad=False)
HEADS = dict.fromkeys("qkv", "batch seq heads dim")


@auditor.op(x="rows k", weight="n k", bias="n")
def linear(x, weight, bias):
    return F.linear(x.float(), weight.float(), bias.float()).to(x.dtype)


@auditor.op(a="batch m k", b="batch k n")
def bmm(a, b):
    return (a.float() @ b.float()).to(a.dtype)


@auditor.op(x="rows hidden", up="inner hidden", gate="inner hidden", down="hidden inner")
def mlp(x, up, gate, down):
    h = x.float()
    return ((F.silu(h @ gate.float().T) * (h @ up.float().T)) @ down.float().T).to(x.dtype)


@auditor.op(x="batch channels height width", weight="filters channels 3 3")
def conv2d(x, weight):
    return F.conv2d(x.float(), weight.float(), padding=1).to(x.dtype)


@auditor.op(x="rows hidden", weight="hidden")
def rms_norm(x, weight):
    h = x.float()
    return (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6) * weight.float()).to(x.dtype)


@auditor.op(x="rows hidden", residual="rows hidden", weight="hidden")
def add_rms_norm(x, residual, weight):
    h = x.float() + residual.float()
    return rms_norm(h, weight).to(x.dtype), h.to(x.dtype)


@auditor.op(x="rows hidden", gate="rows hidden", weight="hidden")
def gated_rms_norm(x, gate, weight):
    return (rms_norm(x.float(), weight) * F.silu(gate.float())).to(x.dtype)


@auditor.op(x="rows hidden", weight="hidden", bias="hidden")
def layer_norm(x, weight, bias):
    return F.layer_norm(x.float(), weight.shape, weight.float(), bias.float(), 1e-5).to(x.dtype)


@auditor.op(x="rows hidden")
def l2_norm(x):
    return (x.float() * torch.rsqrt(x.float().pow(2).sum(-1, keepdim=True) + 1e-6)).to(x.dtype)


@auditor.op(x="rows n")
def softmax(x):
    return x.float().softmax(-1).to(x.dtype)


@auditor.op(x="rows n")
def log_softmax(x):
    return x.float().log_softmax(-1).to(x.dtype)


@auditor.op(x="rows n")
def mean(x):
    return x.float().mean(-1).to(x.dtype)


@auditor.op(x="rows n")
def gelu(x):
    return F.gelu(x.float(), approximate="tanh").to(x.dtype)


@auditor.op(x="rows n")
def silu(x):
    return F.silu(x.float()).to(x.dtype)


@auditor.op(gate="rows n", up="rows n")
def swiglu(gate, up):
    return (F.silu(gate.float()) * up.float()).to(gate.dtype)


@auditor.op(gate="rows n", up="rows n")
def geglu(gate, up):
    return (F.gelu(gate.float(), approximate="tanh") * up.float()).to(gate.dtype)


@auditor.op(logits="rows vocab", labels=LABELS)
def cross_entropy(logits, labels):
    return F.cross_entropy(logits.float(), labels, reduction="none").to(logits.dtype)


@auditor.op(table="vocab hidden", ids=auditor.Tensor("rows", below="vocab"))
def embedding(table, ids):
    return table.float()[ids].to(table.dtype)


@auditor.op(q="batch heads seq 2*half", k="batch kv_heads seq 2*half", cos=TABLE, sin=TABLE)
def rope(q, k, cos, sin):
    cos, sin = cos.float()[:, None], sin.float()[:, None]
    halves = (x.float().chunk(2, -1) for x in (q, k))
    return tuple(torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(q.dtype) for a, b in halves)


@auditor.op(**HEADS)
def attention(q, k, v):
    scores = torch.einsum("bqhd,bkhd->bhqk", q.float(), k.float()) * q.shape[-1] ** -0.5
    causal = torch.ones(scores.shape[-2:], dtype=torch.bool, device=q.device).tril()
    weights = scores.masked_fill(~causal, -torch.inf).softmax(-1)
    return torch.einsum("bhqk,bkhd->bqhd", weights, v.float()).to(q.dtype)


@auditor.op(**HEADS)
def linear_attention(q, k, v):
    scores = torch.einsum("bqhd,bkhd->bhqk", q.float() * q.shape[-1] ** -0.5, k.float()).tril()
    return torch.einsum("bhqk,bkhd->bqhd", scores, v.float()).to(q.dtype)


@auditor.op(**HEADS, g=auditor.Tensor("batch seq heads", "float32", between=(-4, 0)))
def gated_linear_attention(q, k, v, g):
    state, outputs = 0.0, []
    for t in range(q.shape[1]):
        state = state * g[:, t, :, None, None].exp() + k[:, t, :, :, None].float() * v[:, t, :, None].float()
        outputs.append((q[:, t, :, :, None].float() * q.shape[-1] ** -0.5 * state).sum(-2))
    return torch.stack(outputs, 1).to(q.dtype)
