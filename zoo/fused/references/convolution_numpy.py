"""Filters and pooling in NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import auditor


@auditor.op("numpy", x="rows length", kernel="taps")
def fir_filter(x, kernel):
    accumulator = np.promote_types(x.dtype, np.float32)
    padded = np.pad(x.astype(accumulator), ((0, 0), (len(kernel) - 1, 0)))
    return (sliding_window_view(padded, len(kernel), axis=1) @ kernel[::-1].astype(accumulator)).astype(x.dtype)


@auditor.op("numpy", x="rows length", size=[3, 8])
def moving_average(x, size):
    padded = np.pad(x.astype(np.float32), ((0, 0), (size - 1, 0)))
    return sliding_window_view(padded, size, axis=1).mean(-1).astype(x.dtype)


@auditor.op("numpy", x="channels 2*height 2*width")
def max_pool_2x2(x):
    channels, height, width = x.shape
    return x.reshape(channels, height // 2, 2, width // 2, 2).max(axis=(2, 4))
