from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, seed, settings

import auditor
from auditor.targets.declare import declaration_of
from oracles.formats import FORMATS
from oracles.formats.rounding import decode
from strategies.fills import FILLS
from strategies.layouts import COLUMN_MAJOR, Layout
from strategies.space import Planted, Recipe
from strategies.sparsity import PATTERNS, pattern_of

STORED = [name for name, fmt in FORMATS.items() if fmt.stored]
DIMS = {"m": 5, "n": 6, "k": 8}


def built(recipe, dtype="float32"):
    out = "float32" if dtype == "float8_e8m0fnu" else None
    target = declaration_of(auditor.target("gemm", dtypes=[dtype], out_dtype=out)(lambda a, b, c, beta: None)).target
    return target.op.build(recipe, target.space(target.dtypes[dtype], auditor.Contract()))


def values(fill, dtype="float32", **more):
    return [decode(operand)[0] for operand in built(Recipe(DIMS, fill, **more), dtype).operands.values()]


@pytest.mark.parametrize("dtype", STORED)
@pytest.mark.filterwarnings("error")
def test_every_fill_works_in_every_format_and_ignores_the_layout(dtype):
    padded = {"a": Layout(order=COLUMN_MAJOR, pad=7), "b": Layout(step=3), "c": Layout(pad=1, offset=2)}
    for fill in FILLS:
        recipe = Recipe(DIMS, fill, seed=3)
        packed, other = built(recipe, dtype), built(replace(recipe, layouts=padded), dtype)
        assert packed.operands["a"].dtype.name == dtype
        assert all(packed.operands[name].tobytes() == other.operands[name].tobytes() for name in "abc"), fill


def test_the_clients_fills_hold_their_documented_values():
    a, b, c = values("special", "float16")
    assert (a == 65280).all() and (b == 1020 * 2.0**-24).all() and set(c.flat) <= set(range(1, 11))
    a, b, _ = values("fp16_accumulator_probe", "float16")
    assert (a == 65504).all() and (b[::2] == 2).all() and (b[1::2] == -2).all()
    a, b, _ = values("trig_float", "float64")
    assert (a[3, 2], b[3, 2]) == (np.cos(3 + 2 * 5), np.sin(3 + 2 * 8))
    a, b, _ = values("alternating_sign")
    assert (a > 0).all() and b[0, 0] < 0 < b[0, 1] and b[1, 1] < 0
    a, b, _ = values("denorm2", "float16")
    assert (a == np.eye(5, 8)).all() and b[:5, 0].tolist() == [2028, 2034, 2036, 2038, 2028]
    assert set(values("rand_int", "bfloat16")[0].flat) == {-2, -1, 0, 1, 2}
    assert set(values("inf")[0].flat) == {np.inf, -np.inf}
    assert (~np.isfinite(values("norm_dist_one_special")[0])).sum() == 1
    assert (values("hpl", positive=True)[0] >= 0).all()


def test_nans_get_many_payloads_and_some_are_signalling():
    bits = built(Recipe(DIMS, "nan")).operands["a"].view(np.uint32)
    assert np.isnan(bits.view(np.float32)).all()
    assert len(np.unique(bits)) > 10
    assert (bits & 1 << 22 == 0).any()


@pytest.mark.parametrize(
    ("dtype", "special", "held"),
    [
        ("float8_e4m3fn", "inf", 448),
        ("float8_e5m2", "-inf", -np.inf),
        ("float4_e2m1fn", "nan", 6),
        ("float8_e8m0fnu", "zero", 2.0**-127),
        ("float16", "half-max", 65280),
        ("int8", "lowest", -128),
    ],
)
def test_a_format_gets_the_nearest_special_that_it_holds(dtype, special, held):
    assert values("ones", dtype, planted=(Planted("a", special, "last"),))[0][-1, -1] == held


def test_each_sparse_pattern_is_what_its_name_says():
    k, n = 40, 30
    drawn = {name: pattern_of(name, k, n, np.random.default_rng(1)) for name in PATTERNS}
    counts = {name: np.diff(pattern.pointers(n)) for name, pattern in drawn.items()}
    steps = {name: np.diff(pattern.columns * k + pattern.rows) for name, pattern in drawn.items()}
    assert all(0 <= pattern.rows.min(initial=0) <= pattern.rows.max(initial=0) < k for pattern in drawn.values())
    assert not counts["nothing_stored"].any()
    assert counts["empty_columns"].min() == 0 < counts["empty_columns"].max()
    assert (counts["one_dense_column"] == k).sum() == 1
    assert (steps["unsorted_rows"] < 0).any() and (steps["duplicates"] == 0).any() and (steps["random"] > 0).all()
    assert np.abs(drawn["banded"].rows - drawn["banded"].columns * k / n).max() <= 4
    assert counts["power_law"].max() > 5 * np.median(counts["power_law"])


@seed(0)
@settings(max_examples=40, deadline=None, database=None)
@given(auditor.strategies.operands("gemm", "float16", fills=["signed_int"], limits={"k": (0, 300)}))
def test_the_public_strategy_feeds_a_users_own_test(operands):
    a, b = operands["a"], operands["b"]
    assert a.dtype == np.float16
    assert auditor.check("gemm", (a.astype(np.float32) @ b.astype(np.float32)).astype(np.float16), **operands)
