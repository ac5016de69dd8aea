"""Quantised products as people write them, right and wrong, in NumPy."""

import math

import ml_dtypes
import numpy as np
from scipy.special import erf

import auditor

F32, F16 = np.float32, np.float16
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6], F32)
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * F32(0.5) * (1 + erf(x * F32(math.sqrt(0.5)))),
    "gelu_tanh": lambda x: x * F32(0.5) * (1 + np.tanh(F32(math.sqrt(2 / math.pi)) * (x + F32(0.044715) * x * x * x))),
    "silu": lambda x: x / (1 + np.exp(-x)),
}
INT8 = {"dtypes": ["int8"], "out_dtype": "float16", "scales": "row"}
W4A16 = {
    "dtypes": [{"a": "float16", "b": "uint4"}],
    "packed": True,
    "options": {"scale_b": auditor.Tensor("k/32 n", "float16")},
}
BLOCKS = {"dtypes": ["e4m3"], "out_dtype": "float32", "scales": {"a": "1x16", "b": "16x16"}}
MXFP4 = {"dtypes": ["fp4"], "out_dtype": "bfloat16", "scales": "mx", "packed": True}
ONNX = {"dtypes": [{"a": "uint8", "b": "int8"}]}


def f32(*arrays):
    return (x.astype(F32) for x in arrays)


def spread(scale, tile, shape):
    return scale.astype(F32).repeat(tile[0], 0).repeat(tile[1], 1)[: shape[0], : shape[1]]


def nibbles(pairs, low_first=True):
    """Unpacked along the last axis."""
    halves = [pairs & 15, pairs >> 4][:: 1 if low_first else -1]
    return np.stack(halves, -1).reshape(len(pairs), 2 * pairs.shape[1])


@auditor.target("gemm", dtypes=["float32", "float16"])
def epilogue(a, b, bias, activation):
    return ACTIVATIONS[activation](a.astype(F32) @ b.astype(F32) + bias).astype(a.dtype)


@auditor.target("gemm", dtypes=["float16"], options={"activation": "silu"})
def activation_in_a_second_pass(a, b, bias):
    return ACTIVATIONS["silu"]((a.astype(F32) @ b.astype(F32) + bias).astype(F16).astype(F32)).astype(F16)


@auditor.target("gemm", **INT8)
def int8_scaled_last(a, b, scale_a, scale_b, bias):
    return ((a.astype(np.int64) @ b).astype(F32) * (scale_a[:, None] * scale_b) + bias).astype(F16)


@auditor.target("gemm", **INT8)
def int8_scaled_first(a, b, scale_a, scale_b):
    return ((a * scale_a[:, None]) @ (b * scale_b)).astype(F16)


@auditor.target("gemm", **INT8)
def zero_point_from_column_sums(a, b, scale_a, scale_b, zero_a):
    product, correction = f32(a.astype(np.int64) @ b, zero_a[:, None] * b.sum(0, np.int64))
    return ((product - correction) * scale_a[:, None] * scale_b).astype(F16)


@auditor.target("gemm", **W4A16)
def weights_dequantised_to_float16(a, b, scale_b, zero_b):
    codes = nibbles(b.T).T
    zeros, scales = (spread(x, (32, 1), codes.shape).astype(F16) for x in (zero_b, scale_b))
    return (a.astype(F32) @ ((codes.astype(F16) - zeros) * scales).astype(F32)).astype(F16)


@auditor.target("gemm", **W4A16)
def weights_scaled_by_group(a, b, scale_b, zero_b):
    (a, codes), total = f32(a, nibbles(b.T).T), np.zeros((len(a), b.shape[1]), F32)
    for group, (scale, zero) in enumerate(zip(*f32(scale_b, zero_b), strict=True)):
        part = slice(32 * group, 32 * group + 32)
        total += a[:, part] @ (codes[part] - zero) * scale
    return total.astype(F16)


@auditor.target("gemm", **BLOCKS)
def blocks_scaled_first(a, b, scale_a, scale_b):
    return (a.astype(F32) * spread(scale_a, (1, 16), a.shape)) @ (b.astype(F32) * spread(scale_b, (16, 16), b.shape))


@auditor.target("gemm", **BLOCKS)
def blocks_scaled_last(a, b, scale_a, scale_b):
    (a, b), total = f32(a, b), np.zeros((len(a), b.shape[1]), F32)
    for block, across in enumerate(scale_b):
        part = slice(16 * block, 16 * block + 16)
        total += a[:, part] @ b[part] * (scale_a[:, block, None] * across.repeat(16)[: b.shape[1]])
    return total


def _mx(a, b, scale_a, scale_b, low_first=True):
    a, b = E2M1[nibbles(a)], E2M1[nibbles(b.T, low_first)].T
    product = (a * spread(scale_a, (1, 32), a.shape)) @ (b * spread(scale_b, (32, 1), b.shape))
    return product.astype(ml_dtypes.bfloat16)


@auditor.target("gemm", **MXFP4)
def mxfp4(a, b, scale_a, scale_b):
    return _mx(a, b, scale_a, scale_b)


@auditor.target("gemm", **ONNX)
def integers_with_zero_points(a, b, zero_a, zero_b):
    return (a.astype(np.int32) - zero_a) @ (b.astype(np.int32) - zero_b)


CORRECT = [
    epilogue,
    activation_in_a_second_pass,
    int8_scaled_last,
    int8_scaled_first,
    zero_point_from_column_sums,
    weights_dequantised_to_float16,
    weights_scaled_by_group,
    blocks_scaled_first,
    blocks_scaled_last,
    mxfp4,
    integers_with_zero_points,
]


@auditor.target("gemm", options={"activation": "gelu"})
def the_other_gelu(a, b, bias):
    return epilogue(a, b, bias, "gelu_tanh")


@auditor.target("gemm", options={"activation": "relu"})
def bias_after_the_activation(a, b, bias):
    return np.maximum(a @ b, 0) + bias


@auditor.target("gemm", **INT8)
def bias_is_scaled(a, b, scale_a, scale_b, bias):
    return (((a.astype(np.int64) @ b).astype(F32) + bias) * (scale_a[:, None] * scale_b)).astype(F16)


@auditor.target("gemm", **BLOCKS)
def short_block_takes_the_scale_before(a, b, scale_a, scale_b):
    if a.shape[1] > 16 and a.shape[1] % 16:
        scale_a = np.concatenate([scale_a[:, :-1], scale_a[:, -2:-1]], 1)
    return blocks_scaled_first(a, b, scale_a, scale_b)


@auditor.target("gemm", **BLOCKS)
def first_scale_for_every_column(a, b, scale_a, scale_b):
    return blocks_scaled_first(a, b, scale_a, np.broadcast_to(scale_b[:, :1], scale_b.shape))


@auditor.target("gemm", **MXFP4)
def nibbles_swapped(a, b, scale_a, scale_b):
    return _mx(a, b, scale_a, scale_b, low_first=False)


@auditor.target("gemm", **ONNX)
def pairs_saturate_in_int16(a, b, zero_a):
    """As x86's pmaddubsw does."""
    pairs = (a[:, at : at + 2].astype(np.int32) @ b[at : at + 2] for at in range(0, len(b), 2))
    total = sum((np.clip(each, -32768, 32767) for each in pairs), np.zeros((len(a), b.shape[1]), np.int32))
    return total - zero_a * b.sum(0, np.int32)


FAULTY = [
    the_other_gelu,
    bias_after_the_activation,
    bias_is_scaled,
    short_block_takes_the_scale_before,
    first_scale_for_every_column,
    nibbles_swapped,
    pairs_saturate_in_int16,
]
