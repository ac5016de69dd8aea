"""The PyTorch references of the Triton and CUDA C++ kernels."""

import torch
import torch.nn.functional as F

import auditor

TABLE = auditor.Tensor("batch width", "int32", below="pages")
LENS = auditor.Tensor("batch", "int32", lengths="width*page")


@auditor.op(x="rows hidden", residual="rows hidden")
def residual_add(x, residual):
    return (x.float() + residual.float()).to(x.dtype)


@auditor.op(x="rows hidden", bias="hidden")
def bias_add(x, bias):
    return (x.float() + bias.float()).to(x.dtype)


@auditor.op(x="rows hidden", scale="1")
def rescale(x, scale):
    return (x.float() * scale.float()).to(x.dtype)


@auditor.op(gate="rows inner", up="rows inner")
def swiglu(gate, up):
    return (F.silu(gate.float()) * up.float()).to(gate.dtype)


@auditor.op(x="rows columns")
def transpose(x):
    return x.t().contiguous()


@auditor.op(x="rows hidden")
def row_sums(x):
    return x.float().sum(1)


@auditor.op(x="rows hidden")
def column_sums(x):
    return x.float().sum(0)


@auditor.op(x="rows hidden")
def squared_norm(x):
    return x.float().square().sum()


@auditor.op(a="m n", x="n")
def gemv(a, x):
    return (a.float() @ x.float()).to(a.dtype)


@auditor.op(x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def rms_norm(x, weight, eps):
    h = x.float()
    return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + eps) * weight.float()).to(x.dtype)


@auditor.op(x="rows n")
def softmax(x):
    return x.float().softmax(-1).to(x.dtype)


@auditor.op(x="rows n", lens=auditor.Tensor("rows", "int32", lengths="n"))
def masked_softmax(x, lens):
    padding = torch.arange(x.shape[1], device=x.device) >= lens[:, None]
    return x.float().masked_fill(padding, -torch.inf).softmax(-1).to(x.dtype)


@auditor.op(logits="rows vocab", labels=auditor.Tensor("rows", below="vocab"))
def cross_entropy(logits, labels):
    return F.cross_entropy(logits.float(), labels, reduction="none").to(logits.dtype)


@auditor.op(x="tokens hidden", offsets=auditor.Tensor("batch+1", "int32", offsets="tokens"))
def sequence_sums(x, offsets):
    return torch.stack([tokens.sum(0) for tokens in x.float().split(offsets.diff().tolist())]).to(x.dtype)


def _tokens(cache, pages, length):
    """The first `length` tokens of a sequence. No other slot of the cache is read."""
    at, page = torch.arange(length, device=cache.device), cache.shape[1]
    return cache[pages[at // page].long(), at % page].float()


@auditor.op(cache="pages page d", table=TABLE, lens=LENS)
def paged_mean(cache, table, lens):
    means = [_tokens(cache, table[at], length).mean(0) for at, length in enumerate(lens.tolist())]
    return torch.stack(means).to(cache.dtype)


@auditor.op(q="batch d", k_cache="pages page d", v_cache="pages page d", table=TABLE, lens=LENS)
def paged_decode(q, k_cache, v_cache, table, lens):
    rows = []
    for at, length in enumerate(lens.tolist()):
        scores = _tokens(k_cache, table[at], length) @ q[at].float() * q.shape[1] ** -0.5
        rows.append(scores.softmax(0) @ _tokens(v_cache, table[at], length))
    return torch.stack(rows).to(q.dtype)
