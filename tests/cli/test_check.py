import re

import numpy as np
import pytest

import auditor

rng = np.random.default_rng(0)
A, B, C = (rng.standard_normal(shape).astype(np.float32) for shape in ((2, 3, 9, 20), (20, 7), (2, 3, 9, 7)))


def test_leading_axes_are_batches_and_an_operand_without_them_is_shared():
    verdict = auditor.check("gemm", 0.1 * (A @ B) + 3 * C, a=A, b=B, c=C, alpha=0.1, beta=3)
    assert verdict.ok and 0 < verdict.max_ratio < 1 and 0 < verdict.frobenius < 1e-6
    assert verdict.ulps.elements == C.size == sum(ulps.elements for ulps in verdict.by_condition)


def test_one_wrong_element_is_found_and_shown():
    result = A @ B
    result[1, 2, 3, 4] += 1
    with pytest.raises(AssertionError, match=r"c\[1,2,3,4\]   got .*\n.*a bug rather than rounding"):
        auditor.assert_accurate("gemm", result, a=A, b=B)


def test_the_failure_names_the_likely_cause_and_the_line_that_accepts_it():
    a, b = ((x.view(np.uint32) & 0xFFFFE000).view(np.float32) for x in (A, B))
    with pytest.raises(AssertionError, match='narrows its inputs to tf32\n  to accept it: contract="tf32"'):
        auditor.assert_accurate("gemm", a @ b, a=A, b=B)
    assert auditor.assert_accurate("gemm", a @ b, a=A, b=B, contract="tf32").ok


@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_a_softmax_is_judged_along_any_axis(axis):
    result = np.exp(A - A.max(axis, keepdims=True))
    result /= result.sum(axis, keepdims=True)
    assert auditor.check("softmax", result, x=A, axis=axis).ok
    assert not auditor.check("softmax", result, x=A, axis=(axis + 1) % 4).ok


def test_all_zeros_does_not_pass_a_wide_softmax():
    x = rng.standard_normal(200_000).astype(np.float32)
    assert not auditor.check("softmax", np.zeros_like(x), x=x).ok


def test_asserting_on_operands_that_allow_anything_is_no_pass():
    x = np.full((1, 3), -np.inf, np.float32)
    with pytest.raises(AssertionError, match="nothing was checked"):
        auditor.assert_accurate("softmax", x, x=x)


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ({"a": A}, "gemm needs b="),
        ({"a": A, "b": B, "w": B}, "no operand 'w'"),
        ({"a": A, "b": B.T}, "b has shape (2, 3, 7, 20), where"),
        ({"a": A, "b": B.tolist()}, "b must be an array"),
        ({"a": A, "b": B.astype(np.int64)}, "b is int64"),
        ({"a": A, "b": B, "beta": 1}, "beta is not zero, so c is needed"),
        ({"a": A, "b": B, "alpha": "2"}, "alpha must be one number"),
    ],
)
def test_bad_arguments_name_their_cause(operands, message):
    with pytest.raises(auditor.UsageError, match=re.escape(message)):
        auditor.check("gemm", C, **operands)
