"""Libraries' own functions pass on every pair of zeros, infinities, NaNs and the ends of the range."""

import numpy as np
import pytest

import auditor

ENDS = np.finfo(np.float32)
SIZES = np.array([0, ENDS.smallest_subnormal, ENDS.tiny, 0.5, 1, 1.5, 2, 3, 100, ENDS.max, np.inf, np.nan], np.float32)
X, Y = (each.flatten() for each in np.meshgrid(*[np.concatenate([SIZES, -SIZES])] * 2))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def paired(name):
    """A function of PyTorch's, or a reduction over the pair, with its operands."""
    torch = pytest.importorskip("torch")
    function = getattr(torch, name)

    def reference(x, y):
        return function(torch.stack([x, y]), 0) if name in ("amax", "amin") else function(x, y)

    return reference, torch.tensor(X), torch.tensor(Y)


@pytest.mark.parametrize(
    "name", ["power", "arctan2", "hypot", "floor_divide", "remainder", "fmod", "copysign", "fmax", "logaddexp"]
)
def test_numpy_passes(name):
    assert auditor.check(lambda x, y: getattr(np, name)(x, y), getattr(np, name)(X, Y), X, Y)


@pytest.mark.parametrize("name", ["pow", "atan2", "hypot", "floor_divide", "remainder", "fmod", "fmax", "xlogy"])
def test_pytorch_passes(name):
    reference, x, y = paired(name)
    assert auditor.check(reference, reference(x, y), x, y)


@pytest.mark.parametrize("name", ["pow", "hypot", "remainder", "fmax", "fmin", "xlogy", "maximum", "amax", "amin"])
def test_the_gradients_of_pytorch_pass(name):
    reference, x, y = paired(name)
    leaves, seed = [each.clone().requires_grad_() for each in (x, y)], x.new_ones(x.shape)
    reference(*leaves).backward(seed)
    gradient = auditor.grad(auditor.op(x="n", y="n")(reference))
    assert auditor.check(gradient, tuple(leaf.grad for leaf in leaves), x, y, grad_output=seed)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("exponent", [0, 0.3, -0.3, -3, 65, -65, np.inf])
def test_a_power_with_a_fixed_exponent_passes(exponent, dtype):
    x = X.astype(dtype)
    assert auditor.check(lambda x: x**exponent, x**exponent, x)


@pytest.mark.parametrize(("x", "y", "wrong"), [(-2, 3, 8), (-2, 0.5, 2**0.5), (0, 0, np.nan), (-np.inf, 1.5, -np.inf)])
def test_a_power_that_mistakes_a_sign_or_a_special_value_is_proved_wrong(x, y, wrong):
    assert auditor.check(lambda x, y: x**y, *(np.array([each], np.float32) for each in (wrong, x, y))).proved


def test_a_negative_number_has_a_slope_under_a_whole_power():
    gradient = auditor.grad(auditor.op("numpy", x="n", y="n")(lambda x, y: x**y))
    x, y, seed, slope, none = np.array([[-2], [3], [1], [12], [np.nan]], np.float32)
    assert auditor.check(gradient, (slope, none), x, y, grad_output=seed)
    assert auditor.check(gradient, (-slope, none), x, y, grad_output=seed).proved


def test_a_slope_may_be_nan_at_a_nan_and_nowhere_else():
    gradient, seed = auditor.grad(auditor.op("numpy", x="n")(lambda x: abs(x))), np.ones_like(X)
    assert auditor.check(gradient, np.sign(X), X, grad_output=seed)
    assert auditor.check(gradient, X / abs(X), X, grad_output=seed).proved
