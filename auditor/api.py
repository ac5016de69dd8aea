"""`auditor.audit` and `auditor.replay`, which the command line is built on too."""

import math
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from auditor.bench.log import read_log
from auditor.bench.shapes import plan_at_shapes
from auditor.engine.cluster.client import Cluster
from auditor.engine.cluster.source_files import absolute
from auditor.engine.events import Event, Finished, Handler
from auditor.engine.processes.kernel_client import InProcess, KernelClient, KernelProcess
from auditor.engine.processes.worker_client import InlineWorker, Worker, local_workers
from auditor.engine.replay import Replay, replay_case
from auditor.engine.run import interrupts
from auditor.engine.run.plan import DEFAULT_TIMEOUT, Request, plan
from auditor.engine.run.run import Run, describe
from auditor.engine.run.schedule import Budget, Schedule
from auditor.engine.run.totals import Totals
from auditor.engine.search.shard import Focus
from auditor.errors import Unavailable, UsageError
from auditor.model.case_files import case_paths, load
from auditor.model.matrix_market import read_matrix
from auditor.model.result import USUAL_FAIL_ON, Result
from auditor.reporting.folder import Folder
from auditor.targets import switches
from auditor.targets.choices import contract_of, failing_outcomes, known_fills, listed
from auditor.targets.declare import Declaration
from auditor.targets.loading import locate, stop_if_loading
from auditor.targets.machine import uses_gpu
from oracles.contract import Contract

Kernel = Callable[..., Any] | str | os.PathLike[str]
Place = str | os.PathLike[str]

_SECONDS_AN_AUDIT = 10.0


def audit(
    target: Kernel | Sequence[Kernel],
    *,
    seconds: float | None = None,
    cases: int | None = None,
    seed: int | None = None,
    isolate: bool = True,
    dtypes: Iterable[Any] | str | None = None,
    contract: Contract | str | None = None,
    device: str = "auto",
    timeout: float = DEFAULT_TIMEOUT,
    workers: int | None = 1,
    scheduler: str | None = None,
    fills: Iterable[str] | str = (),
    positive: bool = False,
    huge_offsets: bool = False,
    matrix: Place | None = None,
    shapes_from: Place | None = None,
    known: Place | Iterable[Place] = (),
    fail_on: Iterable[str] | str = USUAL_FAIL_ON,
    out: Place | None = None,
    usual_seconds: float | None = None,
    handler: Handler | None = None,
    command: str | None = None,
) -> Result:
    """Fuzz a target, shrink its failures, and return what summary.json holds. docs/commands.md has the arguments.

    With neither `seconds` nor `cases`, every sweep runs to its end, and the run aims at `usual_seconds` in all.
    """
    stop_if_loading()
    _require_positive("timeout", timeout, whole=False)
    for name, value in (("seconds", seconds), ("cases", cases), ("workers", workers)):
        if value is not None:
            _require_positive(name, value, whole=name != "seconds")
    if not isinstance(seed, int | None):
        raise UsageError(f"the seed must be an integer, not {seed!r}")
    focus = Focus(known_fills(fills), positive, huge_offsets, *(read_matrix(Path(matrix)) if matrix else ()))
    chosen, failing = None if contract is None else contract_of(contract), failing_outcomes(fail_on)
    logged = None if shapes_from is None else read_log(Path(shapes_from))
    earlier = [load(path) for path in case_paths(map(Path, listed(known)))]
    kernels = [_kernel(each, isolate) for each in listed(target)]
    if not kernels or (len(kernels) > 1 and not isolate):
        raise UsageError("name a target to audit" if not kernels else "isolate=False takes one target at a time")
    if scheduler is not None and not isolate:
        raise UsageError("isolate=False runs in this process, so it cannot use a scheduler")
    if scheduler is None or device != "cuda":  # a cluster's GPUs are on its workers
        uses_gpu(device)
    # A function's module has run here too, so even a switch at its default may be one that the caller set back.
    carried = switches.current(defaults_too=any(declaration for _, declaration in kernels))
    request = Request(tuple(listed(dtypes)), chosen, timeout, focus, carried)
    sources = [source if scheduler is None else absolute(source) for source, _ in kernels]
    seed = secrets.randbelow(10**9) if seed is None else seed
    started = datetime.now(UTC).isoformat(timespec="seconds")
    blank = Result(seed=seed, started=started, command=command, fail_on=failing, complete=False, audits=[])

    with interrupts.deferred(), ExitStack() as stack:
        folder = None if out is None else stack.enter_context(Folder(Path(out)))
        if folder:
            folder.supersede()

        def tell(event: Event) -> None:
            if folder:
                folder(event)
            if handler:
                handler(event)

        try:
            pool = stack.enter_context(_workers(sources, kernels[0][1], isolate, workers, scheduler, device))
            with interrupts.allowed():
                targets = describe(sources, pool)
                jobs = plan_at_shapes(targets, request, logged) if logged else plan(targets, request)
        except Unavailable as error:
            raise UsageError(str(error)) from None
        except KeyboardInterrupt:  # while loading: the reports say that nothing was checked
            tell(Finished(result := blank))
        else:
            usual = Budget(usual_seconds or _SECONDS_AN_AUDIT * len(jobs), None, whole_sweeps=True)
            budget = usual if seconds is None and cases is None else Budget(seconds, cases)
            all_totals = [Totals(job, earlier, folder.keep if folder else lambda saved, source: None) for job in jobs]
            run = Run(Schedule(all_totals, budget, seed, len(pool)), pool, blank, tell)
            result = run.run(stopped=lambda: interrupts.requested() or bool(folder and folder.failure))
    if not result.complete and handler is None:
        raise KeyboardInterrupt
    return result


def replay(
    path: Place,
    *,
    target: Kernel | None = None,
    contract: Contract | str | None = None,
    device: str = "auto",
    repeat: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    isolate: bool = True,
) -> Replay:
    """Run one saved case again, on its own target or on another. The outcome is `ok` if it no longer fails."""
    if Path(path).is_dir():
        raise UsageError(f"{path} is a folder: replay each .json file in it, or use `auditor replay`")
    (outcome,) = replay_all(
        [path], target=target, contract=contract, device=device, repeat=repeat, timeout=timeout, isolate=isolate
    )
    return outcome


def replay_all(
    places: Iterable[Place],
    *,
    target: Kernel | None = None,
    contract: Contract | str | None = None,
    device: str = "auto",
    repeat: int = 1,
    timeout: float = DEFAULT_TIMEOUT,
    isolate: bool = True,
) -> Iterator[Replay]:
    """Replay files and folders of cases. All are read first, so a damaged one is refused before anything runs."""
    stop_if_loading()
    _require_positive("repeat", repeat, whole=True)
    _require_positive("timeout", timeout, whole=False)
    places = [Path(place) for place in places]
    if not (cases := [(path, load(path)) for path in case_paths(places)]):
        raise UsageError(f"there are no saved cases in {', '.join(map(str, places))}")
    source, declaration = (None, None) if target is None else _kernel(target, isolate)
    gpu, chosen = uses_gpu(device), None if contract is None else contract_of(contract)
    for name in dict.fromkeys(saved.target for _, saved in cases):
        kernel: KernelClient = KernelProcess(0 if gpu else None) if isolate else InProcess(gpu, declaration)
        with closing(kernel):
            for path, saved in cases:
                if saved.target == name:
                    then = saved.environment
                    kernel.carry({key: then.switches.get(key) for key in then.carried} | switches.current())
                    yield replay_case(path, saved, kernel, source, chosen, repeat, timeout)


@contextmanager
def _workers(
    sources: list[str],
    declaration: Declaration | None,
    isolate: bool,
    count: int | None,
    scheduler: str | None,
    device: str,
) -> Iterator[list[Worker]]:
    with ExitStack() as stack:
        if scheduler is not None:
            with interrupts.allowed():
                pool = stack.enter_context(closing(Cluster(scheduler, sources, device))).workers
        else:
            pool = local_workers(count, uses_gpu(device)) if isolate else [InlineWorker(uses_gpu(device), declaration)]
        yield [stack.enter_context(closing(worker)) for worker in pool]


def _require_positive(name: str, value: Any, whole: bool) -> None:
    if not (isinstance(value, int if whole else int | float) and 0 < value < math.inf):
        raise UsageError(f"{name} must be a positive {'integer' if whole else 'number'}, not {value!r}")


def _kernel(kernel: Kernel, isolate: bool) -> tuple[str, Declaration | None]:
    if isinstance(kernel, str | os.PathLike):
        return os.fspath(kernel), None
    declaration = locate(kernel)
    if isolate and not declaration.target.source:
        raise UsageError(
            f"another process cannot import {declaration.target.name}, which is not at the top level of a file: "
            "move it there, or pass isolate=False"
        )
    return declaration.target.source, declaration
