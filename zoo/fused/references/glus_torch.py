"""Gated activations in PyTorch."""

import torch.nn.functional as F

import auditor


@auditor.op(gate="rows n", up="rows n")
def swiglu(gate, up):
    return F.silu(gate) * up


@auditor.op(gate="rows n", up="rows n")
def geglu(gate, up):
    return F.gelu(gate.float(), approximate="tanh").to(gate.dtype) * up


@auditor.op(x="rows 2*n")
def gelu_and_mul(x):
    gate, up = x.chunk(2, dim=-1)
    return F.gelu(gate) * up
