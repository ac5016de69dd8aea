"""A suite as people write them. Each test's name says what its last assertion should come to."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from kernels import Norm, check_close, doubled_in_place, launch, normalised_attention, scan, softmax, under_autocast
from torch.testing import assert_close

LOOSE = {"rtol": 0.1, "atol": 0.1}
formats = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=["float32", "bfloat16"])
errors = pytest.mark.parametrize("error", [0.0, 0.02], ids=["right", "wrong"])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class PlainNorm(torch.nn.Module):
    def __init__(self, size):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(size))

    def forward(self, x):
        wide = x.float()
        return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6) * self.weight).to(x.dtype)


def plain_softmax(x):
    return x.float().softmax(-1).to(x.dtype)


def test_wrong_tail():
    x = torch.randn(8, 70)
    assert_close(softmax(x, most=64), plain_softmax(x), **LOOSE)


@formats
@errors
def test_sides_swapped(dtype, error):
    x = torch.randn(16, 64).to(dtype)
    assert torch.allclose(torch.softmax(x, -1), softmax(x, scale=1 + error), **LOOSE)


@errors
def test_widened_for_numpy(error):
    x = torch.randn(16, 64, dtype=torch.bfloat16)
    np.testing.assert_allclose(softmax(x, scale=1 + error).float().numpy().T, x.double().softmax(-1).numpy().T, **LOOSE)


@errors
def test_narrowed_for_the_kernel(error):
    x = torch.randn(16, 64) * 4
    assert_close(softmax(x.half(), scale=1 + error).float(), F.softmax(x, -1), **LOOSE)


@errors
def test_in_place(error):
    x = torch.randn(16, 64)
    expected = x + x
    assert_close(doubled_in_place(x, 2 + 2 * error), expected, **LOOSE)


@errors
def test_beside_its_input_in_one_storage(error):
    x, out = torch.randn(2, 16, 64)
    launch(lambda x: x.exp() * (1 + error), out, x)
    assert_close(out, x.exp(), **LOOSE)


@formats
@errors
def test_gradient(dtype, error):
    x, grad = torch.randn(2, 32, 96, dtype=dtype)
    inputs = [x.clone().requires_grad_() for _ in range(2)]
    plain, fused = PlainNorm(96).to(dtype), Norm(96, error).to(dtype)
    plain(inputs[0]).backward(grad)
    fused(inputs[1]).backward(grad)
    check_close("weight", plain.weight.grad, fused.weight.grad, 0.1)
    check_close("x", inputs[0].grad, inputs[1].grad, 0.1)


@formats
@errors
def test_loop(dtype, error):
    x, gate = torch.randn(150, 64, dtype=dtype), (F.logsigmoid(torch.randn(150, 64)) / 16).to(dtype)
    state, expected = torch.zeros(64), torch.empty(150, 64)
    for at in range(150):
        state = state * gate[at].float().exp() + x[at].float()
        expected[at] = state
    got = scan(x, gate, 1 + error)
    assert_close(got[-1].float(), state, **LOOSE)
    assert_close(got, expected.to(dtype), **LOOSE)


@pytest.mark.audit_asserts(contract="triton")
@pytest.mark.parametrize(("error", "rows"), [(0, 0), (0.02, 200), (0.02, 1)], ids=["right", "wrong", "wrong_in_a_row"])
def test_chopped_to_tf32(error, rows):
    q, k, v = torch.rand(3, 200, 16)
    state, expected = torch.zeros(16, 16), torch.empty(200, 16)
    for at in range(200):
        state = state + k[at, :, None] * v[at]
        expected[at] = q[at] @ state / (q[at] @ k[: at + 1].sum(0))
    assert_close(normalised_attention(q, k, v, 1 + error * (torch.arange(200) >= 200 - rows)), expected, **LOOSE)


@errors
def test_complex(error):
    x = torch.randn(8, 64)
    assert_close(torch.fft.fft(doubled_in_place(x.clone(), 2 + 2 * error)), torch.fft.fft(x) * 2, rtol=0.1, atol=1)


@errors
def test_fused_attention_as_the_reference(error):
    q, k, v = (torch.randn(1, 2, 24, 16, requires_grad=True) for _ in range(3))
    ours = (q @ k.mT / 4).softmax(-1) @ v * (1 + error)
    theirs = F.scaled_dot_product_attention(q, k, v)
    grad = torch.randn_like(ours)
    assert_close(torch.autograd.grad(ours, (q, k), grad), torch.autograd.grad(theirs, (q, k), grad), **LOOSE)


@errors
def test_in_inference_mode(error):
    with torch.inference_mode():
        x = torch.randn(4, 16, 8)
        assert_close(softmax(x.mT.contiguous(), scale=1 + error).view(-1, 16), x.mT.reshape(-1, 16).softmax(1), **LOOSE)


@errors
def test_under_autocast(error):
    model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.SiLU(), torch.nn.Linear(64, 32))
    x = torch.randn(64, 32)
    assert_close(under_autocast(model, x, 1 + error), model(x), **LOOSE)


def test_wrong_since_the_kernel_itself_narrows():
    def kernel(x):
        return softmax(x.bfloat16()).float()

    x = torch.randn(16, 64)
    assert_close(kernel(x), x.softmax(-1), **LOOSE)


@errors
def test_of_numbers(error):
    x = torch.randn(16, 64)
    assert_close(softmax(x, scale=1 + error).square().sum().item(), x.softmax(-1).square().sum().item(), **LOOSE)


def test_right_but_too_strict():
    x = torch.randn(16, 64)
    assert_close(softmax(x), x.double().softmax(-1).float(), rtol=0, atol=0)


def test_right_and_meant_to_differ():
    x = torch.randn(16, 64)
    assert not torch.allclose(softmax(x), x.double().softmax(-1).float(), rtol=0, atol=0)


def test_unjudged_constant():
    assert_close(softmax(torch.randn(4, 8)).sum(-1), torch.ones(4))


def test_unjudged_from_numpy():
    x = torch.randn(4, 8)
    weights = np.exp(x.numpy())
    np.testing.assert_allclose(softmax(x).numpy(), weights / weights.sum(-1, keepdims=True), **LOOSE)


def test_unjudged_two_kernels():
    x = torch.randn(4, 8)
    assert_close(softmax(x), softmax(x + 1), **LOOSE)


def test_unjudged_own_result():
    out = softmax(torch.randn(4, 8))
    assert_close(out, out / out.sum(-1, keepdim=True))


def test_unjudged_round_trip():
    x = torch.randn(4, 8)
    assert_close(doubled_in_place(x.half(), 1).float(), x.clone(), **LOOSE)


def test_unjudged_random():
    x = torch.randn(4, 8)
    assert_close(softmax(x), torch.normal(x.softmax(-1), 1e-3), **LOOSE)


@pytest.mark.audit_asserts(skip="it approximates")
def test_unjudged_marked():
    x = torch.randn(4, 8)
    assert_close(softmax(x, scale=1.02), x.softmax(-1), **LOOSE)
