import numpy as np
import pytest

from auditor.errors import InvalidArgument
from auditor.kernels.attention import LARGEST_D, attention
from oracles.formats import FORMATS


def steps_of(shape, order, factor):
    """Dense but for a factor, with the axes from slowest to fastest in this order."""
    steps, step = [0] * len(shape), factor
    for axis in reversed(order):
        steps[axis], step = step, step * max(shape[axis], 1)
    return steps


@pytest.fixture
def run(place):
    def call(q, k, v, mask=None, order=(0, 1, 2, 3), factor=1, **options):
        arrays = {"q": q, "k": k, "v": v, "out": np.ones_like(q)} | ({} if mask is None else {"mask": mask})
        placed = {name: place(values, steps_of(values.shape, order, factor)) for name, values in arrays.items()}
        formats = {name: values.dtype.name for name, values in arrays.items()}
        attention(**{name: each.view for name, each in placed.items()}, formats=formats, **options)
        return placed["out"].result()

    return call


def operands(queries, keys, d, name="float32", heads=6, kv_heads=2):
    rng, kv = np.random.default_rng(0), (2, kv_heads, keys, d)
    return [rng.standard_normal(shape).astype(name) for shape in ((2, heads, queries, d), kv, kv)]


def exact(q, k, v, causal=False, mask=True, scale=None, window=np.inf, softcap=None):
    k, v = (np.repeat(np.float64(each), q.shape[1] // k.shape[1], 1) for each in (k, v))
    (queries, d), keys = q.shape[2:], k.shape[2]
    scores = np.float64(q) @ k.swapaxes(2, 3) * (d**-0.5 if scale is None else scale)
    scores = softcap * np.tanh(scores / softcap) if softcap else scores
    ahead = np.arange(keys) - np.arange(queries)[:, None] - (keys - queries) * (causal == "bottom-right")
    weights = np.exp(scores) * (mask & (abs(ahead) < window) & ((ahead <= 0) | (not causal)))
    return weights @ v / np.maximum(weights.sum(3, keepdims=True), 1e-300)


@pytest.mark.parametrize(
    ("queries", "keys", "d"), [(1, 1, 1), (50, 131, 5), (13, 40, 64), (3, 9, 130), (2, 3, LARGEST_D)]
)
@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16"])
def test_it_agrees_with_float64(run, name, queries, keys, d):
    arrays, fmt = operands(queries, keys, d, name), FORMATS[name]
    np.testing.assert_allclose(np.float64(run(*arrays)), exact(*arrays), rtol=fmt.unit, atol=64 * fmt.accumulator.unit)


@pytest.mark.parametrize(("queries", "keys"), [(50, 70), (70, 50), (1, 70)])
@pytest.mark.parametrize("window", [None, 1, 9, 2**70])
@pytest.mark.parametrize("causal", [False, True, "bottom-right"])
def test_each_query_sees_its_band_of_keys(run, causal, window, queries, keys):
    arrays, options = operands(queries, keys, 40), {"causal": causal} | ({"window": window} if window else {})
    np.testing.assert_allclose(run(*arrays, **options), exact(*arrays, **options), atol=1e-5)


@pytest.mark.parametrize("options", [{"scale": -0.5}, {"scale": 0.0}, {"softcap": 0.5}])
def test_scores_are_scaled_and_capped_before_they_are_masked(run, options):
    arrays, mask = operands(7, 20, 8), np.random.default_rng(0).random((2, 6, 7, 20)) < 0.2
    np.testing.assert_allclose(run(*arrays, mask, **options), exact(*arrays, mask=mask, **options), atol=1e-5)


@pytest.mark.parametrize(("order", "factor"), [((0, 2, 1, 3), 1), ((3, 2, 1, 0), 1), ((0, 1, 2, 3), -3)])
def test_layout_does_not_change_the_bits(run, order, factor):
    arrays = *operands(9, 70, 40), np.random.default_rng(0).random((2, 6, 9, 70)) < 0.5
    np.testing.assert_array_equal(run(*arrays, order=order, factor=factor), run(*arrays))


def test_a_key_that_is_not_seen_has_no_effect_even_if_it_is_nan(run):
    q, k, v = operands(5, 5, 8)
    before = run(q, k, v, causal=True)
    k[:, :, 3] = v[:, :, 3] = before[:, :, 3:] = np.nan
    np.testing.assert_array_equal(run(q, k, v, causal=True), before)


def test_scores_far_past_the_range_of_exp_pick_the_best_key(run):
    q, k, v = operands(4, 200, 8, heads=2)
    best = (q @ k.swapaxes(2, 3)).argmax(3)
    np.testing.assert_array_equal(run(q, k, v, scale=1e30), np.take_along_axis(v, best[..., None], 2))


@pytest.mark.parametrize(("queries", "keys", "d"), [(0, 3, 4), (3, 0, 4), (3, 3, 0)])
def test_any_length_may_be_zero(run, queries, keys, d):
    np.testing.assert_array_equal(run(*operands(queries, keys, d)), np.zeros((2, 6, queries, d)))


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        (operands(1, 1, 1, kv_heads=4), {}, "q has 6 heads; that must be a multiple of k's 4"),
        (operands(1, 1, LARGEST_D + 1), {}, "d is 2049; it must be at most 2048"),
        ([*operands(1, 2, 4)[:2], operands(1, 3, 4)[2]], {}, r"v has shape \(2, 2, 3, 4\); it must be \(2, 2, 2, 4\)"),
        (operands(1, 2, 4), {"mask": np.ones((2, 6, 2, 1), bool)}, "mask has shape"),
        (operands(1, 2, 4), {"mask": np.ones((2, 6, 1, 2), np.float32)}, "mask is an array of float32"),
        (operands(1, 1, 1), {"causal": "top"}, "causal is 'top'"),
        (operands(1, 1, 1), {"window": 0}, "window is 0"),
        (operands(1, 1, 1), {"softcap": 0.0}, "softcap is 0.0"),
    ],
)
def test_a_bad_argument_is_named(run, arrays, options, message):
    with pytest.raises(InvalidArgument, match=message):
        run(*arrays, **options)
