"""The worker's side: it runs shards, keeping the last few targets' processes warm."""

import ctypes
from collections import OrderedDict
from collections.abc import Callable

from hypothesis.strategies import SearchStrategy
from threadpoolctl import threadpool_limits

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.processes.kernel_client import KernelClient, KernelProcess
from auditor.engine.search.search import Notify, run_shard
from auditor.engine.search.shard import Shard, ShardResult
from auditor.targets.target import Target
from strategies.recipes import recipes
from strategies.space import Recipe

_MOST_WARM = 2


class WorkerServer:
    def __init__(self, notify: Notify, new_kernel: Callable[[], KernelClient]) -> None:
        self.notify, self._new_kernel = notify, new_kernel
        # Each target has a process of its own, so that one cannot change the floating-point mode under another.
        self._warm: OrderedDict[str, tuple[KernelClient, dict[str, CaseRunner]]] = OrderedDict()
        # Hypothesis keeps the last thousand strategies that were built, so each audit's is built only once.
        self._recipes: dict[tuple[str, str], SearchStrategy[Recipe]] = {}

    def describe(self, source: str) -> list[Target]:
        kernel = self._new_kernel()
        try:
            targets = kernel.describe(source)
        except BaseException:
            kernel.close()
            raise
        self._keep(targets[0].source, kernel)
        return targets

    def search(self, shard: Shard) -> ShardResult:
        job = shard.job
        if job.target.source not in self._warm:
            self._keep(job.target.source, self._new_kernel())
        self._warm.move_to_end(job.target.source)
        kernel, runners = self._warm[job.target.source]
        if job.label not in runners:
            kernel.carry(job.switches)
            # Only host memory can be fenced, and only a kernel in a process of its own may be let run into a fence.
            fences = kernel.isolated and (kernel.gpu is None or job.target.arrays == "numpy")
            runners[job.label] = CaseRunner(kernel, job.target, job.accepted(fences), job.timeout)
        if (key := (job.target.source, job.label)) not in self._recipes:
            self._recipes[key] = recipes(job.searched(runners[job.label].space))
        outcome = run_shard(shard, runners[job.label], self._recipes[key], self.notify)
        kernel.close_second()
        _release_freed_memory()
        return outcome

    def close(self) -> None:
        while self._warm:
            self._warm.popitem()[1][0].close()

    def _keep(self, source: str, kernel: KernelClient) -> None:
        if source in self._warm:
            self._warm.pop(source)[0].close()
        self._warm[source] = kernel, {}
        while len(self._warm) > _MOST_WARM:
            self._warm.popitem(last=False)[1][0].close()


def _release_freed_memory() -> None:
    """Give freed memory back to the system, or each worker would stay as large as its largest case."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def isolated_server(notify: Notify, gpu: int | None) -> WorkerServer:
    """The server of a worker process. It never imports a target."""
    threadpool_limits(1)  # even if it is alone, so that the oracle's figures do not depend on the number of workers
    return WorkerServer(notify, lambda: KernelProcess(gpu))
