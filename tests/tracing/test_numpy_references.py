"""Traced NumPy references give the shapes, dtypes and values that NumPy gives."""

import functools
import threading
from types import ModuleType

import ml_dtypes
import numpy as np
import pytest
import scipy.special as sp
from numpy import zeros
from numpy.lib.stride_tricks import sliding_window_view  # noqa: F401  (the references use it)
from scipy.special import softmax

from auditor.errors import Unsupported, UsageError
from auditor.ops.tracing.builder import Builder
from auditor.ops.tracing.gradients import gradients
from auditor.ops.tracing.trace import explained, trace
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.evaluate import evaluate

f32 = np.float32
TABLE = np.linspace(0, 1, 4, dtype=f32)


def operands(dtype=f32):
    rng = np.random.default_rng(0)
    floats = {"x": (3, 4), "y": (3, 4), "w": (4,), "t": (2, 3, 4), "v": (7,)}
    return {name: rng.standard_normal(shape).astype(dtype) for name, shape in floats.items()} | {
        "p": rng.uniform(0.1, 0.9, (3, 4)).astype(dtype),
        "i": np.array([2, 0, -1, 1, 2]),
        "n": rng.integers(-100, 100, (3, 4), np.int8),
        "u": rng.integers(0, 256, (3, 4), np.uint8),
        "m": np.arange(12).reshape(3, 4) % 3 == 0,
    }


def reference_of(text):
    """The function whose body is these statements, and which returns the last. It may use any of the operands."""
    *statements, last = text.split("; ")
    source = "\n    ".join([f"def reference({', '.join(operands())}):", *statements, f"return {last}"])
    namespace = dict(globals())
    exec(compile(source, "references.py", "exec"), namespace)
    return namespace["reference"]


def traced(reference, arrays):
    builder = Builder()
    inputs = {name: builder.input(name, x.shape, STORAGE[x.dtype.name]) for name, x in arrays.items()}
    return builder, inputs, trace("numpy", builder, reference, inputs)


def each(results):
    return results if isinstance(results, list | tuple) else [results]


def check(reference, arrays, width=2e-3):
    builder, _, found = traced(reference, arrays)
    after = {name: x.copy() for name, x in arrays.items()}
    pairs = list(zip(each(found.returned), each(reference(**after)), strict=True))
    assert set(found.changed) == {name for name in arrays if not np.array_equal(arrays[name], after[name])}
    for value, wanted in pairs + [(value, after[name]) for name, value in found.changed.items()]:
        assert (value.shape, value.fmt.name) == (wanted.shape, wanted.dtype.name)
        (enclosure,) = evaluate(builder.program({"out": [value]}), arrays, Contract())["out"]
        low, high = (np.asarray(end).astype(wanted.dtype) for end in (enclosure.low, enclosure.high))
        assert np.all(((low <= wanted) & (wanted <= high)) | (np.isnan(wanted) & enclosure.nan))
        finite = np.isfinite(wanted)
        assert np.all(high[finite].astype(float) - low[finite] <= width * (1 + np.abs(wanted[finite].astype(float))))


@functools.cache
def kept_table(size):
    return np.cos(np.arange(size, dtype=f32))


REFERENCES = """
w * (x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))
x + 1, 2 - x, x * np.float64(2), x / n, n / 3, n + u, -x, +x, abs(x), m + m, m * 2.5, x * TABLE, x * [1, 2, 3, 4]
x**2, p**-0.5, p**1.7, 2**x, p**y, x ** np.arange(4), (-1.0) ** np.arange(5), 2 ** np.arange(9), n**2, (p - 2) ** 65
x // 0.3, x % 0.3, np.fmod(x, 0.3), n // 7, n % -7, *divmod(n, 5), *np.modf(x)
u & 15, u >> 4, u << 3, u | 3, u ^ u[0], ~u, ~n, -u, n * n, ~m, m ^ m[0], u > -1, n < 300, n == u
np.exp(x), np.log1p(p), np.tanh(x), np.tan(p), np.arcsin(p), np.arctan2(x, y), np.hypot(x, y), np.logaddexp(x, 0)
np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.round(x), x.round(1), np.round(n), np.floor(n), np.fix(x)
np.sign(x), np.copysign(x, y), np.signbit(x), np.heaviside(x, 0.5), np.square(x), np.reciprocal(p), np.radians(x)
*np.frexp(x), np.ldexp(x, 3), np.ldexp(x, n // 32), np.logaddexp2(x, y)
np.maximum(x, 0), np.minimum(x, y), np.fmax(x, y), np.clip(x, -1, 1), x.clip(min=0), np.clip(n, -5, 300), x.clip(w, 2)
np.where(m, x, -np.inf), np.where(x > 0, 1, 0), np.where(m, n, 0.5), np.select([x < 0, m], [y, 1.0], 2)
z = np.where(m, np.nan, x); np.nan_to_num(z, nan=3), np.isnan(z), np.nanmax(z, 1), np.sign(z), np.isneginf(z)
np.logical_and(x, m), np.logical_not(n), np.logical_or(m, x > 0), np.isfinite(x)
sp.erf(x), sp.erfc(x), sp.erfinv(p), sp.expit(x), sp.log_expit(x), sp.logit(p), sp.xlogy(x, p), sp.xlog1py(x, p)
sp.gammaln(p), sp.digamma(p), sp.ndtr(x), sp.i0(x)
sp.softmax(x, -1), softmax(x), sp.log_softmax(x, axis=0), sp.logsumexp(t, (0, 2), keepdims=True), sp.logsumexp(x)
np.add(x, y, dtype=np.float64), np.divide(x, y, out=np.zeros_like(x), where=m), np.subtract.outer(w, x)
np.exp(x, out=y); x *= 2; x[1:] += x[:-1]; np.sum(p, 0, out=w); np.clip(p, 0.3, 0.6, out=p); x
x.sum(), t.sum((0, 2)), n.sum(0), u.sum(), m.sum(1), x.sum(0, np.float64), x.sum(1, where=m, initial=2), x[:0].sum(0)
x.mean(), n.mean(0), x.mean(1, where=m), x.var(0), np.std(t, (1, 2), ddof=1, keepdims=True), x.prod(1), np.ptp(x, 0)
x.max(), t.min(1), u.min(0), x.max(1, where=m, initial=-9), m.any(0), (x > -1).all(1), m.max(0), np.count_nonzero(m, 0)
x.argmax(), t.argmin(1, keepdims=True), m.argmax(1), np.average(x, 1, w * w), np.trace(x), np.add.reduce(x)
x.cumsum(), np.cumsum(m, 1), x.cumprod(0), np.maximum.accumulate(x, 1), np.minimum.accumulate(u)
np.logaddexp.reduce(x, 1), np.logaddexp.accumulate(x, 1), np.logical_and.accumulate(m, 1), np.logical_or.accumulate(n)
np.sort(x), np.sort(x, None), np.argsort(-x, 0), np.argsort(u // 128, kind="stable"), np.argsort(m, stable=True)
x.sort(0); x
np.linalg.norm(x), np.linalg.norm(x, axis=1), np.linalg.norm(w, 1), np.linalg.norm(x, np.inf, 0, True)
x @ y.T, t @ w, w @ w, n @ n.T, m @ m.T, np.vecdot(x, y), np.matvec(x, w), np.vecmat(w, x.T), TABLE @ x.T
np.dot(x, w), t.dot(t.mT), np.dot(x, 2), np.inner(x, t), np.vdot(x, y), np.outer(x, w)
np.tensordot(t, x), np.tensordot(t, x, ([2], [1])), np.tensordot(t, x.T, ([2, 1], [0, 1])), np.tensordot(w, v, 0)
np.einsum("bij,kj->bik", t, x), np.einsum("...j,j", t, w), np.einsum("ij,ij,j->", x, y, w, optimize=True)
np.einsum("ii->i", x[:, :3])[...] = 0; np.einsum("ij->j", x), np.einsum("ji", x)
[f(a, b, s) for f in (np.convolve, np.correlate) for a, b in ((v, w), (w, v)) for s in ("full", "same", "valid")]
x[1], x[-1, 2], x[::-1, 1::2], t[..., None, 0], x[:, 5:], x.T, t.transpose(2, 0, 1), t.swapaxes(0, 1), *x
x.reshape(2, -1), x.T.reshape(-1), x.reshape((2, 6), order="F"), x.T.ravel(), x.flatten(), x[None].squeeze()
np.moveaxis(t, 0, -1), np.expand_dims(x, (0, 2)), np.broadcast_to(w, (2, 4)), np.flip(t, 1), np.atleast_2d(w)
*np.split(x, 2, 1), *np.array_split(v, 3), *np.split(v, np.arange(1, 3)), sliding_window_view(t, 2, axis=2)
np.concatenate([x, n], 1), np.concatenate([x, w], None), np.stack([x, y], -1), np.hstack([w, 1]), np.vstack([x, w])
np.repeat(x, 2, 1), w.repeat([1, 0, 2, 1]), np.tile(x, (2, 1, 2)), np.tile(x, 2), np.roll(x, 1), np.roll(t, -1, (0, 2))
np.pad(x, 1), np.pad(x, ((0, 1), (2, 0)), constant_values=-np.inf), np.pad(x, (1, 2), constant_values=(3, 4))
[np.pad(x, ((1, 0), (2, 5)), mode) for mode in ("edge", "reflect", "symmetric", "wrap")]
np.tril(t), np.triu(x, 1), np.tril(w), np.diag(w, -1), np.diag(x, 1), np.diff(x), np.diff(x, 2, 0, 0), np.diff(m)
*np.meshgrid(w, v), *np.meshgrid(w, v, indexing="ij"), np.delete(x, 1, 0), np.append(w, x), np.column_stack([w, w])
x[i], x[:, i], x[i, i], x[i[:, None], [0, 3]], t[0, :, i], t[:, i, 1], t[:, i, ..., i], t[[0, 1], None, 1], x[i[0]]
x[np.arange(3) > 0], t[:, np.eye(3, 4, dtype=bool)], x[[]], x[np.nonzero(np.tri(3))], np.asarray(TABLE)[i]
np.take(x, i, 1), x.take(5), np.take(w, i * 3, mode="wrap"), np.take(w, i * 3, mode="clip")
np.take_along_axis(x, x.argsort(1)[:, :2], 1), np.take_along_axis(t, i[None, None], -1)
np.put_along_axis(x, y.argmax(1)[:, None], 9, 1); np.fill_diagonal(y, 0); np.copyto(p, 2, where=m); w.fill(1); x
row = x[1]; x[:, ::2] = 7; row *= 2; x.T[0] = w[:3]; y.reshape(-1)[3] = 1; p.T.reshape(-1)[3] = 1; row
first = w[0]; w[0] = w[1]; w[1] = first; total = w.sum(); kept = total; total += 1; kept, total
x[x < 0] = 0; t[:, m] = 1; y[m[:, 0]] = w; p[1, m[1]] = 2; n[m] = 2.5; x
x[[0, 2]] = w; y[i[:2], i[:2]] += 1; t[0, :, i[:2]] = p.T[:2]; x
row = x[i[0]]; row += 1; x[i[1]][2] = 5; x[i[2]] *= 2; row
np.add.at(x, i, w); np.maximum.at(w, i, v[:5]); np.subtract.at(y, (i, i), 1); np.add.at(p, 1, 2); x
z = (x.T * 2).reshape(-1); z += 1; z
x.astype(np.float16), (x * 9).astype(np.int8), x.astype(bool), n.astype(np.uint8), x.view(np.int32), n.view(np.uint8)
bits = p.view(np.uint32); bits &= 0xFFFF0000; p
np.asarray(x, dtype=f32)[0] = 1; np.array(y)[0] = 1; p.astype(f32)[0] = 1; np.ascontiguousarray(w)[0] = 1; x
out = np.zeros((3, 4)); out[0] = w; out[1, 2] = x.sum(); other = zeros(2, f32); other[1] = w[0]; out, other
np.ones(3, int), np.full((2, 4), w), np.full(2, 0.1), np.zeros_like(n), np.full_like(x, 2), np.ones_like(TABLE)
np.arange(5), np.arange(1, 9, 3, dtype=f32), np.arange(0, 1, 0.3), np.linspace(0, 1, 5), np.linspace(w, 1, 3, False)
np.eye(3, 4, 1), np.tri(3, dtype=bool), np.identity(2), np.array([w[0], 1]), np.array([x, y]), np.array([1.5]), TABLE
np.cos(np.arange(64, dtype=f32)[:, None] * 10000 ** (-np.arange(0, 8, 2, dtype=f32) / 8))
sum(x[k] for k in np.arange(3)), x[: np.arange(4).max()], x * float(np.ones(3).sum()), w * np.median(np.arange(4.0))
z = np.zeros(4); np.put(z, [1], 5); z[0] = w[0]; z
x if isinstance(x, np.ndarray) and np.isscalar(x.sum()) and np.result_type(x, 1.0) == f32 else y
x + np.random.default_rng(0).standard_normal(4), x * kept_table(4)
""".strip().splitlines()


@pytest.mark.parametrize("text", REFERENCES)
def test_numpy_lies_inside_a_narrow_enclosure(text):
    check(reference_of(text), operands())


PROMOTIONS = """
x * 2.0
x * f32(2)
x + n
x @ y.T
np.dot(x, w)
np.einsum("ij,j", x, w)
np.clip(x, 0, 1)
np.where(m, x, 0.0)
x.mean(0)
x.var()
x.cumsum(1)
np.linalg.norm(x, axis=1)
np.concatenate([x, n])
np.convolve(v, w)
np.linspace(w, 1, 3)
sp.erf(x)
sp.softmax(x)
""".strip().splitlines()


@pytest.mark.parametrize("dtype", [np.float16, np.float64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_dtypes_are_those_that_numpy_gives(dtype):
    arrays = operands(dtype)
    for text in PROMOTIONS:
        reference = reference_of(text)
        try:
            wanted = reference(**arrays).dtype.name
        except TypeError:
            with pytest.raises(TypeError):
                traced(reference, arrays)
        else:
            assert traced(reference, arrays)[2].returned.fmt.name == wanted, text


@pytest.mark.parametrize(
    "text",
    [
        "x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)",
        "sp.log_softmax(x @ y.T, -1) + sp.logsumexp(x) * x.std()",
        "z = np.zeros((3, 4)); np.add.at(z, i, x[i] ** 3); z[:, ::2] *= x[:, 1::2]; z[m] = 0; z",
        "np.convolve(np.pad(x.ravel(), 2, 'reflect'), np.sort(x[0])).cumsum()",
    ],
)
def test_gradients_agree_with_finite_differences(text):
    reference, arrays = reference_of(text), operands(np.float64)
    builder, inputs, found = traced(reference, arrays)
    seed = np.random.default_rng(1).standard_normal(found.returned.shape)
    gradient = gradients([(found.returned, builder.constant(seed, found.returned.fmt))], {"x": inputs["x"]})["x"]
    (enclosure,) = evaluate(builder.program({"x": [gradient]}), arrays, Contract())["x"]
    for step, slope in zip(1e-6 * np.eye(12).reshape(12, 3, 4), enclosure.value.ravel(), strict=True):
        above, below = (reference(**arrays | {"x": arrays["x"] + each}) for each in (step, -step))
        assert np.sum((above - below) * seed) / 2e-6 == pytest.approx(float(slope), rel=1e-5, abs=1e-6)


REFUSED = {
    "computes in Python": [
        *("x if x.sum() > 0 else y", "float(x.max())", "x.tolist()", "w[0].item()", "range(i[0])", "x[: i[0]]"),
        *("x[m]", "np.nonzero(x)", "np.where(m)", "x[m] = w; x", "np.repeat(v[:5], i)", "np.zeros(i[0])"),
    ],
    r"write x.astype\(np.float32\)": [
        "f32(x)",
        "f32(x.sum())",
        "TABLE[i]",
        "np.sum([x, y])",
        "z = TABLE.copy(); z[0] = w[0]; z",
        "TABLE.copy().__iadd__(w)",
    ],
    "uses svd, which has no rule": ["np.linalg.svd(x)"],
    "uses nextafter, which has no rule": ["np.nextafter(x, y)"],
    "uses add.reduceat, which": ["np.add.reduceat(w, [0, 2])"],
    "uses var with where=, which": ["x.var(where=m)"],
    "uses logsumexp with b=, which": ["sp.logsumexp(x, b=p)"],
    "uses matmul with axes=, which": ["np.matmul(x, y, axes=[(0, 1), (1, 0), (0, 1)])"],
    "uses tobytes, which": ["x.tobytes()"],
    "of another width": ["x.view(np.uint8)"],
    "uses complex": ["x * 1j"],
    "leaves elements unset": ["np.exp(x, out=None, where=m)"],
    "only in some layouts": ["z = x.T * 2; z.T.reshape(-1)[0] = 1; z + 1"],
}


@pytest.mark.parametrize(("message", "text"), [(message, text) for message in REFUSED for text in REFUSED[message]])
def test_a_refusal_says_why_and_where(message, text):
    with pytest.raises(UsageError, match=rf"the reference mine .*{message}.*references.py, line \d"), explained("mine"):
        traced(reference_of(text), operands())


@pytest.mark.parametrize(
    "text",
    [
        *("x + v", "x @ y", "x[3]", "x[[3]]", "x[w]", "x[0, 0, 0]", "x.reshape(5)", "x.sum(2)", "x[:0].max()", "m - m"),
        *("n + 300", "n += 0.5; n", "w += x; w", "np.broadcast_to(w, (2, 4))[0] = 1; w", "np.stack([w, v])", "x.foo"),
        *("x[np.ones(2, bool)]", "np.dot(x, v)", "bool(x)", "n**-1", "np.concatenate([x, t])", "len(x.sum())"),
    ],
)
def test_what_numpy_rejects_is_declined(text):
    with pytest.raises((ValueError, TypeError, IndexError, OverflowError, AttributeError)):
        reference_of(text)(**operands())
    with pytest.raises(Unsupported, match="the reference raises"), explained("mine"):
        traced(reference_of(text), operands())


def test_a_table_kept_from_one_trace_serves_the_next_and_plain_calls():
    for _ in range(2):
        check(lambda v: v * kept_table(7), {"v": operands()["v"]})


def test_numpy_is_left_alone_on_other_threads_and_afterwards():
    made = []

    def reference():
        thread = threading.Thread(target=lambda: made.extend([np.zeros(1), zeros(1)]))
        thread.start()
        thread.join()
        made.extend([np.zeros(1), zeros(1)])
        raise KeyError

    with pytest.raises(KeyError):
        traced(reference, {})
    assert [type(x) is np.ndarray for x in made] == [True, True, False, False]
    assert (type(np), type(sp), zeros, softmax) == (ModuleType, ModuleType, np.zeros, sp.softmax)
