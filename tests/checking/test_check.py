import platform
import re
import subprocess
import sys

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
    with pytest.raises(
        AssertionError,
        match=r"c\[1,2,3,4\]   got .*\n.*1 of the 378 elements of c\n  severity: wrong\n.*no cause found",
    ):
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
    x = np.full((1, 3), np.inf, np.float32)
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


def test_a_failure_says_how_many_elements_are_wrong_and_where():
    result = A @ B
    result[1, :, 7:, 4] += 1
    with pytest.raises(AssertionError, match=re.escape("wrong: 6 of the 378 elements, all within c[1, :, 7:9, 4]")):
        auditor.assert_accurate("gemm", result, a=A, b=B)


@pytest.mark.parametrize("axis", [{"axis": np.int64(0)}, {"dim": 0}])
def test_a_softmax_takes_its_axis_as_callers_give_it_and_names_their_index(axis):
    result = np.exp(A[0]) / np.exp(A[0]).sum(0)
    assert auditor.check("softmax", result, x=A[0], **axis).ok
    result[1, 2, 3] += 1
    assert auditor.check("softmax", result, x=A[0], **axis).worst.startswith("out[1,2,3] ")


def test_a_linear_layer_may_take_one_vector():
    x, bias = A[0, 0, 0], C[0, 0, 0]
    assert auditor.check("gemm", x @ B + bias, a=x, b=B, c=bias, beta=1).ok
    assert not auditor.check("gemm", x @ B, a=x, b=B, c=bias, beta=1).ok


@pytest.mark.parametrize("protocol", [["__array_interface__"], ["__dlpack__", "__dlpack_device__"]])
def test_an_array_needs_only_one_protocol(protocol):
    def bare(x):
        return type(
            "Bare", (), {name: staticmethod(v) if callable(v := getattr(x, name)) else v for name in protocol}
        )()

    result = A @ B
    assert auditor.check("gemm", bare(result), a=bare(A), b=bare(B)).ok
    assert auditor.check(np.matmul, bare(result), bare(A), bare(B)).ok


@pytest.mark.parametrize(("msg", "start"), [("layer 3", "layer 3\ngemm in"), (str.upper, "GEMM IN")])
def test_a_message_of_the_callers_goes_with_the_failure(msg, start):
    with pytest.raises(AssertionError, match=f"^{start}"):
        auditor.assert_accurate("gemm", C, a=A, b=B, msg=msg)


def test_passing_the_expected_result_says_what_to_pass():
    with pytest.raises(auditor.UsageError, match=r"no expected result to pass.*\(reference, result, x, weight\)"):
        auditor.assert_accurate(C, C)


IN_ANOTHER_MODE = """
import ctypes, numpy as np

a, b, tiny = np.float32([[1e-39]]), np.float32([[1e30]]), np.eye(1) * 5e-324
right = a * b
libm, state, after = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)(), (ctypes.c_uint32 * 8)()
libm.fegetenv(state)
state[7] |= {bits}
libm.fesetenv(state)
import auditor, functools

check = functools.partial(auditor.check, fail_on="wrong,edge,precision,minor")
print([check("gemm", c, a=a, b=b).ok for c in (right, 0 * right)])
print([check("gemm", c, a=tiny, b=np.eye(1) * 2.0**100).ok for c in (np.eye(1) * 2.0**-974, np.zeros((1, 1)))])
print([check(np.multiply, c, a, b).ok for c in (right, 0 * right)])
libm.fegetenv(after)
print(after[7] & {bits} == {bits})
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets MXCSR through glibc")
@pytest.mark.parametrize("bits", [0x8040, 0x4000], ids=["flushing", "rounding up"])
def test_the_verdict_ignores_the_callers_floating_point_mode_and_leaves_it_set(bits):
    done = subprocess.run([sys.executable, "-c", IN_ANOTHER_MODE.format(bits=bits)], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["[True, False]"] * 3 + ["True"], done.stderr
