import numpy as np
import pytest

from auditor.errors import InvalidArgument, UsageError
from auditor.kernels.norms import layer_norm, rms_norm
from oracles.formats import FORMATS

LAYOUTS = {
    "aligned": lambda m, n: ((n + -n % 8, 1), 0),
    "unaligned": lambda m, n: ((n, 1), 1),
    "transposed": lambda m, n: ((1, m), 0),
    "reversed": lambda m, n: ((-2 * n, -2), 0),
}


@pytest.fixture
def run(place):
    def call(function, x, layout="aligned", **others):
        """The output, and the sum of x and the residual."""
        steps, offset = LAYOUTS[layout](*x.shape)
        arrays = {"x": x, "out": np.ones_like(x), "summed": np.ones_like(x)} | others
        placed = {name: place(values, steps[-values.ndim :], offset) for name, values in arrays.items()}
        formats = {name: values.dtype.name for name, values in arrays.items()}
        function(**{name: each.view for name, each in placed.items()}, formats=formats, eps=1e-3)
        return placed["out"].result(), placed["summed"].result()

    return call


def operands(function, m, n, name="float32"):
    """x is far from zero, where a variance from the mean of squares would lose every digit."""
    rng = np.random.default_rng(0)
    arrays = {"x": rng.standard_normal((m, n)) + 64, "residual": rng.standard_normal((m, n))}
    arrays |= {key: rng.standard_normal(n) for key in ("weight", "bias")[: 1 + (function is layer_norm)]}
    return {key: values.astype(name) for key, values in arrays.items()}


def exact(function, x, residual=0, weight=1, bias=0):
    h = np.float64(x) + np.float64(residual)
    h -= h.mean(1, keepdims=True) if function is layer_norm else 0
    return h / np.sqrt((h * h).mean(1, keepdims=True) + 1e-3) * np.float64(weight) + np.float64(bias)


@pytest.mark.parametrize("n", [1, 3, 8, 37, 1032, 4096, 32_768, 32_776])
@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("function", [layer_norm, rms_norm])
def test_rows_agree_with_float64(run, function, name, n):
    arrays, fmt = operands(function, 5, n, name), FORMATS[name]
    out, summed = run(function, **arrays)
    np.testing.assert_allclose(
        np.float64(out), exact(function, **arrays), rtol=fmt.unit, atol=2048 * fmt.accumulator.unit
    )
    np.testing.assert_array_equal(summed, arrays["x"] + arrays["residual"])


@pytest.mark.parametrize("layout", ["aligned", "unaligned"])
@pytest.mark.parametrize("absent", ["weight", "bias", "residual"])
def test_an_optional_array_may_be_left_out(run, absent, layout):
    arrays = operands(layer_norm, 3, 40)
    del arrays[absent]
    np.testing.assert_allclose(run(layer_norm, layout=layout, **arrays)[0], exact(layer_norm, **arrays), atol=1e-4)


@pytest.mark.parametrize("n", [40, 9000])
@pytest.mark.parametrize("layout", ["unaligned", "transposed", "reversed"])
@pytest.mark.parametrize("function", [layer_norm, rms_norm])
def test_layout_does_not_change_the_bits(run, function, layout, n):
    arrays = operands(function, 3, n)
    np.testing.assert_array_equal(run(function, layout=layout, **arrays), run(function, **arrays))


def test_the_weights_and_the_output_may_have_formats_of_their_own(run):
    x, weight = operands(rms_norm, 3, 40, "float16")["x"], operands(rms_norm, 3, 40)["weight"]
    out, _ = run(rms_norm, x, weight=weight, out=np.ones(x.shape, np.float32))
    np.testing.assert_allclose(out, exact(rms_norm, x, weight=weight), rtol=1e-6)


@pytest.mark.parametrize("n", [40, 41, 40_000])
def test_the_outputs_may_overwrite_x_and_the_residual(run, place, n):
    arrays = operands(layer_norm, 3, n)
    x, residual = (place(arrays[name], (n, 1)) for name in ("x", "residual"))
    layer_norm(
        x.view, x.view, {"x": "float32", "out": "float32"}, eps=1e-3, residual=residual.view, summed=residual.view
    )
    expected = run(layer_norm, arrays["x"], residual=arrays["residual"])
    np.testing.assert_array_equal((x.result(), residual.result()), expected)


def test_a_nan_spoils_only_its_own_row(run):
    x = operands(layer_norm, 3, 40)["x"]
    x[2, 0] = np.nan
    assert np.isnan(run(layer_norm, x)[0]).sum(1).tolist() == [0, 0, 40]


@pytest.mark.parametrize(("m", "n"), [(0, 4), (4, 0), (70_000, 4), (1, 2**20)])
def test_either_dimension_may_be_empty_or_long(run, m, n):
    np.testing.assert_array_equal(run(layer_norm, np.full((m, n), 3, np.float32))[0], np.zeros((m, n)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": (6,)}, r"x has shape \(6,\); its axes must be \(rows, n\)"),
        ({"out": (3, 2)}, r"out has shape \(3, 2\); it must be \(2, 3\)"),
        ({"out": None}, "out is None"),
        ({"weight": (2,)}, r"weight has shape \(2,\); it must be \(3,\)"),
        ({"residual": (1, 3)}, "residual has shape"),
        ({"eps": -1.0}, "eps is -1.0"),
        ({"formats": {"x": "int8", "out": "int8"}}, "layer_norm does not take int8"),
        ({"formats": {"x": "float16", "out": "float32"}}, "x is an array of float32"),
    ],
)
def test_a_bad_argument_is_named(place, change, message):
    given = {"x": (2, 3), "out": (2, 3), "formats": {"x": "float32", "out": "float32"}} | change
    for name, shape in given.items():
        if isinstance(shape, tuple):
            given[name] = place(np.ones(shape, np.float32), (3, 1)[-len(shape) :]).view
    with pytest.raises((InvalidArgument, UsageError), match=message):
        layer_norm(**given)
