"""The grade that `check` gives one result."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import auditor
from auditor import Contract
from tests.grades import kernels
from zoo.labels import STRICT


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(bfloat16) for shape in shapes]


@pytest.fixture(params=[(24, 40), (512, 512)], ids=["small", "large"])
def qkv(request):
    queries, keys = request.param
    return normal((queries, 64), (keys, 64), (keys, 64))


def test_a_result_within_the_contract_has_no_severity(qkv):
    assert auditor.check(kernels.attention, kernels.attention(*qkv), *qkv).severity is None


def test_rounded_weights_pass_unless_minor_findings_fail(qkv):
    got = kernels.rounds_the_weights(*qkv)
    verdict = auditor.assert_accurate(kernels.attention, got, *qkv)
    assert (verdict.ok, verdict.severity) == (True, "minor") and "minor" in str(verdict)
    with pytest.raises(AssertionError, match="rounds the result of exp to bfloat16"):
        auditor.assert_accurate(kernels.attention, got, *qkv, fail_on=STRICT)


@pytest.mark.parametrize("name", ["two_percent_large", "two_percent_large_in_the_last_row"])
def test_two_percent_on_top_of_those_roundings_fails(qkv, name):
    qkv[0] = qkv[0] / bfloat16(4)
    assert not auditor.check(kernels.attention, getattr(kernels, name)(*qkv), *qkv)


def test_a_chopped_activation_is_precision_and_a_rounded_one_is_minor():
    operands = normal((64, 256), (64, 256))
    results = (kernel(*operands) for kernel in (kernels.rounds_the_activation, kernels.chops_the_activation))
    assert [auditor.check(kernels.swiglu, got, *operands).severity for got in results] == ["minor", "precision"]


def test_results_that_underflow_are_no_lean_towards_zero():
    gate, up = normal((64, 256), (64, 256))
    gate[:, ::2] = -200
    with np.errstate(over="ignore"):
        assert auditor.check(kernels.swiglu, kernels.rounds_the_activation(gate, up), gate, up).severity == "minor"


def test_a_stricter_contract_has_no_minor_rounding():
    operands, contract = normal((8, 64), (8, 64)), Contract(intermediates="accumulator")
    assert not auditor.check(kernels.swiglu, kernels.rounds_the_activation(*operands), *operands, contract=contract)


@pytest.mark.parametrize(
    ("name", "value", "severity"),
    [
        ("overflows_on_a_million", 2.0**50, "minor"),
        ("overflows_on_a_million", 2.0**30, "edge"),
        ("loses_a_nan", np.nan, "edge"),
    ],
)
def test_a_special_value_is_graded_and_excuses_no_other_row(name, value, severity):
    x, weight = normal((4, 32), (32,))
    x[1, 3] = value
    with np.errstate(all="ignore"):
        got = getattr(kernels, name)(x, weight)
    assert auditor.check(kernels.rms_norm, got, x, weight).severity == severity
    got[2] *= bfloat16(1.25)
    assert auditor.check(kernels.rms_norm, got, x, weight).severity == "wrong"


@pytest.mark.parametrize(
    ("a", "got"),
    [([np.nan, 1], np.inf), ([np.inf, -np.inf], 0), ([np.inf, -np.inf], np.inf), ([1, -np.inf], np.inf)],
)
def test_a_nan_or_an_inf_that_turns_into_something_else_is_not_minor(a, got):
    a, b, got = np.float32([a]), np.float32([[2], [2]]), np.float32([[got]])
    assert not auditor.check("gemm", got, a=a, b=b)


@pytest.mark.parametrize("row", [[12345, 0], [0, 0.5], [1, 1]])
def test_a_fully_masked_row_of_other_numbers_is_not_minor(row):
    assert not auditor.check("softmax", np.float32([[0.5, 0.5], row]), x=np.float32([[1, 1], [-np.inf] * 2]))


def test_no_error_of_integers_is_minor():
    big = np.full((2, 2), 2**31 - 1, np.int32)
    assert not auditor.check("gemm", big, a=big, b=big)


def test_a_nan_from_a_large_negative_mask_is_not_minor():
    (x,) = normal((4, 32))
    x[1, :16] = -3e38
    got = kernels.softmax(kernels.wide(x)).astype(bfloat16)
    got[1] = np.nan
    assert not auditor.check("softmax", got, x=x)


def test_a_nan_in_a_filter_may_meet_the_padding_in_its_gradient():
    x, seed, weight = np.ones((1, 1, 1, 1), bfloat16), np.ones((1, 1, 1, 1), bfloat16), np.ones((1, 1, 3, 3), bfloat16)
    weight[0, 0, 0, 0] = np.nan
    verdicts = (
        auditor.check(auditor.grad("conv2d", "x"), x * bfloat16(value), x, weight, padding=1, grad_output=seed)
        for value in (1, np.nan, 2)
    )
    assert [verdict.severity for verdict in verdicts] == [None, "minor", "wrong"]


def test_a_gradient_that_is_lost_to_a_rounded_probability_is_red():
    logits, labels, seed = np.array([[8, 0]], bfloat16), np.array([0]), np.array(1, bfloat16)
    right = np.array([[-3.35e-4, 3.35e-4]], bfloat16)
    verdicts = (
        auditor.check(auditor.grad("cross_entropy"), got, logits, labels, grad_output=seed)
        for got in (right, right * np.array([0, 1], bfloat16))
    )
    assert [verdict.ok for verdict in verdicts] == [True, False]


@pytest.mark.parametrize("line", [1, 2, 4])
def test_a_narrowed_call_is_found_after_its_line_has_moved(line):
    operands, contract = normal((8, 64), (8, 64)), Contract(narrowed=f"swiglu+{line} divide to bfloat16")
    got = kernels.rounds_the_activation(*operands)
    assert auditor.check(kernels.swiglu, got, *operands, contract=contract).severity is None


def test_an_unknown_severity_is_refused():
    with pytest.raises(auditor.UsageError, match="minor"):
        auditor.check("softmax", np.ones((1, 1), np.float32), x=np.ones((1, 1), np.float32), fail_on="small")
