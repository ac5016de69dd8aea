"""Sums of products, other than the ufuncs."""

import string
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.numpy.array import cast, lifted, result_of
from auditor.ops.tracing.numpy.pointwise import counted
from auditor.ops.tracing.numpy.probes import probed
from auditor.ops.tracing.numpy.table import RULES, format_of, rule
from auditor.ops.tracing.numpy.views import view_by
from auditor.ops.tracing.operations import moves, products
from auditor.ops.tracing.refusal import Refusal


@rule(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Value:
    a, b = lifted(a), lifted(b)
    left, right = (range(a.ndim - axes, a.ndim), range(axes)) if isinstance(axes, int) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} are not aligned")
    dtype = np.dot(np.ones((1, 1), a.dtype), np.ones((1, 1), b.dtype)).dtype
    first, second = string.ascii_lowercase[: a.ndim], list(string.ascii_uppercase[: b.ndim])
    for own, other in zip(right, left, strict=True):
        second[own] = first[other]
    kept = "".join(set(first) ^ set(second))
    result, _ = products.contract(counted(cast(a, dtype)), first, counted(cast(b, dtype)), "".join(second), kept)
    return result.to(format_of(dtype))


def _dot(inner: bool, a: Any, b: Any) -> Any:
    a, b = lifted(a), lifted(b)
    return tensordot(a, b, (-1, -1 if inner or b.ndim == 1 else -2)) if a.ndim and b.ndim else a * b


RULES.update({np.dot: partial(_dot, False), np.inner: partial(_dot, True)})
RULES[np.vdot] = lambda a, b: tensordot(np.ravel(lifted(a)), np.ravel(lifted(b)), 1)
RULES[np.outer] = lambda a, b: np.multiply.outer(np.ravel(lifted(a)), np.ravel(lifted(b)))


@rule(np.einsum)
def einsum(equation: Any, *operands: Any, dtype: Any = None, casting: Any = "safe", optimize: Any = False) -> Any:
    if not isinstance(equation, str):
        raise Refusal.no_rule("einsum with lists of axes")
    arrays = [lifted(x) for x in operands]
    own = probed(np.einsum, equation, *arrays, dtype=dtype, casting=casting, optimize=optimize)
    result = products.einsum(equation, *(counted(cast(x, own)) for x in arrays)).to(format_of(own))
    if len(arrays) == 1 and result.ndim:
        tiny = np.ones((1,) * arrays[0].ndim, arrays[0].dtype)
        if np.shares_memory(tiny, np.einsum(equation, tiny)):  # nothing is summed, so NumPy gives a view
            return view_by(partial(np.einsum, equation), arrays[0])
    return result_of(result, row_major=False)


@rule(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Value:
    a, v = lifted(a), lifted(v)
    dtype = probed(np.correlate, a, v, mode)
    x, taps = counted(cast(a, dtype)), counted(cast(v, dtype))
    if swapped := len(v) > len(a):
        x, taps = taps, x
    size = taps.size
    widths = {"valid": (0, 0), "same": (size // 2, (size - 1) // 2), "full": (size - 1, size - 1)}[mode]
    result = products.matmul(moves.windows(moves.pad(x, [widths]), [size], [1], [1]), taps)
    return moves.flip(result, [0] * swapped).to(format_of(dtype))


@rule(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Value:
    longer, shorter = sorted((np.atleast_1d(lifted(x)) for x in (a, v)), key=len, reverse=True)
    return correlate(longer, shorter[::-1], mode)
