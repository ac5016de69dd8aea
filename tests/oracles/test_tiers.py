"""The fast tiers against mpmath: their radii hold the truth, and they reach the same verdicts."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.engine.judge.values import measure
from auditor.ops.library import OPS
from auditor.targets.results import case_of
from oracles.arithmetic.exact import mp
from oracles.arithmetic.exponential import EXP_ERROR, double_double_exp
from oracles.contract import Contract
from oracles.formats import FORMATS
from oracles.formats.rounding import decode, round_to
from oracles.judging.confirm import confirm
from oracles.judging.expectation import OracleError
from oracles.judging.tiers import assess
from oracles.sums import floating as linear
from oracles.sums import sizes as sum_sizes
from oracles.sums.floating import FloatingSums
from tests import strict
from tests.oracles import legal

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
seeds = st.integers(0, 2**32)


def oracle_of(op, operands, shape, out):
    case, _ = case_of(OPS[op], np.zeros(shape, out), operands)
    (block,) = case.op.blocks(case)
    return block.oracle


def truth_is_inside_every_radius(oracle):
    with np.errstate(all="ignore"):
        fast = oracle.expect(Contract())
    for place in np.ndindex(fast.value.shape[1:]):
        confirm(oracle, np.zeros(fast.value.shape), Contract(), place, fast)  # raises OracleError if not


@seeded
@given(st.data(), st.sampled_from(["float32", "float64"]), st.integers(1, 5))
def test_the_true_product_is_inside_the_radius_for_any_finite_operands(data, dtype, k):
    numbers = st.floats(width=FORMATS[dtype].bits, allow_nan=False, allow_infinity=False)

    def matrix(*shape):
        size = int(np.prod(shape))
        return np.array(data.draw(st.lists(numbers, min_size=size, max_size=size)), dtype).reshape(shape)

    operands = {"a": matrix(2, k), "b": matrix(k, 2), "c": matrix(2, 2)}
    operands |= {"alpha": data.draw(numbers), "beta": data.draw(numbers)}
    truth_is_inside_every_radius(oracle_of("gemm", operands, (2, 2), dtype))


@seeded
@given(st.data(), st.sampled_from(["float32", "float64"]))
def test_the_true_softmax_is_inside_the_radius_for_any_logits(data, dtype):
    width = FORMATS[dtype].bits
    numbers = st.floats(width=width, allow_nan=False) | st.floats(-2200, 2200, width=width)
    x = np.array([data.draw(st.lists(numbers, min_size=1, max_size=5))], dtype)
    truth_is_inside_every_radius(oracle_of("softmax", {"x": x}, x.shape, dtype))


@seeded
@given(st.floats(-2048, 0), st.floats(-0.5, 0.5))
def test_the_double_double_exponential_is_within_its_limit(high, share):
    low = share * np.spacing(high)
    found = double_double_exp(np.array([high]), np.array([low]))
    with mp.workprec(200):
        value = mp.ldexp(mp.mpf(found.high[0]) + found.low[0], int(found.exponent[0]))
        assert abs(value / mp.exp(mp.mpf(high) + low) - 1) <= EXP_ERROR


def tiers_agree(rng, oracle, contract):
    """Put one result on and beside the ends of its interval, where a sloppy tier would differ from mpmath."""
    out = oracle.out.real
    with np.errstate(all="ignore"):
        fast = oracle.expect(contract)
        got = round_to(np.ldexp(fast.value, fast.scale), out)
    place = tuple(int(rng.integers(size)) for size in got.shape[1:])
    part = int(rng.integers(len(got)))
    element = confirm(oracle, got, contract, place, fast)[part]
    with np.errstate(all="ignore"):
        ends = np.array([element.low, element.high])
        beside = [round_to(np.nextafter(ends, way), out, to) for way, to in ((-np.inf, np.floor), (np.inf, np.ceil))]
    for result in [*ends, beside[0][0], beside[1][1], legal.pick(rng, [0.0, np.nan, np.inf, -out.largest])]:
        got[(part, *place)] = result
        comparison = assess(oracle, got, contract, 0)[1]
        passes = confirm(oracle, got, contract, place)[part].passes
        assert not comparison.passes[(part, *place)] if not passes else comparison.ratio[(part, *place)] <= 1
        assert passes or comparison.ratio.max() > 1


def compare_tiers_on_a_gemm(seed):
    rng = np.random.default_rng(seed)
    m, n, k = legal.pick(rng, [(2, 2, 1), (2, 2, 2), (1, 3, 4), (2, 3, 3), (8, 9, 40)])
    operands, out = legal.gemm_problem(rng, m, n, k)
    tiers_agree(rng, oracle_of("gemm", operands, (m, n), out), legal.contract(rng))


def compare_tiers_on_a_softmax(seed):
    rng = np.random.default_rng(seed)
    x, out = legal.softmax_problem(rng, *legal.pick(rng, [(2, 1), (2, 3), (1, 6), (40, 7)]))
    tiers_agree(rng, oracle_of("softmax", {"x": x}, x.shape, out), legal.contract(rng))


@pytest.mark.parametrize(("compare", "cases"), [(compare_tiers_on_a_gemm, 50), (compare_tiers_on_a_softmax, 30)])
def test_the_fast_tiers_pass_and_fail_what_mpmath_does(compare, cases):
    for seed in range(cases):
        compare(seed)


def test_exactness_does_not_depend_on_the_size_of_the_block():
    # Each row and column has a fine entry, but it only ever meets a zero, so the sums are exact.
    a, b = np.ones((64, 64), np.float32), np.ones((64, 64), np.float32)
    a[:, 1], b[1], a[:, 2], b[2] = 0.1, 0, 0, 0.1
    got = a @ b
    assert strict.check("gemm", got, a=a, b=b)
    got[40, 50] = np.nextafter(got[40, 50], np.inf)
    assert not strict.check("gemm", got, a=a, b=b)


@pytest.mark.parametrize("shape", [(3, 700, 5, 3), (1, 2, 3, 40_000), (2, 150, 600, 1100), (5000, 2, 3, 4)])
def test_every_element_of_a_product_in_blocks_is_judged_at_its_own_place(shape):
    batch, m, k, n = shape
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(-3, 4, (batch, *each)).astype(np.float32) for each in ((m, k), (k, n), (m, n)))
    scale_a, scale_b = 2.0 ** rng.integers(0, 3, m), 2.0 ** rng.integers(0, 3, n)
    got = (a @ b * scale_a[:, None] * scale_b + 2 * c).astype(np.float32)
    case, got = case_of(OPS["gemm"], got, {"a": a, "b": b, "c": c, "beta": 2, "scale_a": scale_a, "scale_b": scale_b})
    wrong = (batch - 1, m - 2, n - 1)
    got["c"][wrong] += 1
    measured = measure(case, got, Contract(), 0)
    assert measured.worst == ("c", wrong)
    assert measured.tally.elements == measured.tally.counts[:, 0].sum() + 1 == got["c"].size


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_every_element_of_a_sparse_product_is_judged_at_its_own_place(dtype):
    rng = np.random.default_rng(0)
    a, c = (rng.normal(size=shape).astype(dtype) for shape in ((150, 60), (150, 90)))
    b = scipy.sparse.csc_array(
        (rng.normal(size=(60, 90)) * (rng.random((60, 90)) < np.linspace(0, 1, 90))).astype(dtype)
    )
    operands = {"a": a, "values": b.data, "col_ptr": b.indptr, "row_ind": b.indices, "c": c, "beta": 1}
    case, got = case_of(OPS["gemmi"], a @ b + c, operands)
    assert measure(case, got, Contract(), 0).kind is None
    got["c"][77, 31] += 0.01
    measured = measure(case, got, Contract(), 0)
    assert (measured.worst[1], measured.confirm().passes, measured.tally.elements % c.size) == ((77, 31), False, 0)


@pytest.mark.parametrize("lie", [lambda x: x * 1.001, lambda x: x * np.nan, lambda x: x * 0])
def test_a_blas_that_lies_about_the_value_is_the_oracles_error(monkeypatch, lie):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 8, 8)).astype(np.float32)
    monkeypatch.setattr(linear, "product", lambda x, y: lie(x @ y))
    with pytest.raises(OracleError):
        strict.check("gemm", a @ b, a=a, b=b)


def test_a_blas_that_lies_about_the_sizes_is_the_oracles_error(monkeypatch):
    a, b = np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32)
    honest = sum_sizes.product
    monkeypatch.setattr(sum_sizes, "product", lambda x, y: honest(x, y) * (1 if x.shape[-2] == 1 else 1e-3))
    with pytest.raises(OracleError):
        strict.check("gemm", a @ b, a=a, b=b)


def test_decoding_a_signalling_nan_is_silent():
    assert np.isnan(decode(np.array([0x7F80_0001], np.uint32).view(np.float32))).all()


@pytest.mark.parametrize("step", [0.3, 1.0])
def test_a_banded_float64_product_is_decided_without_going_term_by_term(step, monkeypatch):
    a = np.exp(-np.square(step * (np.arange(90)[:, None] - np.arange(90))))
    refined, real = [], FloatingSums.refine
    monkeypatch.setattr(FloatingSums, "refine", lambda *x: refined.append(len(x[2][0])) or real(*x))
    case, got = case_of(OPS["gemm"], a @ a, {"a": a, "b": a})
    measured = measure(case, got, Contract())
    assert not measured.kind and sum(refined) < a.size / 50 and measured.confirm().passes
    got["c"][3, 30] *= 1 + 2.0**-44
    assert measure(case, got, Contract()).worst == ("c", (3, 30))


def test_an_exact_zero_between_huge_entries_that_never_meet():
    a, b = np.array([[1e300, 0.0]]), np.array([[0.0], [1e300]])
    assert strict.check("gemm", np.zeros((1, 1)), a=a, b=b).constrained == 1
    assert not strict.check("gemm", np.full((1, 1), 5e-324), a=a, b=b)
