"""The kernels of a whole run in format 1, with a finding of each sort that the format could describe.

The files beside this one were written by the release that had that format. Never write them again.
"""

import itertools

import numpy as np

import auditor

SMALL = {"m": (0, 12), "n": (0, 12)}
CALLS = itertools.count()


@auditor.target("gemm", batched=True, limits=SMALL | {"k": (0, 12), "batch": (0, 4)})
def interleaved_batches(a, b):
    return (a[::-1] if len(a) > 1 and 0 < a.strides[0] < a.strides[1] else a) @ b


@auditor.target("gemv", batched=True, layouts={"a": "contiguous", "x": "row-major"}, limits=SMALL | {"batch": (0, 4)})
def gap_between_vectors(a, x):
    packed = np.lib.stride_tricks.as_strided(x, strides=(4 * x.shape[1], 4))
    return (a @ packed[..., None])[..., 0]


@auditor.target("gemv", layouts="contiguous", limits=SMALL)
def reads_y(a, x, y, beta):
    y[...] = a @ x + np.float32(beta) * y


@auditor.target("gemv", dtypes=["float16"], layouts="contiguous", limits=SMALL)
def narrow_sum(a, x):
    return np.add.accumulate(np.pad(a * x, ((0, 0), (1, 0))), axis=1, dtype=np.float16)[:, -1]


@auditor.target("gemv", layouts="contiguous", limits=SMALL)
def comes_and_goes(a, x):
    return a @ x + np.float32(next(CALLS) % 3 == 0)


@auditor.target("gemv", validates=True, limits=SMALL)
def unchecked_m(m, n, a, lda, x, y):
    if n < 0 or lda < m or a is None or x is None or y is None:
        raise auditor.InvalidArgument
    if m > 0:
        y[:m] = a[np.arange(m)[:, None] + lda * np.arange(n)] @ x[:n]


@auditor.target("gemm", scales="row", layouts="contiguous", limits=SMALL | {"k": (0, 12)})
def first_scale_for_all(a, b, scale_a, scale_b):
    return (a.astype(float) @ b * scale_a[:1, None] * scale_b).astype(np.float32)


@auditor.target("gemmi", layouts="contiguous", limits=SMALL | {"k": (0, 12)})
def densifies(a, values, col_ptr, row_ind, n, k):
    dense = np.zeros((k, n))
    np.add.at(dense, (row_ind, np.repeat(np.arange(n), np.diff(col_ptr))), values)
    return (a @ dense).astype(np.float32)


@auditor.target("softmax", batched=True, layouts="contiguous", limits=SMALL | {"batch": (0, 3)})
def positive_axis_taken_for_last(x, axis):
    weights = np.exp(x - x.max(min(axis, -1), keepdims=True, initial=-np.inf))
    return weights / weights.sum(min(axis, -1), keepdims=True)


@auditor.target("softmax", layouts="contiguous", limits=SMALL)
def maximum_of_the_first_eight(x):
    weights = np.exp(x - x[:, :8].max(axis=1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis=1, keepdims=True)


@auditor.target("gemv", layouts="contiguous", limits=SMALL)
def raises_when_empty(a, x):
    return a @ x + 0 * a[0, :0].sum()
