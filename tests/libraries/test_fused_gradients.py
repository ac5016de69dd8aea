"""A fused attention's backward pass, which takes a sum from the output that it saved in 16 bits."""

import pytest

import auditor

torch = pytest.importorskip("torch")


@auditor.op(q="queries dim", k="keys dim", v="keys dim")
def attention(q, k, v):
    return (torch.softmax(q.float() @ k.float().T / 4, -1) @ v.float()).to(q.dtype)


def severity(sharpness, factor):
    generator = torch.Generator().manual_seed(0)
    q, k, v, seed = (torch.randn(length, 16, generator=generator).bfloat16() for length in (512, 40, 40, 512))
    wide_q, wide_k, wide_v, g = (x.float() for x in (q * sharpness, k, v, seed))
    weights = torch.softmax(wide_q @ wide_k.T / 4, -1)
    delta = (g * (weights @ wide_v).bfloat16()).sum(-1, keepdim=True)
    slopes = weights * (g @ wide_v.T - delta) / 4
    got = [x.bfloat16() for x in (slopes @ wide_k * factor, slopes.T @ wide_q, weights.T @ g)]
    return auditor.check(auditor.grad(attention), got, q * sharpness, k, v, grad_output=seed).severity


@pytest.mark.parametrize("sharpness", [1, 16])
def test_that_rounding_is_minor_even_where_one_key_has_all_the_weight(sharpness):
    assert severity(sharpness, 1) == "minor"


def test_two_percent_on_top_of_it_is_not():
    assert severity(1, 1.02) in ("wrong", "precision")
