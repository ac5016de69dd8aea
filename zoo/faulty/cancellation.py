"""Algebra that holds for real numbers, and cancels in floating point."""

import numpy as np

import auditor
from zoo import parts
from zoo.labels import fault


@fault(least={"m": 1, "n": 1}, relaxation="prescale")
@auditor.target("softmax", dtypes=["float32"])
def scales_before_subtracting(x):
    """exp2(x·log2(e) − max·log2(e)): the products round, or overflow, before they cancel."""
    return parts.normalised(np.exp2(parts.shifted(x * np.float32(np.log2(np.e)))))


@fault(least={"m": 1, "n": 2}, relaxation="prescale", needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def subtracts_logsumexp(x):
    """exp(x − logsumexp): a large maximum absorbs the logarithm."""
    return np.exp(x - (parts.row_max(x) + np.log(parts.row_sum(np.exp(parts.shifted(x))))))


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def last_is_the_remainder(x):
    """Makes each row add up to 1 by giving the last element what is left."""
    result = parts.softmax(x)
    if x.shape[1] > 1:
        result[:, -1:] = 1 - parts.row_sum(result[:, :-1])
    return result


@fault(least={"m": 1, "n": 1, "k": 1}, relaxation="complex_3m", needs={"imaginary"})
@auditor.target("gemm", dtypes=["complex64"])
def three_multiplications(a, b, c):
    """The 3M method, whose imaginary part is a difference of large products."""
    real, imaginary = parts.product(a.real, b.real), parts.product(a.imag, b.imag)
    c.real = real - imaginary
    c.imag = parts.product(a.real + a.imag, b.real + b.imag) - real - imaginary


@fault(least={"m": 1, "n": 2, "k": 1, "nnz": 1}, needs={"size:n"})
@auditor.target("gemmi", dtypes=["float32"])
def differences_of_prefix_sums(a, values, col_ptr, row_ind):
    """Scans all entries once, and takes each column as the difference of two prefix sums."""
    prefix = np.zeros((len(a), len(values) + 1), a.dtype)
    np.cumsum(parts.entry_terms(a, values, row_ind), axis=1, out=prefix[:, 1:])
    return np.diff(prefix[:, col_ptr], axis=1)


@fault(least={"m": 1, "n": 1}, needs={"beta"})
@auditor.target("gemv", dtypes=["float32"])
def adds_beta_minus_one(a, x, y, alpha, beta):
    """Updates in place by adding (beta − 1)·y, which loses a small beta."""
    old = y + np.float32(beta - 1) * y if beta not in (0, 1) else parts.scaled(beta, y)
    y[...] = parts.scaled_product(alpha, a, x) + old


@fault(least={"m": 8, "n": 8, "k": 8}, needs={"size:k", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["float32"])
def strassen_level(a, b):
    """Even sizes from 8 up take one level of Strassen's method, which is only normwise stable."""
    if any(size < 8 or size % 2 for size in (*a.shape, b.shape[1])):
        return parts.product(a, b)
    (a11, a12), (a21, a22) = (np.hsplit(half, 2) for half in np.vsplit(a, 2))
    (b11, b12), (b21, b22) = (np.hsplit(half, 2) for half in np.vsplit(b, 2))
    p1, p2, p3 = (a11 + a22) @ (b11 + b22), (a21 + a22) @ parts.wide(b11), parts.wide(a11) @ (b12 - b22)
    p4, p5 = parts.wide(a22) @ (b21 - b11), (a11 + a12) @ parts.wide(b22)
    p6, p7 = (a21 - a11) @ (b11 + b12), (a12 - a22) @ (b21 + b22)
    return np.block([[p1 + p4 - p5 + p7, p3 + p5], [p2 + p4, p1 - p2 + p3 + p6]])


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float32"])
def idle_lanes_subtracted_afterwards(x):
    """Idle lanes of the last block of 128 each add exp(0) to the sum, and their count is then taken off."""
    weights = np.exp(parts.shifted(x))
    idle = np.float32(-x.shape[1] % 128)
    return weights / (parts.row_sum(weights) + idle - idle)


@fault(least={"m": 1, "n": 2}, needs={"size:n"})
@auditor.target("softmax", dtypes=["float16"], out_dtype="float32")
def two_classes_by_tanh(x):
    """A row of two is a sigmoid, computed as (1 + tanh(d/2))/2, which cancels for the smaller one."""
    if x.shape[1] != 2:
        return parts.softmax(x)
    logits = parts.wide(x)
    return (1 + np.tanh((logits - logits[:, ::-1]) / 2)) / 2


@fault(least={"m": 1, "n": 32}, needs={"size:n"})
@auditor.target("gemv", dtypes=["float32"])
def long_vectors_centred(a, x):
    """From 32 on, multiplies by x less its mean, and adds the mean's share from a's row sums."""
    if len(x) < 32:
        return parts.product(a, x)
    mean = x.mean()
    centred = parts.product(a, x - mean) + mean * parts.wide(a).sum(axis=1)
    return np.where(np.isfinite(centred), centred, parts.product(a, x))


@fault(least={"m": 6, "n": 6, "k": 6}, relaxation="complex_3m", needs={"imaginary", "size:k", "size:m", "size:n"})
@auditor.target("gemm", dtypes=["complex128"])
def larger_sizes_switch_to_3m(a, b, c):
    """Uses three real products once every dimension reaches 6."""
    if min(*a.shape, b.shape[1]) < 6 or not (a.imag.any() or b.imag.any()):
        parts.gemm(a, b, c)
    else:
        real, imaginary = parts.product(a.real, b.real), parts.product(a.imag, b.imag)
        c.real = real - imaginary
        c.imag = parts.product(a.real + a.imag, b.real + b.imag) - real - imaginary
