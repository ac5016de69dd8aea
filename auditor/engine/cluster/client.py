"""Workers on a Dask cluster. Dask only carries the requests, and a `RemoteWorker` serves each."""

import logging
import os
import pickle
import signal
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count, zip_longest
from typing import Any
from urllib.parse import urlsplit

import auditor
from auditor.engine.cluster import task
from auditor.engine.cluster.source_files import SourceFiles
from auditor.engine.processes.rpc import Died
from auditor.engine.processes.worker_client import Worker
from auditor.errors import UsageError
from auditor.targets.switches import THREAD_VARIABLES

_CONNECT_SECONDS = 4.0
_FIRST_WORKER_SECONDS = 20.0
_PATIENCE_SECONDS = 60.0
"""How long a run waits for a cluster that has lost every worker to get one back."""
_POLL_SECONDS = 0.25
_LOG = logging.getLogger("distributed.client")


class Cluster:
    """A connection to a Dask scheduler, with one worker for each thread that the cluster has at the start."""

    def __init__(self, address: str, sources: Sequence[str], device: str) -> None:
        self._address, self._run = address, f"auditor-{uuid.uuid4().hex}"
        threads = {name: os.environ.get(name) for name in THREAD_VARIABLES}
        self._order = task.Order(self._run, SourceFiles.of(sources), device, threads)
        self._listeners: dict[str, Callable[[Any], None]] = {}
        self._failure: str | None = None
        self._manned = time.monotonic()
        self._client = _connect(address)
        try:
            homes = self._homes()
            self._check_versions()
            self._client.subscribe_topic(self._run, self._hear)
        except BaseException:
            self._client.close()
            raise
        _LOG.addFilter(_is_not_about_a_lost_scheduler)
        self.workers: list[Worker] = [_DaskWorker(self, *each) for each in zip(slots_of(homes), homes, strict=True)]

    def request(self, slot: int, home: str, method: str, argument: Any, notified: Callable[[Any], None]) -> Any:
        """Wait for one call. If its worker is lost, Dask runs it again on another."""
        from distributed import KilledWorker

        key = f"auditor-{method}-{uuid.uuid4().hex}"
        # As bytes, because Dask would look inside dataclasses for tasks of its own.
        request = pickle.dumps((self._order, slot, method, argument))
        self._listeners[key] = notified
        try:
            self._check_health()
            future = self._client.submit(task.serve, request, key, key=key, workers=[home], allow_other_workers=True)
            answer = pickle.loads(self._wait_for(future))
        except (KilledWorker, CancelledError, OSError):
            raise Died(-signal.SIGKILL) from None
        finally:
            del self._listeners[key]
        if isinstance(answer, Exception):
            raise answer
        return answer

    def abandon(self) -> None:
        """Make every request end, now and from now on."""
        self._failure = "the run is over"

    def close(self) -> None:
        self.abandon()
        with suppress(OSError, CancelledError):  # a remote worker that cannot be reached closes itself later
            if self._client.status == "running":
                self._client.run(task.dismiss, self._run, on_error="ignore", callback_timeout=_CONNECT_SECONDS)
        with suppress(OSError):
            self._client.close(_CONNECT_SECONDS)
        _LOG.removeFilter(_is_not_about_a_lost_scheduler)

    def _wait_for(self, future: Any) -> bytes:
        try:
            while True:
                with suppress(TimeoutError):
                    return future.result(_POLL_SECONDS)
                self._check_health()
        finally:
            future.release()  # or Dask would compute it again when the worker that holds it is lost

    def _homes(self) -> list[str]:
        """The address of a Dask worker for each of its threads, the workers taking turns."""
        try:
            self._client.wait_for_workers(1, _FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise UsageError(f"the Dask scheduler at {self._address} has no workers: start `dask worker`") from None
        threads = ([address] * number for address, number in sorted(self._client.nthreads().items()))
        return [address for turn in zip_longest(*threads) for address in turn if address]

    def _check_versions(self) -> None:
        try:
            versions = set(self._client.run(task.version).values())
        except (ImportError, AttributeError) as error:
            raise UsageError(f"install ulp-auditor {auditor.__version__} on every Dask worker: {error}") from None
        if others := versions - {auditor.__version__}:
            raise UsageError(f"this is ulp-auditor {auditor.__version__}, and a Dask worker has {min(others)}")

    def _check_health(self) -> None:
        now = time.monotonic()
        if not self._failure and self._client.status != "running":
            self._failure = f"the Dask scheduler at {self._address} is gone"
        if not self._failure and now - self._manned > _PATIENCE_SECONDS / 10:
            if self._client.nthreads():
                self._manned = now
            elif now - self._manned > _PATIENCE_SECONDS:
                self._failure = f"the Dask cluster at {self._address} has lost all its workers"
        if self._failure:
            raise UsageError(self._failure)

    def _hear(self, event: tuple[float, tuple[str, bytes]]) -> None:
        key, notice = event[1]
        if notified := self._listeners.get(key):
            notified(pickle.loads(notice))


class _DaskWorker:
    def __init__(self, cluster: Cluster, slot: int, home: str) -> None:
        self._cluster, self._slot, self._home = cluster, slot, home
        self._thread = ThreadPoolExecutor(1)

    def submit(self, method: str, argument: Any, notified: Callable[[Any], None]) -> Future[Any]:
        return self._thread.submit(self._cluster.request, self._slot, self._home, method, argument, notified)

    def close(self) -> None:
        self._cluster.abandon()
        self._thread.shutdown(cancel_futures=True)


def slots_of(homes: Sequence[str]) -> Iterator[int]:
    """Each worker's number among those on its own machine, by which it chooses a GPU."""
    counters: dict[str | None, Iterator[int]] = defaultdict(count)
    return (next(counters[urlsplit(home).hostname]) for home in homes)


def _is_not_about_a_lost_scheduler(record: logging.LogRecord) -> bool:
    """Drop what Dask logs when its scheduler goes. The run says that in one line."""
    return not (record.exc_info or record.getMessage().startswith("Failed to reconnect"))


def _connect(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm.registry import get_backend
    except ImportError:
        raise UsageError("a scheduler needs Dask: install the extra, ulp-auditor[cluster]") from None
    scheme, _, place = address.strip().rpartition("://")
    if not place or "/" in place:
        raise UsageError(f"the scheduler's address should look like tcp://host:8786, not {address!r}")
    try:
        get_backend(scheme or "tcp")  # a client that fails on this is left half made, and stalls the exit
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False, name="auditor")
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None
