"""What runs on a Dask worker: a local worker, among a copy of the target's files, kept warm between requests."""

import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import auditor
from auditor.engine.cluster.source_files import SourceFiles, relocated
from auditor.engine.processes.worker_client import LocalWorker
from auditor.errors import Unavailable, UsageError
from auditor.targets.machine import gpus, uses_gpu

_LEASE_SECONDS = 20.0
"""A run that was killed cannot dismiss its remote workers, so each closes itself when it has been idle this long."""


@dataclass(frozen=True)
class Order:
    """What every request of one run has in common."""

    run: str
    source_files: SourceFiles
    device: str
    threads: Mapping[str, str | None]
    """The variables that set a library's threads, as they are where the command runs."""


class RemoteWorker:
    def __init__(self, order: Order, slot: int) -> None:
        gpu = slot % len(gpus()) if uses_gpu(order.device) else None
        self._folder = tempfile.TemporaryDirectory(prefix="auditor-")
        self._root = str(Path(self._folder.name).resolve())
        self._worker = LocalWorker(gpu, cwd=order.source_files.unpack(Path(self._root)), env=order.threads)
        self.run, self.slot = order.run, slot
        self.lease: threading.Timer | None = None
        """Running while it is idle."""

    def request(self, method: str, argument: Any, notify: Callable[[Any], None]) -> Any:
        """A `WorkerServer`'s method, with paths translated so that the run never sees those of the copy."""
        try:
            if method == "describe":
                targets = self._worker.submit(method, relocated(argument, self._root), notify).result()
                return [replace(target, source=target.source.removeprefix(self._root)) for target in targets]
            job = argument.job
            job = replace(job, target=replace(job.target, source=relocated(job.target.source, self._root)))
            return self._worker.submit(method, replace(argument, job=job), notify).result()
        except (UsageError, Unavailable) as error:
            raise type(error)(str(error).replace(self._root, "")) from None

    def close(self) -> None:
        self._worker.close()
        self._folder.cleanup()


_remote_workers: list[RemoteWorker] = []
_lock = threading.Lock()


def serve(request: bytes, key: str) -> bytes:
    """The Dask task. It returns its exception, so that Dask neither logs it nor takes it for its own."""
    from distributed import get_worker

    order, slot, method, argument = pickle.loads(request)
    dask_worker = get_worker()

    def notify(notice: Any) -> None:
        dask_worker.log_event(order.run, (key, pickle.dumps(notice)))

    try:
        with _borrowed(order, slot) as remote:
            return pickle.dumps(remote.request(method, argument, notify))
    except Exception as error:
        return pickle.dumps(error)


def dismiss(run: str) -> None:
    _close(lambda remote: remote.run == run)


def version() -> str:
    return auditor.__version__


@contextmanager
def _borrowed(order: Order, slot: int) -> Iterator[RemoteWorker]:
    """Take an idle remote worker or start one. The slot's own is preferred, since it has the kernel loaded."""
    with _lock:
        idle = [remote for remote in _remote_workers if remote.run == order.run and remote.lease]
        if not (remote := min(idle, key=lambda remote: remote.slot != slot, default=None)):
            _remote_workers.append(remote := RemoteWorker(order, slot))
        if remote.lease:
            remote.lease.cancel()
        remote.slot, remote.lease = slot, None
    try:
        yield remote
    finally:
        lease: threading.Timer = threading.Timer(_LEASE_SECONDS, _close, [lambda each: each.lease is lease])
        lease.daemon, remote.lease = True, lease
        lease.start()


def _close(chosen: Callable[[RemoteWorker], bool]) -> None:
    with _lock:
        for remote in list(filter(chosen, _remote_workers)):
            _remote_workers.remove(remote)
            remote.close()
