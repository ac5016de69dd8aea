"""A rule must not pass by allowing everything."""

import numpy as np
import pytest

from auditor.ops.tracing.gradients import gradients
from auditor.ops.tracing.operations import elementwise, indexing, products, reductions
from auditor.ops.tracing.operations.attention import attention
from oracles.contract import Contract
from tests.programs.judging import BF16, F32, F64, FLOATS, enclosure, enclosures, held, inside, ordinary
from tests.programs.test_primitives import CASES, SHAPE

nan, inf = np.nan, np.inf


def rms_norm(x):
    return x * (reductions.mean(x * x, -1, True) + 1e-6).apply("rsqrt")


def layer_norm(x):
    return (x - reductions.mean(x, -1, True)) * (reductions.variance(x, -1, True) + 1e-5).apply("rsqrt")


@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"narrow", "allow", "bitcast"}))
def test_on_plain_operands_a_primitive_allows_a_few_roundings(name, fmt):
    x = np.array([[0.311, 0.723, 0.437], [0.849, 0.253, 0.667], [0.571, 0.183, 0.797]]) + (name == "acosh")
    for found in enclosures(CASES[name], held(x, fmt), held(x.T[::-1] + 0.41, fmt)):
        assert found.finite and np.all(found.high - found.low <= 128 * fmt.unit * np.abs(found.value))


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_exact_sums_allow_no_error(fmt):
    a = held(np.arange(9).reshape(SHAPE) - 4, fmt)
    for x in enclosures(lambda a: [products.matmul(a, a) + a, reductions.total(a, 0), a * a - a], a):
        assert np.all(x.low == x.high) and np.all(x.low == x.value)


def test_a_sum_that_is_scaled_later_is_not_exact():
    a, factor = held([7, -3, -4]), np.float32(0.1)
    assert inside(enclosure(lambda a, factor: reductions.total(a) * factor, a, factor), (a * factor).sum())


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_a_dropped_term_is_rejected(fmt):
    a = held(np.random.default_rng(0).uniform(1, 2, (4, 33)), fmt)
    wide = a.astype(float)
    found = enclosures(lambda a: [reductions.total(a, -1), products.matmul(a, products.transposed(a))], a)
    assert not inside(found[0], wide[:, :32].sum(-1)).any()
    assert not inside(found[1], wide[:, :32] @ wide[:, :32].T).any()


def test_a_one_pass_variance_is_rejected():
    x = held(1000 + np.random.default_rng(0).normal(size=(20, 8)))
    one_pass = (x * x).mean(-1) - x.mean(-1) ** 2
    assert inside(enclosure(lambda x: reductions.variance(x, -1), x), one_pass).mean() < 0.25


@pytest.mark.parametrize("level", [0.1, 1e3, 1e5])
def test_the_layer_norm_of_a_constant_row_may_not_be_nan(level):
    assert enclosure(layer_norm, held(np.full(8, level))).finite


def test_an_epsilon_outside_the_root_is_rejected():
    x = held([1e-3, -2e-3, 3e-3])
    assert not inside(enclosure(rms_norm, x), x / (np.sqrt((x * x).mean()) + 1e-6)).any()


def test_a_softmax_that_does_not_subtract_its_maximum_is_rejected():
    x = enclosure(reductions.softmax, held([1000, 999, -inf]))
    assert x.finite and x.high[2] == 0 and np.all(x.high - x.low < 1e-3)


def test_either_neighbour_is_legal_only_near_a_tie():
    x = enclosure(lambda x, scale: (x / scale).apply("round_half_even"), held([0.75, 0.7501, 0.7499]), held(0.3))
    assert (x.low.tolist(), x.high.tolist()) == ([2, 3, 2], [3, 3, 2])
    assert not inside(enclosure(lambda x: x.to(BF16), held(256.9)), 258)


def test_a_gradient_may_take_either_side_only_at_a_kink():
    def reference(x, grad):
        return gradients([(elementwise.maximum(x, 0), grad)], {"x": x})["x"]

    x = enclosure(reference, held([-1e-30, 0, 1e-30]), held([2, 2, 2]))
    assert (x.low.tolist(), x.high.tolist()) == ([0, 0, 2], [0, 2, 2])


def test_an_unsure_index_spoils_only_the_rows_that_it_can_reach():
    def reference(base, scores):
        return indexing.scatter(base, [reductions.argmax(scores * 0.1)], base.like(9), "scatter")

    x = enclosure(reference, held([1, 2, 3, 4]), held([0, 5, 5, 0]))
    assert (x.low == x.high).tolist() == [True, False, False, True]


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize(
    "reference",
    [
        reductions.total,
        reductions.product,
        reductions.variance,
        reductions.logsumexp,
        reductions.softmax,
        reductions.log_softmax,
        lambda x: products.matmul(x, x),
        lambda x: reductions.total(elementwise.silu(x) + elementwise.gelu(x)),
        rms_norm,
    ],
)
def test_a_swallowed_nan_is_rejected(reference, fmt):
    assert np.all(enclosure(reference, held([1, nan, 2], fmt)).only_nan)


@pytest.mark.parametrize(
    "reference, a, b",
    [
        (lambda a, b: a - b, inf, inf),
        (lambda a, b: a * b, 0, inf),
        (lambda a, b: a * b, 0, nan),
        (lambda a, b: a / b, 0, nan),
        (lambda a, b: a + b, -inf, nan),
        (lambda a, b: a / b, 1, 0),
        (lambda a, b: a.apply("log") + b, -1, 0),
    ],
)
def test_what_has_no_value_is_void(reference, a, b):
    assert inside(enclosure(reference, held(a), held(b)), [nan, -inf, 0, 7, inf]).all()


def test_an_overflow_is_legal_only_where_some_order_has_one():
    big = 0.6 * F32.largest
    assert inside(enclosure(reductions.total, held([big, -big, big])), inf)
    assert inside(enclosure(reductions.total, held([big, big, 1])), nan)  # as Kahan's sum gives
    assert enclosure(reductions.total, held([big, -big])).finite


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_attention_allows_a_few_roundings_of_its_values(fmt):
    q, k, v = (ordinary(np.random.default_rng(seed), (6, 4), fmt) for seed in range(3))
    x = enclosure(lambda q, k, v: attention(q, k, v, None, 0.5), q, k, v)
    assert np.all(x.high - x.low < (8 if fmt.bits == 16 else 1000) * fmt.unit * np.abs(v.astype(float)).max())


def test_a_tie_is_sure_after_a_division_by_a_power_of_two():
    x = enclosure(lambda x: (x / 0.125).apply("round_half_even"), held([0.0625, 0.3125]))
    assert x.low.tolist() == x.high.tolist() == [0, 2]


@pytest.mark.parametrize("reference", [lambda x: elementwise.maximum(x, 0), lambda x: reductions.greatest(x, -1)])
def test_a_maximum_may_drop_a_nan_unless_the_contract_forbids_it(reference):
    x = held([[nan, nan], [nan, 0]])
    assert inside(enclosure(reference, x), 0).all()
    assert np.ravel(enclosure(reference, x, contract=Contract(max_of_nan="nan")).only_nan)[:2].all()


def test_the_gradient_of_a_running_product_is_known_at_a_zero():
    def reference(x, grad):
        return gradients([(reductions.scan("cumulative_product", x, -1), grad)], {"x": x})["x"]

    x = enclosure(reference, held([2, 0, 3, 0, 5]), held(np.ones(5)))
    assert np.allclose([x.low, x.high], [1, 8, 0, 0, 0], atol=1e-4)


def test_integers_that_float64_cannot_tell_apart_are_not_called_equal():
    x = enclosure(lambda a, b: a.equals(b), np.array(2**60), np.array(2**60 + 1))
    assert inside(x, 0)


def test_a_weighted_sum_may_overflow_before_it_is_divided_and_only_then():
    def weighted(scores, values):
        return products.matmul(reductions.softmax(scores), values)

    assert inside(enclosure(weighted, held([[0, 0]]), held([[2.0**127], [2.0**127]])), inf)
    assert enclosure(weighted, held([[0, 0]]), held([[2.0**126], [2.0**126]])).finite


def test_a_variance_may_overflow_where_merging_two_halves_would():
    assert inside(enclosure(reductions.variance, held([2.0**64, 0])), inf)
    assert enclosure(reductions.variance, held([2.0**63, 0])).finite
