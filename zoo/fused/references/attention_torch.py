"""Attention in PyTorch, with the scores written out."""

import math

import torch

import auditor


def scores_of(q, k):
    return q.float() @ k.float().transpose(-1, -2) / math.sqrt(q.shape[-1])


@auditor.op(q="heads queries d", k="heads keys d", v="heads keys d")
def attention(q, k, v):
    return (torch.softmax(scores_of(q, k), dim=-1) @ v.float()).to(q.dtype)


@auditor.op(q="heads queries d", k="heads keys d", v="heads keys d", bias="queries keys")
def biased_attention(q, k, v, bias):
    return (torch.softmax(scores_of(q, k) + bias.float(), dim=-1) @ v.float()).to(q.dtype)


BOUNDED = auditor.Tensor("heads seq d", between=(-16, 16))


@auditor.op(q=BOUNDED, k=BOUNDED, v=BOUNDED)
def causal_attention(q, k, v):
    future = torch.ones(q.shape[1], k.shape[1], dtype=torch.bool).triu(1)
    weights = torch.softmax(scores_of(q, k).masked_fill(future, -math.inf), dim=-1)
    return (weights @ v.float()).to(q.dtype)


@auditor.op(q="kv_heads*group queries d", k="kv_heads keys d", v="kv_heads keys d")
def grouped_attention(q, k, v):
    group = q.shape[0] // k.shape[0]
    k, v = k.float().repeat_interleave(group, dim=0), v.float().repeat_interleave(group, dim=0)
    return (torch.softmax(scores_of(q, k), dim=-1) @ v).to(q.dtype)
