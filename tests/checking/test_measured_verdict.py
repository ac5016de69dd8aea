"""Large dense results, on which the proved bound says little."""

import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16

import auditor
from auditor import Contract
from tests import strict
from zoo.dense import data, ladder, legal, orders, problems
from zoo.parts import keep_bits

SMALL = {each.name: each for each in (problems.product(2048, 2, 4), *problems.layers(2, 1024, 256, 16, 128))}


def drawn(problem, dtype="float32", kind="ordinary"):
    return problem.operands(data.KINDS[kind], dtype, np.random.default_rng(0))


def product(k, dtype="float32", add=orders.pairwise, shape=(4, 16)):
    problem = problems.product(k, *shape)
    operands = drawn(problem, dtype)
    return problem, problem.result(add, dtype, operands).astype(problems.FORMATS[dtype][1]), operands


def narrow_total(terms):
    return np.add.accumulate(terms.astype(np.float16), axis=-1)[..., -1]


def test_zeros_for_a_product_as_long_as_a_vocabulary_are_rejected_though_not_proved_wrong():
    problem, result, operands = product(128_256, "bfloat16", shape=(2, 4))
    verdict = problem.check(np.zeros_like(result), operands)
    assert (verdict.ok, verdict.proved, verdict.kind) == (False, False, "suspect") and verdict.typical_ratio > 10
    alone = problem.check(np.zeros_like(result), operands, statistical=False)
    assert alone.ok and alone.constrained == 0 and alone.typical_ratio is None
    assert problem.check(result, operands).constrained > 0.99


@pytest.mark.parametrize(
    ("k", "dtype", "add", "contract"),
    [
        (14_336, "float32", ladder.TERMS["drops the last term"], "ieee"),
        (4096, "float16", narrow_total, "ieee"),
        (16_384, "float32", lambda terms: 1.01 * orders.pairwise(terms), "ieee"),
        (2048, "float8", lambda terms: -orders.FLOAT8_TENSOR_CORE(terms), "hopper-fp8"),
    ],
)
def test_a_fault_inside_the_proved_bound_is_rejected(k, dtype, add, contract):
    problem, result, operands = product(k, dtype, add)
    assert not problem.check(result, operands, contract=contract)


def test_tf32_inputs_are_rejected_and_named_on_a_long_product():
    problem, _, operands = product(1024)
    result = problem.result(orders.pairwise, "float32", [keep_bits(x, 11, np.rint) for x in operands])
    with pytest.raises(AssertionError, match=r'(?s)measured and not proved.*to accept it: contract="tf32"'):
        problem.check(result, operands, auditor.assert_accurate)


@pytest.mark.parametrize(
    ("k", "dtype", "add", "contract"),
    [
        (4096, "float8", orders.FLOAT8_TENSOR_CORE, "hopper-fp8"),
        (1024, "float16", narrow_total, Contract(accumulate="float16")),
    ],
)
def test_a_correct_result_passes_under_a_loose_contract_alone(k, dtype, add, contract):
    problem, result, operands = product(k, dtype, add)
    with warnings.catch_warnings(action="ignore"):
        assert problem.check(result, operands, auditor.assert_accurate, contract=contract)
    assert not problem.check(result, operands)


def test_a_narrow_accumulator_is_named():
    problem, result, operands = product(1024, "float16", narrow_total)
    with pytest.raises(AssertionError, match=r'to accept it: contract=Contract\(accumulate="float16"\)'):
        problem.check(result, operands, auditor.assert_accurate)


@pytest.mark.parametrize("k", [33, 257, 4097])
def test_no_structural_fault_is_offered_a_contract(k):
    problem, _, operands = product(k)
    for name, result in ladder.bugs(problem, "float32", operands):
        with pytest.raises(AssertionError, match="no cause found") as failure:
            problem.check(result, operands, auditor.assert_accurate)
        assert "to accept it" not in str(failure.value), name


def test_zeros_for_a_softmax_are_not_blamed_on_the_exponential():
    x = np.random.default_rng(0).standard_normal((4, 300)).astype(bfloat16)
    with pytest.raises(AssertionError, match="no cause found"):
        strict.assert_accurate("softmax", np.zeros_like(x), x=x)


def test_autocast_is_named_as_bfloat16_inputs():
    problem, _, operands = product(256)
    result = problem.result(orders.pairwise, "float32", [x.astype(bfloat16) for x in operands])
    with pytest.raises(AssertionError, match="narrows its inputs to bfloat16"):
        problem.check(result.astype(bfloat16).astype(np.float32), operands, auditor.assert_accurate)


def test_a_bias_with_no_beta_is_explained():
    _, result, (a, b) = product(256)
    bias = np.arange(16, dtype=np.float32)
    with pytest.raises(AssertionError, match="c is ignored, since beta = 0"):
        strict.assert_accurate("gemm", result + bias, a=a, b=b.T, c=bias)


def test_a_pass_that_says_little_warns_and_one_that_says_nothing_fails():
    problem, result, operands = product(1024, "bfloat16")
    with pytest.warns(UserWarning, match=r"says little.*auditor\.inputs"):
        problem.check(result, operands, auditor.assert_accurate, contract=Contract(accumulate="float16"))
    problem, result, operands = product(128_256, "bfloat16", shape=(2, 4))
    with pytest.raises(AssertionError, match=r"nothing was checked.*auditor\.inputs"):
        problem.check(result, operands, auditor.assert_accurate, statistical=False)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(
    ("dtype", "kind"),
    [("float32", "constant"), ("float32", "sorted offset"), ("bfloat16", "alternating signs"), ("float8", "ordinary")],
)
def test_every_legal_order_passes(name, dtype, kind):
    operands = drawn(problem := SMALL[name], dtype, kind)
    for order, result, contract in legal.results(problem, dtype, operands):
        assert problem.check(result, operands, contract=contract), order


@pytest.mark.parametrize("name", SMALL)
def test_a_result_that_is_slightly_too_large_is_rejected(name):
    operands = drawn(problem := SMALL[name])
    assert not problem.check(problem.result(orders.pairwise, "float32", operands) * np.float32(1 + 2**-12), operands)


@pytest.mark.parametrize("kind", ["ramp", "sorted offset"])
def test_a_running_mean_of_sorted_data_is_legal(kind):
    problem = next(each for each in problems.layers(rows=8) if each.name == "layer norm")
    for seed in (0, 5):
        operands = problem.operands(data.KINDS[kind], "float32", np.random.default_rng([seed, 6]))
        assert problem.check(legal.OTHER_ALGORITHMS["layer_norm"]["Welford"](np.float32, *operands), operands)


@pytest.mark.parametrize(("name", "dtype"), [("attention", "float16"), ("two-layer MLP", "float8")])
def test_a_dropped_term_among_ordinary_subnormals_is_not_called_flushing(name, dtype):
    problem = next(each for each in problems.layers(rows=8, inner=512) if each.name == name)
    operands = problem.operands(data.KINDS["ordinary"], dtype, np.random.default_rng(0))
    got = problem.result(ladder.TERMS["drops the last term"], dtype, operands).astype(problems.FORMATS[dtype][1])
    with pytest.raises(AssertionError, match="no cause found"):
        problem.check(got, operands, auditor.assert_accurate)


def test_a_16_bit_softmax_is_held_to_a_sum_that_does_not_chop():
    problem = problems.layers()[0]
    operands = problem.operands(data.KINDS["ordinary"], "float16", np.random.default_rng(0))
    right = problem.result(orders.serial, "float16", operands)
    assert problem.check(right.astype(np.float16), operands)
    assert not problem.check((right * (1 + 2.0**-14)).astype(np.float16), operands)


def test_a_narrowed_step_is_named_though_every_error_is_one_ulp():
    def normalised(x):
        h = x.astype(np.float32)
        return (h * np.reciprocal(np.sqrt((h * h).mean(-1, keepdims=True)))).astype(x.dtype)

    x = np.random.default_rng(0).standard_normal((16, 1024)).astype(np.float16)
    h = x.astype(np.float32)
    got = (h * (1 / np.sqrt((h * h).mean(-1, keepdims=True))).astype(np.float16)).astype(np.float16)
    with pytest.raises(AssertionError, match="rounds the result of reciprocal to float16"):
        auditor.assert_accurate(normalised, got, x, fail_on="minor")


def to_codes(x):
    return np.clip(np.rint(x / (np.abs(x).max(-1, keepdims=True) / 127)), -127, 127).astype(np.int8)


def test_a_quantiser_may_round_a_tie_either_way_but_no_other_code_in_its_row():
    x = np.random.default_rng(0).uniform(-250, 250, (64, 4096)).astype(np.float32)
    x[:, :2] = 254, 245
    codes = to_codes(x)
    codes[::2, 1] += 1
    assert auditor.check(to_codes, codes, x).severity is None
    codes[:, 2:] -= np.sign(codes[:, 2:])
    assert auditor.check(to_codes, codes, x).severity == "wrong"


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", ["RMS norm", "softmax as a reference"])
def test_a_lost_tail_that_scales_every_line_is_not_taken_for_chopping(name, dtype):
    problem = next(each for each in problems.layers() if each.name == name)
    operands = problem.operands(data.KINDS["ordinary"], dtype, np.random.default_rng(0))
    got = problem.result(ladder.TERMS["drops the last 16 terms"], dtype, operands).astype(problems.FORMATS[dtype][1])
    with pytest.raises(AssertionError, match="no cause found"):
        problem.check(got, operands, auditor.assert_accurate)
