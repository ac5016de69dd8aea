"""Run the search's own cases on the GPU and on the CPU runner, and compare every bit, NaN payloads aside.

python benchmarks/same_bits.py [CASES for each kernel and format]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import product
from multiprocessing import get_context

import numpy as np

import auditor
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.processes.kernel_client import KernelProcess
from oracles.formats.rounding import decode
from strategies.recipes import recipes
from strategies.rounds import scatter


def compare(name, dtype, count):
    """How many cases were compared, and how many differed."""
    with closing(KernelProcess(0)) as gpu, closing(KernelProcess(None)) as cpu:
        (target,) = gpu.describe(name)
        space = target.space(target.dtypes[dtype], auditor.Contract())
        runners, drawn = [CaseRunner(kernel, target, space, 60) for kernel in (gpu, cpu)], []
        scatter(recipes(space), drawn.append, 0)
        valid = [recipe for recipe in drawn if not recipe.choices["invalid"]][:count]
        differing = 0
        for recipe in valid:
            case = target.op.build(recipe, space)
            first, second = (decode(*runner.observe(case).got.values()) for runner in runners)
            differing += not (
                (first.view(np.int64) == second.view(np.int64)) | (np.isnan(first) & np.isnan(second))
            ).all()
        assert "CPU" in cpu.environment(name).device and "CPU" not in gpu.environment(name).device
        return len(valid), differing


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 260
    audits = list(product(["numba.gemm", "numba.gemv", "numba.gemmi"], ["float64", "float32", "float16", "bfloat16"]))
    with ProcessPoolExecutor(4, get_context("spawn")) as pool:
        results = list(pool.map(compare, *zip(*audits, strict=True), [count] * len(audits)))
    for name in dict(audits):
        cases, differing = np.sum(
            [each for audit, each in zip(audits, results, strict=True) if audit[0] == name], axis=0
        )
        print(f"{name}: {differing} of {cases} cases differ")
    sys.exit(any(differing for _, differing in results))


if __name__ == "__main__":
    main()
