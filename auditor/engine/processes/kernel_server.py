"""The process in which a kernel runs. It does nothing else: arenas go in and come out.

Judging happens elsewhere, out of reach of a kernel that corrupts the heap or sets the processor to flush subnormals.
"""

import faulthandler
import os
import re
import resource
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec.structs import replace as replace_struct

from auditor import hostcuda, numba_support
from auditor.engine.judge.large import Judged, judge_large
from auditor.engine.tables.screening import Screened, Screener, Setup
from auditor.import_hooks import on_import
from auditor.model.result import Environment, OwnShape
from auditor.ops.case import Case
from auditor.ops.reference import Reference
from auditor.targets import patches, switches
from auditor.targets.call import Call, Reply
from auditor.targets.concurrency import call_concurrently
from auditor.targets.declare import Declaration
from auditor.targets.invoke import Invoker
from auditor.targets.loading import load
from auditor.targets.machine import code_digest, environment
from auditor.targets.references import made_tensors, reference_outputs, refusal
from auditor.targets.settings import call_in_setting
from auditor.targets.target import Target
from auditor.targets.timing import Timing, time_calls
from auditor.targets.triton import interpreter
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.programs.program import Program

_COMPILERS = re.compile(
    r"<frozen importlib|numba/(core|cuda|cuda/core)/(compiler|codegen|caching)|numba/core/dispatcher|cudadrv/nv"
    r"|hostcuda/(compiler|backend|store|fingerprint|patches)|cupy/cuda/compiler"
    r"|numba_cuda_mlir/(mlir_compiler|mlir_optimization|compiler|linker)"
    r"|triton/(compiler|runtime/build|testing)"  # the autotuner times its configurations in triton.testing
    r"|jax/_src/(compiler|interpreters/(mlir|partial_eval|pxla))|torch/(_inductor/compile|_dynamo/conv|utils/cpp_ext)"
)
_TICK = 0.05
_MOST_PRINTED = 1 << 22


class KernelServer:
    """Loads targets and calls them, in this process. `notify` hears of time that is spent compiling.

    At a problem's own shape it also hears when the solution's call begins and ends.
    """

    def __init__(
        self, notify: Callable[[Any], None], gpu: bool, held: Callable[[], tuple[int, int]] = lambda: (0, 0)
    ) -> None:
        self._notify, self._gpu, self._held = notify, gpu, held
        self._declared: dict[str, Declaration] = {}
        self._invokers: dict[str, Invoker] = {}
        self._second_invokers: dict[str, Invoker] = {}
        self._screener: Screener | None = None
        self._last: tuple[Call, dict[str, Array]] | None = None
        self._code = ""
        self._switches_to_set: dict[str, Any] = {}
        self._carried: dict[str, Any] = {}
        self._caller: int | None = None
        self._compiling = 0.0
        self._closed = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()
        if not gpu and numba_support.installed():
            on_import("numba.cuda", _install_runner)
        on_import("triton", interpreter.adapt)

    def add(self, declaration: Declaration) -> Target:
        self._declared[declaration.source] = declaration
        self._invokers.pop(declaration.source, None)
        return declaration.target

    def describe(self, source: str, saved: Case | None = None) -> list[Target]:
        """`saved` is the case that is to be replayed, for a function that has no declaration."""
        targets = [self.add(declaration) for declaration in load(source, saved)]
        self._code = self._code or code_digest()
        return targets

    def trace(self, source: str, *arguments: Any) -> Program:
        return self._reference(source).program(*arguments)

    def make(self, source: str, case: Case) -> dict[str, Array]:
        return made_tensors(self._reference(source), case)

    def run_reference(self, source: str, case: Case) -> dict[str, Array] | None:
        reference = self.invoker(source) and self._declared[source].reference
        return reference_outputs(reference, case, self._gpu) if reference else None

    def refusal(self, source: str, case: Case, raised: str) -> str | None:
        reference = self.invoker(source) and self._declared[source].reference
        return refusal(reference, case, raised) if reference else None

    def own_shape(self, source: str, fmt: str, contract: Contract, statistical: bool) -> OwnShape:
        from auditor.engine.judge.own_shape import check_own_shape  # they import PyTorch
        from auditor.engine.processes.workloads import check_workloads

        invoker, declared = self.invoker(source), self._declared[source]

        @contextmanager
        def calling(outcome: OwnShape) -> Iterator[None]:
            self._notify(outcome)
            try:
                with self._watched(), declared.own_shape[2].running() if declared.own_shape else nullcontext():
                    yield
                invoker.arrays.synchronize()
            finally:
                self._notify(None)

        if not declared.own_shape:
            return check_workloads(declared.workloads, calling, self._gpu, contract, statistical)
        problem, kind, _ = declared.own_shape
        return check_own_shape(problem.in_format(fmt), kind, calling, self._gpu, contract, statistical)

    def prepare(self, source: str, callers_switches: Mapping[str, Any]) -> None:
        self._carried |= patches.apply(self.invoker(source).function, callers_switches)
        self._switches_to_set = {name: x for name, x in callers_switches.items() if name in switches.NAMES}
        self._set_switches()

    def invoker(self, source: str) -> Invoker:
        if source not in self._invokers:
            if source not in self._declared:
                self.describe(source)
            self._invokers[source] = Invoker(self._declared[source], self._gpu)
        return self._invokers[source]

    def environment(self, source: str) -> Environment:
        found, in_force = environment(self.invoker(source).arrays.device), switches.current() | self._carried
        in_force |= {interpreter.SWITCH: True} if interpreter.has_run() else {}
        return replace_struct(found, switches=in_force, carried=list(self._carried), code=self._code)

    def call(self, source: str, call: Call) -> Reply:
        invoker = self.invoker(source)
        with self._watched():
            if call.alongside:
                reply = self._call_with_company(source, call, call.alongside)
            else:
                reply = call_in_setting(invoker, lambda: self._second_invoker(source), call)
        if self._switches_to_set and self._set_switches():  # the call imported their library, and ran without them
            return self.call(source, call)
        self._last = (call, reply.results) if call.repeats else None
        seconds, results = max(reply.seconds - self._compiling, 0.0), {} if call.repeats else reply.results
        formats = {name: x.dtype.name for name, x in reply.results.items()}
        return replace(
            reply, results=results, formats=formats, seconds=seconds, compiling=self._compiling, held=self._held()
        )

    def judge(self, source: str, case: Case, contract: Contract | None, statistical: bool) -> Judged:
        """Judge the large case that was called last, and let its results go."""
        assert self._last
        (call, results), self._last = self._last, None
        with self._watched():
            found = judge_large(
                self.invoker(source), self._second_invoker(source), call, case, results, contract, statistical
            )
        return replace(found, compiling=self._compiling)

    def release(self, source: str) -> None:
        """Give back the memory that large cases took, since other workers share the device."""
        for invoker in (self.invoker(source), self._second_invoker(source)):
            invoker.arrays.release()

    def screen(self, setup: Setup | None, codes: range, most: int) -> dict[str, Screened] | str:
        """One call of a float32 table. Without a setup, the last one stands."""
        self._screener = Screener(self.invoker(setup.source), setup) if setup else self._screener
        assert self._screener
        with self._watched():
            return self._screener.screen(codes, most)

    def time(self, source: str, call: Call, warm_ups: int, iterations: int) -> Timing | str:
        self.invoker(source).arrays.allocations.unhook()
        return time_calls(self.invoker(source), call, warm_ups, iterations)

    def close(self) -> None:
        self._closed.set()
        for invoker in self._invokers.values():
            invoker.arrays.allocations.unhook()

    def _reference(self, source: str) -> Reference:
        self.invoker(source)
        reference = self._declared[source].reference
        assert reference
        return reference

    def _call_with_company(self, source: str, call: Call, other: Call) -> Reply:
        invoker = self.invoker(source)
        if invoker.target.arrays == "numba" and hostcuda.installed():
            return Reply("declined", "the CPU runner takes one caller at a time")
        second = self._second_invoker(source)
        invoker.watches = second.watches = False  # one hook could not tell whose memory is whose
        try:
            return call_concurrently(invoker.call, second.call, call, other)
        finally:
            invoker.watches = second.watches = True

    def _second_invoker(self, source: str) -> Invoker:
        if source not in self._second_invokers:
            self._second_invokers[source] = Invoker(self._declared[source], self._gpu)
        return self._second_invokers[source]

    def _set_switches(self) -> bool:
        """Set the caller's switches of each library that is loaded by now. Returns whether that changed any."""
        changed = switches.apply(self._switches_to_set)
        self._carried |= {name: self._switches_to_set[name] for name in changed if changed[name]}
        self._switches_to_set = {name: value for name, value in self._switches_to_set.items() if name not in changed}
        return any(changed.values())

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Count the seconds that this thread spends compiling."""
        self._caller, self._compiling = threading.get_ident(), 0.0
        try:
            yield
        finally:
            self._caller = None

    def _watch(self) -> None:
        """Sample the caller's stack: that notices every JIT's compiling in the same way, and costs a call nothing."""
        last = time.monotonic()
        while not self._closed.wait(_TICK):
            frame, now = sys._current_frames().get(self._caller or 0), time.monotonic()
            while frame and not _COMPILERS.search(frame.f_code.co_filename):
                frame = frame.f_back
            if frame:
                self._compiling += now - last
                self._notify(now - last)
            last, frame = now, None


def isolated(notify: Callable[[Any], None], gpu: bool) -> KernelServer:
    """Set this process up to run kernels for a worker, and return its server."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    if not gpu:
        interpreter.switch_on()
        numba_support.refuse_mlir_launches()
    # On a GPU, autograd would work in a thread of its own, where compiling is not seen and would count as a hang.
    on_import("torch", lambda torch: torch.autograd.set_multithreading_enabled(False))
    warnings.simplefilter("default")
    threading.Thread(target=_limit_output, daemon=True).start()
    return KernelServer(notify, gpu, _held)


def _held() -> tuple[int, int]:
    """This process's open files, and its resident bytes with those that PyTorch has on a GPU."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    on_gpu = cuda.memory_allocated() if cuda and cuda.is_initialized() else 0
    pages = int(Path("/proc/self/statm").read_bytes().split()[1])
    return sum(1 for _ in os.scandir("/proc/self/fd")), pages * resource.getpagesize() + on_gpu


def _limit_output() -> None:
    """Keep emptying the file that holds standard output, so that a kernel cannot fill the disk by printing."""
    output = os.dup(1)
    while True:
        time.sleep(_TICK)
        if os.fstat(output).st_size > _MOST_PRINTED:
            os.ftruncate(output, 0)


def _install_runner(cuda: Any) -> None:
    sys.modules["numba"].cuda = cuda  # type: ignore[attr-defined]
    hostcuda.install()
