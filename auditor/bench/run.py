"""Running problems on targets: one call to judge, and then the calls that are timed."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.util import find_spec

from auditor.bench.fitting import case_for
from auditor.bench.log import Entry
from auditor.bench.problem import Problem
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.verdict import judge
from auditor.engine.processes.kernel_client import KernelProcess
from auditor.engine.processes.kernel_clients import KernelProcesses
from auditor.engine.search.shard import Job
from auditor.errors import Unavailable, UsageError
from auditor.model.verdict import Verdict
from auditor.ops.case import Case
from auditor.targets.call import call_of
from auditor.targets.machine import uses_gpu
from auditor.targets.target import Target
from auditor.targets.timing import Timing
from oracles.backends.devices import backend_named
from oracles.backends.host import HOST
from oracles.contract import Contract
from oracles.judging.expectation import OracleError

_PLAIN = ("numba.gemm", "numba.gemv", "numba.gemmi", "numba.softmax")
_WITH_EXTRAS = ("numba.gemm_epilogue", "numba.scaled_gemm", "numba.scaled_gemm_epilogue", "numba.scaled_gemm_mx")


@dataclass(frozen=True)
class Row:
    """One problem on one target."""

    origin: str
    problem: Problem | None
    job: Job | None = None
    refusal: str = ""
    """Why it did not run."""
    faults: tuple[str, ...] = ()
    """What the kernel did wrong, besides its values."""
    verdict: Verdict | None = None
    timing: Timing | None = None
    flops: int = 0
    bytes_moved: int = 0
    device: str = ""
    notes: tuple[str, ...] = ()

    @property
    def status(self) -> str:
        if self.faults or (self.verdict is not None and not self.verdict.ok):
            return "WRONG"
        if self.verdict is None:
            return "not run"
        return "unchecked" if self.verdict.constrained == 0 else "pass"


def bench(
    entries: Iterable[Entry], sources: Sequence[str], *, device: str, contract: Contract | None, timeout: float
) -> Iterator[Row]:
    """Each problem on every target of its op; with no sources, on the plainest built-in kernel that takes it."""
    gpu = uses_gpu(device)
    with closing(KernelProcesses(gpu)) as processes:
        targets = processes.describe(sources or (*_PLAIN, *_WITH_EXTRAS))
        for entry in entries:
            if not (problem := entry.problem):
                yield Row(entry.origin, None, refusal=entry.refusal)
                continue
            if not (suited := [target for target in targets if target.op.name == problem.op.name]):
                yield Row(entry.origin, problem, refusal=f"no target is a {problem.op.name}")
            if not sources:
                suited = [x for x in suited if not problem.extras.lacking_in(x.op.signature)][:1] or suited[-1:]
            for target in suited:
                row = Row(entry.origin, problem, notes=problem.notes)
                try:
                    row = replace(row, job=_job(problem, target, contract, timeout))
                    yield _measured(row, processes.of(target.source), gpu, overridden=contract is not None)
                except (UsageError, Unavailable) as error:
                    yield replace(row, refusal=str(error))
                except MemoryError:
                    yield replace(row, refusal="this machine ran out of memory")
                except OracleError as error:
                    yield replace(row, refusal=f"the auditor's own error, not the kernel's: {error}")


def _job(problem: Problem, target: Target, contract: Contract | None, timeout: float) -> Job:
    label, formats = target.formats_for(problem.formats)
    return Job(
        target, label, formats, contract or replace(target.contract_for(formats), **problem.relaxations), timeout
    )


def _measured(row: Row, process: KernelProcess, gpu: bool, overridden: bool) -> Row:
    problem, job = row.problem, row.job
    assert problem and job
    target, (case, notes) = job.target, case_for(problem, job, gpu)
    trial = CaseRunner(process, target, job.accepted(), job.timeout).observe(case)
    if trial.declined:
        raise Unavailable(f"{target.name} declined it: {trial.declined}")
    faults = [f"{fault.kind}: {fault.message}" for fault in trial.faults.values()]
    row = replace(row, faults=tuple(faults), notes=(*row.notes, *notes))
    if trial.got is None:
        return row
    device = process.environment(target.source).device
    timing = process.time(target.source, call_of(case, target)[0], problem.warm_ups, problem.iterations, job.timeout)
    backend = backend_named("cupy", 0) if gpu and find_spec("cupy") else HOST
    # A compute type only allows a narrower arithmetic. A result that passes without it has met the stronger test.
    for contract in dict.fromkeys([job.contract if overridden else target.contract_for(job.formats), job.contract]):
        if not (verdict := judge(case, trial.got, contract, backend=backend).verdict()).severity:
            break
    return replace(
        row,
        job=replace(job, contract=contract),
        faults=(*faults, timing) if isinstance(timing, str) else row.faults,
        timing=None if isinstance(timing, str) else timing,
        verdict=verdict,
        flops=target.op.flops(case),
        bytes_moved=_bytes_moved(case),
        device=device,
    )


def _bytes_moved(case: Case) -> int:
    """The least that must be read and written."""
    read = sum(values.nbytes for name, values in case.operands.items() if not case.overwritten(name))
    return read + sum(math.prod(case.shape(x)) * case.format_of(x).dtype.itemsize for x in case.signature.outputs)
