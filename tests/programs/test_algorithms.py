"""The algorithms that real kernels use, which are not the reference's, stay inside its enclosure."""

from functools import reduce

import numpy as np
import pytest

from auditor.ops.tracing.gradients import gradients
from auditor.ops.tracing.operations import products, reductions
from auditor.ops.tracing.operations.attention import attention
from tests.programs.judging import BF16, F16, F32, F64, FLOATS, assert_inside, enclosure, enclosures, held, ordinary
from tests.programs.kernel import PUSHES, WIDE, Kernel, snap

every_kernel = pytest.mark.parametrize("push", PUSHES)
LOG2E = 1 / np.log(WIDE(2))


def rows(fmt, length, scales=(1,)):
    """Noise, a rising and a falling ramp, one spike, and zeros after one number, each at several offsets."""
    rng, ramp, first = np.random.default_rng(length), np.linspace(0, 1, length), np.arange(length) == 0
    shapes = [*rng.normal(size=(4, length)), ramp, -ramp, 0 * ramp, 9.1 * first, 9.1 * first[::-1], ramp > 0.5]
    offsets = (0, 0.3, -100.7, 3000.1)
    return held([(shape + offset) * scale for shape in shapes for offset in offsets for scale in scales], fmt)


def merged(k, left, right):
    """The count, mean and sum of squared deviations of two parts (Chan, Golub and LeVeque)."""
    (m, mean_left, squares_left), (n, mean_right, squares_right) = left, right
    delta = k.add(mean_right, -mean_left)
    mean = k.add(mean_left, k.divide(delta, WIDE(m + 1)) if n == 1 else k.multiply(delta, k.round(WIDE(n) / (m + n))))
    if n == 1:  # Welford's update
        return m + 1, mean, k.add(squares_left, k.multiply(delta, k.add(mean_right, -mean)))
    between = k.multiply(k.multiply(delta, delta), k.round(WIDE(m * n) / (m + n)))
    return m + n, mean, k.add(k.add(squares_left, squares_right), between)


@every_kernel
@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
@pytest.mark.parametrize("length, chunk", [(2, 2), (3, 3), (4, 2), (7, 3), (40, 40), (40, 2), (40, 20)])
def test_running_and_merged_means_and_variances(length, chunk, fmt, push):
    x, k = rows(fmt, length, (1, fmt.least_normal**0.5 / 64, fmt.least * 8)), Kernel(fmt, push)
    mean, variance = enclosures(lambda x: [reductions.mean(x, -1), reductions.variance(x, -1)], x)
    singles = [(1, column, 0 * column) for column in x.astype(WIDE).T]
    chunks = [reduce(lambda *pair: merged(k, *pair), singles[at : at + chunk]) for at in range(0, length, chunk)]
    _, running, squares = reduce(lambda *pair: merged(k, *pair), chunks)
    assert_inside(mean, running)
    assert_inside(variance, k.divide(squares, WIDE(length)))


def online(k, x):
    """The running maximum of each row, and its sum of exponentials, which is rescaled whenever that rises."""
    top, weights = x[:, 0], np.ones(len(x), WIDE)
    for column in x.T[1:]:
        top, before = np.maximum(top, column), top
        rescaled = k.multiply(weights, np.where(top > before, k.function("exp", k.add(before, -top)), 1))
        weights = k.add(rescaled, k.function("exp", k.add(column, -top)))
    return top[:, None], weights[:, None]


@every_kernel
@pytest.mark.parametrize("fmt", [F32, F64], ids=str)
@pytest.mark.parametrize("length", [1, 2, 3, 33])
def test_online_softmax_and_logsumexp(length, fmt, push):
    x, k = rows(fmt, length, (1, 1e-3, 30)), Kernel(fmt, push)
    operations = reductions.softmax, reductions.log_softmax, reductions.logsumexp
    softmax, log_softmax, logsumexp = enclosures(lambda x: [operation(x, -1) for operation in operations], x)
    x = x.astype(WIDE)
    top, weights = online(k, x)
    total = k.add(top, k.function("log", weights))
    assert_inside(logsumexp, total[:, 0])
    assert_inside(log_softmax, k.add(x, -total))
    assert_inside(softmax, k.divide(k.function("exp", k.add(x, -top)), weights))
    assert_inside(softmax, k.function("exp", k.add(x, -total)))
    factor = snap(LOG2E, fmt)
    powers = k.off(np.exp2(k.add(k.multiply(x, factor), -k.multiply(top, factor))), 8)
    assert_inside(softmax, k.divide(powers, k.total(powers)[:, None]))

    def logaddexp(a, b):
        return k.add(np.maximum(a, b), k.function("log1p", k.function("exp", -np.abs(k.add(a, -b)))))

    assert_inside(logsumexp, reduce(logaddexp, x.T))


def flash(k, fmt, q, keys, v, bias, grad, scale, scales_first):
    """Attention by blocks of two keys, and its gradient from the stored output and each row's logsumexp."""
    scores = k.add(k.multiply(k.matmul(q, keys.T), scale), bias)
    top, weights, result = scores[:, :1], 0, 0
    for at in range(0, len(keys), 2):
        top, before = np.maximum(top, scores[:, at : at + 2].max(-1, keepdims=True)), top
        shrink = k.function("exp", k.add(before, -top))
        block = k.function("exp", k.add(scores[:, at : at + 2], -top))
        weights = k.add(k.multiply(weights, shrink), k.total(snap(block, fmt) if scales_first else block)[:, None])
        result = k.add(k.multiply(result, shrink), k.matmul(snap(block, fmt), v[at : at + 2]))
    result = snap(k.divide(result, weights), fmt)
    top, weights = online(k, scores)
    p = k.function("exp", k.add(scores, -k.add(top, k.function("log", weights))))
    difference = k.add(k.matmul(grad, v.T), -k.total(k.multiply(grad, result))[:, None])
    ds = k.multiply(snap(p, fmt) if scales_first else p, difference)
    ds, later = (snap(k.multiply(ds, scale), fmt), 1) if scales_first else (snap(ds, fmt), scale)
    dq, dk = k.multiply(k.matmul(ds, keys), later), k.multiply(k.matmul(ds.T, q), later)
    return result, dq, dk, k.matmul(snap(p, fmt).T, grad)


@every_kernel
@pytest.mark.parametrize("fmt", FLOATS, ids=str)
@pytest.mark.parametrize("length, width, spread", [(1, 1, 1), (2, 1, 3), (5, 3, 1), (5, 3, 4), (9, 2, 0.01)])
def test_flash_attention_and_its_gradient(length, width, spread, fmt, push):
    rng = np.random.default_rng([length, len(push)])
    q, keys, v, grad = (held(ordinary(rng, (length, width), F64) * each, fmt) for each in (spread, spread, 30, 30))
    bias = held(np.where(np.tri(length), 0, -np.inf), fmt)

    def reference(q, keys, v, bias, grad):
        result = attention(q, keys, v, bias, 0.3)
        return [result, *gradients([(result, grad)], {"q": q, "k": keys, "v": v}).values()]

    found = enclosures(reference, q, keys, v, bias, grad)
    k = Kernel(fmt.accumulator, push, chops=fmt.bits == 16)
    for scales_first in (False, True):
        arrays = (each.astype(WIDE) for each in (q, keys, v, bias, grad))
        for x, results in zip(found, flash(k, fmt, *arrays, snap(0.3, k.fmt), scales_first), strict=True):
            assert_inside(x, results)
            assert x.finite


@every_kernel
@pytest.mark.parametrize("fmt", [F32, F16, BF16], ids=str)
@pytest.mark.parametrize("shape", [(1, 1), (3, 1), (3, 2)], ids=str)
def test_a_bias_may_start_the_accumulator_and_a_scale_may_enter_the_terms(shape, fmt, push):
    rng, k = np.random.default_rng(0), Kernel(F32, push, chops=fmt.bits == 16)
    a, b = ordinary(rng, (shape[0], 50), fmt), ordinary(rng, (50, shape[1]), fmt)
    scale, bias = ordinary(rng, (shape[0], 1), F32), held(np.full(shape[1], 1e5 / 3))
    x = enclosure(lambda a, b, scale, bias: products.matmul(a, b, F32) * scale + bias, a, b, scale, bias)
    terms = k.multiply(k.multiply(a.astype(WIDE), scale)[:, None, :], b.astype(WIDE).T)
    assert_inside(x, k.total(np.concatenate([terms, np.broadcast_to(bias[:, None], (*shape, 1))], -1)))


def test_two_sums_that_each_cancel_may_be_mixed():
    one, tiny = np.float32(1), np.float32(2.0**-30)
    x = enclosure(lambda a, b: (a - a) + (b - b), one, tiny)
    assert_inside(x, ((one + tiny) - one) - tiny)


def test_a_factor_may_be_applied_after_a_product_that_underflows():
    a, factor = held([[2.0**-80]]), held(2.0**60)
    assert_inside(enclosure(lambda a, factor: products.matmul(a * factor, a), a, factor), (a @ a) * factor)
    assert_inside(enclosure(lambda a, factor: a * factor * a, a, factor), (a * a) * factor)


def test_an_infinite_factor_may_enter_terms_of_both_signs():
    a, b, factor = held(3), held(1), held(-np.inf)
    x = enclosure(lambda a, b, factor: ((a - b) * factor).apply("exp"), a, b, factor)
    assert_inside(x, np.exp(a * factor - b * factor))


def test_float64_may_reach_float16_by_way_of_float32():
    x = np.array(1 + 2.0**-11 + 2.0**-40)
    assert_inside(enclosure(lambda x: x.to(F16), x), x.astype(np.float32).astype(np.float16))


def test_the_reciprocal_root_of_minus_zero_may_be_minus_infinity():
    assert_inside(enclosure(lambda x: x.apply("rsqrt"), held(-0.0)), -np.inf)


@pytest.mark.parametrize("x", [300.0, 400.0, 700.0, 720.0])
def test_a_float64_step_past_the_working_range_keeps_its_legal_values(x):
    found = enclosure(lambda x: (x.to(F64).apply("exp") * 1e-200).apply("log").to(F32), held(x))
    assert_inside(found, x - 200 * np.log(10) + np.array([-1e-5, 1e-5]))
