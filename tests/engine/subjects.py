"""Kernels that misbehave in ways that need a process of their own."""

import ctypes
import os
import time

import numpy as np

import auditor

SMALL = {"m": (0, 64), "n": (0, 64), "k": (0, 64)}


@auditor.target("gemm", limits=SMALL)
def segfaults_from_k_5(a, b):
    if a.shape[1] >= 5:
        ctypes.string_at(0)
    return a @ b


@auditor.target("gemm", limits=SMALL)
def exits_and_drops_a_tail(a, b):
    if a.shape[0] == 0:
        os._exit(3)
    return a[:, :32] @ b[:32]


@auditor.target("gemv", limits={"m": (0, 64), "n": (0, 64)})
def hangs_from_m_3(a, x):
    while len(a) >= 3:
        pass
    return a @ x


@auditor.target("gemv", limits={"m": (1, 2), "n": (1, 1200)})
def slow_but_right(a, x):
    time.sleep(len(x) / 2000)
    return a @ x


@auditor.target("gemv", limits={"m": (0, 64), "n": (0, 64)})
def compiles_slowly(a, x):
    if len(x) == 3 and not hasattr(compiles_slowly, "done"):
        exec(compile("time.sleep(1.5)", "triton/compiler/compiler.py", "exec"))
        compiles_slowly.done = True
    return a @ x


@auditor.target("gemv", limits={"m": (0, 64), "n": (0, 64)})
def sets_flush_to_zero(a, x):
    """As loading a library built with -ffast-math does. A judge in the same process would flush too, and agree."""
    libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(state)
    state[7] |= 0x8040
    libm.fesetenv(state)
    return (a * x).sum(axis=1, dtype=np.float32)


STATE = {}


@auditor.target("gemm", limits=SMALL, layouts="contiguous")
def caches_k(a, b):
    k = STATE.setdefault((len(a), b.shape[1]), len(b))
    return a[:, :k] @ b[:k]


@auditor.target("gemm", limits=SMALL, layouts="contiguous")
def zeroes_when_allocated(a, b):
    total = STATE.setdefault((len(a), b.shape[1]), np.zeros((len(a), b.shape[1]), np.float32))
    total += a @ b
    return total.copy()


@auditor.target("gemm", limits=SMALL, layouts="contiguous")
def stale_padding(a, b):
    (m, k), n = a.shape, b.shape[1]
    left, right = (STATE.setdefault(name, np.zeros((64, 64), np.float32)) for name in "ab")
    left[:m, :k], right[:k, :n] = a, b
    return left[:m, : k + -k % 8] @ right[: k + -k % 8, :n]


@auditor.target("gemm", limits=SMALL, layouts="blas")
def reads_past_b_and_drops_it(a, b):
    if b.shape == (3, 2) and b.flags.c_contiguous:
        ctypes.string_at(b.ctypes.data + b.nbytes, 4)
    return a @ b


def shares_a_buffer(a, b):
    """Packs a transposed a into one buffer for all callers."""
    if not a.flags.c_contiguous:
        STATE["packed"] = a.copy()
        time.sleep(1e-4)
        a = STATE["packed"] if STATE["packed"].shape == a.shape else a
    return a @ b


one_caller = auditor.target("gemm", limits=SMALL, layouts="blas")(shares_a_buffer)
two_callers = auditor.target("gemm", limits=SMALL, layouts="blas", concurrent=True)(shares_a_buffer)


@auditor.target("gemm", limits=dict.fromkeys("mnk", (1, 1)), layouts="contiguous")
def segfaults_beside_a_forked_helper(a, b):
    if not os.fork():
        time.sleep(600)
    ctypes.string_at(0)
