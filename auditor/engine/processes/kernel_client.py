"""Running a kernel in a child process, so that a segfault, a hang or a sticky CUDA error is one more reply."""

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Protocol

from msgspec.structs import replace as replace_struct

from auditor.engine.processes.growth import Growth
from auditor.engine.processes.history import History
from auditor.engine.processes.kernel_server import KernelServer
from auditor.engine.processes.rpc import Child, Died
from auditor.engine.tables.screening import Screened, Setup
from auditor.errors import UsageError
from auditor.model.finding import Kind
from auditor.model.result import Environment, OwnShape
from auditor.ops.case import Case
from auditor.targets.call import MOST_OUTPUT, Call, Reply
from auditor.targets.declare import Declaration
from auditor.targets.loading import adopted
from auditor.targets.target import Target
from auditor.targets.timing import Timing
from strategies.settings import CLEAN, OF_ONE_CALL

_MOST_LOADING = _MOST_COMPILING = 600.0
_FIRST_CALL_GRACE = 10.0
"""Libraries load their device code during the first call, where no Python frame shows it."""
_CALLS_IN_A_SETTING = 4
_MOST_TIMING = 1e6
_MOST_SCREENING = 30.0
_LEAST_BYTES_A_SECOND = 20e6
"""Copying a large arena in and out is not the kernel's time."""
_MOST_SEARCHED = 1 << 20
_MOST_WARM_UP_BYTES = 1 << 20


class KernelClient(Protocol):
    history: History
    isolated: bool
    """Whether the kernel has a process of its own, which may crash and can be started afresh."""
    gpu: int | None

    def carry(self, switches: Mapping[str, Any]) -> None:
        """Have the kernel's process set these global switches of its libraries."""

    def second(self, fresh: bool) -> "KernelClient":
        """Another process for the same kernel, if there can be one. With `fresh`, it has made no call yet."""

    def start_second(self, source: str) -> None:
        """Let a fresh process load the kernel meanwhile, since it is about to be needed."""

    def close_second(self) -> None: ...

    def describe(self, source: str, saved: Case | None = None) -> list[Target]: ...

    def ask(self, method: str, source: str, *args: Any) -> Any:
        """Have the kernel's process do something other than call it, such as trace its reference."""

    def call(self, source: str, call: Call, timeout: float) -> Reply: ...

    def screen(self, setup: Setup, codes: range, most: int, timeout: float) -> dict[str, Screened] | str:
        """Call a function on a run of codes, and screen its results where they lie. Or say what went wrong."""

    def own_shape(self, source: str, timeout: float, *args: Any) -> OwnShape:
        """Judge a solution on its problem's own inputs."""

    def has_grown(self) -> bool:
        """Whether the process holds notably more than when this was last true."""

    def environment(self, source: str) -> Environment: ...

    def close(self) -> None: ...


class _Compiling:
    """Hears of the seconds that a call spends compiling, and answers with how many to add to its timeout."""

    seconds = 0.0

    def __call__(self, seconds: float) -> float:
        self.seconds += seconds
        return seconds if self.seconds < _MOST_COMPILING else 0.0


class _Calling(_Compiling):
    """Also hears of a solution's call at its own shape, and moves the timeout to a call's for as long as that lasts."""

    def __init__(self, timeout: float) -> None:
        self.outcome: OwnShape | None = None
        self._timeout, self._deadline = timeout, time.monotonic() + _MOST_LOADING

    def __call__(self, notice: float | OwnShape | None) -> float:
        before = self._deadline
        if isinstance(notice, float | int):
            self._deadline += super().__call__(notice)
        else:
            self.outcome, self._deadline = notice, time.monotonic() + (self._timeout if notice else _MOST_LOADING)
        return self._deadline - before


class KernelProcess:
    isolated = True

    def __init__(self, gpu: int | None) -> None:
        self.gpu, self.history = gpu, History()
        self._switches: Mapping[str, Any] = {}
        self._second: KernelProcess | None = None
        self._child: Child | None = None
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (it lives as long as the process)
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)  # or writes would go on at their old place once it is cut
        # Each set of formats has a first call of its own, which may load another library or other device code.
        self._warm_ups: dict[frozenset[str], Call | None] = {}
        self._ready: set[frozenset[str]] = set()
        self._growth = Growth()
        self._setup: Setup | None = None
        """The one that the process has already."""
        self._adopted: tuple[str, Case] | None = None
        """What a new process must be told before it can call a function that has no declaration."""

    def carry(self, switches: Mapping[str, Any]) -> None:
        if switches != self._switches:
            if self._ready:  # it has run under the others
                self._stop()
            self._switches = switches

    def second(self, fresh: bool) -> "KernelProcess":
        if not self._second or (fresh and self._second._ready):
            self.close_second()
            self._second = KernelProcess(self.gpu)
            self._second.carry(self._switches)
            self._second._adopted = self._adopted
        return self._second

    def start_second(self, source: str) -> None:
        if not self._adopted and not (second := self.second(fresh=True))._child:
            second._started().post("prepare", source, self._switches)

    def close_second(self) -> None:
        if self._second:
            self._second.close()
        self._second = None

    def describe(self, source: str, saved: Case | None = None) -> list[Target]:
        self._adopted = (source, saved) if saved else None
        return self.ask("describe", source, saved)

    def environment(self, source: str) -> Environment:
        if not self._ready:
            self._prepare(source)
        return self.ask("environment", source)

    def call(self, source: str, call: Call, timeout: float) -> Reply:
        started = time.perf_counter()
        formats = call.formats
        if formats not in self._ready:
            self._prepare(source)
            self._ready.add(formats)
            if warm_up := self._warm_ups.get(formats):
                self._call(source, warm_up, timeout + _FIRST_CALL_GRACE)
        setup = time.perf_counter() - started
        grace = 0.0 if formats in self._warm_ups else _FIRST_CALL_GRACE
        reply = self._call(source, call, timeout + grace)
        is_small = reply.status == "returned" and call.size < _MOST_WARM_UP_BYTES and not call.repeats
        if not self._warm_ups.get(formats):
            self._warm_ups[formats] = replace(call, setting=CLEAN, other=None) if is_small else None
        if grace and reply.status == "returned":
            reply = replace(reply, seconds=0.0, compiling=reply.compiling + reply.seconds)
        if restarted := reply.restarted or (is_small and self._growth.too_much(reply.held)):
            self._stop()
        return replace(reply, compiling=reply.compiling + setup, restarted=restarted)

    def screen(self, setup: Setup, codes: range, most: int, timeout: float) -> dict[str, Screened] | str:
        if not self._child:
            self._prepare(setup.source)
        news, self._setup = None if setup is self._setup else setup, setup
        limit = timeout + _MOST_SCREENING
        try:
            return self._started().request("screen", news, codes, most, notified=_Compiling(), timeout=limit)
        except (Died, TimeoutError) as error:
            self._stop()
            return f"the process was {error}".replace("was exited", "exited") if str(error) else "it did not return"

    def own_shape(self, source: str, timeout: float, *args: Any) -> OwnShape:
        calling = _Calling(timeout)
        try:
            return self._started().request("own_shape", source, *args, notified=calling, timeout=_MOST_LOADING)
        except (Died, TimeoutError) as error:
            self._stop()
            kind: Kind = "crash" if str(error) else "hang"
            ending = f"its process was {error}".replace("was exited", "exited") if str(error) else "it did not return"
            if not (outcome := calling.outcome) or "SIGKILL" in ending:  # the judge's doing, or the machine's
                return OwnShape(sizes={}, seen=ending)
            last = [replace_struct(each, kind=kind, seen=ending) for each in outcome.workloads[-1:]]
            return replace_struct(outcome, kind=kind, seen=ending, workloads=[*outcome.workloads[:-1], *last])

    def has_grown(self) -> bool:
        return self._growth.notable()

    def time(self, source: str, call: Call, warm_ups: int, iterations: int, timeout: float) -> Timing | str:
        """The time of a call that has already been made once, or what went wrong in repeating it."""
        limit = min(timeout * (1 + warm_ups + iterations), _MOST_TIMING)
        try:
            return self._started().request("time", source, call, warm_ups, iterations, timeout=limit)
        except (Died, TimeoutError) as error:
            self._stop()
            return f"crash: in a repeated call, {error}" if str(error) else "hang: a repeated call did not return"

    def ask(self, method: str, source: str, *args: Any) -> Any:
        """A request that may import the target, and whose failure is therefore no finding."""
        try:
            return self._started().request(method, source, *args, timeout=_MOST_LOADING)
        except (Died, TimeoutError) as error:
            self._stop()
            if "SIGKILL" in str(error):  # from outside, so no fault of the target's
                raise
            reason = str(error) or f"took more than {_MOST_LOADING:g} s"
            raise UsageError(f"{source} does not load: its process {reason}{self._last_words()}") from None

    def close(self) -> None:
        self.close_second()
        self._stop()
        self._output.close()

    def _prepare(self, source: str) -> None:
        if self._adopted and not self._child:
            self.ask("describe", *self._adopted)
        self.ask("prepare", source, self._switches)

    def _call(self, source: str, call: Call, timeout: float) -> Reply:
        compiling = _Compiling()
        if self._output.seek(0, os.SEEK_END):
            self._output.truncate(0)
        limit = timeout * (_CALLS_IN_A_SETTING if call.setting not in OF_ONE_CALL else 1)
        limit += call.image.nbytes / _LEAST_BYTES_A_SECOND
        try:
            reply: Reply = self._started().request("call", source, call, notified=compiling, timeout=limit)
        except TimeoutError:
            reply = Reply("hang", "the call did not return", seconds=timeout, compiling=compiling.seconds)
        except Died as death:
            reply = Reply("crash", f"the process was {death}{self._last_words()}".replace("was exited", "exited"))
        if reply.status in ("crash", "hang"):
            self._stop()
        return replace(reply, output=printed + reply.output) if (printed := self._printed(MOST_OUTPUT)) else reply

    def _started(self) -> Child:
        if not self._child:
            self._output.truncate(0)
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            ordinal = "" if self.gpu is None else visible.split(",")[self.gpu] if visible else str(self.gpu)
            env = {
                "CUDA_VISIBLE_DEVICES": ordinal,
                "PYTHONUNBUFFERED": "1",  # or a crash would lose what was printed just before it
                "NUMBA_ENABLE_CUDASIM": "0",
                "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # or JAX would take most of a GPU that workers share
            }
            factory = "auditor.engine.processes.kernel_server:isolated"
            self._child = Child(factory, self.gpu is not None, env=env, output=self._output)
        return self._child

    def _stop(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._ready, self._setup = None, set(), None
        self._growth.restart()

    def _printed(self, most: int) -> str:
        """The last bytes that the process has printed since its latest call began."""
        start = max(self._output.seek(0, os.SEEK_END) - most, 0)
        return os.pread(self._output.fileno(), most, start).decode(errors="replace")

    def _last_words(self) -> str:
        """Where Python's fault handler says that the process was, or else the last line that it printed."""
        text = self._printed(_MOST_SEARCHED)
        for path, line in re.findall(r'File "(.*)", line (\d+) in ', text.rpartition("Current thread")[2]):
            if not re.search(r"site-packages|/auditor/|/lib/python|^<", path):
                return f" ({path.rpartition('/')[2]}, line {line})"
        last = text.partition("Fatal Python error")[0].strip().rpartition("\n")[2]
        return f" after printing: {last[:200]}" if last else ""


class InProcess:
    """Runs a kernel in the caller's process, for closures, notebooks and debuggers. Nothing can time it out."""

    isolated = False

    def __init__(self, gpu: bool, declaration: Declaration | Callable[..., Any] | None = None) -> None:
        self.gpu, self.history = 0 if gpu else None, History()
        self._server = KernelServer(lambda seconds: None, gpu)
        self._given = declaration
        self._setup: Setup | None = None
        for each in declaration.with_backward() if isinstance(declaration, Declaration) else ():
            self._server.add(each)

    def carry(self, switches: Mapping[str, Any]) -> None:
        """The caller's switches are in force already."""

    def second(self, fresh: bool) -> "InProcess":
        return self

    def start_second(self, source: str) -> None:
        pass

    def close_second(self) -> None:
        pass

    def describe(self, source: str, saved: Case | None = None) -> list[Target]:
        if self._given is None:
            return self._server.describe(source, saved)
        declaration = self._given if isinstance(self._given, Declaration) else adopted(self._given, saved)
        return [self._server.add(each) for each in declaration.with_backward()]

    def ask(self, method: str, source: str, *args: Any) -> Any:
        return getattr(self._server, method)(source, *args)

    def call(self, source: str, call: Call, timeout: float) -> Reply:
        return self._server.call(source, call)

    def screen(self, setup: Setup, codes: range, most: int, timeout: float) -> dict[str, Screened] | str:
        news, self._setup = None if setup is self._setup else setup, setup
        return self._server.screen(news, codes, most)

    def own_shape(self, source: str, timeout: float, *args: Any) -> OwnShape:
        return self._server.own_shape(source, *args)

    def has_grown(self) -> bool:
        return False

    def environment(self, source: str) -> Environment:
        return self._server.environment(source)

    def close(self) -> None:
        self._server.close()
