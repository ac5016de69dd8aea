"""What it costs to judge `rms_norm` from a PyTorch reference, on one core: python benchmarks/references.py

It gives the rate of small cases in a search, and how the time and memory of `auditor.check` grow with ten times the
rows, beside the reference's own. Memory is the growth of the peak resident size, each in a new process.
"""

import math
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the other processes inherit it

import torch  # noqa: E402

import auditor  # noqa: E402
from auditor.engine.judge.runner import CaseRunner  # noqa: E402
from auditor.engine.processes.kernel_client import KernelProcess  # noqa: E402
from auditor.engine.run.plan import Request, plan  # noqa: E402
from auditor.engine.search.search import run_shard  # noqa: E402
from auditor.engine.search.shard import Shard  # noqa: E402
from strategies.recipes import recipes  # noqa: E402

CASES, ROUNDS, LARGEST = 400, 5, 16
ROWS, HIDDEN = 512, 4096


@auditor.op(x="rows hidden", weight="hidden", eps=[1e-6, 1e-5])
def rms_norm(x, weight, eps):
    h = x.float()
    return weight * (h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + eps)).to(x.dtype)


@auditor.target(rms_norm, dtypes=["float32", "bfloat16"], limits=dict.fromkeys(["rows", "hidden"], (1, LARGEST)))
def kernel(x, weight, eps):
    return rms_norm(x, weight, eps)


def small_cases():
    """Cases are drawn, traced, run in a child process and judged. No round is left out, so tracing is paid for."""
    process = KernelProcess(None)
    for job in plan(process.describe(f"{__file__}::kernel"), Request(())):
        runner = CaseRunner(process, job.target, job.accepted(), job.timeout)
        strategy, started = recipes(job.searched(runner.space)), time.perf_counter()
        shards = (Shard(job, index + 1, 0, CASES, math.inf, math.inf) for index in range(ROUNDS))
        count = sum(run_shard(shard, runner, strategy, lambda notice: None).profile.cases for shard in shards)
        rate = count / (time.perf_counter() - started)
        print(f"{job.label}, sizes up to {LARGEST}: {rate:.0f} cases a second (target: at least 100)", flush=True)
    process.close()


def status(field):
    (line,) = (each for each in Path("/proc/self/status").read_text().splitlines() if each.startswith(field))
    return int(line.split()[1]) / 1024


def cost(rows, checking):
    """The best of three times in seconds, and the peak memory in MiB."""

    def work(x, result):
        return auditor.assert_accurate(rms_norm, result, x, weight, 1e-6) if checking else rms_norm(x, weight, 1e-6)

    x, weight = torch.randn(rows, HIDDEN), torch.randn(HIDDEN)
    result, times = rms_norm(x, weight, 1e-6), []
    work(x[:1], result[:1])
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS")
    for _ in range(3):
        started = time.process_time()
        work(x, result)
        times.append(time.process_time() - started)
    return min(times), status("VmHWM") - before


def growth():
    os.environ["MALLOC_MMAP_THRESHOLD_"] = str(1 << 20)  # or freed arrays are reused at one size, and not at the other
    with ProcessPoolExecutor(1, mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, checking in (("the reference", False), ("auditor.check", True)):
            small, large = pool.map(cost, (ROWS, 10 * ROWS), [checking] * 2)
            print(
                f"{name}, {ROWS} and {10 * ROWS} rows of {HIDDEN}: "
                f"{small[0]:.3f} s and {large[0]:.3f} s, {large[0] / small[0]:.1f} times; "
                f"{small[1]:.0f} MiB and {large[1]:.0f} MiB, {large[1] / small[1]:.1f} times"
            )


if __name__ == "__main__":
    small_cases()
    growth()
