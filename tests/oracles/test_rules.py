"""The rules of the "ieee" contract, each at the example that breaks its obvious version."""

import numpy as np
import pytest
from numpy import inf, nan

from oracles.softmax.logits import Logits
from tests import strict

f32 = np.float32


def dot(got, a, b, dtype="float32", out=None, c=None, **others):
    out = out or dtype
    if c is not None:
        others["c"] = np.array([[c]], out)
    return strict.check("gemm", np.array([[got]], out), a=np.array([a], dtype), b=np.array([b], dtype).T, **others)


def softmax(got, x, dtype="float32", **others):
    return strict.check("softmax", np.array([got], dtype), x=np.array([x], dtype), **others)


def after(x, steps=1):
    return (f32(x).view(np.int32) + np.int32(steps)).view(f32)


def test_an_exact_sum_allows_no_error_at_any_length():
    ones = np.ones(20_000)
    assert dot(20_000, ones, ones)
    assert not dot(19_999, ones, ones)
    assert not dot(after(20_000), ones, ones)


def test_exactness_covers_the_scalars():
    alpha = f32(0.1)
    scaled_first = alpha * f32(7) * f32(3) + alpha * f32(-3) * f32(7)
    assert scaled_first != 0
    assert dot(scaled_first, [7, -3], [3, 7], alpha=float(alpha))
    assert not dot(scaled_first, [7, -3], [3, 7], alpha=0.5)


def test_only_non_zero_products_count():
    a = np.zeros(5000)
    a[[3, 700, 4999]] = 0.1
    true = f32(3 * float(f32(0.1)))
    assert dot(after(true, 2), a, np.ones(5000))
    assert not dot(after(true, 5), a, np.ones(5000))


def test_an_overflow_in_some_order_is_allowed_but_a_finite_result_is_still_judged():
    assert dot(inf, [2.0**64], [2.0**64], alpha=0.5)
    assert dot(2.0**127, [2.0**64], [2.0**64], alpha=0.5)
    assert not dot(2.0**126, [2.0**64], [2.0**64], alpha=0.5)
    assert dot(inf, [2.0**63], [2.0**64], alpha=0.5).kind == "nonfinite"


def test_an_operand_whose_partner_is_zero_can_overflow():
    assert dot(nan, [2.0**127], [0], alpha=2)
    assert not dot(nan, [2.0**127], [0])


@pytest.mark.parametrize("first", [1, 2.0**127])
@pytest.mark.parametrize(("got", "ok"), [(-inf, True), (nan, True), (inf, False), (-3e38, False)])
def test_a_true_inf_is_that_inf_or_nan(first, got, ok):
    assert dot(got, [first, -inf], [2, 1]).ok == ok


@pytest.mark.parametrize("a", [[nan, 1], [inf, -inf], [nan, 2.0**127]])
def test_a_true_nan_must_be_nan(a):
    assert [dot(got, a, [2, 2]).ok for got in (nan, inf, 0)] == [True, False, False]


def test_zero_scalars_ignore_their_operands():
    assert dot(6, [nan], [1], alpha=0, beta=2, c=3)
    assert not dot(nan, [nan], [1], alpha=0, beta=2, c=3)
    assert not dot(nan, [1], [1], beta=0, c=nan)


def test_a_subnormal_operand_sets_the_scale_at_which_a_tensor_core_chops():
    a, b = [2.0**-24, 2.0**-15], [1024, 2.0**-15]
    assert dot(2.0**-14, a, b, "float16", "float32")
    assert not dot(2.0**-14, a, b)


def test_flushing_is_not_underflow():
    a, b = [2.0**-130, 2.0**-131], [0.1, 0.1]
    assert dot(f32(a) @ f32(b), a, b)
    assert not dot(0, a, b)


def test_an_operand_that_is_scaled_first_may_underflow():
    assert dot(0, [2.0**-149], [2.0**100], alpha=0.5)
    assert not dot(0, [2.0**-148], [2.0**100], alpha=0.5)


def test_an_operand_may_underflow_once_for_each_multiplier():
    scale = f32(1 - 2.0**-10)  # takes just under half a subnormal away each time, and rounding puts it back
    a, b, scales = f32(511 * 2.0**-149), f32(2.0**100), {"scale_a": float(scale), "scale_b": float(scale)}
    assert dot(a * scale * scale * scale * b, [a], [b], alpha=float(scale), **scales)


def test_the_sign_of_zero_is_ignored():
    assert dot(-0.0, [1, -1], [1, 1])


def test_an_empty_sum_gives_beta_c_whatever_alpha_is():
    assert dot(6, [], [], alpha=nan, beta=2, c=3)
    assert not dot(nan, [], [], alpha=nan, beta=2, c=3)


def test_the_end_of_an_interval_may_round_to_inf():
    a = [65504, 16 - 2.0**-7]
    assert [dot(got, a, [1, 1], "float32", "float16").ok for got in (65504, inf, nan)] == [True, False, False]
    assert [dot(got, [*a, 0.001], [1, 1, 1], "float32", "float16").ok for got in (65504, inf)] == [True, True]


def test_an_unstored_zero_does_not_propagate_nan_and_a_stored_one_does():
    def gemmi(got, values, rows):
        sparse = {"values": f32(values), "col_ptr": [0, len(rows)], "row_ind": rows}
        return strict.check("gemmi", f32([[got]]), a=f32([[nan, 3]]), **sparse).ok

    assert gemmi(6, [2], [1]) and not gemmi(nan, [2], [1])
    assert gemmi(nan, [0, 2], [0, 1]) and not gemmi(6, [0, 2], [0, 1])
    assert gemmi(9, [2, 1], [1, 1])


def test_the_parts_of_a_complex_result_are_judged_apart():
    z = complex(np.complex64(1.1 + 1e-9j))
    assert dot(z * z, [z], [z], "complex64")
    assert not dot((z * z).real, [z], [z], "complex64")


def test_a_non_finite_complex_operand_needs_only_some_non_finite_part():
    assert dot(complex(0, nan), [complex(inf, 0)], [1], "complex64")
    assert not dot(0, [complex(inf, 0)], [1], "complex64")


def test_float64_is_judged_at_both_ends_of_its_range():
    assert not dot(1, [2.0**1000, 2.0**1000], [2.0**1000, -(2.0**1000)], "float64")
    assert dot(5e-324, [2.0**-537], [2.0**-537], "float64")
    assert not dot(0, [2.0**-537], [2.0**-537], "float64")


def test_the_parts_of_a_complex_result_may_be_a_whole_range_apart():
    assert dot(complex(0.1 * 0.3e-90, 1e308), [0.1], [0.3e-90], "complex128", c=1e308j, beta=1)


def test_the_parts_of_alpha_may_add_up_past_the_largest_float64():
    alpha = complex(1e308, 1.5e308)
    assert dot(alpha * 1e-300, [1e-300], [1], "complex128", alpha=alpha)


def test_integers_are_exact_and_wrap():
    assert dot(32258, [127, 127], [127, 127], "int8", "int32")
    assert dot(32259, [127, 127], [127, 127], "int8", "int32").max_ulp == 1
    big = 2**31 - 1
    assert dot(2, [big, big], [big, big], "int32")
    assert not dot(big, [big, big], [big, big], "int32")


def test_a_softmax_may_not_pad_its_sum():
    weights = np.exp(f32([0, -20]))
    assert softmax(weights / weights.sum(), [0, -20])
    assert not softmax(weights / (weights.sum() + f32(1e-6)), [0, -20])


def test_a_masked_logit_gives_exactly_zero():
    assert softmax([1, 0], [0, -inf])
    assert not softmax([1, 2.0**-149], [0, -inf])


def test_a_row_with_a_nan_is_all_nan():
    assert softmax([nan, nan], [0, nan])
    assert not softmax([0, nan], [0, nan])


@pytest.mark.parametrize("x", [[0, inf]])
def test_a_row_with_an_infinite_entry_is_open(x):
    verdicts = [softmax(got, x) for got in ([0, 1], [nan, nan])]
    assert all(verdicts) and not any(verdict.constrained for verdict in verdicts)


def test_all_zeros_fails_a_wide_softmax():
    assert not softmax(np.zeros(2000), np.random.default_rng(0).normal(size=2000))


@pytest.mark.parametrize("shape", [(2, 5), (30, 40)])
def test_ties_do_not_count_as_rescalings(shape):
    x = np.random.default_rng(0).choice(f32([-inf, -2, -0.0, 0, 1e-45, 3]), shape)
    x[:, 0] = 0
    expected = [[len(set(row[row > each].tolist())) for each in row] for row in x]
    assert Logits(x).distinct_above.tolist() == expected
