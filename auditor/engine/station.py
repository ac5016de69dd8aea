"""A worker's place of work: it runs shards, keeping the last few targets' processes warm."""

import ctypes
from collections import OrderedDict
from collections.abc import Callable

from hypothesis.strategies import SearchStrategy
from threadpoolctl import threadpool_limits

from auditor.engine.lab import Lab
from auditor.engine.sandbox import Runner, Sandbox
from auditor.engine.search import Notify, run_shard
from auditor.engine.shard import Harvest, Shard
from auditor.targets.target import Target
from strategies.recipes import recipes
from strategies.space import Recipe

_MOST_WARM = 2


class Station:
    def __init__(self, notify: Notify, new_runner: Callable[[], Runner]) -> None:
        self.notify, self._new_runner = notify, new_runner
        # Each target has a process of its own, so that one cannot change the floating-point mode under another.
        self._warm: OrderedDict[str, tuple[Runner, dict[str, Lab]]] = OrderedDict()
        # Hypothesis keeps the last thousand strategies that were built, so each audit's is built only once.
        self._recipes: dict[tuple[str, str], SearchStrategy[Recipe]] = {}

    def describe(self, source: str) -> list[Target]:
        runner = self._new_runner()
        try:
            targets = runner.describe(source)
        except BaseException:
            runner.close()
            raise
        self._keep(targets[0].source, runner)
        return targets

    def search(self, shard: Shard) -> Harvest:
        job = shard.job
        if job.target.source not in self._warm:
            self._keep(job.target.source, self._new_runner())
        self._warm.move_to_end(job.target.source)
        runner, labs = self._warm[job.target.source]
        if job.label not in labs:
            labs[job.label] = Lab(runner, job.target, job.accepted, job.timeout)
        if (key := (job.target.source, job.label)) not in self._recipes:
            self._recipes[key] = recipes(job.searched)
        harvest = run_shard(shard, labs[job.label], self._recipes[key], self.notify)
        _release_freed_memory()
        return harvest

    def close(self) -> None:
        while self._warm:
            self._warm.popitem()[1][0].close()

    def _keep(self, source: str, runner: Runner) -> None:
        if source in self._warm:
            self._warm.pop(source)[0].close()
        self._warm[source] = runner, {}
        while len(self._warm) > _MOST_WARM:
            self._warm.popitem(last=False)[1][0].close()


def _release_freed_memory() -> None:
    """Workers tell glibc to keep what they free, so without this each would stay as large as its largest case."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def isolated_station(notify: Notify, gpu: int | None) -> Station:
    """The station of a worker process. It never imports a target."""
    threadpool_limits(1)  # even if it is alone, so that the oracle's figures do not depend on the number of workers
    return Station(notify, lambda: Sandbox(gpu))
