"""Numba CUDA kernels in float32, with their NumPy references. A warp takes each sum."""

import functools

import numpy as np
from numba import cuda, float32, int64

import auditor
from zoo.serving.pairs import pair

WARP, THREADS, STRIPS = 32, 128, 64

numba_pair = functools.partial(pair, dtype="float32", arrays="numba")


def blocks_for(threads):
    return -(-threads // THREADS)


@cuda.jit(device=True)
def thread_index():
    return int64(cuda.blockIdx.x) * THREADS + int64(cuda.threadIdx.x)


@cuda.jit(device=True)
def warp_sum(value):
    for distance in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(0xFFFFFFFF, value, distance)
    return value


@auditor.op("numpy", a="m n", x="n")
def gemv(a, x):
    return a @ x


@cuda.jit
def add_product_kernel(a, x, y):
    row, lane = thread_index() // WARP, thread_index() % WARP
    if row >= a.shape[0]:
        return
    total = float32(0)
    for column in range(lane, a.shape[1], WARP):
        total += a[row, column] * x[column]
    total = warp_sum(total)
    if lane == 0:
        y[row] += total


def _adds_into_device_array(a, x, *, faulty):
    """A gemv that calls a kernel for y += a·x on a y that was never cleared."""
    m = a.shape[0]
    y = cuda.device_array(m, np.float32) if faulty else cuda.to_device(np.zeros(m, np.float32))
    add_product_kernel[blocks_for(m * WARP), THREADS](a, x, y)
    return y


adds_into_device_array, adds_into_device_array_mended = numba_pair(_adds_into_device_array, gemv)


@auditor.op("numpy", x="rows hidden")
def row_sums(x):
    return x.sum(1)


@cuda.jit
def row_sums_kernel(x, out, faulty):
    row, lane = thread_index() // WARP, thread_index() % WARP
    total = float32(0)
    if row < x.shape[0]:
        for column in range(lane, x.shape[1], WARP):
            total += x[row, column]
    total = warp_sum(total)
    if lane == 0 and (faulty or row < x.shape[0]):
        out[row] = total


def _stores_spare_rows(x, *, faulty):
    """Row sums in which the spare warps of the last block load nothing, but still store."""
    out = cuda.device_array(x.shape[0], np.float32)
    row_sums_kernel[blocks_for(out.size * WARP), THREADS](x, out, faulty)
    return out


stores_spare_rows, stores_spare_rows_mended = numba_pair(_stores_spare_rows, row_sums)


@auditor.op("numpy", x="rows hidden", scales="rows")
def scale_rows(x, scales):
    return x * scales[:, None]


@cuda.jit
def scale_rows_kernel(x, scales, out, in_float32):
    at = thread_index()
    rows, hidden = x.shape
    if at < rows * hidden:
        row, column = at // hidden, at % hidden
        owner = min(int64(float32(at) / float32(hidden)), rows - 1) if in_float32 else row
        out[row, column] = x[row, column] * scales[owner]


@functools.lru_cache(maxsize=4)
def cached_buffer(shape):
    return cuda.device_array(shape, np.float32)


def _returns_cached_buffer(x, scales, *, faulty):
    """Scaling that keeps an output for each shape, so that a call overwrites the result of an earlier one."""
    out = cached_buffer(x.shape) if faulty else cuda.device_array(x.shape, np.float32)
    scale_rows_kernel[blocks_for(x.size), THREADS](x, scales, out, False)
    return out


returns_cached_buffer, returns_cached_buffer_mended = numba_pair(_returns_cached_buffer, scale_rows)


def _divides_index_in_float32(x, scales, *, faulty):
    """Scaling that finds an element's scale by a float32 division. Past 2²⁴ elements, a row's end gets the next one."""
    out = cuda.device_array(x.shape, np.float32)
    scale_rows_kernel[blocks_for(x.size), THREADS](x, scales, out, faulty)
    return out


divides_index_in_float32, divides_index_in_float32_mended = numba_pair(_divides_index_in_float32, scale_rows)


@auditor.op("numpy", x="batch seq hidden", mask=auditor.Tensor("batch seq", dtype="bool"))
def masked_pool(x, mask):
    return np.where(mask[:, :, None], x, np.float32(0)).sum(1)


@cuda.jit
def masked_pool_kernel(x, mask, out, faulty):
    warp, lane = thread_index() // WARP, thread_index() % WARP
    sequence, column = warp // x.shape[2], warp % x.shape[2]
    if sequence >= x.shape[0]:
        return
    total = float32(0)
    for token in range(lane, x.shape[1], WARP):
        weight = float32(1) if mask[sequence, token] else float32(0)
        if faulty or weight != 0:
            total += weight * x[sequence, token, column]
    total = warp_sum(total)
    if lane == 0:
        out[sequence, column] = total


def _multiplies_by_mask(x, mask, *, faulty):
    """Pooling that multiplies a masked token by zero, where it should skip it."""
    out = cuda.device_array((x.shape[0], x.shape[2]), np.float32)
    masked_pool_kernel[blocks_for(out.size * WARP), THREADS](x, mask, out, faulty)
    return out


multiplies_by_mask, multiplies_by_mask_mended = numba_pair(
    _multiplies_by_mask, masked_pool, promises=["ignores-masked"]
)


@auditor.op("numpy", x="rows hidden")
def column_sums(x):
    return x.sum(0, keepdims=True)


@cuda.jit
def strip_sums_kernel(x, out, height):
    warp, lane = thread_index() // WARP, thread_index() % WARP
    strip, column = warp // x.shape[1], warp % x.shape[1]
    if strip >= out.shape[0]:
        return
    total = float32(0)
    for row in range(strip * height + lane, min((strip + 1) * height, x.shape[0]), WARP):
        total += x[row, column]
    total = warp_sum(total)
    if lane == 0:
        out[strip, column] = total


def strip_sums(x, strips, height):
    out = cuda.device_array((strips, x.shape[1]), np.float32)
    strip_sums_kernel[blocks_for(out.size * WARP), THREADS](x, out, height)
    return out


def _rounds_strips_down(x, *, faulty):
    """Column sums that cut a tall and wide matrix into 64 strips, and drop the rows that are left over."""
    rows, hidden = x.shape
    if rows >= 4096 and hidden >= 1024:
        x = strip_sums(x, STRIPS, rows // STRIPS if faulty else -(-rows // STRIPS))
    return strip_sums(x, 1, x.shape[0])


rounds_strips_down, rounds_strips_down_mended = numba_pair(_rounds_strips_down, column_sums)
