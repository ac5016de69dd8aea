"""What `auditor.check` costs, as ratios to its peers in one run: python benchmarks/oracle_speed.py

Everything runs on one BLAS thread and is timed in processor seconds, the best of a few runs.
"""

import time
import tracemalloc

import numpy as np
import scipy.special
from threadpoolctl import threadpool_info, threadpool_limits

import auditor
from auditor.engine.judge.values import measure
from auditor.ops.library import OPS
from auditor.targets.results import case_of

SIDE, MEMORY_SIDE, TENFOLD_SIDE, SOFTMAX_SIDE, ARB_ROWS = 1024, 2048, 2206, 4096, 128
rng = np.random.default_rng(0)


def seconds(*calls, runs=3):
    """The best time of each call. They take turns, so that a busy spell slows them alike."""
    best = [np.inf] * len(calls)
    for _ in range(runs):
        for i, call in enumerate(calls):
            start = time.process_time()
            call()
            best[i] = min(best[i], time.process_time() - start)
    return best


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def checker(op, result, **operands):
    def check():
        verdict = auditor.check(op, result, **operands)
        assert verdict.ok and verdict.ulps.elements == result.size, "every element must be judged and counted"

    return check


def gemm(side, dtype):
    a, b = rng.standard_normal((2, side, side)).astype(dtype)
    return a, b, checker("gemm", a @ b, a=a, b=b)


def show(what, figure, target="", detail=""):
    print(f"{what:<58}{figure:>8.2f}  {target:<14}{detail}", flush=True)


def arb_seconds(a, b):
    """arb_mat's time at 128 bits with conversion. The rows' share is timed on a block of them and scaled up."""
    import flint

    flint.ctx.prec, right = 128, []
    (converting,) = seconds(lambda: right.append(flint.arb_mat(b.tolist())), runs=1)
    (block,) = seconds(lambda: flint.arb_mat(a[:ARB_ROWS].tolist()) * right[0], runs=1)
    return converting + block * len(a) / ARB_ROWS


def products(dtype, most):
    a, b, check = gemm(SIDE, dtype)
    x, y = a.astype(np.float64), b.astype(np.float64)
    ours, plain = seconds(check, lambda: x @ y, runs=5)
    show(f"{SIDE}³ {dtype} over one float64 product", ours / plain, f"at most {most}", f"{ours:.3f} s, {plain:.3f} s")
    if dtype == "float64":
        try:
            arb = arb_seconds(a, b)
            show("  arb_mat at 128 bits over it", arb / ours, "at least 5", f"{arb:.1f} s, from {ARB_ROWS} rows")
        except ImportError:
            print("  arb_mat was not timed: pip install python-flint")
    small, large = peak_bytes(check), gemm(TENFOLD_SIDE, dtype)[2]
    work = (TENFOLD_SIDE / SIDE) ** 3
    show(
        f"  time at {TENFOLD_SIDE}³, {work:.0f} times the work, over it", seconds(large, runs=1)[0] / ours, "at most 10"
    )
    show("  peak memory there, over it", peak_bytes(large) / small, "at most 10")
    a, b, check = gemm(MEMORY_SIDE, dtype)
    show(f"  peak memory at {MEMORY_SIDE}³ over a and b", peak_bytes(check) / (a.nbytes + b.nbytes), "at most 8")


def softmax():
    x = rng.standard_normal((SOFTMAX_SIDE, SOFTMAX_SIDE), np.float32)
    check, wide = checker("softmax", scipy.special.softmax(x, axis=1), x=x), x.astype(np.float64)
    ours, plain = seconds(check, lambda: scipy.special.softmax(wide, axis=1))
    what = f"{SOFTMAX_SIDE}×{SOFTMAX_SIDE} float32 softmax over SciPy's in float64"
    show(what, ours / plain, "at most 4", f"{ours:.3f} s, {plain:.3f} s")


def tiny_cases(dtype, repeats=100):
    a, b = (rng.standard_normal(shape).astype(dtype) for shape in ((3, 5), (5, 4)))
    cases = {
        "3×4×5 gemm": case_of(OPS["gemm"], a @ b, {"a": a, "b": b}),
        "3×5 softmax": case_of(OPS["softmax"], scipy.special.softmax(a, axis=1), {"x": a}),
    }
    contract = auditor.Contract()
    for name, case in cases.items():
        (taken,) = seconds(lambda case=case: [measure(*case, contract, 20_000).kind for _ in range(repeats)])
        show(f"milliseconds to judge a {name} in {dtype}", taken / repeats * 1e3)


if __name__ == "__main__":
    print("BLAS:", ", ".join(f"{x['internal_api']} {x['version']} {x.get('architecture')}" for x in threadpool_info()))
    with threadpool_limits(1):
        products("float32", 5)
        products("float64", 14)
        softmax()
        tiny_cases("float32")
        tiny_cases("float64")
