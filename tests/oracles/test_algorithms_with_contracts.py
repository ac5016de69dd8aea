"""Correct algorithms that "ieee" does not cover: each passes under its own contract, and its faulty twin does not."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import auditor
from auditor import Contract
from tests import strict
from zoo.dense import orders
from zoo.parts import blocks, keep_bits

f16, f32 = np.float16, np.float32


def operands(length, seed=0, scale=1.0):
    rng = np.random.default_rng([seed, length])
    return f32(rng.standard_normal((6, length)) * scale), f32(rng.standard_normal((length, 7)))


def both_ways(got, a, b, contract):
    """As a built-in op, and as a reference."""
    own = strict.check(lambda a, b: a @ b, got, a, b, contract=contract)
    return [bool(strict.check("gemm", got, a=a, b=b, contract=contract)), bool(own)]


def in_pieces(a, b, bits, count, most, rounding=np.rint):
    """The products of pieces whose numbers add up to at most `most`, on a tensor core that flushes."""

    def pieces(x):
        rest = x.astype(float)
        for _ in range(count):
            yield (piece := keep_bits(rest, bits, rounding) * (np.abs(rest) >= 2.0**-126))
            rest = rest - piece

    pairs = itertools.product(enumerate(pieces(a)), enumerate(pieces(b)))
    terms = np.concatenate([x[:, None] * y.T for (i, x), (j, y) in pairs if i + j <= most], axis=-1)
    return orders.CHOPPING["A100 tensor core"](terms)


SPLITS = {
    "3xTF32": (22, (11, 2, 1)),
    "3xTF32, chopped": (20, (11, 2, 1, np.trunc)),
    "bf16x3": (16, (8, 2, 1)),
    "bf16x6": (24, (8, 3, 2)),
    "bf16x9": (24, (8, 3, 4)),
}


@pytest.mark.parametrize("name", SPLITS)
def test_inputs_in_pieces(name):
    bits, scheme = SPLITS[name]
    for length, scale in ((1, 1), (3, 1), (200, 1), (2, 2.0**-118)):
        a, b = operands(length, scale=scale)
        b = b / f32(scale) / 1024
        assert both_ways(in_pieces(a, b, *scheme), a, b, Contract(input_bits=bits)) == [True, True]
    a, b = operands(3)
    assert both_ways(in_pieces(a, b, scheme[0], 1, 0), a, b, Contract(input_bits=bits)) == [False, False]


def test_pieces_leave_small_integers_exact():
    assert not strict.check("gemm", f32([[6.000001]]), a=f32([[2]]), b=f32([[3]]), contract="input_bits=16")
    x = f32([[1 + 2.0**-9]])
    assert strict.check("gemm", in_pieces(x, x, 8, 2, 1), a=x, b=x, contract="input_bits=16")


@pytest.mark.parametrize(("a", "alpha", "root"), [(1 + 2.0**-10, 1.5, False), (1, 2, True)])
def test_narrowing_after_scaling(a, alpha, root):
    a, b, scaled = f32([[a]]), f32([[1]]), Contract(inputs="tf32", scaled_inputs=True)
    factors = [f32(alpha**0.5)] * 2 if root else [f32(alpha), 1]
    got = f32(keep_bits(a * factors[0], 11) @ keep_bits(b * factors[1], 11))
    assert not strict.check("gemm", got, a=a, b=b, alpha=alpha, contract="tf32")
    assert strict.check("gemm", got, a=a, b=b, alpha=alpha, contract=scaled)
    assert not strict.check("gemm", got * f32(1.01), a=a, b=b, alpha=alpha, contract=scaled)
    a, b = operands(300)
    got = f32(keep_bits(a * factors[0], 11, np.trunc) @ keep_bits(b * factors[1], 11, np.trunc))
    assert strict.check("gemm", got, a=a, b=b, alpha=alpha, contract=scaled)


def test_promotion_constrains_a_long_float8_product():
    a, b = (x.astype(float8_e4m3fn) for x in operands(4096))
    terms = a.astype(float)[:, None] * b.astype(float).T
    got, promoted = orders.serial(orders.FLOAT8_TENSOR_CORE(blocks(terms, 128))), "accumulate_bits=14,promote_every=128"
    assert strict.check("gemm", got, a=a, b=b, contract="hopper-fp8").constrained < 0.1
    for contract in (promoted, "cublas", "pytorch"):
        assert strict.assert_accurate("gemm", got, a=a, b=b, contract=contract).constrained > 0.99
        assert not strict.check("gemm", got * f32(1.1), a=a, b=b, contract=contract)
    with pytest.raises(auditor.UsageError, match="promote_every goes with accumulate_bits"):
        strict.check("gemm", got, a=a, b=b, contract="promote_every=128")


def test_fixed_slices_need_a_normwise_bound():
    a, b, normwise = np.array([[1, 2.0**-70]]), np.array([[0.0], [1.0]]), Contract(normwise_bits=52)
    assert both_ways(np.zeros((1, 1)), a, b, "ieee") == [False, False]
    assert both_ways(np.zeros((1, 1)), a, b, normwise) == [True, True]
    assert both_ways(np.full((1, 1), 2.0**-48), a, b, normwise) == [False, False]
    a, b = operands(100)
    sliced = [np.trunc(x * 2.0**14) / 2.0**14 for x in (a, b)]
    assert both_ways(f32(sliced[0].astype(float) @ sliced[1]), a, b, Contract(normwise_bits=13)) == [True, True]


def test_an_exponential_that_flushes_may_clamp_its_argument():
    x = f32([[-np.inf, 0]])
    got = np.exp(np.maximum(x, -88))

    def reference(x):
        return np.exp(x) / np.exp(x).sum()

    for contract, legal in (("ieee", False), ("fast-math", True)):
        assert strict.check("softmax", got, x=x, contract=contract).ok == legal
        assert strict.check(reference, got, x, contract=contract).ok == legal


@pytest.mark.parametrize(
    ("row", "legal"),
    [([0, 0], True), ([np.nan] * 2, True), ([0.5, 0.5], True), ([12345, 0], False), ([0, 0.5], False), ([1, 1], False)],
)
def test_a_fully_masked_row_is_all_zeros_or_all_nan_or_uniform(row, legal):
    assert strict.check("softmax", f32([[0.5, 0.5], row]), x=f32([[1, 1], [-np.inf] * 2])).ok == legal


def softmax_in(dtype, x):
    weights = np.exp(f32(x - x.max(axis=1, keepdims=True))).astype(dtype)
    return weights / f32(weights).sum(axis=1, keepdims=True).astype(dtype)


def habits():
    (a, b), x = operands(64), (4 * operands(64)[0]).astype(bfloat16)
    half = f16(a), f16(b)
    in_two = sum(f32(f16(f32(half[0][:, part]) @ f32(half[1][part]))) for part in (slice(32), slice(32, 64)))
    tf32 = f32(keep_bits(a, 11, np.trunc) @ keep_bits(b, 11, np.trunc))
    nan = {"a": f32([[np.nan]]), "b": f32([[1]]), "alpha": 0}
    tiny = {"a": f16([[512]]), "alpha": 2.0**-26}
    return {
        "tf32": ("gemm", tf32, {"a": a, "b": b}, {"jax", "triton"}),
        "split-K": ("gemm", f16(in_two), {"a": half[0], "b": half[1]}, {"pytorch", "cublas", "jax"}),
        "0·NaN": ("gemm", f32([[np.nan]]), nan, {"pytorch", "cublas"}),
        "narrow alpha in gemv": ("gemv", f16([0]), {**tiny, "x": f16([1024])}, {"pytorch"}),
        "narrow alpha in gemm": ("gemm", f16([[0]]), {**tiny, "b": f16([[1024]])}, set()),
        "softmax in bfloat16": ("softmax", softmax_in(bfloat16, x), {"x": x}, {"jax"}),
        "softmax of tf32": ("softmax", softmax_in(f32, f32(keep_bits(a, 11))), {"x": a}, set()),
    }


@pytest.mark.parametrize("name", habits())
def test_a_library_s_preset_allows_its_own_habits_and_no_other_s(name):
    op, got, given, libraries = habits()[name]
    presets = ("ieee", "pytorch", "triton", "jax", "cublas")
    assert {preset for preset in presets if strict.check(op, got, contract=preset, **given)} == libraries


def test_a_preset_loosens_only_the_products_of_a_reference():
    _, got, given, _ = habits()["split-K"]
    a, b = given.values()

    def product(a, b):
        return (a.astype(f32) @ b.astype(f32)).astype(f16)

    def squares(a):
        return np.square(a.astype(f32)).cumsum(axis=1).astype(f16)

    assert strict.check(product, got, a, b, contract="pytorch") and not strict.check(product, got, a, b)
    assert not strict.check(squares, f32(np.square(a)).cumsum(axis=1).astype(f16), a, contract="pytorch")


def test_a_piece_that_is_rounded_up_may_overflow():
    x = f32([[2.0**64 * (1 - 2.0**-13)]])
    assert both_ways(f32([[np.inf]]), x, x, Contract(input_bits=16)) == [True, True]
    assert both_ways(f32([[np.inf]]), x / 2, x, Contract(input_bits=16)) == [False, False]


def test_scaled_inputs_may_underflow_in_the_narrow_format():
    a, b = operands(64)
    got, contract = f32(f16(a * f32(1e-6))) @ f32(f16(b)), Contract(inputs="float16", scaled_inputs=True)
    assert strict.check("gemm", got, a=a, b=b, alpha=1e-6, contract=contract)


def test_a_preset_covers_a_reference_that_gives_integers_and_leaves_integer_products_exact():
    def quantised(a, b):
        return np.clip(np.rint(a @ b * 8), -127, 127).astype(np.int8)

    def dequantised(a, b):
        return a.astype(f32) @ b.astype(f32) * f32(0.01)

    a, b = f32([[1.0629]]), f32([[1]])
    assert strict.check(quantised, np.int8([[8]]), a, b, contract="triton")
    assert not strict.check(quantised, np.int8([[8]]), a, b, contract="pytorch")
    a, b = (np.int8(30 * x) for x in operands(256))
    assert not strict.check(dequantised, f32(f16(dequantised(a, b))), a, b, contract="pytorch")
