"""A fused attention's backward pass, which works from the output and the logsumexp that the forward pass saved."""

import math

import pytest

import auditor

torch = pytest.importorskip("torch")

LOG2_E = torch.tensor(math.log2(math.e)).item()


@auditor.op(q="queries dim", k="keys dim", v="keys dim")
def attention(q, k, v):
    return (torch.softmax(q.float() @ k.float().T / 4, -1) @ v.float()).to(q.dtype)


def severity(q, k, v, seed, factor=1):
    wide_q, wide_k, wide_v, g = (x.float() for x in (q, k, v, seed))
    scores = wide_q @ wide_k.T / 4
    delta = (g * (scores.softmax(-1) @ wide_v).bfloat16()).sum(-1, keepdim=True)
    weights = (scores.double() * LOG2_E - scores.logsumexp(-1, keepdim=True) * LOG2_E).exp2().float()  # as an FMA does
    slopes = weights * (g @ wide_v.T - delta) / 4
    got = [x.bfloat16() for x in (slopes @ wide_k * factor, slopes.T @ wide_q, weights.T @ g)]
    return auditor.check(auditor.grad(attention), got, q, k, v, grad_output=seed).severity


def normal(sharpness=1):
    generator = torch.Generator().manual_seed(0)
    q, *others = (torch.randn(length, 16, generator=generator).bfloat16() for length in (512, 40, 40, 512))
    return q * sharpness, *others


@pytest.mark.parametrize("sharpness", [1, 16, 2**18])
def test_their_roundings_are_minor_however_large_the_scores_are(sharpness):
    assert severity(*normal(sharpness)) == "minor"


def test_so_is_a_share_of_the_output_that_its_rounding_has_lost():
    operands = [[4, 0]], [[4.5, 0], [0, 0]], [[100, 100], [120, 100]], [[1, -1]]
    assert severity(*(torch.tensor(x, dtype=torch.bfloat16) for x in operands)) == "minor"


def test_two_percent_on_top_of_them_is_not():
    assert severity(*normal(), factor=1.02) in ("wrong", "precision")
