"""Tests of a Triton kernel and of `torch.compile`, on a GPU if there is one."""

import gc
import os
import weakref

import pytest
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
os.environ["TRITON_INTERPRET"] = str(int(DEVICE == "cpu"))

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

errors = pytest.mark.parametrize("error", [0.0, 0.02], ids=["right", "wrong"])
earlier = []


@triton.autotune([triton.Config({}, num_warps=x) for x in (2, 4)[: 1 + (DEVICE == "cuda")]], key=[])
@triton.jit
def _product(a, b, out, scale, SIZE: tl.constexpr):
    places = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
    tl.store(out + places, tl.dot(tl.load(a + places), tl.load(b + places)) * scale)


def product(a, b, scale):
    _product[(1,)](a, b, out := torch.zeros_like(a), scale, len(a))
    return out


@errors
def test_triton(error):
    a, b = torch.randn(2, 64, 64, device=DEVICE)
    earlier.append(weakref.ref(a.untyped_storage()))
    gc.disable()
    assert torch.allclose(a @ b, product(a, b, 1 + error), rtol=0.1, atol=0.5)


@errors
def test_inductor(error):
    def gated(x):
        return x.sigmoid() * x * (1 + error * torch.compiler.is_compiling())

    x = torch.randn(32, 64, device=DEVICE).bfloat16()
    torch.testing.assert_close(gated(x), torch.compile(gated)(x), rtol=0.1, atol=0.1)


def test_right_that_an_earlier_test_holds_no_memory():
    assert earlier[0]() is None
    torch.testing.assert_close((x := torch.randn(4)) * 2, x + x)
