"""Each primitive alone, and random compositions of them, against mpmath and against the worst legal kernels."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from auditor.ops.tracing.builder import BOOL
from auditor.ops.tracing.operations import elementwise, indexing, products, reductions
from oracles.formats import STORAGE
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.primitives.functions import FUNCTIONS
from tests.programs.cases import CASES, CONTRACTS, SEED, SHAPE, blurred, composition
from tests.programs.judging import (
    F16,
    F32,
    F64,
    FLOATS,
    assert_sound,
    enclosure,
    enclosures,
    extreme,
    finite_extreme,
    held,
    ordinary,
    written,
)


def test_every_primitive_has_a_case_that_uses_it():
    assert CASES.keys() == PRIMITIVES.keys() - {"rounded", "rounded again", "estimate"}  # which no trace has
    for name, case in CASES.items():
        program, _ = written(case, held(np.ones(SHAPE)), held(np.ones(SHAPE)))
        assert name in {step.primitive for step in program.steps}


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_primitive_encloses_the_truth_and_every_legal_kernel(name, fmt):
    rng = np.random.default_rng([SEED, fmt.precision, *name.encode()])
    for fill, pushes in (
        (ordinary, ("up", "down")),
        (extreme, ("random", "nearest")),
        (finite_extreme, ("up", "down")),
    ):
        x, y = fill(rng, SHAPE, fmt), fill(rng, SHAPE, fmt)
        assert_sound(CASES[name], x, y, pushes=pushes)
        if fill is not finite_extreme:
            assert_sound(blurred(CASES[name]), x, y, held(16 * ordinary(rng, SHAPE, fmt), fmt), pushes=pushes[:1])


@pytest.mark.parametrize("fmt", [F64, F16], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_a_signalling_nan_is_enclosed_as_a_quiet_one_is(name, fmt):
    quiet = held([[np.nan, 1, -2], [3, np.nan, 0], [0.5, 2, np.nan]], fmt)
    signalling = np.where(np.isnan(quiet), held(np.inf, fmt), quiet)
    signalling.view(f"u{quiet.itemsize}")[np.isnan(quiet)] += 1
    for x, y in zip(*(enclosures(CASES[name], z, z[::-1]) for z in (quiet, signalling)), strict=True):
        np.testing.assert_array_equal([x.low, x.high], [y.low, y.high])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_the_one_that_its_name_says(name):
    others = {"rsqrt": lambda x: x**-0.5, "sigmoid": special.expit}
    function = others.get(name) or getattr(math, name, None) or getattr(special, name)
    x = 1.75 if name == "acosh" else 0.75
    for fmt in (F32, F64):
        result = enclosure(lambda x: x.apply(name), held(x, fmt))
        assert result.value == pytest.approx(function(x), rel=1e-14)
        assert result.high - result.low < 100 * fmt.unit * abs(result.value)


@pytest.mark.parametrize("shape", [(), (0,), (0, 2), (2, 0)], ids=str)
@pytest.mark.parametrize("fmt", [F64, F16], ids=str)
def test_tensors_of_rank_zero_and_empty_ones(shape, fmt):
    needs_axes = {"constant", "arange", "matmul", "view", "overwrite", "concatenate", "gather"}
    needs_elements = {"max", "argmax", "scatter", "scatter_add", "scatter_add_in_place", "scatter_max"}
    rng = np.random.default_rng(SEED)
    for name in sorted(CASES.keys() - needs_axes - needs_elements):
        assert_sound(CASES[name], extreme(rng, shape, fmt), ordinary(rng, shape, fmt), pushes=["random"])
    for operation in (reductions.softmax, reductions.logsumexp, reductions.variance, reductions.product):
        assert_sound(lambda x: operation(x, -1), ordinary(rng, shape, fmt), pushes=["random"])  # noqa: B023


@pytest.mark.parametrize("rows, inner, columns", [(0, 2, 2), (2, 0, 2), (2, 2, 0)])
def test_empty_products_and_indices(rows, inner, columns):
    a, b = held(np.full((rows, inner), np.inf)), held(np.ones((inner, columns)))
    assert_sound(products.matmul, a, b)
    index = np.zeros(columns, np.int64)
    assert_sound(lambda x, index: indexing.gather(x, [index]), a, index, pushes=[])
    for combine in ("scatter", "scatter_add", "scatter_max"):
        assert_sound(lambda x, index: indexing.scatter(x, [index], x.like(1), combine, drop=True), a, index)  # noqa: B023


@pytest.mark.parametrize("name", ["int8", "uint8", "int32"])
def test_integers_wrap_in_mpmath_as_in_their_enclosures(name):
    fmt = STORAGE[name]
    x = np.array([[fmt.lowest, 0, 1], [fmt.largest, 7, 100], [3, 3, 0]]).astype(fmt.dtype)

    def reference(x, y):
        sums = [reductions.total(x, 0), reductions.product(x, 0), products.matmul(x, y), reductions.least(x, 0)]
        return [elementwise.minimum(x, y), x - y, x * y, -x, abs(x), ~x, x.to(BOOL), reductions.sort(x, 0, True), *sums]

    assert_sound(reference, x, x.T[::-1], confirmed=9)


@pytest.mark.parametrize("seed", range(160))
def test_a_random_composition_encloses_the_truth_and_every_legal_kernel(seed):
    rng, fmt = np.random.default_rng([SEED, seed]), FLOATS[seed % 4]
    fill = (ordinary, finite_extreme, extreme)[seed % 3]
    arrays, contract = [fill(rng, SHAPE, fmt) for _ in range(3)], CONTRACTS[rng.integers(len(CONTRACTS))]
    assert_sound(composition(rng, fmt), *arrays, contract=contract, pushes=("up", "down", "random"), confirmed=1)


def test_the_manual_names_every_primitive():
    page = (Path(__file__).parents[2] / "docs" / "programs.md").read_text()
    assert [name for name in PRIMITIVES if f"`{name}`" not in page] == []


def test_mpmath_does_not_try_the_sine_of_a_number_past_every_range():
    assert_sound(lambda x: x.apply("exp").apply("sin"), held(1e6))
