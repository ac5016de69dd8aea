"""Running saved cases again."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from auditor.engine.adapt import adapted
from auditor.engine.debugging import stepping
from auditor.engine.exhibit import observation
from auditor.engine.judge.leaks import repeated
from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.engine.processes.kernel_client import KernelClient
from auditor.engine.script import script_of, witness_of
from auditor.errors import Unavailable, UsageError
from auditor.model.cause import LEAK, SUSPECT, VALUES
from auditor.model.finding import Finding, Kind
from auditor.model.result import Environment
from auditor.model.saved import Saved
from auditor.ops.case import Case
from auditor.targets.schemes import benchmark_of
from auditor.targets.target import BACKWARD, Target
from oracles.contract import Contract
from oracles.judging.expectation import OracleError

_LEAST_TRIES, _MOST_TRIES, _MOST_SECONDS = 4, 2000, 30.0
_CHANCE_OF_LUCK = 1e-5
"""A case that comes and goes is run until it is this unlikely to have passed by luck."""


@dataclass(frozen=True)
class Replay:
    """What became of one saved case."""

    path: Path
    status: Literal["still failing", "fixed", "cannot run"]
    target: str
    dtype: str
    finding: Finding
    """As it was saved."""
    message: str
    """What is wrong now, or why it cannot run."""
    kind: Kind | None = None
    device: str = ""
    failures: int = 0
    calls: int = 0
    unavailable: bool = False
    """It cannot run for want of a library, a device or a feature, rather than through a mistake."""
    note: str = ""
    """Switches that were set for it, or how this machine differs from the one on which it failed."""
    output: str = ""
    """The end of what the kernel printed, and any traceback."""

    @property
    def ok(self) -> bool:
        return self.status == "fixed"


@dataclass(frozen=True)
class Rerun:
    trial: Trial
    """One that shows the saved symptom, or else any that failed."""
    failures: int
    calls: int
    inconclusive: bool
    """It passed, but so it might have on the same code all along, and the code is the same."""


def source_of(saved: Saved, path: Path) -> str:
    """Where the case's target is on this machine: in the project around the working folder, or around the case."""
    if benchmark := benchmark_of(saved.target):
        return benchmark.source_of(_found(file, path) for file in benchmark.files_of(saved.target))
    file, separator, name = saved.target.rpartition("::")
    if saved.target.removesuffix(BACKWARD).isidentifier():
        raise UsageError(
            f"{saved.target} was no top-level function of a file, so the case cannot find it: "
            "call auditor.replay(case, target=kernel), or name a file with --target"
        )
    return f"{_found(Path(file), path, saved.source)}::{name}" if separator else saved.target


def _found(file: Path, case: Path, from_case: str | None = None) -> Path:
    folder = case.resolve().parent
    places = [root / file for start in (Path.cwd(), folder) for root in (start, *start.parents)]
    if not (found := next((x for x in [*places, folder / (from_case or file)] if x.is_file()), None)):
        raise UsageError(f"{file} is not in this project: run from its root, or name the kernel with --target")
    return found.resolve()


def replay_case(
    path: Path,
    saved: Saved,
    kernel: KernelClient,
    source: str | None,
    contract: Contract | None,
    repeat: int,
    timeout: float,
) -> Replay:
    """Replay one case. Without a `contract`, the target's applies, or the saved one if the run overrode that."""
    outcome = Replay(path, "cannot run", source or saved.target, saved.dtype, saved.finding, "")
    try:
        runner, contract = runner_for(path, saved, kernel, source, contract, timeout)
        target, again = runner.target, rerun(saved, runner, contract, repeat)
        trial, here = again.trial, kernel.environment(target.source)
        outcome = _concluded(outcome, saved, trial)
    except (UsageError, Unavailable, OracleError) as error:
        return replace(outcome, message=str(error), unavailable=isinstance(error, Unavailable))
    note = _note(saved.environment, here, passed=not trial.faults)
    outcome = replace(
        outcome, target=target.name, failures=again.failures, calls=again.calls, device=here.device, note=note
    )
    if again.inconclusive:
        message = "it did not fail this time, but it seldom did, and the kernel has not changed"
        return replace(outcome, status="cannot run", message=message)
    return outcome


def script_for(path: Path, saved: Saved, kernel: KernelClient, source: str | None, contract: Contract | None) -> str:
    """A program that shows a saved case without the auditor. The kernel is called only for a large case."""
    runner, contract = runner_for(path, saved, kernel, source, contract, math.inf)
    *earlier, case = calls_of(saved, runner)
    case = runner.traced(case) or case
    got = {name: values.reshape(case.shape(name)) for name, values in saved.observed.items()}
    witness = witness_of(Trial(case, got=got).under(contract), saved.cause.symptom) if got else None
    witness = (
        witness_of(runner.run(case, contract), VALUES) if case.is_large and saved.cause.symptom == VALUES else witness
    )
    return script_of(saved, runner.target, runner.target.source, [*earlier, case], witness, runner.second_call(case))


def debug_case(path: Path, saved: Saved, kernel: KernelClient, source: str | None, contract: Contract | None) -> Replay:
    """Run a saved case once in this process, and stop in the debugger as its kernel begins."""
    runner, contract = runner_for(path, saved, kernel, source, contract, math.inf)
    *earlier, case = calls_of(saved, runner)
    for each in earlier:
        runner.observe(each)
    kernel.ask("prepare", runner.target.source, saved.environment.carried_switches)
    invoker = kernel.ask("invoker", runner.target.source)
    invoker.launch = stepping(invoker.launch)
    trial = runner.run(case, contract)
    outcome = Replay(path, "cannot run", runner.target.name, saved.dtype, saved.finding, trial.declined or "")
    trial = trial.with_measured_verdict() if saved.cause.symptom == SUSPECT else trial
    return outcome if trial.declined else _concluded(outcome, saved, trial)


def runner_for(
    path: Path, saved: Saved, kernel: KernelClient, source: str | None, contract: Contract | None, timeout: float
) -> tuple[CaseRunner, Contract]:
    targets, op = kernel.describe(source_of(saved, path) if source is None else source, saved.case), saved.case.op.name
    if len(same_op := [target for target in targets if target.op.name == op]) != 1:
        names = ", ".join(f"{target.name} ({target.op.name})" for target in targets)
        raise UsageError(f"the case is a {op}, so it needs exactly one such target, not {names}")
    target, formats = same_op[0], saved.case.formats
    _check_formats(target, formats, saved.dtype)
    contract = contract or (saved.contract if saved.overridden else target.contract_for(formats))
    space = target.space(formats, contract, huge_offsets=True, fences=kernel.isolated)
    return CaseRunner(kernel, target, space, timeout), contract


def calls_of(saved: Saved, runner: CaseRunner) -> list[Case]:
    return [adapted(each, saved.cause, runner.target, runner.space) for each in (*saved.earlier_calls, saved.case)]


def _concluded(outcome: Replay, saved: Saved, trial: Trial) -> Replay:
    symptom = saved.cause.symptom if saved.cause.symptom in trial.faults else next(iter(trial.faults), VALUES)
    witness = trial.measurement.confirm() if trial.measurement else None
    seen = observation(witness, trial.case) if symptom == VALUES and witness else ""
    seen += ", which is minor" * bool(witness and not witness.passes and not trial.faults)
    if fault := trial.faults.get(symptom):
        kind = saved.finding.kind if symptom == saved.cause.symptom == "crash" else fault.kind
        return replace(outcome, status="still failing", kind=kind, message=fault.message or seen, output=trial.output)
    return replace(outcome, status="fixed", message=seen, output=trial.output)


def rerun(saved: Saved, runner: CaseRunner, contract: Contract, repeats: int) -> Rerun:
    """Run a saved case, after its earlier calls. It passes only if it does so in a fresh process, often enough."""
    *earlier, case = calls_of(saved, runner)
    rate, used = saved.cause.rate, bool(runner.kernel.history)
    needed = math.ceil(math.log(_CHANCE_OF_LUCK) / math.log1p(-min(rate, 0.9))) if rate else 1
    tries = max(repeats, min(needed, _MOST_TRIES), _LEAST_TRIES * (repeats == 1 and not earlier))
    trials: list[Trial] = []
    deadline = time.monotonic() + _MOST_SECONDS

    def run() -> Trial:
        trial = repeated(runner, case).under(contract) if saved.cause.symptom == LEAK else runner.run(case, contract)
        return graded(trial.with_measured_verdict() if saved.cause.symptom == SUSPECT else trial)

    def graded(trial: Trial) -> Trial:
        """What is only minor now does not count, unless what was saved was no worse."""
        if not trial.grade.excuse or saved.cause.excuse or _was_minor(saved, trial):
            return trial
        return replace(trial, faults={x: fault for x, fault in trial.faults.items() if not trial.is_minor(x)})

    def shown() -> bool:
        return any(saved.cause.symptom in trial.faults for trial in trials)

    while len(trials) < repeats or (len(trials) < tries and not shown() and time.monotonic() < deadline):
        trials.append(graded(runner.run_elsewhere(case, contract, earlier)) if earlier else run())
        if trials[-1].declined:
            raise Unavailable(f"the target declined it: {trials[-1].declined}")
    if used and not earlier and not shown() and (trial := graded(runner.run_elsewhere(case, contract))).faults:
        trials.append(trial)
    failing = [trial for trial in trials if trial.faults]
    kept = max(failing or trials, key=lambda trial: saved.cause.symptom in trial.faults)
    unsure = not failing and (len(trials) < needed or not saved.cause.reproduced) and contract == saved.contract
    return Rerun(kept, len(failing), len(trials), unsure and _unchanged(saved, runner))


def _was_minor(saved: Saved, trial: Trial) -> bool:
    """Whether the result that was saved is minor as it is judged now. That may be, if it was saved before grades."""
    if saved.observed.keys() != (trial.got or {}).keys() or not trial.measurement:
        return saved.cause.symptom in (VALUES, SUSPECT)
    got = {name: values.reshape(trial.case.shape(name)) for name, values in saved.observed.items()}
    then = Trial(trial.case, got=got).under(trial.measurement.contract).with_measured_verdict()
    return bool(then.grade.excuse)


def _unchanged(saved: Saved, runner: CaseRunner) -> bool:
    then, now = saved.environment, runner.kernel.environment(runner.target.source)
    return (
        runner.target.name == saved.target and bool(now.code) and (now.code, now.versions) == (then.code, then.versions)
    )


def _note(then: Environment, now: Environment, passed: bool) -> str:
    notes = [
        f"with {name} = {now.switches[name]}, as when it was found" for name in now.carried if name in then.carried
    ]
    if passed and then.device not in (now.device, "unknown"):
        notes.append(f"it was found on {then.device}")
    if passed and then.threads and now.threads != then.threads:
        notes.append(f"it was found with {then.threads} threads, and ran with {now.threads}")
    return "; ".join(notes)


def _check_formats(target: Target, formats: dict[str, str], label: str) -> None:
    inputs = {fmt for name, fmt in formats.items() if name != "out"}
    if formats.keys() != {*target.op.signature.inputs, "out"}:
        raise UsageError(f"the case has the inputs {', '.join(list(formats)[:-1])}, and {target.name} has others")
    if formats not in target.dtypes.values() and not inputs <= set(target.other_dtypes):
        raise UsageError(f"{target.name} does not take {label}: it declares {', '.join(target.dtypes)}")
