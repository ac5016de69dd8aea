"""`auditor.audit` and `auditor.replay`, which the command line is built on too."""

import dataclasses
import inspect
import math
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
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
from auditor.engine.replay import Replay, debug_case, replay_case, script_for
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
from auditor.model.saved import Saved
from auditor.ops.functions import name_of
from auditor.reporting.folder import Folder
from auditor.reporting.text import result_text
from auditor.targets import patches, pickling, switches
from auditor.targets.choices import contract_of, failing_outcomes, known_fills, listed
from auditor.targets.compiled import original_of
from auditor.targets.declare import Declaration, declaration_of
from auditor.targets.declare import target as declare
from auditor.targets.loading import locate, stop_if_loading
from auditor.targets.machine import uses_gpu
from auditor.targets.triton import interpreter
from auditor.targets.undeclared import by_example
from oracles.contract import Contract

Kernel = Callable[..., Any] | str | os.PathLike[str]
Place = str | os.PathLike[str]

_SECONDS_AN_AUDIT, _MOST_USUAL_SECONDS = 6.0, 60.0

Result.as_text = result_text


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
    statistical: bool = True,
    exhaustive: bool = False,
    model_sizes: bool | None = None,
    matrix: Place | None = None,
    shapes_from: Place | None = None,
    known: Place | Iterable[Place] = (),
    fail_on: Iterable[str] | str = USUAL_FAIL_ON,
    out: Place | None = None,
    usual_seconds: float | None = None,
    handler: Handler | None = None,
    command: str | None = None,
    reference: Callable[..., Any] | None = None,
    example: Any = None,
    **declared: Any,
) -> Result:
    """Search a kernel for failures, shrink each one, and name its cause.

    Args:
        target: A function that `auditor.target` has declared, a name as `auditor run` takes it, or a list of those.
            With `reference`, it may be any function.
        seconds: The search time for the whole run. It covers shrinking and naming, but not loading and compiling.
        cases: The number of cases for each audit. With neither this nor `seconds`, every sweep runs to its end.
        seed: The seed of the random search. The default is a new one.
        isolate: Whether the kernel runs in a process of its own. A debugger needs False.
        dtypes: Audit only these formats.
        contract: The arithmetic to allow, in place of the target's own contract.
        device: "auto", "cpu" or "cuda".
        timeout: The seconds after which a call counts as a hang, compilation aside.
        workers: The number of processes that search. None gives one for each core.
        scheduler: The address of a Dask scheduler to search on.
        fills: Use only these patterns of input values, which `auditor list` shows.
        positive: Use no negative input values.
        huge_offsets: Also try strides that reach past 2^31 and 2^32 elements.
        statistical: Also reject errors that are far above what rounding typically gives.
        exhaustive: Try a function of one value on every float32 value.
        model_sizes: Also try the sizes of real models. The default is to do so on a GPU.
        matrix: A Matrix Market file to use as gemmi's sparse operand.
        shapes_from: A benchmark log whose shapes are to be searched.
        known: Saved cases, or folders of them, whose findings do not fail the run.
        fail_on: What makes the result not `ok`: any of "wrong", "edge", "precision", "minor", "incomplete"
            and "fixed".
        out: The folder for the cases and the reports. By default nothing is written.
        usual_seconds: The search time to aim at when no budget is given. The default is 6 s an audit, up to 60 s.
        handler: A function that is called with each event of the run. With one, Ctrl-C returns the result so far.
        command: The command line to show in the reports.
        reference: The function that an undeclared kernel should match. The result of `torch.compile` or `jax.jit`
            needs none, since the function that was compiled is one.
        example: The arguments of one call of `reference`, as a tuple or by name. The op that they imply is printed.
        **declared: With `reference`, any keyword of `auditor.target`.

    Returns:
        The result, which is also what summary.json holds. Print it to read it.

    Raises:
        UsageError: The arguments make no sense, or the target does not load.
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
    focus = dataclasses.replace(focus, statistical=statistical, exhaustive=exhaustive, strict="minor" in failing)
    focus = dataclasses.replace(focus, model_sizes=model_sizes)
    logged = None if shapes_from is None else read_log(Path(shapes_from))
    earlier = [load(path) for path in case_paths(map(Path, listed(known)))]
    kernels = listed(target) if not callable(target) else [target]
    if reference is not None or (kernels and all(original_of(x) and not declaration_of(x) for x in kernels)):
        kernels = [
            _with_reference(kernel, original_of(kernel) if reference is None else reference, example, declared, dtypes)
            for kernel in kernels
        ]
        dtypes = None
    elif example is not None or declared:
        if unknown := [name for name in declared if name not in inspect.signature(declare).parameters]:
            raise TypeError(f"audit() got an unexpected keyword argument {unknown[0]!r}")
        raise UsageError(
            f"{next(iter(declared), 'example')}= goes with reference=, the function that the kernel should match"
        )
    if not kernels or (len(kernels) > 1 and not isolate):
        raise UsageError("name a target to audit" if not kernels else "isolate=False takes one target at a time")
    if scheduler is not None and not isolate:
        raise UsageError("isolate=False runs in this process, so it cannot use a scheduler")
    if scheduler is None or device != "cuda":  # a cluster's GPUs are on its workers
        uses_gpu(device)
    # A function's module has run here too, so even a switch at its default may be one that the caller set back.
    carried = switches.current(defaults_too=not all(isinstance(x, str | os.PathLike) for x in kernels))
    for each in (x for x in kernels if isolate and not isinstance(x, str | os.PathLike)):
        declaration = each if isinstance(each, Declaration) else declaration_of(each)
        carried |= patches.current(declaration.function) if declaration else {}
    request = Request(tuple(listed(dtypes)), chosen, timeout, focus, carried)
    seed = secrets.randbelow(10**9) if seed is None else seed
    started = datetime.now(UTC).isoformat(timespec="seconds")
    blank = Result(
        seed=seed,
        started=started,
        command=command,
        fail_on=failing,
        exhaustive=bool(exhaustive),
        complete=False,
        audits=[],
    )

    with interrupts.deferred(), ExitStack() as stack:
        loadable = [_loadable(each, isolate, stack) for each in kernels]
        sources = [source if scheduler is None else absolute(source) for source, _ in loadable]
        jobs = None
        try:
            pool = stack.enter_context(_workers(sources, loadable[0][1], isolate, workers, scheduler, device))
            with interrupts.allowed():
                targets = describe(sources, pool)
                jobs = plan_at_shapes(targets, request, logged) if logged else plan(targets, request)
        except Unavailable as error:
            raise UsageError(str(error)) from None
        except KeyboardInterrupt:
            pass
        folder = None if out is None else stack.enter_context(Folder(Path(out), blank.stamp))
        if folder:
            folder.supersede()

        def tell(event: Event) -> None:
            if folder:
                folder(event)
            if handler:
                handler(event)

        if jobs is None:  # it was stopped while loading, so the reports say that nothing was checked
            tell(Finished(result := blank))
        else:
            usual = Budget(
                usual_seconds or min(_SECONDS_AN_AUDIT * len(jobs), _MOST_USUAL_SECONDS), None, whole_sweeps=True
            )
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
    """Run one saved case again.

    Args:
        path: The case's .json file.
        target: Another kernel to try it on. The default is the one in which it was found.
        contract: The arithmetic to allow. The default is the target's, or the saved one if the run overrode that.
        device: "auto", "cpu" or "cuda".
        repeat: How many times to run it.
        timeout: The seconds after which a call counts as a hang, compilation aside.
        isolate: Whether the kernel runs in a process of its own.

    Returns:
        The outcome, which is `ok` if the case no longer fails.
    """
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
    gpu, chosen = uses_gpu(device), None if contract is None else contract_of(contract)
    for name in dict.fromkeys(saved.target for _, saved in cases):
        with ExitStack() as stack:
            source, given = (None, None) if target is None else _loadable(target, isolate, stack, replaying=True)
            kernel = stack.enter_context(closing(_kernel_client(gpu, isolate, given)))
            for path, saved in cases:
                if saved.target == name:
                    kernel.carry(saved.environment.carried_switches | switches.current())
                    yield replay_case(path, saved, kernel, source, chosen, repeat, timeout)


def script(path: Path, target: str | None, contract: str | None, device: str) -> str:
    """The program that `auditor replay --script` prints."""
    with _one_case(path, device, isolate=True) as (saved, kernel):
        return script_for(path, saved, kernel, target, None if contract is None else contract_of(contract))


def debug(path: Path, target: str | None, contract: str | None, device: str) -> Replay:
    """Run a saved case in the debugger. Without a GPU, that can step through a Triton kernel too."""
    if not uses_gpu(device):
        interpreter.switch_on()
    with _one_case(path, device, isolate=False) as (saved, kernel):
        return debug_case(path, saved, kernel, target, None if contract is None else contract_of(contract))


@contextmanager
def _one_case(path: Path, device: str, isolate: bool) -> Iterator[tuple[Saved, KernelClient]]:
    saved = load(path)
    try:
        with closing(_kernel_client(uses_gpu(device), isolate)) as kernel:
            yield saved, kernel
    except Unavailable as error:
        raise UsageError(str(error)) from None


def _kernel_client(gpu: bool, isolate: bool, given: Any = None) -> KernelClient:
    return KernelProcess(0 if gpu else None) if isolate else InProcess(gpu, given)


@contextmanager
def _workers(
    sources: list[str],
    declaration: Any,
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


def _with_reference(kernel: Any, reference: Any, example: Any, declared: dict[str, Any], dtypes: Any) -> Declaration:
    declaration, op = by_example(kernel, reference, example, declared | ({"dtypes": dtypes} if dtypes else {}))
    if op:
        print(f"auditor: the example gave this op, which you can paste and adjust:\n  {op}")
    # Under a top-level function's own name, its saved cases replay from the command line.
    return declaration.named((locate(kernel) or [declaration.name])[0], "")


def _loadable(kernel: Any, isolate: bool, stack: ExitStack, replaying: bool = False) -> tuple[str, Any]:
    """The source from which a kernel's process loads it, and what that is in this process, if anything.

    Only a replay takes a function with no declaration, since the case may hold its op.
    """
    if isinstance(kernel, str | os.PathLike):
        return os.fspath(kernel), None
    declaration = kernel if isinstance(kernel, Declaration) else declaration_of(kernel)
    if not (declaration or (replaying and callable(kernel))):
        raise UsageError(
            f"{getattr(kernel, '__name__', kernel)!r} is not decorated with @auditor.target: decorate it, or give "
            "reference= and example="
        )
    name, source = locate(kernel) or (declaration.name if declaration else name_of(kernel), "")
    if isolate and not source:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="auditor-")))
        functions: list[Any] = (
            [declaration.function, declaration.reference and declaration.reference.function]
            if declaration
            else [kernel]
        )
        owners = [inspect.unwrap(each) for each in functions if each]
        source = pickling.write(replace(declaration, home=None) if declaration else kernel, name, owners, folder)
    return source, declaration.named(name, source) if declaration else kernel
