"""An object in a child process, called over a socket. It starts with `subprocess`, which Dask's workers may use."""

import contextlib
import ctypes
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, Any

_BOOT = f"import json, sys; sys.path[:] = json.loads(sys.argv.pop()); from {__name__} import serve; serve()"
_GUARD = "read _; kill -s KILL -- -{}"
"""Waits for a pipe that only this process holds. If this one is killed, it ends whatever the child has started."""
_PR_SET_PDEATHSIG = 1
_LEAST_EXTENSION, _LOOK_SECONDS = 0.05, 0.1


class Died(Exception):
    """The child ended before it answered."""

    def __init__(self, status: int) -> None:
        super().__init__(status)  # as its only argument, so that it can be pickled

    def __str__(self) -> str:
        (status,) = self.args
        names = {-number: number.name for number in signal.Signals}
        return f"killed by {names.get(status, f'signal {-status}')}" if status < 0 else f"exited with status {status}"


class Child:
    """Runs `factory(notify, *args)`, named as "module:name". It ends with this process, however this one ends.

    `env` is added to this process's environment, and None there removes a variable.
    """

    def __init__(
        self,
        factory: str,
        *args: Any,
        env: Mapping[str, str | None],
        output: IO[bytes] | None = None,
        cwd: Path | None = None,
    ) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            path = json.dumps([str(Path(entry).absolute()) for entry in sys.path])
            command = [sys.executable, "-P", "-c", _BOOT, str(theirs.fileno()), str(os.getpid()), path]
            self.process = subprocess.Popen(
                command,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=cwd,
                env={name: value for name, value in {**os.environ, **env}.items() if value is not None},
                process_group=0,  # Ctrl-C is for the run to handle, and a kernel's own children die with it
            )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD.format(self.process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._connection, self._unanswered = Connection(ours.detach()), 0
        with contextlib.suppress(OSError):  # if it is dead already, the first request says so
            self._connection.send((factory, args))

    def post(self, method: str, *args: Any) -> None:
        """Call a method, and do not wait for it. What it returns or raises is dropped."""
        self._unanswered += 1
        with contextlib.suppress(OSError):  # if it is dead, the next request says so
            self._connection.send((method, args))

    def request(
        self, method: str, *args: Any, notified: Callable[[Any], float | None] = lambda _: None, timeout: float = 1e6
    ) -> Any:
        """Call a method. `notified` gets the child's notices, and may return seconds to add to the timeout.

        Time in which the child waits for a core does not count, so that a busy machine does not look like a hang.
        """
        with contextlib.suppress(OSError):  # if it is dead, waiting for its answer says so
            self._connection.send((method, args))
        deadline, starved = time.monotonic() + timeout, self._starved()
        while True:
            try:
                ready = self._wait(deadline)
                tag, value = self._connection.recv() if ready else ("late", None)
            except (EOFError, OSError):
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(5)
                self.close()
                raise Died(self.process.returncode) from None
            if tag in ("result", "raised") and self._unanswered:
                self._unanswered -= 1
            elif tag == "result":
                return value
            elif tag == "notice":
                deadline += notified(value) or 0
            elif tag == "late" and (lost := self._starved() - starved) > _LEAST_EXTENSION:
                deadline, starved = deadline + lost, starved + lost
            elif isinstance(value, Exception):
                raise value
            else:
                self.close()
                raise TimeoutError

    def kill(self) -> None:
        """Safe from any thread: a request that is under way raises Died."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        if not self._connection.closed:
            self.kill()
            self._guard.kill()
            self._guard.communicate()
            self.process.wait()
            self._connection.close()

    def _wait(self, deadline: float) -> bool:
        """Whether a message comes in time. A helper that the child forked may keep the socket open after its death."""
        while not self._connection.poll(min(max(deadline - time.monotonic(), 0), _LOOK_SECONDS)):
            if self.process.poll() is not None and not self._connection.poll():
                raise EOFError
            if time.monotonic() >= deadline:
                return False
        return True

    def _starved(self) -> float:
        """The seconds for which the child has been ready to run but not running, where Linux says."""
        try:
            return int(Path(f"/proc/{self.process.pid}/schedstat").read_bytes().split()[1]) / 1e9
        except (OSError, IndexError):
            return 0.0


def serve() -> None:
    descriptor, parent = map(int, sys.argv[1:])
    del sys.argv[1:]
    if sys.platform == "linux":  # this works even while a hung kernel holds the interpreter lock
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    os.set_inheritable(descriptor, False)
    connection, lock = Connection(descriptor), threading.Lock()

    def send(tag: str, value: Any) -> None:
        with lock:
            connection.send((tag, value))

    with contextlib.suppress(EOFError, ConnectionError):
        factory, args = connection.recv()
        module, _, name = factory.partition(":")
        served = getattr(importlib.import_module(module), name)(lambda notice: send("notice", notice), *args)
        while True:
            method, args = connection.recv()
            try:
                answer = "result", getattr(served, method)(*args)
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = "raised", error
            send(*answer)
    os._exit(0)  # a kernel's leftover threads must not keep the process alive
