"""Kernels with one fault of the setting or of size each, beside right ones."""

import numpy as np

import auditor


@auditor.op("numpy", x="rows hidden")
def row_sums(x):
    return x.sum(-1)


@auditor.op("numpy", scores="batch keys", values="batch keys", lengths=auditor.Tensor("batch", lengths="keys"))
def sliced_dot(scores, values, lengths):
    return np.stack([(scores[at, :n] * values[at, :n]).sum() for at, n in enumerate(lengths.tolist())])


@auditor.op("numpy", scores="batch keys", values="batch keys", lengths=auditor.Tensor("batch", lengths="keys"))
def masked_dot(scores, values, lengths):
    return (np.where(np.arange(scores.shape[1]) < lengths[:, None], scores, 0) * values).sum(-1)


PLAIN = {"layouts": "contiguous", "magnitudes": (0, 2**10), "without": ["inf", "subnormal"]}
EVERY_PROMISE = ["deterministic", "batch-invariant", "ignores-masked"]
_buffers, _calls = {}, [0]


def in_order(x):
    return np.add.accumulate(x, axis=-1)[:, -1]


@auditor.target(row_sums, promises=EVERY_PROMISE, **PLAIN)
def right_sums(x):
    out = np.empty(len(x), x.dtype)
    out[:] = x.sum(-1, dtype=np.float64)
    return out


@auditor.target(row_sums, **PLAIN)
def adds_to_empty(x):
    out = np.empty(len(x), x.dtype)
    out += x.sum(-1)
    return out


@auditor.target(row_sums, **PLAIN)
def returns_its_buffer(x):
    out = _buffers.setdefault(len(x), np.zeros(len(x), x.dtype))
    out[:] = x.sum(-1)
    return out


def in_either_order(x):
    _calls[0] += 1
    return in_order(x[:, :: 1 if _calls[0] % 2 else -1])


def split_for_one_row(x):
    return in_order(x[:, ::-1] if len(x) == 1 else x)


unsteady = auditor.target(row_sums, promises="deterministic", **PLAIN)(in_either_order)
unsteady_by_right = auditor.target(row_sums, promises="batch-invariant", **PLAIN)(in_either_order)
batch_variant = auditor.target(row_sums, promises="batch-invariant", **PLAIN)(split_for_one_row)
batch_variant_by_right = auditor.target(row_sums, promises="deterministic", **PLAIN)(split_for_one_row)


def zero_weights(scores, values, lengths):
    return (np.where(np.arange(scores.shape[1]) < lengths[:, None], scores, 0) * values).sum(-1)


def skips_padding(scores, values, lengths):
    return np.where(np.arange(scores.shape[1]) < lengths[:, None], scores * values, 0).sum(-1)


@auditor.op("numpy", scores="batch keys", values="batch keys", lengths=auditor.Tensor("batch", lengths="keys"))
def selected_dot(scores, values, lengths):
    return skips_padding(scores, values, lengths)


FINITE = PLAIN | {"without": ["nan", "inf"]}
reads_padding = auditor.target(sliced_dot, **PLAIN)(zero_weights)
reads_finite_padding = auditor.target(sliced_dot, **FINITE)(zero_weights)
reads_no_padding = auditor.target(sliced_dot, promises=EVERY_PROMISE, **PLAIN)(skips_padding)
passes_masked = auditor.target(masked_dot, **PLAIN)(zero_weights)
passes_what_is_not_selected = auditor.target(selected_dot, **PLAIN)(zero_weights)
breaks_its_mask_promise = auditor.target(masked_dot, promises="ignores-masked", **PLAIN)(zero_weights)
keeps_its_mask_promise = auditor.target(masked_dot, promises="ignores-masked", **FINITE)(skips_padding)


@auditor.target(row_sums, **PLAIN)
def stops_at_a_count(x):
    return np.where(np.arange(len(x)) * x.shape[1] < 9_000_000, x.sum(-1), np.float32(0))


@auditor.target(row_sums, **PLAIN)
def wrong_when_long_and_wide(x):
    return x.sum(-1) * np.float32(1.02 if len(x) > 1900 and x.shape[1] > 3500 else 1)


@auditor.target(row_sums, **PLAIN)
def wrong_in_one_small_box(x):
    return x.sum(-1) * np.float32(1.02 if len(x) > 600 and x.shape[1] > 600 else 1)


@auditor.target(row_sums, **PLAIN)
def slightly_wrong_from_half_the_large_size(x):
    return x.sum(-1) * np.float32(1.0000008 if x.size > 1 << 19 and min(x.shape) > 200 else 1)
