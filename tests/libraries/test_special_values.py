"""Libraries' own functions pass on every pair of zeros, infinities, NaNs and the ends of the range."""

import numpy as np
import pytest

import auditor
from tests import strict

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


def check_gradient(reference, *operands):
    """Whether autograd's gradients of a function of two vectors pass, and whether they do once made 1% larger."""
    leaves = [each.clone().requires_grad_() for each in operands]
    result = reference(*leaves)
    result.backward(seed := result.new_ones(result.shape))
    gradient = auditor.grad(auditor.op(x="m", y="n")(reference))
    scaled = (tuple(leaf.grad * scale for leaf in leaves) for scale in (1, 1.01))
    return [strict.check(gradient, each, *operands, grad_output=seed).ok for each in scaled]


@pytest.mark.parametrize(
    "name", ["power", "arctan2", "hypot", "floor_divide", "remainder", "fmod", "copysign", "fmax", "logaddexp"]
)
def test_numpy_passes(name):
    assert strict.check(lambda x, y: getattr(np, name)(x, y), getattr(np, name)(X, Y), X, Y)


@pytest.mark.parametrize("name", ["pow", "atan2", "hypot", "floor_divide", "remainder", "fmod", "fmax", "xlogy"])
def test_pytorch_passes(name):
    reference, x, y = paired(name)
    assert strict.check(reference, reference(x, y), x, y)


@pytest.mark.parametrize("name", ["pow", "hypot", "remainder", "fmax", "fmin", "xlogy", "maximum", "amax", "amin"])
def test_the_gradients_of_pytorch_pass(name):
    assert check_gradient(*paired(name)) == [True, False]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("exponent", [0, 0.3, -0.3, -3, 65, -65, np.inf])
def test_a_power_with_a_fixed_exponent_passes(exponent, dtype):
    x = X.astype(dtype)
    assert strict.check(lambda x: x**exponent, x**exponent, x)


@pytest.mark.parametrize(("x", "y", "wrong"), [(-2, 3, 8), (-2, 0.5, 2**0.5), (0, 0, np.nan), (-np.inf, 1.5, -np.inf)])
def test_a_power_that_mistakes_a_sign_or_a_special_value_is_proved_wrong(x, y, wrong):
    assert strict.check(lambda x, y: x**y, *(np.array([each], np.float32) for each in (wrong, x, y))).proved


def test_a_negative_number_has_a_slope_under_a_whole_power():
    gradient = auditor.grad(auditor.op("numpy", x="n", y="n")(lambda x, y: x**y))
    x, y, seed, slope, none = np.array([[-2], [3], [1], [12], [np.nan]], np.float32)
    assert strict.check(gradient, (slope, none), x, y, grad_output=seed)
    assert strict.check(gradient, (-slope, none), x, y, grad_output=seed).proved


def test_a_slope_may_be_nan_at_a_nan_and_nowhere_else():
    gradient, seed = auditor.grad(auditor.op("numpy", x="n")(lambda x: abs(x))), np.ones_like(X)
    assert strict.check(gradient, np.sign(X), X, grad_output=seed)
    assert strict.check(gradient, X / abs(X), X, grad_output=seed).proved


def test_a_count_of_nonzero_differences_may_be_nan_at_a_nan():
    torch = pytest.importorskip("torch")
    x, y = torch.tensor([[torch.nan, 1, 2]]), torch.tensor([[0.0, 1, 3]])
    assert strict.check(lambda x, y: torch.cdist(x, y, 0), torch.cdist(x, y, 0), x, y)


def test_a_search_among_edges_that_are_out_of_order_may_stop_between_their_crossings():
    torch = pytest.importorskip("torch")
    edges, x = torch.tensor([0.0, 5, 1, 6, 7]), torch.tensor([3.0])

    def legal(edges):
        return [at for at in range(6) if strict.check(lambda e, x: torch.bucketize(x, e), torch.tensor([at]), edges, x)]

    assert (legal(edges), legal(edges.sort()[0])) == ([1, 2, 3], [2])


def test_the_gradient_of_a_transposed_convolution_may_multiply_its_padding_by_an_infinite_weight():
    torch = pytest.importorskip("torch")

    def reference(x, y):
        return torch.conv_transpose1d(x[None, None], y[None, None], padding=1)

    assert check_gradient(reference, torch.ones(3), torch.tensor([torch.inf, 1, 1])) == [True, False]


def test_the_gradient_of_a_product_may_be_nan_where_the_other_factors_are_a_zero_and_a_nan():
    torch = pytest.importorskip("torch")
    assert check_gradient(lambda x, y: x.prod() + y, torch.tensor([0, torch.nan, 2]), torch.ones(1)) == [True, False]


def test_the_gradient_of_a_weighted_logistic_loss_may_cancel_as_autograd_s_does():
    torch = pytest.importorskip("torch")
    x, y = torch.cartesian_prod(torch.linspace(-20, 20, 81), torch.linspace(0, 1, 11)).T.contiguous()

    def reference(x, y):
        return torch.nn.functional.binary_cross_entropy_with_logits(
            x, y, pos_weight=torch.tensor(0.01), reduction="none"
        )

    assert check_gradient(reference, x, y) == [True, False]
