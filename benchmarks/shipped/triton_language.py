"""The functions of Triton's own library, each in the least kernel that calls it."""

import torch
import triton
import triton.language as tl

from benchmarks.shipped import references
from benchmarks.shipped.references import target

BLOCK = 1024
ROWS = {"backward": False, "layouts": "contiguous", "limits": {"n": (1, BLOCK)}}


@triton.jit(do_not_specialize=["n"])
def _by_row(x, out, n, function: tl.constexpr, block: tl.constexpr):
    places, inside = tl.program_id(0).to(tl.int64) * n + tl.arange(0, block), tl.arange(0, block) < n
    row = tl.load(x + places, inside, -float("inf")).to(tl.float32)
    tl.store(out + places, tl.softmax(row) if function == "softmax" else row * tl.sigmoid(row), inside)


def by_row(function, x):
    _by_row[(len(x),)](x, out := torch.empty_like(x), x.shape[1], function, BLOCK)
    return out


@target(references.softmax, **ROWS)
def softmax(x):
    return by_row("softmax", x)


@target(references.silu, **ROWS)
def silu(x):
    return by_row("silu", x)
