"""The device's verdict is the host's. Without a GPU, its kernels run on the CPU runner."""

import numpy as np
import pytest

import auditor
from auditor import hostcuda
from auditor.engine.judge.values import measure
from auditor.gpu_gemm import judge, product, survey
from auditor.kernels.device import cuda
from auditor.ops.library import OPS
from auditor.targets.results import case_of
from oracles.judging.expectation import OracleError

M, N, K = 45, 37, 70


@pytest.fixture(autouse=True)
def small_products_go_to_the_device(monkeypatch):
    if not cuda.is_available():
        hostcuda.install()
    monkeypatch.setattr(product, "LEAST_WORK", 1)
    monkeypatch.setattr(product, "_LEAST_MATRIX_WORK", 1)
    monkeypatch.setattr(product, "hostcuda", type("NoRunner", (), {"installed": lambda: False}))
    monkeypatch.setattr(survey, "MOST_SIDE", 26)


@pytest.fixture
def judged(monkeypatch):
    """What the device made of each product that reached it."""
    seen, real = [], judge.judge
    monkeypatch.setattr(judge, "judge", lambda *arguments: seen.append(real(*arguments)) or seen[-1])
    return seen


def normal(shape, rng):
    return rng.standard_normal(shape)


def integers(shape, rng):
    return rng.integers(-40, 41, shape)


def few_terms(shape, rng):
    return rng.standard_normal(shape) * (rng.random(shape) < 0.15)


def tiny(shape, rng):
    return rng.standard_normal(shape) * 2.0**-12


def overflowing(shape, rng):
    return rng.standard_normal(shape) * 80


def problem(fill, alpha=1.0, beta=0.0, lead=()):
    rng = np.random.default_rng(0)
    a, b, c = (fill(shape, rng).astype(np.float16) for shape in ((*lead, M, K), (K, N), (*lead, M, N)))
    with np.errstate(over="ignore"):
        got = (alpha * (a.astype(np.float32) @ b.astype(np.float32)) + beta * c.astype(np.float32)).astype(np.float16)
    return got, {"a": a, "b": np.asfortranarray(b), "c": c, "alpha": alpha, "beta": beta}


def to_device(operands):
    return {name: cuda.to_device(x) if isinstance(x, np.ndarray) else x for name, x in operands.items()}


def agreed(got, operands, contract="ieee"):
    host = auditor.check("gemm", got, contract=contract, **operands)
    device = auditor.check("gemm", cuda.to_device(got), contract=contract, **to_device(operands))
    assert (device.ok, device.kind, device.constrained) == (host.ok, host.kind, host.constrained)
    for figure in ("max_ratio", "max_ulp", "frobenius"):
        assert (getattr(device, figure) or 0) == pytest.approx(getattr(host, figure) or 0, rel=1e-4)
    for ours, theirs in zip(device.by_condition, host.by_condition, strict=True):
        assert (ours.elements, ours.p99, ours.mean) == pytest.approx(
            (theirs.elements, theirs.p99, theirs.mean), rel=1e-4
        )
    return device


@pytest.mark.parametrize("fill", [normal, integers, few_terms, tiny, overflowing])
@pytest.mark.parametrize(("alpha", "beta"), [(1.0, 0.0), (-0.75, 2.0)])
def test_a_right_result_gets_the_host_s_figures(fill, alpha, beta, judged):
    assert agreed(*problem(fill, alpha, beta)).ok
    assert all(judged) and judged


@pytest.mark.parametrize("fill", [normal, integers, few_terms, tiny])
def test_the_device_doubts_just_the_results_that_the_host_fails(fill, monkeypatch):
    monkeypatch.setattr(survey, "MOST_DOUBTFUL", M * N)
    got, operands = problem(fill, 0.5, 1.0)
    got = np.nextafter(got, np.random.default_rng(1).choice([-np.inf, np.inf], got.shape).astype(np.float16))
    case, outputs = case_of(OPS["gemm"], got, operands)
    failing = np.flatnonzero(measure(case, outputs, auditor.Contract(), 0).ratios > 1)
    on_device = judge.uploaded(case, got)
    doubtful = survey.Surveyor(on_device, auditor.Contract()).survey(on_device).doubtful
    assert set(failing) <= set(doubtful)
    assert 0 < len(failing) > 0.98 * len(doubtful)


def test_an_exact_sum_is_allowed_no_error_where_an_inexact_one_is(judged):
    a, b = np.full((20, 1000), 64, np.float16), np.ones((1000, 20), np.float16)
    b[::2] = -1
    got = np.zeros((20, 20), np.float16)
    got[7, 19] = 1
    assert "c[7,19]" in (verdict := agreed(got, {"a": a, "b": b})).worst
    assert not verdict.ok
    a[7, -2:] = 2.0**-14
    assert agreed(got, {"a": a, "b": b}).ok
    assert all(judged)


@pytest.mark.parametrize(("wrong", "kind"), [(100, "inaccurate"), (np.nan, "nonfinite"), (np.inf, "nonfinite")])
def test_one_wrong_element_of_a_batch_is_found_and_placed(wrong, kind, judged):
    got, operands = problem(normal, lead=(3,))
    got[1, 44, 30] = wrong
    verdict = agreed(got, operands)
    assert (verdict.kind, verdict.worst.split()[0]) == (kind, "c[1,44,30]")
    assert all(judged)


def test_a_result_that_is_wrong_everywhere_is_settled_on_the_device_and_explained(judged):
    got, operands = problem(normal)
    got = np.add.accumulate(operands["a"][:, None] * operands["b"].T, axis=-1, dtype=np.float16)[..., -1].copy()
    with pytest.raises(AssertionError, match="likely cause: the kernel"):
        auditor.assert_accurate("gemm", cuda.to_device(got), **to_device(operands))
    assert all(judged) and judged
    assert agreed(got, operands, auditor.Contract(accumulate_bits=11)).ok


def test_a_non_finite_operand_is_left_to_the_host(judged):
    got, operands = problem(normal)
    operands["a"][3, 5], got[3] = np.nan, np.nan
    assert agreed(got, operands).ok
    assert judged == [None]


@pytest.mark.parametrize("change", [{"contract": "tf32"}, {"alpha": 0.0}, {"scale_a": 1.0}, {"alpha": np.inf}])
def test_other_rules_are_left_to_the_host(change, judged):
    got, operands = problem(normal)
    auditor.check("gemm", cuda.to_device(got), **to_device(operands) | change)
    assert not judged


def test_mismatched_shapes_get_the_host_s_message():
    got, operands = problem(normal)
    with pytest.raises(auditor.UsageError, match="has shape"):
        auditor.check("gemm", cuda.to_device(got), **to_device(operands | {"b": operands["b"][1:].copy()}))


def test_mpmath_catches_a_wrong_product_on_the_device(monkeypatch):
    real = survey.gemm
    monkeypatch.setattr(survey, "gemm", lambda ta, tb, m, n, k, *rest: real(ta, tb, m, n, k - 1, *rest))
    got, operands = problem(normal)
    with pytest.raises(OracleError, match="mpmath gives"):
        auditor.check("gemm", cuda.to_device(got), **to_device(operands))


def test_a_broadcast_operand_is_read_by_its_own_strides(judged):
    _, operands = problem(normal)
    a, b = np.broadcast_to(operands["a"][0], (M, K)), operands["b"]
    assert agreed((a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16), {"a": a, "b": b}).ok
    assert all(judged) and judged
