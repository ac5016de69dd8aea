"""Scans in PyTorch."""

import torch

import auditor


@auditor.op(x="rows steps")
def running_sum(x):
    return x.float().cumsum(-1).to(x.dtype)


@auditor.op(x="rows steps")
def running_logsumexp(x):
    return torch.logcumsumexp(x.float(), dim=-1).to(x.dtype)


@auditor.op(x=auditor.Tensor("rows steps", between=(0, 1)))
def running_product(x):
    return x.float().cumprod(-1).to(x.dtype)
