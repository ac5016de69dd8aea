"""Small cases a second on `numpy.gemm`, beside Hypothesis alone drawing the same recipes, on one core."""

import math
import os
import time
from dataclasses import replace

os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # the kernel's process inherits it

from hypothesis import HealthCheck, given, seed, settings  # noqa: E402

from auditor.engine.judge.runner import CaseRunner  # noqa: E402
from auditor.engine.processes.kernel_client import KernelProcess  # noqa: E402
from auditor.engine.run.plan import Request, plan  # noqa: E402
from auditor.engine.search.search import run_shard  # noqa: E402
from auditor.engine.search.shard import Shard  # noqa: E402
from strategies.recipes import recipes  # noqa: E402
from strategies.rounds import scatter  # noqa: E402
from strategies.space import Sizes  # noqa: E402

CASES, LARGEST = 400, 16


def rate(work):
    """The best of five rounds."""
    rates = []
    for index in range(1, 6):
        started = time.perf_counter()
        count = work(index)
        rates.append(count / (time.perf_counter() - started))
    return max(rates)


def main():
    process = KernelProcess(None)
    (target,) = process.describe("numpy.gemm")
    (job,) = plan([replace(target, dims=dict.fromkeys(target.dims, Sizes(0, LARGEST)))], Request(("float32",)))
    runner = CaseRunner(process, job.target, job.accepted(), job.timeout)
    strategy = recipes(job.searched(runner.space))

    def one_at_a_time(index):
        @seed(index)
        @settings(max_examples=CASES, database=None, deadline=None, suppress_health_check=list(HealthCheck))
        @given(strategy)
        def draw(recipe):
            drawn.append(recipe)

        drawn = []
        draw()
        return len(drawn)

    def in_batches(index):
        drawn = []
        scatter(strategy, drawn.append, index)
        return len(drawn)

    def search(index):
        shard = Shard(job, index, 0, CASES, math.inf, math.inf)
        return run_shard(shard, runner, strategy, lambda notice: None).profile.cases

    ours = rate(search)
    print(f"drawn, built, run in a child process and judged, sizes up to {LARGEST}: {ours:.0f} cases a second")
    for name, draw in (("one an example", one_at_a_time), ("in batches, as the search draws them", in_batches)):
        alone = rate(draw)
        print(f"Hypothesis alone, {name}: {alone:.0f} a second; ratio {ours / alone:.2f} (target: at least 0.5)")
    process.close()


if __name__ == "__main__":
    main()
