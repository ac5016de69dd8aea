"""Running cases on one target in one set of formats."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from auditor.engine.judge.large import Judged
from auditor.engine.judge.programs import Programs
from auditor.engine.judge.trial import Fault, Trial, trial_of
from auditor.engine.processes.kernel_client import KernelClient
from auditor.errors import Unavailable, Unsupported, UsageError
from auditor.model.cause import FATAL
from auditor.ops.case import Case
from auditor.targets.call import Reply, call_of, invalid_argument
from auditor.targets.companions import NEEDING_ONE, companion, other_caller
from auditor.targets.target import Target
from auditor.targets.values import taken
from oracles.arrays import Array
from oracles.contract import Contract
from strategies.space import Recipe, Space
from strategies.sweep import small

_LEAST_COMPILING = 0.01
_LEAST_LOADING = 0.5
"""A trace that takes longer has had to start a process, or to import a library."""
_FREE_COMPILATIONS = 32
"""Later ones count as search time, or a kernel that compiles for every shape would make a timed run endless."""
_LEAST_TIMED_COST = 4096


class CaseRunner:
    """Calls one target on cases, and judges what comes back."""

    def __init__(self, kernel: KernelClient, target: Target, space: Space, timeout: float) -> None:
        self.kernel, self.target, self.space, self.timeout = kernel, target, space, timeout
        self.op = target.op
        self.statistical = True
        """Whether a large case gets the measured verdict."""
        self.compiling = 0.0
        """Seconds so far that no budget is charged for."""
        self._compilations, self._programs = 0, Programs(kernel, target)
        self._has_returned = False
        self._pace: dict[str, tuple[int, float]] = {}

    def run(self, case: Case, contract: Contract | None, *, effort: float | None = None, timeout: float = 0.0) -> Trial:
        """Call the kernel. Its values are judged if there is a contract, with the `effort` that `measure` takes."""
        history = self.kernel.history.mark()
        trial = self._judged(self.observe(case, timeout), self.kernel, contract, effort)
        return replace(trial, history=history()) if trial.faults else trial

    def observe(self, case: Case, timeout: float = 0.0) -> Trial:
        """Call the kernel, and judge everything but the values."""
        if self._along_the_batch(case) and not self._takes_the_batch_axis:
            return Trial(case, declined="it does not take the batch axis for its axis", undeclared=True)
        return self._observe(case, self.kernel, timeout)

    def run_elsewhere(self, case: Case, contract: Contract, earlier: Iterable[Case] = (), fresh: bool = True) -> Trial:
        """Run a case in a second process, after these calls. Unless `fresh`, that process goes on from where it is.

        Where the kernel runs in the caller's own process, there is no other, and that one serves.
        """
        kernel = self.kernel.second(fresh)
        for each in earlier:
            self._observe(each, kernel)
        return self._judged(self._observe(case, kernel), kernel, contract)

    def second_call(self, case: Case) -> Case | None:
        """The other call that the setting of a case needs. The case must have its program."""
        return (other := companion(case, self.target, self.space)) and self.traced(other)

    def traced(self, case: Case) -> Case | None:
        """The case with its program, unless the reference refuses it. The kernel is not called."""
        try:
            return self._completed(case)
        except Unsupported:
            return None

    def reference_results(self, case: Case) -> dict[str, Array] | None:
        """What the case's reference gives as its own library runs it, if it can be run."""
        return self.kernel.ask("run_reference", self.target.source, case) if case.op.program else self.op.in_numpy(case)

    def refusal(self, case: Case, symptom: str) -> str | None:
        """Why a case that fails is no legal call after all, if its reference raises on it when it really runs."""
        raised = symptom.partition("exception:")[2]
        doubtful = (
            case.op.program
            and not case.is_large
            and (raised or any(case.format_of(name).integer for name in case.operands))
        )
        return self.kernel.ask("refusal", self.target.source, case, raised) if doubtful else None

    def expected_seconds(self, dims: dict[str, int]) -> float:
        """A guess from the largest similar case so far. It only serves to spare a slow kernel the largest cases."""
        done, seconds = self._pace.get(self._longest(dims), (1, 0.0))
        return seconds * self.op.cost(dims) / done if done >= _LEAST_TIMED_COST else 0.0

    def _judged(
        self, trial: Trial, kernel: KernelClient, contract: Contract | None, effort: float | None = None
    ) -> Trial:
        """The results of a large case are still in the kernel's process."""
        if not (trial.case.is_large and trial.has_returned):
            return trial.under(contract, effort) if contract else trial
        found: Judged = kernel.ask("judge", self.target.source, trial.case, contract, self.statistical)
        self._note_compiling(found.compiling)
        faults = {symptom: Fault(*fault) for symptom, fault in found.faults.items()}
        return replace(trial, faults=faults | trial.faults, in_place=found, declined=found.declined)

    def _observe(self, case: Case, kernel: KernelClient, timeout: float = 0.0) -> Trial:
        if taken(case, self.target) is not case:
            return Trial(case, declined="it holds values that the target leaves out", undeclared=True)
        try:
            case = self._completed(case)
            other = (other := other_caller(case, self.space)) and self._completed(other)
        except Unsupported as error:
            return Trial(case, declined=str(error), undeclared=True)
        call, arena = call_of(case, self.target)
        # The BLAS form may pass two sizes swapped, and the limits may be meant either way.
        passed = {
            dim: call.arguments[dim] for dim in case.dims if self.target.blas and call.arguments.get(dim, -1) >= 0
        }
        if any(size != case.dims[dim] and size not in self.space.dims[dim] for dim, size in passed.items()):
            return Trial(case, declined="outside its limits once transposed", undeclared=True)
        call = replace(call, alongside=call_of(other, self.target)[0]) if other else call
        call = replace(call, other=call_of(other, self.target)[0]) if (other := self.second_call(case)) else call
        reply = kernel.call(self.target.source, call, timeout or self.timeout)
        if (fatal := reply.status in FATAL or reply.restarted) or not case.is_large:
            kernel.history.add(case, fatal)
        self._note_compiling(reply.compiling)
        if reply.status == "returned":
            self._has_returned = True
            self._note_pace(case, reply.seconds)
            case = self._programs.in_formats_of(case, reply.formats)
        elif reply.may_be_setup and not invalid_argument(case):
            self._require_a_result(reply)
        trial = trial_of(case, call, arena, reply, self.target.overwrites)
        is_plain = reply.is_plain or (case.setting in NEEDING_ONE and not call.other)
        return replace(trial, output=reply.output, held=reply.held, is_plain=is_plain, has_cost_a_process=fatal)

    def _completed(self, case: Case) -> Case:
        started = time.monotonic()
        case = self._programs.completed(case)
        if (seconds := time.monotonic() - started) > _LEAST_LOADING:
            self._note_compiling(seconds)
        return case

    def _note_compiling(self, seconds: float) -> None:
        self._compilations += seconds > _LEAST_COMPILING
        self.compiling += seconds if self._compilations <= _FREE_COMPILATIONS else 0.0

    def _require_a_result(self, reply: Reply) -> None:
        """Raise if not even the simplest calls return, since that is a matter of setting up and no finding."""
        usual = (dict.fromkeys(self.space.usual_dims, 1), small(self.space), dict.fromkeys(self.space.usual_dims, 8))
        for dims in usual:
            if self._has_returned:
                return
            try:
                case = self._completed(self.op.build(Recipe(self.space.fit(dims)), self.space))
            except Unsupported:
                continue
            call, _ = call_of(case, self.target)
            status = self.kernel.call(self.target.source, call, self.timeout).status
            self.kernel.history.add(case, status in FATAL)
            self._has_returned = status == "returned"
        if not self._has_returned and reply.status == "malformed":
            raise UsageError(f"{self.target.name} {reply.message}")
        if not self._has_returned and reply.interpreted:
            raise Unavailable(f"under Triton's interpreter every call raises, so try it on a GPU: {reply.message}")
        if not self._has_returned:
            raise Unavailable(f"{reply.missing} is not installed" if reply.missing else reply.message)

    def _along_the_batch(self, case: Case) -> bool:
        """Whether a case reduces along a batch axis, which `batched=True` alone does not promise to support."""
        fixed = self.target.ranks is None and self.op.leading == (0, 0)
        return fixed and any(dim in case.signature.batch_dims for dim in case.reduced)

    @cached_property
    def _takes_the_batch_axis(self) -> bool:
        """Whether the kernel gets an ordinary case along the batch axis at least nearly right."""
        axis, dims = self.op.signature.axis_param or "", self.space.fit(small(self.space))
        cases = (self.op.build(Recipe(dims, choices={axis: at}), self.space) for at in (0, -len(dims)))
        trials = (self._observe(case, self.kernel).under(Contract()) for case in cases)
        return all(trial.measurement and not trial.gross for trial in trials)

    def _note_pace(self, case: Case, seconds: float) -> None:
        key, scalars = self._longest(dict(case.dims)), self.space.scalars
        idle = any(param.plain and not case.params[name] for name, param in scalars.items())
        if not (idle or case.is_large) and all(case.dims.values()) and case.cost >= self._pace.get(key, (0, 0.0))[0]:
            self._pace[key] = case.cost, seconds

    def _longest(self, dims: dict[str, int]) -> str:
        name = max(dims, key=dims.__getitem__, default="")
        return name if dims.get(name, 0) ** 2 > self.op.cost(dims) else ""
