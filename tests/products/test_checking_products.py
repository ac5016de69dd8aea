"""`check` on one result of a fused or quantised product, against values worked out in float64."""

import ml_dtypes
import numpy as np
import pytest

from auditor.engine.causes.accumulators import _float8_tensor_core
from auditor.errors import UsageError
from tests import strict
from tests.products.quantised import ACTIVATIONS, E2M1, nibbles, spread

M, N, K = 6, 200, 300
RNG = np.random.default_rng(0)
A, B = (RNG.standard_normal(shape).astype(np.float32) for shape in ((M, K), (K, N)))


def only_right(true, dtype=np.float32, **operands):
    """The true result passes, and fails once one element is off by 2%."""
    got = true.astype(dtype)
    strict.assert_accurate("gemm", got, **operands)
    got.flat[np.abs(true).argmax()] *= 1.02
    return not strict.check("gemm", got, **operands)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("shape", [(N,), (1, N), (M, 1), (M, N), (1,)])
def test_a_bias_broadcasts_and_comes_before_the_activation(activation, shape):
    bias, c = (RNG.standard_normal(each).astype(np.float32) for each in (shape, (M, N)))
    true = ACTIVATIONS[activation](0.5 * A.astype(float) @ B - 2 * c + bias)
    assert only_right(true, a=A, b=B, bias=bias, activation=activation, alpha=0.5, beta=-2, c=c)


@pytest.mark.parametrize("a", [A[0], np.stack([A, -A])])
def test_a_row_or_a_batch_may_share_its_weights(a):
    assert only_right(a.astype(float) @ B + B[0], a=a, b=B, bias=B[0])


@pytest.mark.parametrize(("of_a", "of_b"), [((1, 128), (128, 128)), ((1, 32), (64, 1)), ((4, 75), (512, 1))])
def test_the_blocks_of_scales_are_read_from_their_shapes(of_a, of_b):
    a, b = (x.astype(ml_dtypes.float8_e4m3fn) for x in (A, B))
    scale_a, scale_b = (
        RNG.uniform(0.5, 2, -(-np.array(x.shape) // tile)).astype(np.float32) for x, tile in ((a, of_a), (b, of_b))
    )
    true = (a.astype(float) * spread(scale_a, of_a, a.shape)) @ (b.astype(float) * spread(scale_b, of_b, b.shape))
    assert only_right(true, a=a, b=b, scale_a=scale_a, scale_b=scale_b)


def test_blocks_that_the_shapes_do_not_tell_are_named():
    scale_b = RNG.uniform(0.5, 2, (3, N)).astype(np.float32)
    true = A.astype(float) @ (B * spread(scale_b, (100, 1), B.shape).astype(float))
    assert not strict.check("gemm", true.astype(np.float32), a=A, b=B, scale_b=scale_b)
    assert only_right(true, a=A, b=B, scale_b=scale_b, scales={"b": "1x100"})


def test_each_matrix_of_a_batch_may_have_scales_of_its_own():
    a, scale_a = np.stack([A, -A]), RNG.uniform(0.5, 2, (2, M, 1)).astype(np.float32)
    assert only_right(a.astype(float) @ B * scale_a, a=a, b=B, scale_a=scale_a)


@pytest.mark.parametrize(
    ("fmt", "values"), [("fp4", E2M1), ("uint4", np.arange(16)), ("int4", (np.arange(16) ^ 8) - 8)]
)
def test_the_first_of_two_packed_values_is_the_low_half(fmt, values):
    a, b = A.astype(np.float16), RNG.integers(0, 256, (K // 2, N), np.uint8)
    true = a.astype(float) @ values[nibbles(b.T).T] * 0.1
    assert only_right(true, np.float16, a=a, b=b, scale_b=0.1, formats={"b": fmt})


def test_integers_with_zero_points_must_be_exact():
    a, b = np.array([[192, 192]], np.uint8), np.array([[96], [96]], np.int8)
    verdicts = [strict.check("gemm", np.array([[x]], np.int32), a=a, b=b, zero_a=128) for x in (12288, 12289, 8191)]
    assert list(map(bool, verdicts)) == [True, False, False]


def test_a_rounding_before_the_bias_needs_a_contract():
    a, b = A.astype(np.float16), B.astype(np.float16)
    got = (a.astype(np.float32) @ b).astype(np.float16) + b[0]
    assert strict.check("gemm", got, a=a, b=b, bias=b[0]).severity == "minor"
    assert strict.check("gemm", got, a=a, b=b, bias=b[0], contract="pytorch")


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        ({"bias": A[0]}, r"bias has shape \(300,\)"),
        ({"activation": "GELU"}, "activation must be one of"),
        ({"zero_a": 3}, "zero_a goes with integers"),
        ({"scale_a": np.ones((7, 2))}, "does not cut a of shape"),
        ({"formats": {"b": "int4"}}, "two 4-bit values a byte"),
        ({"formats": "int4"}, "formats names the operands"),
    ],
)
def test_a_mistaken_call_names_its_cause(operands, message):
    with pytest.raises(UsageError, match=message):
        strict.check("gemm", A @ B, a=A, b=B, **operands)


def test_a_float8_tensor_core_is_named_under_block_scales():
    a, b = (RNG.standard_normal(shape).astype(ml_dtypes.float8_e4m3fn) for shape in ((128, 512), (512, 256)))
    scale_a, scale_b = RNG.uniform(0.5, 2, (128, 4)).astype(np.float32), np.full((4, 2), 0.75, np.float32)
    pairs = [x.reshape(-1, 128) for x in np.broadcast_arrays(a[:, None], b.T)]
    sums = _float8_tensor_core(*pairs).reshape(128, 256, 4)
    got, operands = (
        (0.75 * sums * scale_a[:, None]).sum(-1).astype(np.float32),
        {"scale_a": scale_a, "scale_b": scale_b},
    )
    with pytest.raises(AssertionError, match="the kernel accumulates with 14 bits"):
        strict.assert_accurate("gemm", got, a=a, b=b, **operands)
    strict.assert_accurate("gemm", got, a=a, b=b, contract="pytorch", **operands)
