"""The reported figures against a direct calculation in mpmath."""

import numpy as np
import pytest
import scipy.special

from oracles.arithmetic import exact
from oracles.arithmetic.exact import mp
from oracles.formats import FORMATS
from oracles.judging.metrics import CONDITION_EDGES
from tests import strict


def signed_ulps(got, truths):
    fmt = FORMATS[got.dtype.name]
    pairs = zip(got.ravel().tolist(), truths, strict=True)
    return np.array([float((x - true) * mp.sign(true) / exact.ulp(true, fmt)) for x, true in pairs])


def frobenius(got, truths):
    errors = [x - true for x, true in zip(got.ravel().tolist(), truths, strict=True)]
    return float(mp.fdot(errors, errors) / mp.fdot(truths, truths)) ** 0.5


def agrees(verdict, got, truths):
    ulps = signed_ulps(got, truths)
    found = verdict.ulps
    assert (found.elements, found.correctly_rounded) == (got.size, np.mean(abs(ulps) <= 0.5))
    assert [found.max, found.mean, found.bias] == pytest.approx([abs(ulps).max(), abs(ulps).mean(), ulps.mean()], 1e-3)
    for figure, share in ((found.median, 0.5), (found.p99, 0.99)):
        true = np.quantile(abs(ulps), share, method="inverted_cdf")
        assert 0.999 * true <= figure <= 1.25 * max(true, 1 / 16)
    assert verdict.frobenius == pytest.approx(frobenius(got, truths), 1e-3, 0)


@pytest.mark.parametrize(
    ("dtype", "size"), [("float16", 1), ("float32", 1), ("float64", 1), ("float64", 1e150), ("float64", 1e-150)]
)
def test_the_figures_of_a_product(dtype, size):
    a, b = (np.random.default_rng(0).normal(size=(2, 9, 9)) * size).astype(dtype)
    got = a @ b
    truths, sizes = (
        [mp.fdot(row, column) for row in x.tolist() for column in y.T.tolist()] for x, y in ((a, b), (abs(a), abs(b)))
    )
    verdict = strict.check("gemm", got, a=a, b=b)
    agrees(verdict, got, truths)
    classes = np.searchsorted(CONDITION_EDGES, [float(s / abs(r)) for s, r in zip(sizes, truths, strict=True)])
    assert [each.elements for each in verdict.by_condition] == np.unique(classes, return_counts=True)[1].tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_figures_of_a_softmax(dtype):
    x = np.random.default_rng(0).normal(0, 5, (7, 11)).astype(dtype)
    got = scipy.special.softmax(x, axis=1)
    truths = [true for row in x.tolist() for true in exact.softmax(row, range(11))]
    agrees(strict.check("softmax", got, x=x), got, truths)


def test_cancellation_does_not_blur_the_ulp_figure():
    a, b = np.float32([[2.0**60, 1 + 2.0**-23, -(2.0**60)]]), np.ones((3, 1), np.float32)
    assert strict.check("gemm", np.float32([[1]]), a=a, b=b).max_ulp == pytest.approx(1)


def test_the_ulp_just_below_a_power_of_two_is_the_smaller_one():
    a, b = np.array([[1, -(2.0**-70)]]), np.ones((2, 1))
    assert strict.check("gemm", np.array([[1 - 2.0**-53]]), a=a, b=b).max_ulp == pytest.approx(1, 1e-3)


def test_frobenius_is_the_worst_matrix_of_a_batch():
    a = np.float32([1000, 1]).reshape(2, 1, 1)
    assert strict.check("gemm", a + 1, a=a, b=np.ones_like(a)).frobenius == pytest.approx(1)


def test_an_element_that_may_overflow_is_not_constrained():
    a, b = np.float32([[3e38, 3e38], [1, 2]]), np.float32([[1], [-1]])
    assert strict.check("gemm", np.float32([[0], [-1]]), a=a, b=b).constrained == 0.5
