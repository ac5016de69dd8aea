"""The legal results of a dense problem, each with the contract that it keeps."""

from functools import partial

import numpy as np

from auditor import Contract
from zoo.dense import orders
from zoo.dense.problems import FORMATS, f32
from zoo.parts import blocks, keep_bits, through


def results(problem, dtype, operands):
    out = FORMATS[dtype][1]
    with np.errstate(all="ignore"):
        for name, add in problem.orders(dtype).items():
            yield name, problem.result(add, dtype, operands).astype(out), "ieee"
        for name, kernel in OTHER_ALGORITHMS.get(problem.kernel.__name__, {}).items():
            yield name, kernel(out, *map(f32, operands)).astype(out), "ieee"
        for name, add, narrowed, contract in _looser(dtype, operands) if problem.name.startswith("product") else ():
            yield name, problem.result(add, dtype, narrowed).astype(out), contract


def _looser(dtype, operands):
    out = FORMATS[dtype][1]
    if dtype == "float32":
        for name, rounding in (("rounded to tf32", np.rint), ("chopped to tf32", np.trunc)):
            yield name, orders.CHOPPING["A100 tensor core"], [keep_bits(x, 11, rounding) for x in operands], "tf32"
        return
    yield "split in 8 and rounded", partial(_rounded_parts, out), operands, Contract(extra_roundings=1)
    yield "narrow accumulator", partial(_narrow_total, out), operands, Contract(accumulate=np.dtype(out).name)
    if dtype == "float8":
        yield "float8 tensor core", orders.FLOAT8_TENSOR_CORE, operands, "hopper-fp8"


def _rounded_parts(out, terms):
    return orders.serial(through(out, orders.pairwise(blocks(terms, terms.shape[-1] // 8))))


def _narrow_total(out, terms):
    return f32(np.add.accumulate(terms.astype(out), axis=-1)[..., -1])


def _online_softmax(out, x):
    peak, total = np.full(len(x), -np.inf, np.float32), np.zeros(len(x), np.float32)
    for column in x.T:
        higher = np.maximum(peak, column)
        peak, total = higher, total * np.exp(peak - higher) + np.exp(column - higher)
    return np.exp(x - peak[:, None]) / total[:, None]


def _welford(out, x, weight):
    mean, squares = np.zeros(len(x), np.float32), np.zeros(len(x), np.float32)
    for count, column in enumerate(x.T, 1):
        step = column - mean
        mean = mean + step / np.float32(count)
        squares = squares + step * (column - mean)
    return (x - mean[:, None]) / np.sqrt(squares / np.float32(x.shape[1]) + np.float32(1e-5))[:, None] * weight


def _flash_attention(tile, out, q, k, v):
    scale = np.float32(q.shape[1] ** -0.5 * np.log2(np.e))
    peak, total, result = np.float32(-np.inf), np.float32(0), np.float32(0)
    for at in range(0, len(k), tile):
        scores = q @ k[at : at + tile].T * scale
        higher = np.maximum(peak, scores.max(axis=1, keepdims=True))
        weights, rescale, peak = np.exp2(scores - higher), np.exp2(peak - higher), higher
        total = total * rescale + weights.sum(axis=1, keepdims=True)
        result = result * rescale + through(out, weights) @ v[at : at + tile]
    return result / total


OTHER_ALGORITHMS = {
    "softmax": {"online": _online_softmax},
    "layer_norm": {"Welford": _welford},
    "attention": {f"flash, in tiles of {tile}": partial(_flash_attention, tile) for tile in (1, 64)},
}
