"""`check` on PyTorch's less usual operators, and on references that look at their data."""

import pytest

import auditor
from tests import strict

torch = pytest.importorskip("torch")
F = torch.nn.functional

with torch.random.fork_rng([]):
    torch.default_generator.manual_seed(0)
    X, Y, CUBE = torch.randn(4, 5), torch.randn(4, 5), torch.randn(3, 5, 5)
ROWS, LENGTHS, ONE = torch.tensor([2, 0, 2, 3]), torch.tensor([1, 0, 3]), torch.tensor(1.5)
HOLED = X.where(X > -0.5, torch.nan)

OPERATORS = {
    "rank 0": (lambda x: x.cummax(0)[0] + x.topk(1)[0] + x.median(0)[0] + x.kthvalue(1)[0], ONE),
    "addbmm": (lambda x, cube: torch.addbmm(x, x.expand(3, 4, 5), cube, beta=0.5, alpha=3), X, CUBE),
    "bilinear": (F.bilinear, X, Y, CUBE),
    "cdist": (lambda x, y: torch.cdist(x, y, 1.5), X, Y),
    "pdist": (F.pdist, X),
    "histc": (lambda x: x.histc(4), X),
    "nanmedian": (lambda x: x.nanmedian(0)[0], HOLED),
    "index_reduce": (lambda x, rows, y: x.index_reduce(0, rows, y, "prod", include_self=False), X, ROWS, Y),
    "put": (lambda x, rows, y: x.put(rows, y[:, 0], accumulate=True), X, ROWS, Y),
    "masked_scatter": (lambda x, y: x.masked_scatter(x > 0, y), X, Y),
    "diagonal_scatter": (lambda x, y: x.diagonal_scatter(y[:, 0]), X, Y),
    "max_norm": (lambda x, rows: F.embedding(rows, x.clone(), max_norm=1.0), X, ROWS),
    "chebyshev": (lambda x, rows: torch.special.chebyshev_polynomial_u(x.T / 2, 3 * rows), X, ROWS),
    "laguerre": (lambda x: torch.special.laguerre_polynomial_l(x, 4), X),
    "ndtri": (lambda x: torch.special.ndtri(x.sigmoid()), X),
    "a mask of the data": (lambda x: x[x > 0] * 3, X),
    "a branch on the data": (lambda x: x.exp() if (x > 0).any() else x, X),
    "lengths": (lambda x, lengths: torch.stack([part.sum(0) for part in x.split(lengths.tolist())]), X, LENGTHS),
    "places to split at": (lambda x, lengths: torch.cat(x.tensor_split(lengths[::2])[::-1]), X, LENGTHS),
}


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("name", OPERATORS)
def test_pytorch_s_result_passes_and_one_that_is_off_by_a_thousandth_is_proved_wrong(name):
    function, *arguments = OPERATORS[name]
    result = function(*arguments)
    assert strict.check(function, result, *arguments)
    assert strict.check(function, result * 1.001, *arguments).proved


@pytest.mark.parametrize(
    "reference", [lambda x: x if x.exp().log().sum() > x.sum() else -x, lambda x: torch.from_numpy(x.numpy() / 3)]
)
def test_a_branch_that_rounding_decides_or_a_float_that_leaves_pytorch_is_still_judged(reference):
    assert strict.check(reference, reference(X), X)
    assert not strict.check(reference, 1.02 * reference(X), X)


def test_a_gradient_may_multiply_by_its_mask_but_may_not_make_a_nan_of_its_own():
    gradient = auditor.grad(auditor.op(x="n")(lambda x: x.relu()))
    x, seed = torch.tensor([-1.0, 1.0]), torch.tensor([torch.inf, 1.0])
    for legal in (seed * (x > 0), seed.where(x > 0, 0)):
        assert strict.check(gradient, legal, x, grad_output=seed)
    assert not strict.check(gradient, seed * (x > 0), x, grad_output=torch.ones(2))


@pytest.mark.parametrize(
    ("x", "seed", "legal"), [(0.0, torch.nan, 0.0), (0.0, torch.nan, torch.nan), (torch.nan, 1.0, torch.nan)]
)
def test_the_gradient_of_a_softmax_of_one_entry_may_be_known_to_be_zero(x, seed, legal):
    gradient = auditor.grad(auditor.op(x="n")(lambda x: x.softmax(-1)))
    assert strict.check(gradient, torch.tensor([legal]), torch.tensor([x]), grad_output=torch.tensor([seed]))


def test_a_deep_stack_of_norms_is_still_constrained():
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        layers = [each for _ in range(24) for each in (torch.nn.Linear(96, 96), torch.nn.LayerNorm(96))]
        model, x = torch.nn.Sequential(*layers), torch.randn(8, 96)
        assert strict.check(model, model(x), x).constrained == 1
        assert not strict.check(model, model(x.half().float()), x)


def test_transform_bits_lets_a_convolution_spill_into_a_zero_and_lets_nothing_else():
    x, weight, spill = torch.zeros(1, 1, 8), torch.ones(1, 1, 3), torch.zeros(1, 1, 6)
    x[..., 0], spill[..., -1], contract = 1, 2.0**-24, auditor.Contract(transform_bits=20)
    result = F.conv1d(x, weight)
    verdicts = [
        strict.check(F.conv1d, result + y, x, weight, contract=z).ok
        for y, z in [(spill, "ieee"), (spill, contract), (spill, "pytorch"), (1000 * spill, contract)]
    ]
    assert verdicts == [False, True, True, False]
    assert not strict.check(lambda x, w: x.unfold(-1, 3, 1) @ w[0, 0], result + spill, x, weight, contract=contract)


def test_a_case_on_which_the_reference_itself_raises_is_declined():
    """PyTorch refuses an input that is shorter than the window, padded or not. The trace does not."""

    def pooled(x):
        return F.avg_pool3d(x[None, None, None], (1, 1, 2), padding=(0, 0, 1)).flatten()

    (audit,) = auditor.audit(pooled, reference=pooled, example=torch.ones(6), cases=20, device="cpu", seed=0).audits
    assert audit.status == "pass"
    assert "the reference raises RuntimeError too" in audit.profile.declines


def test_real_numbers_viewed_as_complex_ones_are_measured_and_the_step_is_named():
    def turned(x):
        return torch.view_as_real(torch.view_as_complex(x) * 1j)

    verdict = strict.check(turned, turned(torch.ones(3, 2)), torch.ones(3, 2))
    assert verdict and "uses view_as_complex, which has no rule" in verdict.untraced
    assert not strict.check(turned, torch.ones(3, 2), torch.ones(3, 2))
