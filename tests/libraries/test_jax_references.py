"""A traced JAX reference has JAX's shapes and formats, and encloses JAX's own results and gradients."""

import functools
import importlib
import inspect
from pathlib import Path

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

jax = pytest.importorskip("jax")
jnp, lax, nn, special = jax.numpy, jax.lax, jax.nn, importlib.import_module("jax.scipy.special")

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


X, Y, ROW, IMAGE, HEADS = normal(3, 5), normal(3, 5), normal(5), normal(2, 4, 6, 5), normal(1, 4, 2, 3)
SHARES = RNG.uniform(0.1, 0.9, (3, 5)).astype(np.float32)
LABELS, WILD = np.array([4, 0, 2], np.int32), np.array([1, 7, -1, -9, 1], np.int32)
WHOLE, BYTES = np.array([-7, 100, 0, 13, -128], np.int32), np.array([0, 200, 17, 255, 3], np.uint8)
HALF = X.astype(jnp.bfloat16)


def each(*functions):
    return lambda *args: [function(*args) for function in functions]


def scanned(x, start):
    return lax.scan(lambda carry, row: (jnp.tanh(carry * start + row), carry * 2), start, x, reverse=True)


def windows(x):
    greatest = lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 2), "SAME")
    return greatest, lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 2, 1), [(0, 1)] * 4, None, (1, 2, 1, 1))


def window_of(x, starts, mode):
    return lax.gather(x, starts[:, None], lax.GatherDimensionNumbers((0, 2), (), (1,)), (2, 3), mode=mode, fill_value=9)


SMOOTH = {
    "functions": (each(jnp.exp, jnp.expm1, jnp.exp2, jnp.tanh, jnp.sin, jnp.arctan, jnp.arcsinh, special.erf), X),
    "functions of shares": (each(jnp.log, jnp.log2, lax.rsqrt, jnp.tan, special.logit, special.erfinv), SHARES),
    "arithmetic": (each(jnp.subtract, jnp.divide, jnp.minimum, jnp.arctan2, jnp.logaddexp, jnp.hypot), X, ROW),
    "powers": (lambda x, s: (x**3, s**-2, s**0.3, s**x, x ** jnp.arange(5.0), jnp.square(x)), X, SHARES),
    "xlogy": (lambda x, s: (special.xlogy(x.at[0].set(0) + (x - x), s), special.xlog1py(x, s)), X, SHARES),
    "activations": (each(nn.relu, nn.relu6, nn.gelu, nn.silu, nn.elu, nn.leaky_relu, nn.mish, nn.hard_tanh), X),
    "softplus": (lambda x: (nn.softplus(8 * x), nn.log_sigmoid(x), nn.gelu(x, approximate=False)), X),
    "softmax": (each(nn.softmax, nn.log_softmax, nn.logsumexp, nn.standardize, lambda x: nn.softmax(x, 0)), X),
    "masked softmax": (lambda x, y: (nn.softmax(x, where=y < 1), nn.logsumexp(x, 1, jnp.abs(y), True)), X, Y),
    "attention": (lambda q, k: nn.dot_product_attention(q, k[:, :, :1], k[:, :, 1:], is_causal=True), HEADS, -HEADS),
    "reductions": (each(jnp.sum, jnp.var, jnp.linalg.norm, lambda x: (x.max(0), x.min(1), x.prod(1), x.std(0))), X),
    "running": (lambda x: (x.cumsum(0), x.cumprod(1), lax.cummin(x, 1, True), lax.cumlogsumexp(x, 1)), X),
    "sorting": (lambda x, y: (jnp.sort(x, 0), lax.top_k(x, 2), lax.sort_key_val(x, y), x.argmin(1)), X, Y),
    "products": (lambda x, y: (x @ y.T, jnp.einsum("abcd,ed,ed->cea", IMAGE, x, y), jnp.outer(x, y)), X, Y),
    "batched product": (lambda x: lax.dot_general(x, x + 1, (((2,), (2,)), ((3, 0), (3, 0)))), IMAGE),
    "convolution": (
        lambda x, w: lax.conv_general_dilated(x, w, (2, 1), [(1, -1), (2, 0)], (1, 2), (2, 1), None, 2),
        *(IMAGE, normal(6, 2, 2, 3)),
    ),
    "transposed convolution": (lambda x, w: lax.conv_transpose(x, w, (2, 2), "SAME"), IMAGE, normal(3, 2, 5, 2)),
    "windows": (windows, IMAGE),
    "moves": (lambda x: (x[::-1, 1::2], jnp.tile(x, (2, 1, 2)), jnp.roll(x, 2, 1), jnp.split(x, [2], 1)), X),
    "joins": (lambda x: (jnp.stack(jnp.unstack(x), 1), jnp.repeat(x, 2, 0), jnp.tril(x), jnp.diagonal(x)), X),
    "pads": (lambda x: (lax.pad(x, x[0, 0], [(1, -1, 1), (-2, 2, 0)]), jnp.pad(x, 2, "reflect")), X),
    "dynamic slices": (
        lambda x, i: (lax.dynamic_slice(x, (i[1], i[2]), (2, 2)), lax.dynamic_update_slice(x, x[:2, :2], i[:2])),
        *(X, WILD),
    ),
    "gathers": (lambda x, i: (x[:, i], jnp.take_along_axis(x, i[:, None], 1), x[jnp.arange(3), i]), X, LABELS),
    "gather modes": (lambda x, i: [(window_of(x, i, m), x.at[i].get(mode=m, fill_value=2)) for m in MODES], X, WILD),
    "scatters": (lambda x, y, i: (x.at[:, i].set(y[:, :3]), x.at[1:, ::2].subtract(y[1:, :3])), X, Y, LABELS),
    "scatter modes": (lambda x, y, i: [x.at[:, i].add(y, mode=mode) for mode in MODES], X, Y, WILD),
    "dropped updates": (lambda x, y, i: x.at[:, i[:4]].set(y[:, :4]), X, Y, WILD),
    "vmap": (lambda x, i: jax.vmap(lambda row, at: row.at[at].add(row[at - 1]))(x, i), X, LABELS),
    "choices": (lambda x, y: (jnp.where(x > y, x, 0.5), lax.clamp(-0.5, x, 0.5), x * lax.stop_gradient(x)), X, Y),
    "calls": (lambda x: jax.jit(jax.checkpoint(lambda y: jnp.sin(y) * ROW))(x), X),
    "loops": (lambda x, r: (scanned(x, r), lax.fori_loop(0, 3, lambda i, c: c + x[i] * i, r)), X, ROW),
    "branches": (
        lambda x, i: (lax.cond(x.max() < 0, jnp.log, jnp.sin, x), lax.switch(i[0], [jnp.abs, jnp.cos, jnp.exp], x)),
        *(X, WILD),
    ),
    "a gradient": (jax.grad(lambda x: (jnp.tanh(x) * x).sum()), X),
}
MODES = ("clip", "fill")
STEPPED = {
    "rounding": (each(jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.trunc, jnp.sign, jnp.signbit, jnp.isinf), 3 * X),
    "remainders": (each(jnp.remainder, jnp.fmod, jnp.floor_divide, jnp.copysign), X, ROW),
    "integers": (lambda i: (i // 3, i % -3, lax.div(i, 4), i**2, i.sum(), i.astype(jnp.uint8), i / 3, i @ i), WHOLE),
    "bits": (lambda i, b: (i >> 2, lax.shift_right_logical(i, 3), b << 1, ~b, b & 15, i ^ 5, -b, b + b), WHOLE, BYTES),
    "flags": (lambda x: ((x > 0).any(0), (x > -1).all(1), (x > 0) @ (x.T < 0), jnp.argsort(x, descending=True)), X),
    "one hot": (lambda i: (nn.one_hot(i, 4), jnp.zeros(5, jnp.uint8).at[i].min(1), jnp.bincount(i, length=3)), WILD),
    "segments": (lambda x, i: (jax.ops.segment_max(x.T, i, 2)[1], jax.ops.segment_sum(x.T, i, 3)), X, WILD),
    "bitcast": (lambda x: (lax.bitcast_convert_type(x, jnp.int32) >> 23, jnp.frexp(x)), X),
    "quantiser": (lambda x: jnp.clip(jnp.round(x * 90), -127, 127).astype(jnp.int8), X),
    "while": (lambda x: lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * x), (0, x)), X),
    "wide product": (lambda x: jnp.dot(x, x.T, preferred_element_type=jnp.float32), HALF),
}
NARROW = {
    "bfloat16": (each(nn.softmax, nn.log_softmax, nn.silu, nn.softplus, jnp.mean, jnp.exp2, lambda x: x + ROW), HALF),
    "float8": (lambda x: (x * 9).astype(jnp.float8_e4m3fn), X),
    "reduce_precision": (lambda x: (lax.reduce_precision(x, 8, 7), lax.reduce_precision(x * 1e-4, 5, 10)), X),
}


def traced(function, arrays):
    builder = Builder()
    inputs = {f"x{at}": builder.input(f"x{at}", x.shape, STORAGE[x.dtype.name]) for at, x in enumerate(arrays)}
    returned = trace("jax", builder, lambda **given: function(*given.values()), inputs).returned
    return builder, inputs, jax.tree.leaves(returned)


def assert_encloses(builder, values, arrays, results, width):
    program = builder.program({str(at): [value] for at, value in enumerate(values)})
    enclosures = evaluate(program, arrays, Contract())
    for at, (value, result) in enumerate(zip(values, map(np.asarray, results), strict=True)):
        assert (value.shape, value.fmt.dtype) == (result.shape, result.dtype), at
        (x,) = enclosures[str(at)]
        low, high = (np.asarray(end).astype(result.dtype).astype(float) for end in (x.low, x.high))
        assert np.all((low <= result.astype(float)) & (result.astype(float) <= high)), at
        assert np.all(x.high - x.low <= width * max(np.abs(x.value).max(), 1)), at


def check(function, arrays, width, backward=False):
    builder, inputs, outputs = traced(function, arrays)
    given = dict(zip(inputs, arrays, strict=True))
    seeds = {at: np.cos(np.arange(y.size), dtype="f4").reshape(y.shape) for at, y in enumerate(outputs)}
    seeds = {at: seed for at, seed in seeds.items() if backward and not outputs[at].fmt.integer}
    floats = {name: x for name, x in inputs.items() if backward and not x.fmt.integer}

    def loss(varied):
        results = jax.tree.leaves(function(*(given | varied).values()))
        return sum(((results[at] * seed).sum() for at, seed in seeds.items()), 0.0), results

    given = jax.device_put(given, jax.devices("cpu")[0])
    with jax.default_device(jax.devices("cpu")[0]):
        compiled = jax.jit(jax.grad(loss, has_aux=True), compiler_options={"xla_backend_optimization_level": 0})
        slopes, results = compiled({name: given[name] for name in floats})
    pairs = [(outputs[at], builder.input(f"g{at}", seed.shape, outputs[at].fmt)) for at, seed in seeds.items()]
    found = gradients(pairs, floats) if backward else {}
    found = {name: value for name, value in found.items() if value is not None or np.any(slopes[name])}
    arrays = dict(zip(inputs, arrays, strict=True)) | {f"g{at}": seed for at, seed in seeds.items()}
    assert_encloses(builder, [*outputs, *found.values()], arrays, [*results, *map(slopes.get, found)], width)


@pytest.mark.parametrize("name", SMOOTH)
def test_results_and_gradients_are_enclosed_narrowly(name):
    function, *arrays = SMOOTH[name]
    check(function, arrays, 1e-3, backward=True)


@pytest.mark.parametrize("name", [*STEPPED, *NARROW])
def test_results_in_other_formats_are_enclosed(name):
    function, *arrays = (STEPPED | NARROW)[name]
    check(function, arrays, 0.2 if name in NARROW else 1e-4)


def test_wide_indices_leave_the_float_formats_alone():
    def reference(x, labels):
        return (x * nn.one_hot(labels, 5)).sum(1) + jnp.zeros(3), labels + 1

    arrays = X, LABELS.astype(np.int64)
    builder, inputs, outputs = traced(reference, arrays)
    results = X[np.arange(3), LABELS], arrays[1] + 1
    assert_encloses(builder, outputs, dict(zip(inputs, arrays, strict=True)), results, 1e-5)
    assert not jax.config.jax_enable_x64


def test_float64_inputs_stay_float64():
    _, _, (result,) = traced(lambda x: nn.softmax(x) + jnp.ones(5), [X.astype(np.float64)])
    assert result.fmt.name == "float64"


def test_a_step_is_credited_to_its_line_inside_a_jitted_function():
    @jax.jit
    def reference(x):
        y = nn.silu(x)
        return lax.rsqrt(y)

    builder, _, _ = traced(reference, [X])
    origins = {step.primitive: builder.origins[step.origin] for step in builder.steps}
    assert (origins["sigmoid"].call, origins["sigmoid"].text) == ("silu", "y = nn.silu(x)")
    assert (origins["rsqrt"].call, origins["rsqrt"].place) == ("rsqrt", "reference+3")


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[2].glob("zoo/fused/references/*_jax.py")), ids=str)
def test_the_references_of_the_zoo_trace(path):
    source = "\n".join(line for line in path.read_text().splitlines() if not line.startswith("@auditor"))
    exec(source, functions := {})
    for function in filter(inspect.isfunction, functions.values()):
        _, _, *parameters = inspect.signature(function).parameters
        settings = dict.fromkeys(parameters, 0.1)
        check(lambda x, y, f=function, settings=settings: f(x, y, **settings), [X, ROW], 1e-3, backward=True)


surrogate = jax.custom_vjp(lambda x: (x > 0).astype(x.dtype))
surrogate.defvjp(lambda x: (surrogate(x), None), lambda _, grad: (grad,))
straight_through = jax.custom_jvp(nn.relu)
straight_through.defjvps(lambda tangent, y, x: tangent)

REFUSED = [
    ("is random", lambda x: x + jax.random.normal(jax.random.key(0), x.shape)),
    ("computes in Python", lambda x: x if x.sum() > 0 else -x),
    ("computes in Python", lambda x: x[x > 0]),
    ("computes in Python", lambda x: np.exp(x)),
    ("computes in Python", lambda x: lax.while_loop(lambda y: y.sum() < 9, jnp.exp, x)),
    ("uses nextafter, which has no rule", lambda x: jnp.nextafter(x, 1)),
    ("uses a scatter that applies a function", lambda x: jnp.asarray(x).at[LABELS].apply(jnp.sin)),
    ("uses the dot algorithm", lambda x: jnp.dot(x, x.T, precision="BF16_BF16_F32")),
    ("uses complex64", lambda x: x.astype(jnp.complex64)),
    ("defines a gradient of its own", lambda x: surrogate(x)),
    ("defines a gradient of its own", lambda x: straight_through(x)),
]


@pytest.mark.parametrize(("message", "reference"), REFUSED)
def test_a_refusal_gives_its_reason_and_the_line(message, reference):
    with pytest.raises(UsageError, match=f"the reference f {message}") as caught, explained("f"):
        _, inputs, (output,) = traced(reference, [X])
        gradients([(output, output)], inputs)
    assert f"test_jax_references.py, line {reference.__code__.co_firstlineno}: " in str(caught.value)


def test_a_product_of_floats_with_an_integer_result_casts_the_sum():
    def reference(x):
        return jnp.dot(x, x, preferred_element_type=jnp.int32)

    x = jnp.array([1.5])
    assert strict.check(reference, reference(x), x)
    assert not strict.check(reference, jnp.int32(1), x)


def test_no_tracer_is_left_in_a_cache_or_a_list():
    table, seen = functools.cache(lambda n: jnp.cos(jnp.arange(n, dtype=jnp.float32))), []

    def reference(x):
        seen.append(x)
        return x * table(len(x))

    x = jnp.ones(4)
    assert strict.check(reference, jnp.cos(jnp.arange(4.0)), x)
    assert not seen and strict.check(reference, reference(x), x)


def test_a_weak_type_is_followed():
    x, scale = jnp.ones(3, jnp.bfloat16), jnp.asarray(1.5)
    assert strict.check(lambda x, scale: x * scale * (x * scale).itemsize, x * 3, x, scale)
