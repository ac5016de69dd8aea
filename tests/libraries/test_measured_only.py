"""A reference with a step that has no rule gets the measured verdict alone."""

import numpy as np
import pytest

import auditor

torch = pytest.importorskip("torch")
QUICK = {"cases": 40, "seed": 0, "isolate": False, "device": "cpu"}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def rotary(x, angles):
    pairs = torch.view_as_complex(x.float().reshape(*x.shape[:-1], -1, 2))
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(-2).to(x.dtype)


def adam(p, g):
    p = torch.nn.Parameter(p.clone())
    p.grad = g
    torch.optim.Adam([p], lr=0.1).step()
    return p.detach()


def slope(x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(x.sin().square().sum(), x)[0]


@torch.library.custom_op("measured_only::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.numpy() ** 3)


def by_scipy(x):
    return pytest.importorskip("scipy.special").expit(x)


REFERENCES = {
    "complex": (rotary, (6, 16), (6, 8)),
    "fft": (lambda x: torch.fft.rfft(x), (4, 64)),
    "solve": (lambda a, b: torch.linalg.solve_triangular(a / 4, b, upper=False, unitriangular=True), (8, 8), (8, 3)),
    "det": (lambda a: torch.linalg.det(a), (10, 4, 4)),
    "sinc": (lambda x: torch.sinc(x), (50,)),
    "adam": (adam, (50,), (50,)),
    "autograd": (slope, (50,)),
    "func": (lambda x: torch.func.vmap(torch.func.grad(lambda row: row.tanh().sum()))(x), (5, 9)),
    "custom op": (lambda x: cube(x) + x, (50,)),
    "python": (lambda x: torch.tensor([value * value for value in x.tolist()]), (50,)),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_anything_that_runs_is_told_from_a_result_that_is_2_percent_off(name):
    reference, *shapes = REFERENCES[name]
    arguments = [torch.randn(shape) for shape in shapes]
    result = reference(*arguments)
    assert auditor.check(reference, result, *arguments)
    assert not auditor.check(reference, 1.02 * result, *arguments)


@pytest.mark.parametrize("reference", [by_scipy, np.fft.fft, lambda x: np.linalg.qr(x)[1]])
def test_so_is_one_in_numpy(reference):
    x = np.random.default_rng(0).standard_normal((6, 6), np.float32)
    assert auditor.check(reference, reference(x), x)
    assert not auditor.check(reference, np.float32(1.02) * reference(x), x)


def test_so_is_one_in_jax():
    jax = pytest.importorskip("jax")
    x = jax.random.normal(jax.random.key(0), (6, 6))
    for reference in (lambda x: abs(jax.numpy.fft.fft(x)), lambda x: jax.numpy.linalg.svd(x)[1]):
        assert auditor.check(reference, reference(x), x)
        assert not auditor.check(reference, 1.02 * reference(x), x)


def test_another_algorithm_in_16_bits_passes():
    x, angles = torch.randn(64, 32).bfloat16(), 10 * torch.randn(64, 16)
    (a, b), cos, sin = x.float().view(64, 16, 2).unbind(-1), angles.cos(), angles.sin()
    result = torch.stack([a * cos - b * sin, a * sin + b * cos], -1).flatten(-2)
    assert auditor.check(rotary, result.bfloat16(), x, angles)
    assert not auditor.check(rotary, (1.02 * result).bfloat16(), x, angles)


def test_a_verdict_says_that_it_is_measured_and_why():
    a = torch.randn(4, 4)
    assert "det" in auditor.check(lambda a: a.det(), a.det(), a).untraced
    with pytest.raises(AssertionError, match=r"(?s)measured.*has no rule"):
        auditor.assert_accurate(lambda a: a.det(), -a.det(), a)
    with pytest.raises(auditor.UsageError, match="nothing can be proved"):
        auditor.check(lambda a: a.det(), a.det(), a, statistical=False)


def test_a_search_shrinks_what_it_measures_and_says_so(capsys):
    def spectrum(x):
        return torch.fft.fft(x).abs()

    def drops_the_tail(x):
        return torch.fft.fft(x[..., :32], n=x.shape[-1]).abs()

    options = {"reference": spectrum, "example": torch.randn(3, 48), **QUICK}
    passed = auditor.audit(lambda x: spectrum(x.double()).float(), **options)
    assert passed.ok and "measured" in str(passed)
    (finding,) = auditor.audit(drops_the_tail, **options).findings
    assert sorted(finding.dims.values()) == [1, 33]
    assert "measured" in str(finding)


def test_a_gradient_is_measured_too():
    options = {"reference": lambda x: torch.sinc(x), "example": torch.randn(20), "backward": True, **QUICK}
    result = auditor.audit(lambda x: torch.sinc(x.detach() + 1.02 * (x - x.detach())), **options)
    assert any("grad_x" in str(finding) for finding in result.findings)


def test_a_second_derivative_is_judged_by_the_plain_formula():
    def second(norm):
        def along(f):
            return lambda x: torch.func.jvp(f, (x,), (torch.tensor([1.0, 0], dtype=x.dtype),))[1]

        return along(along(norm))

    reference, x = second(lambda x: (x - x.mean()) / (x.var(correction=0) + 0.25).sqrt()), torch.tensor([0.7, 0])
    assert reference(x).tolist() == pytest.approx([-0.775, 0.775], abs=1e-3)
    assert auditor.check(reference, reference(x), x)
    assert not auditor.check(reference, torch.tensor([-1.155, 0.385]), x)


@pytest.mark.parametrize("noise", [torch.rand_like, lambda x: torch.from_numpy(np.random.default_rng().random(9))])
def test_a_random_reference_is_told_to_take_its_noise(noise):
    x = torch.randn(9)
    with pytest.raises(auditor.UsageError, match=r"is random.*pass the noise in as a tensor"):
        auditor.check(lambda x: torch.sinc(x) + noise(x).float(), x, x)


def test_a_nan_that_the_reference_makes_is_said():
    def merged(a, lse_a, b, lse_b):
        top = torch.maximum(lse_a, lse_b)
        weight_a, weight_b = (lse_a - top).exp(), (lse_b - top).exp()
        return (a * weight_a + b * weight_b) / (weight_a + weight_b)

    a, b, lse = torch.randn(4, 8), torch.randn(4, 8), torch.tensor([[0.5], [-torch.inf], [1], [2]])
    with pytest.warns(UserWarning, match=r"reference makes a NaN of these inputs.*out\[1, ?0\]"):
        auditor.assert_accurate(merged, merged(a, lse, b, lse).nan_to_num(7), a, lse, b, lse)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["complex", "fft", "solve", "adam"])
def test_it_runs_on_the_gpu_of_its_arguments(name):
    reference, *shapes = REFERENCES[name]
    arguments = [torch.randn(shape, device="cuda") for shape in shapes]
    assert auditor.check(reference, result := reference(*arguments), *arguments)
    assert not auditor.check(reference, 1.02 * result, *arguments)
