"""Each relaxation from both sides: a kernel that does just that passes with it, and fails without."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy import inf, nan

from auditor import Contract
from tests import strict

f16, f32 = np.float16, np.float32
rng = np.random.default_rng(0)
A, B, C = rng.normal(size=(3, 8, 8)).astype(f32)
X = rng.normal(size=(8, 3)).astype(f32)


def chopped(x, bits):
    return (x.view(np.int32) & -(1 << (24 - bits))).view(f32)


def in_turn(a, b, step):
    total = np.zeros((len(a), b.shape[1]), f32)
    for x, y in zip(a.T.astype(f32), b.astype(f32), strict=True):
        total = step(total + np.outer(x, y))
    return total


def gemm(got, a, b, **others):
    return "gemm", got, {"a": a, "b": b, **others}


def normalised(weights, x=X):
    return "softmax", (weights / weights.sum(axis=1, keepdims=True)).astype(x.dtype), {"x": x}


def shifted(x=X):
    return x - x.max(axis=1, keepdims=True)


def three_products():
    a, b = np.complex64([[1.1 + 1e-9j]]), np.complex64([[1.3 + 1e-9j]])
    real, rotated = a.real * b.real, a.imag * b.imag
    return gemm(np.complex64(real - rotated + 1j * ((a.real + a.imag) * (b.real + b.imag) - real - rotated)), a, b)


def rounded_twice():
    a, b, c = f16(A), f16(B), f16(C)
    return gemm(f16(f32(a) @ f32(b)) + c, a, b, c=c, beta=1)


def by_logsumexp(x):
    return "softmax", np.exp(x - (x.max() + np.log(np.exp(shifted(x)).sum()))), {"x": x}


BIG, LOG2E, DEEP = f32([[1000, 1001]]), f32(np.log2(np.e)), np.array([[0, -500.1]])
A8, B8 = A.astype(float8_e4m3fn), (B * 50).astype(float8_e4m3fn)
KERNELS = {
    "half accumulator": ({"accumulate": "float16"}, gemm(in_turn(A, B, lambda x: f32(f16(x))), A, B)),
    "short accumulator": ({"accumulate_bits": 14}, gemm(in_turn(A8, B8, lambda x: chopped(x, 14)), A8, B8)),
    "chopped inputs": ({"inputs": "tf32"}, gemm(chopped(A, 11) @ chopped(B, 11), A, B)),
    "rounded inputs": ({"inputs": "bfloat16"}, gemm(f32(A.astype(bfloat16)) @ f32(B.astype(bfloat16)), A, B)),
    "narrowed logits": ({"inputs": "float16"}, normalised(np.exp(shifted(f32(f16(X)))))),
    "narrowed deep logits": ({"inputs": "float32"}, normalised(np.exp(f32(DEEP).astype(float)), DEEP)),
    "narrowed alpha": ({"scalars": "float16"}, gemm(f32(f16(0.1)) * (A @ B), A, B, alpha=float(f32(0.1)))),
    "flushed input": ({"subnormals": "flush"}, gemm(f32([[0]]), f32([[2.0**-130]]), f32([[2.0**100]]))),
    "flushed result": ({"subnormals": "flush"}, gemm(f32([[0]]), f32([[2.0**-70]]), f32([[2.0**-70]]))),
    "flushed weight": ({"subnormals": "flush"}, normalised(f32([[1, 0]]), f32([[0, -90]]))),
    "chopped result": ({"rounding": "any"}, gemm(chopped(A @ B, 8).astype(bfloat16), A, B)),
    "rounded before c is added": ({"extra_roundings": 1}, rounded_twice()),
    "rounded weights": ({"extra_roundings": 1}, normalised(f32(np.exp(shifted(f32(f16(X)))).astype(f16)), f16(X))),
    "saturated": ({"saturate": True}, gemm(f16([[65504]]), f16([[300]]), f16([[300]]))),
    "saturated part": (
        {"saturate": True},
        gemm(np.complex64([[np.finfo(f32).max]]), np.complex64([[inf]]), np.complex64([[1]])),
    ),
    "saturated integer": ({"saturate": True}, gemm(np.int8([[127]]), np.int8([[100]]), np.int8([[2]]))),
    "loose exp": ({"exp_ulps": 128}, normalised(chopped(np.exp(shifted()), 18))),
    "scaled first": ({"prescale": True}, normalised(np.exp2(BIG * LOG2E - BIG.max() * LOG2E), BIG)),
    "logsumexp": ({"prescale": True}, by_logsumexp(BIG)),
    "skipped zero": ({"skip_zeros": True}, gemm(f32([[2]]), f32([[inf, 1]]), f32([[0], [2]]))),
    "multiplied by zero": ({"zero_alpha": "multiply"}, gemm(f32([[nan]]), f32([[inf]]), f32([[1]]), alpha=0)),
    "three products": ({"complex_3m": True}, three_products()),
}
TINY = 2.0**-126
TOGETHER = {
    "a flushed zero is skipped": (
        {"subnormals": "flush", "skip_zeros": True},
        gemm(f32([[0]]), f32([[2.0**-130]]), f32([[inf]])),
    ),
    "alpha·a cancels to a subnormal": (
        {"subnormals": "flush"},
        gemm(np.complex64([[2.5j]]), np.complex64([[(1.5 + 1j) * TINY]]), np.complex64([[1 / TINY]]), alpha=1 + 1j),
    ),
    "a partial result saturates": (
        {"saturate": True, "extra_roundings": 1},
        gemm(f16([[0]]), f16([[300]]), f16([[300]]), c=f16([[65504]]), beta=-1),
    ),
    "alpha = 0 meets a narrowed Inf": (
        {"inputs": "float16", "zero_alpha": "multiply"},
        gemm(f32([[nan]]), f32([[1e6]]), f32([[1]]), alpha=0),
    ),
    "logsumexp takes two loose exps for the maximum": (
        {"prescale": True, "exp_ulps": 64},
        ("softmax", f32([[0.5, 0.5]]) + f32(123 * 2.0**-24), {"x": f32([[0, 0]])}),
    ),
}


@pytest.mark.parametrize("name", KERNELS | TOGETHER)
def test_a_relaxed_kernel_needs_each_of_its_fields(name):
    fields, (op, got, operands) = (KERNELS | TOGETHER)[name]
    assert strict.check(op, got, contract=Contract(**fields), **operands)
    for field in fields:
        others = {other: value for other, value in fields.items() if other != field}
        assert not strict.check(op, got, contract=Contract(**others), **operands)


@pytest.mark.parametrize("name", KERNELS)
def test_no_relaxation_excuses_a_dropped_term(name):
    assert not strict.check("gemm", A[:, 1:] @ B[1:], contract=Contract(**KERNELS[name][0]), a=A, b=B)


def test_a_large_negative_mask_leaves_a_narrowed_softmax_constrained():
    verdict = strict.check("softmax", f32([[0.6, 0.4, 0]]), contract="tf32", x=f32([[0, 0, -1e9]]))
    assert not verdict.ok
