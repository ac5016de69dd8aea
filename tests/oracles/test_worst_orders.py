"""Legal evaluation orders that a simpler bound would reject, each beside a result that must still fail."""

import numpy as np
import pytest
from numpy import inf, nan

from auditor import Contract
from tests.oracles.test_rules import dot, softmax

f16, f32 = np.float16, np.float32
TINY, ULP_OF_ONE = 2.0**-126, 2.0**-23
LOG2E = f32(np.log2(np.e))


def test_a_narrowed_operand_may_be_flushed_when_it_is_scaled():
    contract, a, chopped = Contract(inputs="tf32", subnormals="flush"), 1.3334 * TINY, 1365 / 1024 * TINY
    assert 0.75 * chopped < TINY < 0.75 * a
    assert dot(0, [a], [2.0**100], alpha=0.75, contract=contract)
    assert not dot(0, [1.34 * TINY], [2.0**100], alpha=0.75, contract=contract)


def test_an_operand_may_be_flushed_when_a_narrowed_alpha_scales_it():
    contract, a = Contract(scalars="float16", subnormals="flush"), 10.001 * TINY
    assert float(f16(0.1)) * a < TINY < 0.1 * a
    assert dot(0, [a], [2.0**100], alpha=0.1, contract=contract)
    assert not dot(0, [10.1 * TINY], [2.0**100], alpha=0.1, contract=contract)


def test_an_operand_may_be_rounded_by_one_scale_and_flushed_by_the_next():
    a, first, second = 4 * TINY * (1 + 3 * ULP_OF_ONE), 0.75, float.fromhex("0x1.55554ep-2")
    assert float(f32(a * first)) * second < TINY < a * first * second
    assert dot(0, [a], [2.0**100], scale_a=first, scale_b=second, contract=Contract(subnormals="flush"))


@pytest.mark.parametrize("scalars", [None, "bfloat16", "float32"])
def test_a_scalar_may_be_narrowed_to_the_accumulator_whatever_else_it_may_be_narrowed_to(scalars):
    contract, alpha = Contract(accumulate="float16", scalars=scalars), 1.5 * 2.0**-24
    assert dot(f16(alpha) * f16(1024), [32], [32], alpha=alpha, contract=contract)
    assert not dot(2.0**-12, [32], [32], alpha=alpha, contract=contract)


def test_a_saturating_extra_rounding_makes_an_inf_finite():
    contract = Contract(saturate=True, extra_roundings=1)
    assert dot(65504 / 2, [inf], [1], "float16", alpha=0.5, contract=contract)
    assert dot(65504 - 65504, [inf, -inf], [1, 1], "float16", contract=contract)
    assert dot(65504 / 2, [0], [1], "float16", c=inf, beta=0.5, contract=contract)
    assert not dot(0, [nan], [1], "float16", contract=contract)
    assert not dot(65504 / 2, [inf], [1], "float16", alpha=0.5, contract=Contract(saturate=True))


def test_an_accumulator_without_inf_or_nan_cannot_pass_them_on():
    assert dot(28, [inf], [1], contract=Contract(accumulate="float6_e3m2fn"))
    assert not dot(448, [inf], [1], contract=Contract(accumulate="float8_e4m3fn"))


def test_a_loose_exponential_is_as_loose_among_subnormals():
    contract = Contract(exp_ulps=64)
    assert softmax([1, np.exp(-100) + 63 * 2.0**-149], [0, -100], contract=contract)
    assert not softmax([1, np.exp(-100) + 70 * 2.0**-149], [0, -100], contract=contract)


def test_an_online_sum_may_count_one_for_a_maximum_whose_loose_exponential_is_not_one():
    contract = Contract(exp_ulps=64)
    assert softmax([1 + 60 * ULP_OF_ONE], [3], contract=contract)
    assert not softmax([1 + 70 * ULP_OF_ONE], [3], contract=contract)


def test_dividing_by_an_exponential_that_is_too_small_costs_more_than_its_ulps():
    ulps, x = 2**20, f32(-20.79)  # exp(x) is just above a power of two
    weights = f32([1 - (ulps - 4) * ULP_OF_ONE, np.exp(x) + (ulps - 1) * np.spacing(np.exp(x))])
    assert softmax(weights / weights.sum(), [0, x], contract=Contract(exp_ulps=ulps))


def fused_exp(x, top):
    """exp2(x·L − top·L) as a GPU's compiler contracts it: only the second product is rounded."""
    return np.exp2(f32(np.float64(x) * float(LOG2E) - float(top * LOG2E)))


def test_fused_rescalings_do_not_cancel_each_others_roundings():
    x = f32(50_000) + np.arange(200, dtype=f32) / 256
    x = x[x * LOG2E > np.float64(x) * float(LOG2E)]
    total = f32(0)
    for before, top in zip([x[0], *x], x, strict=False):
        total = total * fused_exp(before, top) + fused_exp(top, top)
    got = fused_exp(x, x[-1]) / total
    assert softmax(got, x, contract=Contract(prescale=True))
    assert not softmax(got * 2, x, contract=Contract(prescale=True))


def test_fused_weights_may_be_loose_in_opposite_ways_at_two_maxima():
    # x[1] is the maximum of its own block, whose stored weights are rescaled afterwards.
    x, error = f32([0.001, -6.93]), 59 * ULP_OF_ONE
    weights = np.exp(np.float64(x) - x[0]) * [1 - error, (1 + error) ** 2]
    assert softmax(weights / weights.sum(), x, contract=Contract(exp_ulps=64, prescale=True))
