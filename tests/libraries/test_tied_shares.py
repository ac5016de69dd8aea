"""Tied maxima may share a gradient in any way, so long as the shares add up."""

import pytest

import auditor

torch = pytest.importorskip("torch")

F = torch.nn.functional
DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16]


def severity(reference, got, *operands, seed, contract="ieee"):
    names = "abc"[: len(operands)]
    op = auditor.op(**dict.fromkeys(names, "..."))(reference)
    return auditor.check(auditor.grad(op), got, *operands, grad_output=seed, contract=contract).severity


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shares", "legal"),
    [([1, 0], True), ([0, 1], True), ([0.5, 0.5], True), ([1, 1], False), ([0, 0], False), ([0.55, 0.55], False)],
)
def test_two_shares_add_up(shares, legal, dtype):
    x, got = torch.ones(2, dtype=dtype), torch.tensor(shares, dtype=dtype)
    found = [
        severity(reference, got, x, seed=x[0])
        for reference in (lambda a: a.amax(), lambda a: a.max(0).values, lambda a: a.double().amin().to(a.dtype))
    ]
    found += [severity(lambda a, b: torch.maximum(a, b), (got[:1], got[1:]), x[:1], x[1:], seed=x[:1])]
    assert all(each is None if legal else each in ("wrong", "precision") for each in found), found


def test_shares_that_are_two_percent_too_large_fail():
    x = torch.ones(3)
    assert severity(lambda a: a.amax(), x / 3, x, seed=x[0]) is None
    assert severity(lambda a: a.amax(), x / 3 * 1.02, x, seed=x[0]) in ("wrong", "precision")


REFERENCES = [
    lambda a, b: torch.maximum(a, b),
    lambda a, b: torch.minimum(a, b[:1]),
    lambda a, b: F.max_pool2d(a[None], 3, 2, 1).relu() + b.sum(),
    lambda a, b: torch.maximum(a[1:], a[:-1]).amax(1) * b.amin(),
    lambda a, b: a.amax(1, keepdim=True) * b + a * a,
    lambda a, b: torch.maximum(a, b.detach()) + b,
    lambda a, b: torch.maximum(a, -b) + a.amax(),
    lambda a, b: a.clamp(min=1) + torch.maximum(a, b),
    lambda a, b: (a * b).amax() + b.amax(),
    lambda a, b: a.abs().amax() + torch.minimum(a, b),
]


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize("reference", REFERENCES)
def test_autograds_shares_pass(reference, dtype):
    generator = torch.Generator().manual_seed(0)
    a, b = (torch.randint(-2, 3, (6, 9), generator=generator).to(dtype).requires_grad_() for _ in "ab")
    seed = torch.randn((out := reference(a, b)).shape, generator=generator).to(dtype)
    assert severity(reference, torch.autograd.grad(out, (a, b), seed), a.detach(), b.detach(), seed=seed) is None


def test_inputs_that_a_contract_lets_tie_may_share():
    x, one = torch.tensor([1, 1.001]), torch.tensor(1.0)
    narrowing = auditor.Contract(inputs="bfloat16")
    assert severity(lambda a: a.amax(), torch.tensor([1.0, 0]), x, seed=one, contract=narrowing) is None
    assert severity(lambda a: a.amax(), torch.tensor([1.0, 1]), x, seed=one, contract=narrowing) == "wrong"


def test_a_search_finds_a_pool_that_gives_every_tied_maximum_the_gradient():
    from zoo.fused.faulty.convolution_torch import every_tied_maximum_gets_the_gradient as faulty

    findings = auditor.audit(faulty, cases=60, seed=0, isolate=False).findings
    assert "wrong" in [finding.severity for finding in findings]
