"""A Numba CUDA RMS norm with a believable bug. `auditor run examples/rms_norm.py` finds it, with or without a GPU."""

import math

import numpy as np
from numba import cuda, float32

import auditor

MOST_THREADS = 128


@auditor.op("numpy", x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def rms_norm(x, weight, eps):
    h = x.astype(np.float32)
    return (h / np.sqrt(np.mean(h * h, axis=-1, keepdims=True) + eps) * weight).astype(x.dtype)


@cuda.jit
def kernel(x, weight, eps, out):
    squares = cuda.shared.array(MOST_THREADS, float32)
    row, thread, threads, hidden = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x, x.shape[1]

    total = float32(0)
    for column in range(thread, hidden, threads):
        total += float32(x[row, column]) * float32(x[row, column])
    squares[thread] = total
    cuda.syncthreads()

    half = threads // 2
    while half:
        if thread < half:
            squares[thread] += squares[thread + half]
        cuda.syncthreads()
        half //= 2

    root = math.sqrt(squares[0] / float32(hidden) + eps)
    for column in range(thread, hidden, threads):
        out[row, column] = float32(x[row, column]) / root * float32(weight[column])


@auditor.target(rms_norm, dtypes=["float32"], arrays="numba")
def fused_rms_norm(x, weight, eps, out):
    rows, hidden = x.shape
    # The bug: halving reaches every partial sum only if the number of threads is a power of two.
    kernel[rows, min(hidden, MOST_THREADS)](x, weight, np.float32(eps), out)
