"""Plain references, which work in float32 and cast once at the end."""

import math

import torch
import torch.nn.functional as F

import auditor

KEYS = "kv_heads queries+past d"
CACHE = "batch kv_heads capacity d"
STATE = auditor.Tensor("heads dk dv", dtype="float32")


def per_query_head(q, kv):
    return kv.float().repeat_interleave(q.shape[0] // kv.shape[0], dim=0)


def causal_scores(q, k, window=None, softcap=None):
    """The last query lines up with the last key, and a window counts the query's own key."""
    queries, keys = q.shape[1], k.shape[1]
    scores = q.float() @ per_query_head(q, k).transpose(-1, -2) / math.sqrt(q.shape[-1])
    if softcap is not None:
        scores = softcap * torch.tanh(scores / softcap)
    behind = torch.arange(keys - queries, keys)[:, None] - torch.arange(keys)
    hidden = behind < 0 if window is None else (behind < 0) | (behind >= window)
    return scores.masked_fill(hidden, -math.inf)


@auditor.op(q="kv_heads*group queries d", k=KEYS, v=KEYS, window=[None, 16, 128], softcap=[None, 30.0, 50.0])
def attention(q, k, v, window, softcap):
    return (torch.softmax(causal_scores(q, k, window, softcap), dim=-1) @ per_query_head(q, v)).to(q.dtype)


@auditor.op(q="heads seq d", k="heads seq d", v="heads seq d", sinks="heads")
def sink_attention(q, k, v, sinks):
    column = sinks.float()[:, None, None].expand(-1, q.shape[1], 1)
    weights = torch.softmax(torch.cat((causal_scores(q, k), column), dim=-1), dim=-1)
    return (weights[..., :-1] @ v.float()).to(q.dtype)


@auditor.op(q="batch kv_heads group d", k=CACHE, v=CACHE, lengths=auditor.Tensor("batch", "int32", below="capacity"))
def decode_attention(q, k, v, lengths):
    """A length counts the earlier tokens, and the cache already holds the new token in the slot after them."""
    scores = q.float() @ k.float().transpose(-1, -2) / math.sqrt(q.shape[-1])
    unused = torch.arange(k.shape[2]) > lengths[:, None, None, None]
    return (torch.softmax(scores.masked_fill(unused, -math.inf), dim=-1) @ v.float()).to(q.dtype)


@auditor.op(
    q="heads seq dk",
    k="heads seq dk",
    v="heads seq dv",
    log_decay=auditor.Tensor("heads seq", dtype="float32", between=(-8, 0)),
    state=STATE,
)
def gated_scan(q, k, v, log_decay, state):
    """Linear attention with one gate for each head and step, as in Mamba-2. It also returns the final state."""
    queries, keys, values = q.float() / math.sqrt(q.shape[-1]), k.float(), v.float()
    decay, outputs = log_decay.exp(), []
    for t in range(q.shape[1]):
        state = state * decay[:, t, None, None] + keys[:, t, :, None] * values[:, t, None]
        outputs.append(queries[:, t, None] @ state)
    return torch.cat(outputs, dim=1).to(q.dtype), state


@auditor.op(
    q="heads seq dk", k="heads seq dk", v="heads seq dv", beta=auditor.Tensor("heads seq", between=(0, 1)), state=STATE
)
def delta_rule(q, k, v, beta, state):
    """DeltaNet's recurrence on normalised queries and keys. It also returns the final state."""
    queries, keys = (t.float() * torch.rsqrt(t.float().pow(2).sum(-1, keepdim=True) + 1e-6) for t in (q, k))
    values, rates, outputs = v.float(), beta.float(), []
    for t in range(q.shape[1]):
        correction = rates[:, t, None, None] * (values[:, t, None] - keys[:, t, None] @ state)
        state = state + keys[:, t, :, None] * correction
        outputs.append(queries[:, t, None] @ state)
    return (torch.cat(outputs, dim=1) / math.sqrt(q.shape[-1])).to(q.dtype), state


@auditor.op(x="m k", weight="n k", bias="n")
def linear(x, weight, bias):
    return F.linear(x.float(), weight.float(), bias.float()).to(x.dtype)


@auditor.op(x="rows hidden", w_gate="inner hidden", w_up="inner hidden", w_down="hidden inner", limit=[None, 7.0])
def gated_mlp(x, w_gate, w_up, w_down, limit):
    gate, up = F.linear(x.float(), w_gate.float()), F.linear(x.float(), w_up.float())
    if limit is not None:
        gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
    return F.linear(F.silu(gate) * up, w_down.float()).to(x.dtype)


@auditor.op(x="rows hidden", gain=auditor.Tensor("hidden", between=(-64, 64)), weight="n hidden", eps=[1e-6, 1e-5])
def norm_linear(x, gain, weight, eps):
    h = x.float()
    normed = h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps) * gain.float()
    return F.linear(normed, weight.float()).to(x.dtype)


@auditor.op(x="rows hidden", weight="vocab hidden", labels=auditor.Tensor("rows", below="vocab", also=[-100]))
def linear_cross_entropy(x, weight, labels):
    """The mean loss, in float32, over the rows whose label is not −100."""
    logits = F.linear(x.float(), weight.float())
    return F.cross_entropy(logits, labels, reduction="sum") / (labels != -100).sum().clamp(min=1)
