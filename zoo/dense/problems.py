"""Each problem has a reference, and a kernel that takes an order of summation and may be given a fault."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

import auditor
from zoo.dense import orders
from zoo.labels import STRICT

FORMATS = {
    "float32": (np.float32, np.float32),
    "float16": (np.float16, np.float16),
    "bfloat16": (ml_dtypes.bfloat16, ml_dtypes.bfloat16),
    "float8": (ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16),
}
"""The format of the inputs, and that of the result and of whatever is stored on the way."""
EPS = np.float32(1e-5)


def f32(x):
    return x.astype(np.float32)


def dots(add, a, b):
    """a @ b.T"""
    return np.stack([add(row.astype(np.float64) * b.astype(np.float64)) for row in a])


def matrix_product(add, out, a, b):
    return dots(add, a, b)


def softmax_reference(x, out):
    weights = np.exp(f32(x) - f32(x).max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)).astype(out)


def softmax(add, out, x):
    weights = np.exp(x - x.max(axis=-1, keepdims=True))
    return weights * (1 / add(weights))[:, None]


def rms_norm_reference(x, weight, out):
    h = f32(x)
    return (h / np.sqrt((h * h).mean(axis=-1, keepdims=True) + EPS) * f32(weight)).astype(out)


def rms_norm(add, out, x, weight):
    return x * (weight / np.sqrt(add(x * x) / np.float32(x.shape[-1]) + EPS)[:, None])


def layer_norm_reference(x, weight, out):
    h = f32(x)
    centred = h - h.mean(axis=-1, keepdims=True)
    return (centred / np.sqrt(h.var(axis=-1, keepdims=True) + EPS) * f32(weight)).astype(out)


def layer_norm(add, out, x, weight):
    mean = add(x)[:, None] / np.float32(x.shape[-1])
    scale = 1 / np.sqrt(add(np.square(x - mean)) / np.float32(x.shape[-1]) + EPS)[:, None]
    return (x * scale - mean * scale) * weight


def attention_reference(q, k, v, out):
    scores = f32(q) @ f32(k).T * np.float32(q.shape[-1] ** -0.5)
    return (f32(softmax_reference(scores, out)) @ f32(v)).astype(out)


def attention(add, out, q, k, v):
    """As fused kernels do, it rounds the weights before they are divided."""
    scores = dots(add, q, k) * np.float32(q.shape[-1] ** -0.5)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return dots(add, weights.astype(out), v.T) / add(weights)[:, None]


def mlp_reference(x, first, bias, second, out):
    hidden = np.maximum(f32(x) @ f32(first).T + f32(bias), 0).astype(out)
    return (f32(hidden) @ f32(second).T).astype(out)


def mlp(add, out, x, first, bias, second):
    """Its bias starts the sum."""
    hidden = dots(add, np.hstack([np.ones((len(x), 1)), x]), np.hstack([bias[:, None], first]))
    return dots(add, np.maximum(hidden, 0).astype(out), second)


@dataclass(frozen=True)
class Problem:
    name: str
    draw: Callable
    """From two ways of drawing an array, for data and for weights, to its operands."""
    kernel: Callable
    reference: Callable | None = None
    """None for a built-in op."""

    def operands(self, kind, dtype, rng):
        data, weights = (lambda *shape, draw=draw: draw(shape, rng) for draw in kind)
        return [each.astype(FORMATS[dtype][0]) for each in self.draw(data, weights)]

    def orders(self, dtype):
        """The contract lets a sum chop in a reference or a product, but not in the built-in softmax."""
        chops = np.dtype(FORMATS[dtype][0]).itemsize < 4 and (self.reference or self.kernel is matrix_product)
        return orders.ROUNDING | (orders.CHOPPING if chops else {})

    def result(self, add, dtype, operands):
        """Before its last rounding."""
        return self.kernel(add, FORMATS[dtype][1], *map(f32, operands))

    def check(self, result, operands, judge=auditor.check, **options):
        options = {"fail_on": STRICT} | options
        if self.reference:
            return judge(lambda *x: self.reference(*x, result.dtype), result, *operands, **options)
        if len(operands) == 1:
            return judge("softmax", result, x=operands[0], **options)
        return judge("gemm", result, a=operands[0], b=operands[1].T, **options)


def product(k, m=16, n=64):
    return Problem(f"product, k = {k:,}", lambda x, w: (x(m, k), w(n, k)), matrix_product)


def layers(rows=16, width=4096, keys=2048, d=64, inner=1024):
    def weights_of_mlp(x, w):
        return x(rows, inner // 2), w(inner, inner // 2) / 16, w(inner), w(64, inner) / 32

    return [
        Problem("softmax", lambda x, w: (x(rows, width),), softmax),
        Problem("softmax as a reference", lambda x, w: (x(rows, width),), softmax, softmax_reference),
        Problem("RMS norm", lambda x, w: (x(rows, width), w(width)), rms_norm, rms_norm_reference),
        Problem("layer norm", lambda x, w: (x(rows, width), w(width)), layer_norm, layer_norm_reference),
        Problem("attention", lambda x, w: (w(rows, d), x(d, keys).T, x(d, keys).T), attention, attention_reference),
        Problem("two-layer MLP", weights_of_mlp, mlp, mlp_reference),
    ]
