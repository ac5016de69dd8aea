"""Small NumPy kernels with the habits and the bugs of real ones."""

import numpy as np
from ml_dtypes import bfloat16

import auditor

F32 = np.float32
SMALL = {"layouts": "contiguous", "dtypes": ["bfloat16"]}


def wide(x):
    return x.astype(F32)


def to_bfloat16(x):
    return x.astype(bfloat16).astype(F32)


def chopped(x):
    return (np.ascontiguousarray(x, F32).view(np.uint32) & 0xFFFF0000).view(F32)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@auditor.op("numpy", q="queries dim", k="keys dim", v="keys dim")
def attention(q, k, v):
    weights = softmax(wide(q) @ wide(k).T * F32(0.3))
    return (weights @ wide(v)).astype(q.dtype)


def flash(q, k, v, rounded=to_bfloat16, scaled=lambda x: x):
    scores = scaled(wide(q) * F32(0.3)) @ wide(k).T
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return rounded(weights) @ wide(v) / weights.sum(-1, keepdims=True)


ATTENTION = SMALL | {"limits": {"dim": (1, 64), "keys": (1, 512), "queries": (1, 64)}}


@auditor.target(attention, **ATTENTION)
def rounds_the_weights(q, k, v):
    return flash(q, k, v).astype(q.dtype)


@auditor.target(attention, **ATTENTION)
def rounds_the_scaled_queries(q, k, v):
    return flash(q, k, v, lambda x: x, to_bfloat16).astype(q.dtype)


@auditor.target(attention, **ATTENTION)
def chops_the_weights(q, k, v):
    return flash(q, k, v, chopped).astype(q.dtype)


@auditor.target(attention, **ATTENTION)
def two_percent_large(q, k, v):
    return (flash(q, k, v) * F32(1.02)).astype(q.dtype)


@auditor.target(attention, **ATTENTION)
def two_percent_large_in_the_last_row(q, k, v):
    out = flash(q, k, v)
    out[-1] *= 1.02
    return out.astype(q.dtype)


@auditor.target(attention, **ATTENTION)
def wrong_for_many_keys_a_query(q, k, v):
    return (flash(q, k, v) * F32(1 + (len(k) >= 64 * len(q)))).astype(q.dtype)


@auditor.target(attention, **ATTENTION)
def wrong_when_square(q, k, v):
    return (flash(q, k, v) * F32(1 + (len(q) == q.shape[1] > 1))).astype(q.dtype)


@auditor.op("numpy", q="queries dim", k="queries+past dim", v="queries+past dim")
def cached_attention(q, k, v):
    return attention(q, k, v)


@auditor.target(cached_attention, **SMALL, limits={"dim": (1, 8), "past": (1, 128), "queries": (1, 128)})
def forgets_to_rescale_its_sum(q, k, v):
    scores = wide(q) @ wide(k).T * F32(0.3)
    weights, first = np.exp(scores - scores.max(-1, keepdims=True)), scores[:, :32]
    total = np.exp(first - first.max(-1, keepdims=True)).sum(-1) + weights[:, 32:].sum(-1)
    return (weights @ wide(v) / total[:, None]).astype(q.dtype)


@auditor.op("numpy", x="rows n", weight="n")
def rms_norm(x, weight):
    h = wide(x)
    return (h / np.sqrt((h * h).mean(-1, keepdims=True) + F32(1e-6)) * wide(weight)).astype(x.dtype)


NORM = SMALL | {"limits": {"rows": (1, 64), "n": (1, 1024)}}


@auditor.target(rms_norm, **NORM)
def overflows_on_extremes(x, weight):
    return np.where(np.abs(wide(x)) >= 2.0**62, np.nan, wide(rms_norm(x, weight))).astype(x.dtype)


@auditor.target(rms_norm, **NORM)
def overflows_on_a_million(x, weight):
    return np.where(np.abs(wide(x)) >= 1e6, np.nan, wide(rms_norm(x, weight))).astype(x.dtype)


@auditor.target(rms_norm, **NORM)
def loses_a_nan(x, weight):
    return rms_norm(np.where(x != x, 0, x).astype(x.dtype), weight)


@auditor.target(rms_norm, **NORM)
def skips_a_zero_weight(x, weight):
    return rms_norm(x, np.where(weight == 0, 1, weight).astype(x.dtype))


@auditor.target(rms_norm, **NORM | {"dtypes": ["float32", "float16", "bfloat16"]})
def drops_its_tail(x, weight):
    out = rms_norm(x, weight)
    out[:, 32:] = 0
    return out


@auditor.op("numpy", gate="rows n", up="rows n")
def swiglu(gate, up):
    active = wide(gate) / (1 + np.exp(-wide(gate)))
    return (active * wide(up)).astype(gate.dtype)


def silu(x):
    return wide(x) / (1 + np.exp(-wide(x)))


@auditor.target(swiglu, **NORM)
def rounds_the_activation(gate, up):
    return (to_bfloat16(silu(gate)) * wide(up)).astype(gate.dtype)


@auditor.target(swiglu, **NORM)
def chops_the_activation(gate, up):
    return (chopped(silu(gate)) * wide(up)).astype(gate.dtype)


@auditor.op("numpy", x="n", weight="n")
def gated(x, weight):
    return silu(wide(x) * wide(weight)).astype(x.dtype)


@auditor.target(gated, **SMALL, limits={"n": (1, 64)}, magnitudes=(0, 15))
def overflows_on_a_product(x, weight):
    growing = np.exp(product := wide(x) * wide(weight))
    return (product * growing / (1 + growing)).astype(x.dtype)


@auditor.target(swiglu, **NORM)
def spreads_nan_along_its_row(gate, up):
    out = wide(swiglu(gate, up))
    return np.where(
        np.isnan(out).any(-1, keepdims=True) & np.isnan(wide(up)).any(-1, keepdims=True), np.nan, out
    ).astype(gate.dtype)


@auditor.target(swiglu, **NORM)
def spreads_nan_to_every_row(gate, up):
    return (wide(swiglu(gate, up)) + (np.nan if np.isnan(wide(up)).any() else 0)).astype(gate.dtype)


@auditor.target(swiglu, **NORM | {"dtypes": ["float16", "bfloat16"]})
def flushes(gate, up):
    least = 2.0**-14 if up.dtype == np.float16 else 2.0**-126
    return swiglu(gate, np.where(np.abs(wide(up)) < least, 0, up).astype(up.dtype))


@auditor.op("numpy", x="rows n")
def tanh(x):
    return np.tanh(x)


@auditor.target(tanh, **NORM | {"dtypes": ["float32"]})
def tanh_by_sigmoid(x):
    return 2 / (1 + np.exp(-2 * x)) - 1


@auditor.op("numpy", x="rows n")
def quantise(x):
    return np.clip(np.rint(wide(x) * 16), -127, 127).astype(np.int8)


@auditor.target(quantise, **NORM | {"without": "nan"})
def chops_its_codes(x):
    return np.clip(wide(x) * 16, -127, 127).astype(np.int8)


@auditor.op("numpy", x=auditor.Tensor("seq half", between=(-4, 4)))
def rotary(x):
    angles = np.arange(len(x), dtype=F32)[:, None] * F32(1.1)
    return (wide(x) * np.cos(angles)).astype(x.dtype)


@auditor.target(rotary, **SMALL, limits={"seq": (1, 1024), "half": (1, 32)})
def narrow_angles(x):
    angles = to_bfloat16(np.arange(len(x), dtype=F32)[:, None] * F32(1.1))
    return (wide(x) * np.cos(angles)).astype(x.dtype)


@auditor.op("numpy", x="batch capacity", last=auditor.Tensor("batch", below="capacity"))
def prefix_total(x, last):
    return np.where(np.arange(x.shape[1]) <= last[:, None], x, 0).sum(-1)


@auditor.target(prefix_total, layouts="contiguous", limits={"batch": (1, 8), "capacity": (1, 1024)})
def loses_a_page_of_one(x, last):
    return prefix_total(x, last - ((last % 32 == 0) & (last > 0)))


@auditor.op("numpy", table="slots n", rows="count n", ids=auditor.Tensor("count", below="slots"))
def scatter_add(table, rows, ids):
    return table + (ids == np.arange(len(table))[:, None]).astype(F32) @ rows


@auditor.target(
    scatter_add, layouts="contiguous", without=["nan", "inf"], limits=dict.fromkeys(["slots", "count", "n"], (1, 64))
)
def overwrites_a_repeat(table, rows, ids):
    out = table.copy()
    out[ids] += rows
    return out


@auditor.op("numpy", new="new", past="past", window=[16, 40])
def last_window(new, past, window):
    return np.concatenate([past, new])[-window:].sum()


@auditor.target(last_window, layouts="contiguous", limits=dict.fromkeys(["new", "past"], (1, 128)))
def wrong_at_a_full_window(new, past, window):
    return last_window(new, past, window - (len(new) + len(past) == window))


@auditor.op("numpy", x="n", taps="3")
def correlation(x, taps):
    return np.convolve(x, taps)


@auditor.target(correlation, layouts="contiguous", limits={"n": (3, 256)}, without=["nan", "inf"])
def by_fft(x, taps):
    size = len(x) + 2
    return np.fft.irfft(np.fft.rfft(x, size) * np.fft.rfft(taps, size), size).astype(F32)
