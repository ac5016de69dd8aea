"""Rotary position embeddings in PyTorch."""

import torch

import auditor

TABLE = auditor.Tensor("seq half", between=(-1, 1))


def rotate_half(x):
    first, second = x.chunk(2, dim=-1)
    return torch.cat((-second, first), dim=-1)


@auditor.op(x="batch seq heads 2*half", cos=TABLE, sin=TABLE)
def rope(x, cos, sin):
    cos, sin = torch.cat((cos, cos), dim=-1)[:, None], torch.cat((sin, sin), dim=-1)[:, None]
    return x * cos + rotate_half(x) * sin
