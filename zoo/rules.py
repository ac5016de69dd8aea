"""The checks in common use, re-implemented to compare the auditor with. Nothing here depends on the auditor.

A problem is a dict of logical operands and scalars. A caller whose kernel lacks `alpha`, `beta` or the output drops
those keys before asking `accepts`, which then takes alpha = 1 and beta = 0.

"allclose" is `torch.testing.assert_close` on normal inputs. "rocblas" follows the test clients of rocBLAS (gemm, gemv),
hipSPARSE (gemmi) and hipBLASLt (softmax). The fills, the comparisons and the sizes for gemmi and softmax are the
clients' own; the sizes and scalars for gemm and gemv are a sample in the style of the quick tests. Layouts, invalid
calls and guard pads, which the clients also test, are left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import ml_dtypes
import numpy as np
from scipy.sparse import csc_array


@dataclass(frozen=True)
class Rule:
    """`problems(op, dtype, rng)` yields the tests, and `accepts(op, problem, result)` judges one."""

    problems: Callable[[str, str, np.random.Generator], Iterator[dict]]
    accepts: Callable[[str, dict, np.ndarray], bool]


OUTPUTS = {"int8": "int32", "float8_e4m3fn": "float32", "float8_e5m2": "float32"}


def widened(x):
    """x in float64, or complex128."""
    return np.asarray(x).astype(np.complex128 if np.iscomplexobj(x) else np.float64)


def reference(op, problem, dtype):
    """The float64 result, rounded to the output's format."""
    if op == "softmax":
        x = widened(problem["x"])
        weights = np.exp(x - x.max(axis=-1, keepdims=True))
        return (weights / weights.sum(axis=-1, keepdims=True)).astype(dtype)
    a = widened(problem["a"])
    if op == "gemmi":
        shape = (a.shape[1], len(problem["col_ptr"]) - 1)
        total = a @ csc_array((widened(problem["values"]), problem["row_ind"], problem["col_ptr"]), shape)
    else:
        total = a @ widened(problem["b" if op == "gemm" else "x"])
    alpha, beta = problem.get("alpha", 1), problem.get("beta", 0)
    total = alpha * total if alpha != 0 else np.zeros_like(total)
    if beta != 0:
        total = total + beta * widened(problem["y" if op == "gemv" else "c"])
    return total.astype(dtype)


def filled(draw, shape, dtype):
    """An operand from `draw(shape)`, which is called for each part of a complex one."""
    return (draw(shape) + 1j * draw(shape) if np.dtype(dtype).kind == "c" else draw(shape)).astype(dtype)


def dense_problem(op, dtype, size, draw, alpha, beta):
    """A gemm of size (m, n, k), or a gemv of size (m, n)."""
    m, *columns, k = size
    right, output = ("b", "c") if op == "gemm" else ("x", "y")
    return {
        "a": filled(draw, (m, k), dtype),
        right: filled(draw, (k, *columns), dtype),
        output: filled(draw, (m, *columns), OUTPUTS.get(dtype, dtype)),
        "alpha": alpha,
        "beta": beta,
    }


def sparse_problem(dtype, size, density, draw, alpha, beta, rng):
    """A gemmi of size (m, n, k), with sorted rows and no duplicates."""
    m, n, k = size
    stored = rng.random((n, k)) < density
    return {
        "a": filled(draw, (m, k), dtype),
        "values": filled(draw, (int(stored.sum()),), dtype),
        "col_ptr": np.r_[0, stored.sum(axis=1).cumsum()].astype(np.int32),
        "row_ind": np.nonzero(stored)[1].astype(np.int32),
        "c": filled(draw, (m, n), OUTPUTS.get(dtype, dtype)),
        "alpha": alpha,
        "beta": beta,
    }


# allclose

TYPICAL_SIZES = {
    "gemm": [(16, 16, 16), (64, 64, 64), (100, 50, 75), (128, 64, 512)],
    "gemv": [(16, 16), (128, 128), (100, 75), (256, 1024)],
    "gemmi": [(16, 16, 16), (100, 50, 75), (128, 128, 128)],
    "softmax": [(4, 16), (32, 128), (50, 781), (64, 1024)],
}

# torch.testing.assert_close's (rtol, atol), by the output's format
TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "complex64": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex128": (1e-7, 1e-7),
    "int32": (0, 0),
    "float8_e4m3fnuz": (0, 0),
    "float8_e5m2": (0, 0),
}
# Correct float32 sums of 1024 terms fail an atol of 1e-5, and now and then one of 1e-4.
LOOSENED_ATOL = 1e-3


def normal_problems(op, dtype, rng):
    """Normal inputs at a few round sizes and one ragged one."""
    integer = dtype == "int8"

    def draw(shape):
        return rng.integers(-128, 128, shape) if integer else rng.standard_normal(shape)

    for size in TYPICAL_SIZES[op]:
        if op == "softmax":
            yield {"x": filled(draw, size, dtype)}
            continue
        for alpha, beta in [(1, 0), (2, 3)] if integer else [(1.0, 0.0), (1.5, 0.5)]:
            if op == "gemmi":
                yield sparse_problem(dtype, size, 0.1, draw, alpha, beta, rng)
            else:
                yield dense_problem(op, dtype, size, draw, alpha, beta)


def allclose(op, problem, result):
    """|got − expected| ≤ atol + rtol·|expected|, with atol loosened for sums that are accumulated in float32."""
    rtol, atol = TOLERANCES[result.dtype.name]
    if op != "softmax" and atol == 1e-5:
        atol = LOOSENED_ATOL
    return bool(np.allclose(widened(result), widened(reference(op, problem, result.dtype)), rtol, atol))


# AMD's test clients

QUICK_SIZES = {
    "gemm": [
        (0, 3, 3),
        (3, 0, 3),
        (3, 3, 0),
        (1, 1, 1),
        (3, 33, 3),
        (10, 11, 12),
        (33, 33, 33),
        (64, 64, 64),
        (129, 130, 131),
    ],
    "gemv": [(0, 3), (1, 1), (3, 3), (10, 10), (33, 65), (100, 200), (600, 500)],
}
QUICK_SCALARS = [(1, 0), (5, 0), (0, 3), (1, 3), (2, 1)]
RAND_INT = {"float16": (-2, 2), "bfloat16": (-2, 2), "int8": (1, 3), "float8_e4m3fn": (1, 2), "float8_e5m2": (1, 2)}
RAND_INT["float8_e4m3fnuz"] = (1, 2)
NEAR = {"float16": 1 / 900, "bfloat16": 1 / 100, "float32": 2.0**-23, "float64": 2.0**-52}
NEAR |= {"float8_e4m3fnuz": 1 / 16, "float8_e5m2": 1 / 8}
NEAR |= {"complex64": 1e-4 * 0.5**0.5, "complex128": 1e-6 * 0.5**0.5}


def alternating(x):
    """x, negated where its indices add up to an even number."""
    return (widened(x) * np.where(np.indices(x.shape).sum(axis=0) % 2, 1, -1)).astype(x.dtype)


def rocblas_problems(op, dtype, rng):
    """rand_int with several scalars, then hpl, then NaN in the operands that a zero scalar must ignore."""
    low, high = RAND_INT.get(dtype, (1, 10))
    right, output = ("b", "c") if op == "gemm" else ("x", "y")

    def rand_int(shape):
        return rng.integers(low, high + 1, shape)

    def make(size, draw, alpha, beta, poisoned=()):
        problem = dense_problem(op, dtype, size, draw, alpha, beta)
        problem[right] = alternating(problem[right])
        return problem | {name: np.full_like(problem[name], np.nan) for name in poisoned}

    for size, (alpha, beta) in product(QUICK_SIZES[op], QUICK_SCALARS):
        yield make(size, rand_int, alpha, beta)
    if dtype != "int8":
        for size in QUICK_SIZES[op][-3:]:
            yield make(size, lambda shape: rng.uniform(-0.5, 0.5, shape), 1, 1)
        yield make(QUICK_SIZES[op][-2], rand_int, 0, 2, poisoned=("a", right))
        yield make(QUICK_SIZES[op][-2], rand_int, 2, 0, poisoned=(output,))


def hipsparse_problems(dtype, rng):
    """The gemmi test's grid. Its dense fill indexes with i + j, and so sets only the first m + n − 1 elements."""
    for m, n, k in product((0, 19, 78, 482), (0, 42, 275, 759), (0, 50, 173, 1375)):
        density = 2 / max(n, k) if max(n, k) > 1000 else 0.02
        problem = sparse_problem(dtype, (m, n, k), density, lambda shape: rng.integers(1, 11, shape), -0.5, 0.5, rng)
        for name in ("a", "c"):
            problem[name].T.flat[max(sum(problem[name].shape) - 1, 0) :] = 0
        yield problem


def amd_problems(op, dtype, rng):
    """The tests of whichever client covers the op."""
    if op == "softmax":
        for m in (1, 16, 1335):
            yield {"x": rng.integers(1, 11, (m, 16)).astype(dtype)}
    elif op == "gemmi":
        yield from hipsparse_problems(dtype, rng)
    else:
        yield from rocblas_problems(op, dtype, rng)


def components(x):
    """Real and imaginary parts, in float64."""
    x = widened(x)
    return np.stack([x.real, x.imag])


def amd_accepts(op, problem, result):
    """unit_check for integer data and near_check for hpl; hipSPARSE's unit_check_near; hipBLASLt's absolute 1e-5."""
    expected = components(reference(op, problem, result.dtype))
    error = np.abs(components(result) - expected)
    if result.dtype.kind == "i":
        return not error.any()
    info = ml_dtypes.finfo(result.dtype)
    eps, double = float(info.eps), info.bits == 64
    # Neither hipSPARSE's gemmi nor hipBLASLt's softmax has 16-bit formats: those are allowed one rounding.
    if op == "softmax":
        limit = np.maximum(1e-5, eps * np.abs(expected))
    elif op == "gemmi":
        limit = np.maximum(max(1e-10 if double else 1e-3, eps) * np.abs(expected), 10 * eps)
    elif (np.nan_to_num(components(problem["a"])) % 1).any():
        limit = problem["a"].shape[-1] * NEAR[result.dtype.name]
    else:  # 4 ULP, after 16-bit results are widened to float32
        limit = 4 * np.spacing(np.abs(expected).astype(np.float64 if double else np.float32))
    return bool((error <= limit).all())


RULES = {"allclose": Rule(normal_problems, allclose), "rocblas": Rule(amd_problems, amd_accepts)}
