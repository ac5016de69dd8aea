"""Integer quantisers in NumPy."""

import numpy as np

import auditor


@auditor.op("numpy", x="rows hidden")
def dynamic_int8(x):
    h = x.astype(np.float32)
    scales = np.maximum(np.abs(h).max(-1, keepdims=True), 1e-10) / 127
    return np.clip(np.rint(h / scales), -127, 127).astype(np.int8), scales


@auditor.op("numpy", x="rows hidden", scale=[0.125, 0.05], zero_point=[0, 3, -128])
def static_int8(x, scale, zero_point):
    return np.clip(np.rint(x.astype(np.float32) / scale) + zero_point, -128, 127).astype(np.int8)


@auditor.op("numpy", packed=auditor.Tensor("rows groups pairs", dtype="uint8"), scales="rows groups")
def dequantise_int4(packed, scales):
    codes = np.stack([packed & 15, packed >> 4], axis=-1).reshape(*scales.shape, -1)
    return ((codes.astype(np.float32) - 8) * scales.astype(np.float32)[..., None]).astype(scales.dtype)
