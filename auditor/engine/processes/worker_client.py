"""Where shards run: in processes on this machine, or in the caller's own."""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from auditor.engine.processes.rpc import Child, Died
from auditor.engine.run import interrupts
from auditor.targets.machine import gpus

if TYPE_CHECKING:
    from auditor.targets.declare import Declaration

_GPU_BYTES_A_WORKER = 3 << 30
_LIFE_SECONDS = 3600.0
"""A worker's processes are then replaced, so that a kernel's or a library's leaks cannot pile up all night."""
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 25), "MALLOC_TRIM_THRESHOLD_": str(1 << 27)}
"""By default glibc maps each large temporary afresh, and the page faults cost more than the arithmetic."""
_SLEEP_WHEN_IDLE = {"OPENBLAS_THREAD_TIMEOUT": "4", "OMP_WAIT_POLICY": "PASSIVE"}
"""A library's threads keep their number, which decides its arithmetic, but do not spin on the other workers' cores."""


class Worker(Protocol):
    """Runs the methods of a `WorkerServer`, one at a time."""

    def submit(self, method: str, argument: Any, notified: Callable[[Any], None]) -> Future[Any]:
        """The future raises Died if the worker was lost, after which it can be used again."""

    def close(self) -> None: ...


class LocalWorker:
    def __init__(self, gpu: int | None, cwd: Path | None = None, env: Mapping[str, str | None] = {}) -> None:
        self._gpu, self._cwd, self._env = gpu, cwd, env
        self._child: Child | None = None
        self._closed, self._born = False, time.monotonic()
        # A child dies with the thread that started it, so one thread does all the talking.
        self._thread = ThreadPoolExecutor(1)
        self._scratch = tempfile.TemporaryDirectory(prefix="auditor-")
        self._thread.submit(self._start)

    def submit(self, method: str, argument: Any, notified: Callable[[Any], None]) -> Future[Any]:
        return self._thread.submit(self._request, method, argument, notified)

    def close(self) -> None:
        self._closed = True
        if child := self._child:
            child.kill()
        self._thread.submit(self._stop)
        self._thread.shutdown()
        self._scratch.cleanup()

    def _start(self) -> Child:
        if not (self._child or self._closed):
            self._born = time.monotonic()
            env = {**_SLEEP_WHEN_IDLE, **os.environ, **_KEEP_FREED_MEMORY, **self._env}
            env["HYPOTHESIS_STORAGE_DIRECTORY"] = self._scratch.name
            self._child = Child(
                "auditor.engine.processes.worker_server:isolated_server", self._gpu, env=env, cwd=self._cwd
            )
        if self._closed or not self._child:  # it may have been closed while the child was starting
            raise Died(-signal.SIGKILL)
        return self._child

    def _request(self, method: str, argument: Any, notified: Callable[[Any], None]) -> Any:
        if time.monotonic() - self._born > _LIFE_SECONDS:
            self._stop()
        try:
            return self._start().request(method, argument, notified=notified)
        except Died:
            self._stop()
            raise

    def _stop(self) -> None:
        if self._child:
            self._child.close()
        self._child = None


class InlineWorker:
    """Runs the search and the kernel in the calling thread."""

    def __init__(self, gpu: bool, declaration: "Declaration | None") -> None:
        from auditor.engine.processes.kernel_client import InProcess
        from auditor.engine.processes.worker_server import WorkerServer

        self._server = WorkerServer(lambda notice: None, lambda: InProcess(gpu, declaration))

    def submit(self, method: str, argument: Any, notified: Callable[[Any], None]) -> Future[Any]:
        self._server.notify = notified
        future: Future[Any] = Future()
        try:
            with interrupts.allowed():
                future.set_result(getattr(self._server, method)(argument))
        except Exception as error:
            future.set_exception(error)
        return future

    def close(self) -> None:
        self._server.close()


def local_workers(count: int | None, gpu: bool) -> list[Worker]:
    """By default one a core, as far as GPU memory allows. They take the GPUs in turn."""
    if count is None:
        count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        if gpu:
            count = max(min(count, sum(card.memory // _GPU_BYTES_A_WORKER for card in gpus())), len(gpus()))
    return [LocalWorker(i % len(gpus()) if gpu else None) for i in range(count)]
