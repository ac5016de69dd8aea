"""A traced PyTorch reference has PyTorch's shapes and formats, and encloses PyTorch's own results and gradients."""

import functools
import math

import numpy as np
import pytest

from auditor.errors import UsageError
from auditor.ops.tracing.builder import Builder
from auditor.ops.tracing.gradients import gradients
from auditor.ops.tracing.trace import explained, trace
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.evaluate import evaluate
from tests import strict

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional

with torch.random.fork_rng([]):
    torch.default_generator.manual_seed(0)
    X, Y, ROW, IMAGE, HEADS = (torch.randn(shape) for shape in [(3, 5), (3, 5), 5, (2, 4, 6, 5), (2, 4, 3, 4)])
    SHARES, FILTERS = torch.rand(3, 5) * 0.8 + 0.1, torch.randn(4, 2, 3, 2)
    MODULES = {
        "perceptron": nn.Sequential(nn.Linear(4, 3), nn.PReLU(), nn.Dropout(), nn.LayerNorm(3), nn.RMSNorm(3)).eval(),
        "training norms": nn.Sequential(nn.Conv1d(3, 2, 2), nn.BatchNorm1d(2), nn.InstanceNorm1d(2)),
        "settled norms": nn.Sequential(nn.BatchNorm1d(3), nn.GroupNorm(1, 3), nn.Flatten(), nn.Softmin(1)).eval(),
        "encoder": nn.TransformerEncoderLayer(4, 2, 4, batch_first=True).eval(),
        "gru": nn.GRU(4, 2),
        "lstm": nn.LSTM(4, 2, bidirectional=True),
    }
    ATTENTION = nn.MultiheadAttention(4, 2, batch_first=True).eval()
LABELS, IGNORED, IDS = torch.tensor([4, 0, 2]), torch.tensor([1, -100, 3]), torch.tensor([2, 0, 2, 1, 0])
WHOLE, BYTES = torch.tensor([-7, 100, 0, 13, -128], dtype=torch.int8), torch.tensor([0, 200, 17, 255, 3]).byte()
HALF, OFFSETS = X.bfloat16(), torch.tensor([0, 2, 2])


def each(*functions):
    return lambda *args: [function(*args) for function in functions]


def named(library, names):
    return each(*(getattr(library, name) for name in names.split()))


def through_views(x):
    out = torch.zeros(3, 10)
    out[:, ::2], out.T[1::2] = x, -x.flip(0).T
    out[out > 1] = 0.5
    out[1].mul_(2).add_(x[0, 0], alpha=3)
    out.diagonal().zero_()
    return out, out.unfold(1, 3, 2), torch.add(x, 1).t_(), (x.T * 2).T.view(-1)


def round_autograd(x):
    y, z, w = x * 2, x * 3, x * 4
    y.detach().mul_(3)
    z.data.clamp_(-1, 1)
    with torch.no_grad():
        w[0] = 7
        fixed, row = x.exp(), x[1]
    return y, z, w, x * fixed * row.clone(), x * x.data, x * torch.digamma(x.detach().exp())


def running_statistics(x):
    statistics = [(torch.zeros(4), torch.ones(4)) for _ in range(2)]
    first, second = F.batch_norm(x, *statistics[0], training=True), F.instance_norm(x, *statistics[1], momentum=0.3)
    return first, second, statistics, F.batch_norm(x, *statistics[0])


def to_tf32(x):
    y = x.clone()
    bits = y.view(torch.int32)
    bits >>= 13
    bits <<= 13
    return y


def classified(x, labels, weight):
    options = [{}, {"weight": weight.detach()}, {"label_smoothing": 0.1, "weight": weight.detach()}]
    return [F.cross_entropy(x, labels, reduction=way, **more) for way in ("none", "mean", "sum") for more in options]


def bags(table, ids, offsets):
    plain = [F.embedding_bag(ids, table, offsets, mode=mode, padding_idx=1) for mode in ("sum", "mean", "max")]
    return plain, F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=table[0])


def pools(x):
    greatest = F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True), F.max_pool1d(x[0], 2, 1, 0, 2)
    means = [F.avg_pool2d(x, 3, 2, 1, ceil, padded) for ceil in (False, True) for padded in (False, True)]
    return greatest, means, F.adaptive_avg_pool2d(x, (4, 2)), F.adaptive_max_pool2d(x, (4, 2)), F.lp_pool2d(x, 2, 2)


def resampled(x):
    sizes = [F.interpolate(x, (9, 3), mode=mode) for mode in ("nearest", "nearest-exact", "bilinear", "area")]
    return sizes, F.interpolate(x, None, 1.5), F.interpolate(x[0], None, 2.5, "linear", True), F.pixel_shuffle(x, 2)


def attended(q, k):
    attend, mask = F.scaled_dot_product_attention, torch.ones(3, 3, dtype=torch.bool).triu()
    grouped = attend(q, k[:, :2], k[:, 2:], is_causal=True, enable_gqa=True)
    return grouped, attend(q, k, k, mask, scale=0.3), attend(q, k, q, k[0, 0, :, :3])


def scattered(x, y, i):
    index = i.expand(3, 5)
    reduced = [x.scatter_reduce(1, index, y, way, include_self=own) for way in ("sum", "mean") for own in (True, False)]
    return reduced, x.scatter(1, index[:, :2], y[:, :2]), x.index_add(1, i, y, alpha=2), x.index_fill(1, i[:2], 3)


SMOOTH = {
    "functions": (named(torch, "exp expm1 exp2 tanh sin atan asinh erf erfc sigmoid sinc square abs"), X),
    "functions of shares": (named(torch, "log log2 log1p rsqrt reciprocal tan logit erfinv acos lgamma"), SHARES),
    "special": (named(torch.special, "expit ndtr log_ndtr entr"), SHARES),
    "arithmetic": (named(torch, "sub div minimum fmax atan2 logaddexp logaddexp2 hypot copysign"), X, ROW),
    "three operands": (named(torch, "lerp addcmul addcdiv clamp"), X, Y, SHARES),
    "powers": (lambda x, s: (x**3, s**-2, s**0.3, s**-1.5, s**x, 2**x, x ** torch.arange(5.0)), X, SHARES),
    "xlogy at zero": (torch.xlogy, X.relu(), SHARES),
    "activations": (named(F, "relu relu6 gelu silu elu celu selu leaky_relu mish softplus logsigmoid"), 3 * X),
    "hard activations": (named(F, "hardtanh hardswish hardsigmoid hardshrink softshrink softsign tanhshrink"), 3 * X),
    "options": (lambda x: (F.gelu(x, approximate="tanh"), F.softplus(x, 2, 1), F.threshold(x, 0.1, 2)), X),
    "softmax": (lambda x: (x.softmax(0), x.log_softmax(1), x.logsumexp((0, 1)), F.glu(x[:, 1:]), F.normalize(x)), X),
    "reductions": (named(torch, "sum mean prod var std norm max min median nansum var_mean std_mean trace"), X),
    "along axes": (lambda x: (x.amax(0), x.min(1), x.var(1, False, True), x.norm(3, 0), x.kthvalue(2), x.prod(0)), X),
    "running": (lambda x: (x.cumsum(0), x.cumprod(1), x.cummin(1), x.logcumsumexp(1), x.diff()), X),
    "sorting": (lambda x: (x.sort(0, True), x.topk(2, largest=False), x.argsort(stable=True), x.median(1)), X),
    "products": (lambda x, y: (x @ y.T, x[0] @ y.T, x.T.addmm(x.T, y[:, :3], beta=2, alpha=3), x.kron(y)), X, Y),
    "einsum": (lambda x, y: (torch.einsum("...d,ed,ed->e...", IMAGE, x, y), torch.tensordot(x, y, ([0], [0]))), X, Y),
    "distances": (lambda x, y: named(F, "cosine_similarity pairwise_distance")(x, y), X, Y),
    "convolution": (lambda x, w: (F.conv2d(x, w, w[:, 0, 0, 0], 2, 1, (1, 2), 2), F.unfold(x, 2)), IMAGE, FILTERS),
    "same padding": (lambda x, w: F.conv1d(x[0, :2, 0], w[..., 0], padding="same"), IMAGE, FILTERS),
    "transposed convolution": (lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1, 2), IMAGE, FILTERS),
    "pools": (pools, IMAGE),
    "resampling": (resampled, IMAGE),
    "norms": (lambda x, w: (F.layer_norm(x, [5], w, w), F.rms_norm(x, [5], w), F.group_norm(x, 2, w[1:])), IMAGE, ROW),
    "running statistics": (running_statistics, IMAGE),
    "losses": (named(F, "mse_loss l1_loss smooth_l1_loss huber_loss poisson_nll_loss"), X, Y),
    "losses of shares": (named(F, "binary_cross_entropy binary_cross_entropy_with_logits"), SHARES, SHARES.flip(0)),
    "soft labels": (lambda x, s: (F.cross_entropy(x, s), F.kl_div(x, s, reduction="batchmean")), X, SHARES),
    "cross entropy": (classified, X, IGNORED, SHARES[0]),
    "attention": (attended, HEADS, HEADS.flip(0)),
    "multihead attention": (lambda x: (ATTENTION(x, x, x), ATTENTION(x, x, x, need_weights=False)[0]), HEADS[0]),
    **{name: (module, HEADS[0, :2]) for name, module in MODULES.items()},
    "moves": (lambda x: (x.repeat(2, 1, 2), x.roll(2, 1), x.rot90(), x.tril(1), x.tensor_split(torch.tensor([1]))), X),
    "joins": (lambda x: (torch.stack(x.unbind(), 1), x.repeat_interleave(torch.tensor([1, 0, 2]), 0), x[0].diag()), X),
    "pads": (lambda x: [F.pad(x, (2, 1), way) for way in ("constant", "reflect", "replicate", "circular")], X),
    "gathers": (lambda x, i: (x[:, i], x.gather(1, i[:, None]), x[torch.arange(3), -i], x.take(i)), X, LABELS),
    "fixed masks": (lambda x: (x[torch.arange(3) != 1], x[:, [torch.tensor(3) + 1, 0]]), X),
    "scatters": (scattered, X, Y, IDS),
    "embedding": (lambda x, i: F.embedding(i, x, padding_idx=0), X, IDS),
    "bags": (bags, X, IDS, OFFSETS),
    "factories": (lambda x: x * torch.linspace(0, 1, 5) * torch.eye(3, 5) + torch.arange(0.3, 1.5, 0.25), X),
    "views": (through_views, X),
    "round autograd": (round_autograd, X),
}
STEPPED = {
    "rounding": (named(torch, "floor ceil round trunc frac sign signbit isinf frexp nan_to_num"), 3 * X),
    "remainders": (named(torch, "remainder fmod floor_divide isclose logical_xor"), X, ROW),
    "integers": (lambda i: (i // 3, i % -3, i.fmod(4), i**2, i.sum(), i.byte(), i / 3, i.abs(), i.signbit()), WHOLE),
    "bits": (lambda i, b: (i >> 2, b << 1, ~b, b & 15, i ^ 5, -b, b + i, b == 273, b.cummin(0), b.any()), WHOLE, BYTES),
    "promotion": (lambda i, x: (i * 0.5, i + x.sum(), i + torch.tensor(1), i.logsumexp(0), (x > 0) + 1), WHOLE, X),
    "fills": (lambda i: (torch.full_like(i, 2.7), i.masked_fill(i > 0, -1.5), torch.where(i > 0, 1, 0.5)), WHOLE),
    "flags": (lambda x: ((x > 0).any(0), (x > -1).all(), (x > 0).sum(1), x.count_nonzero(), x.argmax()), X),
    "lookups": (lambda x, i: (F.one_hot(i, 4), torch.bucketize(x, ROW.sort()[0]), torch.isin(i, LABELS)), X, IDS),
    "greatest of each": (lambda x, i: x[0].scatter_reduce(0, i, x[1], "amax", include_self=False), X, IDS),
    "quantiser": (lambda x: (x / (x.abs().amax(1, True) / 126.7)).round().clamp(-127, 127).to(torch.int8), X),
    "bitcast": (lambda x: (x.view(torch.int32) >> 23, to_tf32(x), torch.ldexp(x, IDS)), X),
}
NARROW = {
    "activations": (named(F, "gelu silu mish softplus elu logsigmoid hardswish normalize"), HALF),
    "layers": (lambda x: (x.softmax(1), F.layer_norm(x, [5]), F.rms_norm(x / 999, [5]), F.linear(x, x, x[:, 0])), HALF),
    "reductions": (named(torch, "sum mean var std norm"), HALF),
    "promotion": (lambda x: (x * 0.1, x * ROW, x * ROW[0], x + IDS, x.half() + x, x.sum(dtype=torch.float32)), HALF),
    "losses": (
        lambda x, i: (F.cross_entropy(x, i), F.cross_entropy(x, SHARES), F.mse_loss(x, x.flip(0))),
        HALF,
        LABELS,
    ),
    "float8": (lambda x: ((x * 400).clamp(-448, 448).to(torch.float8_e4m3fn), x.to(torch.float8_e5m2).half()), X),
}


def leaves(tree):
    return [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, list | tuple) else [tree]


def format_of(tensor):
    return STORAGE[str(tensor.dtype).removeprefix("torch.")]


def on_host(tensor):
    return tensor.detach().double().numpy().astype(format_of(tensor).dtype)


def traced(function, tensors):
    builder = Builder()
    inputs = {f"x{at}": builder.input(f"x{at}", tuple(x.shape), format_of(x)) for at, x in enumerate(tensors)}
    return builder, inputs, trace("torch", builder, lambda **given: function(*given.values()), inputs)


def check(function, tensors, width, backward=False):
    builder, inputs, found = traced(function, tensors)
    given = {
        name: x.clone().requires_grad_(backward and x.is_floating_point())
        for name, x in zip(inputs, tensors, strict=True)
    }
    values, results = leaves(found.returned), leaves(function(*given.values()))
    varied = {name: x for name, x in given.items() if x.requires_grad}
    seeds = {at: torch.arange(y.numel()).cos().reshape(y.shape) for at, y in enumerate(results) if y.requires_grad}
    if backward:
        pairs = [(values[at], builder.input(f"g{at}", values[at].shape, values[at].fmt)) for at in seeds]
        slopes = torch.autograd.grad(
            [results[at] for at in seeds], [*varied.values()], [*seeds.values()], True, False, allow_unused=True
        )
        values += gradients(pairs, {name: inputs[name] for name in varied}).values()
        results += slopes
    arrays = {name: on_host(x) for name, x in (given | {f"g{at}": seed for at, seed in seeds.items()}).items()}
    program = builder.program({str(at): [value] for at, value in enumerate(values) if value is not None})
    assert [value is None for value in values] == [result is None for result in results]
    for at, (x,) in evaluate(program, arrays, Contract()).items():
        value, result = values[int(at)], on_host(results[int(at)])
        assert (value.shape, value.fmt.dtype) == (result.shape, result.dtype), at
        low, high = (np.asarray(end).astype(result.dtype).astype(float) for end in (x.low, x.high))
        assert np.all((low <= result.astype(float)) & (result.astype(float) <= high)), at
        assert np.all(x.high - x.low <= width * max(np.abs(x.value).max(), 1)), at


@pytest.mark.parametrize("name", SMOOTH)
def test_results_and_gradients_are_enclosed_narrowly(name):
    function, *tensors = SMOOTH[name]
    check(function, tensors, 0.2 if name in MODULES else 2e-3, backward=True)


@pytest.mark.parametrize("name", STEPPED)
def test_integers_and_steps_are_enclosed_narrowly(name):
    function, *tensors = STEPPED[name]
    check(function, tensors, 1e-4)


@pytest.mark.parametrize("name", NARROW)
def test_results_in_narrow_formats_are_enclosed(name):
    function, *tensors = NARROW[name]
    check(function, tensors, 0.15)


def test_an_argument_changed_through_a_detached_view_is_reported():
    _, _, found = traced(lambda x, y: x.data[0].add_(y[0]), [X, Y])
    assert list(found.changed) == ["x0"]


def test_a_table_that_a_reference_keeps_holds_its_numbers_and_keeps_its_allowance():
    table = functools.cache(lambda length: torch.arange(length).float().cos())
    first, second = (strict.check(lambda x: x * table(len(x)), ROW * torch.arange(5.0).cos(), ROW) for _ in range(2))
    assert first.ok and first.max_ratio == second.max_ratio
    assert torch.allclose(table(5), torch.arange(5.0).cos()) and not table(5).is_inference()


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x, formula: formula(x))
    backward = staticmethod(lambda ctx, grad: (-grad, None))


REFUSED = [
    ("is random", lambda x: x + torch.randn_like(x)),
    ("is random", lambda x: F.dropout(x)),
    ("is random", lambda x: x.clone().uniform_()),
    ("is random", lambda x: F.gumbel_softmax(x)),
    ("computes in Python", lambda x: x if x.sum() > 0 else -x),
    ("computes in Python", lambda x: x * x.max().item()),
    ("computes in Python", lambda x: x * math.exp(x[0, 0])),
    ("computes in Python", lambda x: x[x > 0]),
    ("computes in Python", lambda x: x[(x > 0).byte()]),
    ("computes in Python", lambda x: x.unique()),
    ("computes in Python", lambda x: torch.from_numpy(x.numpy())),
    ("computes in Python", lambda x: torch.tensor([x.sum(), x.max()])),
    ("computes in Python", lambda x: torch.Tensor([x.sum(), x.max()])),
    ("computes in Python", lambda x: x[[x.argmax() % 3] * 40]),
    ("uses aten.linalg_inv_ex, which has no rule", lambda x: x[:, :3].inverse()),
    ("uses the gradient of i0, which has no rule", lambda x: x.i0()),
    ("uses a derivative from torch.func", lambda x: torch.func.grad(torch.sum)(x)),
    ("uses a write to a tensor that has a view", lambda x: torch.einsum("ij,kj->ki", x, x).T.view(-1).zero_()),
    ("uses complex64", lambda x: x * 1j),
    ("defines a gradient of its own", lambda x: Reversed.apply(x, torch.exp)),
    ("defines a gradient of its own", lambda x: Reversed.apply(x, torch.detach)),
    ("defines a gradient of its own", lambda x: Reversed.apply(x, nn.Identity())),
    ("defines a gradient of its own", lambda x: Reversed.apply(x, lambda y: (y > 0).float())),
]


@pytest.mark.parametrize(("message", "reference"), REFUSED)
def test_a_refusal_gives_its_reason_and_the_line(message, reference):
    with pytest.raises(UsageError, match=f"the reference f {message}") as caught, explained("f"):
        _, inputs, found = traced(reference, [X])
        gradients([(found.returned, found.returned)], inputs)
    assert "test_torch_references.py, line " in str(caught.value)
    assert "lambda" in str(caught.value)
