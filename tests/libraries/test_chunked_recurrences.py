"""Fused recurrences keep rounding errors that cancel, or are erased, step by step."""

import pytest

import auditor

torch = pytest.importorskip("torch")

from zoo.tensor_core.references import delta_rule  # noqa: E402
from zoo.tensor_core.scans import DeltaRule  # noqa: E402


def severity(width, rate, factor=1):
    generator = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(2, 24, size, generator=generator).bfloat16() for size in (width, width, 64))
    beta, state = torch.full((2, 24), rate).bfloat16(), 1000 * torch.randn(2, width, 64, generator=generator)
    out, last = DeltaRule(q, k, v, beta, state).run()
    return auditor.check(delta_rule, (out * factor, last), q, k, v, beta, state).severity


@pytest.mark.parametrize("width, rate", [(1, 1.0), (2, 1.0), (16, 0.5)])
def test_its_errors_are_minor_however_little_of_the_state_is_left(width, rate):
    assert severity(width, rate) == "minor"


def test_two_percent_on_top_of_them_is_not():
    assert severity(16, 0.5, factor=1.02) in ("wrong", "precision")


@auditor.op(q="seq n", k="seq n", v="seq m", g=auditor.Tensor("seq n", "float32"))
def gated(q, k, v, g):
    state, outputs = torch.zeros(k.shape[1], v.shape[1]), []
    for at in range(len(q)):
        state = state * g[at].exp()[:, None] + k[at].float()[:, None] * v[at].float()
        outputs.append(q[at].float() @ state)
    return torch.stack(outputs).to(q.dtype)


def gate_severity(seq, spoil=lambda x: x):
    """The gate's gradient is the sum of q·dq − k·dk over the later steps, from gradients that are rounded."""
    generator = torch.Generator().manual_seed(0)
    q, k, v, seed = (torch.randn(seq, 16, generator=generator).bfloat16() for _ in range(4))
    g, leaves = -3 * torch.rand(seq, 16, generator=generator), [x.clone().requires_grad_() for x in (q, k, v)]
    dq, dk, dv = torch.autograd.grad(gated(*leaves, g), leaves, seed)
    dg = (q.float() * dq.float() - k.float() * dk.float()).flip(0).cumsum(0).flip(0)
    return auditor.check(auditor.grad(gated), (dq, dk, dv, spoil(dg)), q, k, v, g, grad_output=seed).severity


@pytest.mark.parametrize("seq", [1, 3, 40])
def test_a_gates_gradient_may_come_from_products_that_cancel(seq):
    assert gate_severity(seq) == "minor"


def test_a_saturated_softmax_may_tie_logits_that_rounding_can_bring_together():
    """The true logits are 15 apart, near 12,000, where bfloat16's numbers are 64 apart."""

    def read(q, k, v):
        return ((q.float() @ k.float().T).softmax(-1) @ v.float()).to(q.dtype)

    q, v = torch.tensor([[128.0, 1]]).bfloat16(), torch.eye(3).bfloat16()
    for second, severity in (([93.0, 0], "minor"), ([85.0, 0], "wrong")):
        k = torch.tensor([[93.0, 15], second, [1, 0]]).bfloat16()
        assert auditor.check(read, torch.tensor([[0.5, 0.5, 0]]).bfloat16(), q, k, v).severity == severity


def one_wrong(x):
    x[20, 3] += x.std()
    return x


@pytest.mark.parametrize("spoil", [lambda x: 1.02 * x, lambda x: x.roll(1, 0), lambda x: x + 0.1 * x.std(), one_wrong])
def test_a_fault_in_a_gates_gradient_is_still_red(spoil):
    assert gate_severity(40, spoil) in ("wrong", "precision")
