"""Judging a solution on each workload of its definition. Most are too large for a case, so it is done in place."""

import time
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch

from auditor.engine.judge.large import Calling, judged_in_place
from auditor.errors import Unsupported, UsageError
from auditor.float_mode import default_float_mode
from auditor.model.cause import VALUES
from auditor.model.result import OwnShape, Workload
from auditor.ops.functions import taking
from auditor.targets.arrays.reading import in_place
from auditor.targets.definitions import drawing, files
from auditor.targets.definitions.declaring import Submission
from auditor.targets.invoke import describe, lacks_gpu, lacks_memory
from auditor.targets.results import case_of_reference
from oracles.backends.choice import backend_for
from oracles.contract import Contract

_SECONDS_ON_HOST, _MOST_ON_HOST, _BYTES_A_NUMBER = 3.0, 1 << 27, 16
_NUMBERS_OF_OVERHEAD = 1 << 20
_NEEDS_GPU = "the larger ones need a GPU"


def check_workloads(
    submission: Submission, calling: Calling, gpu: bool, contract: Contract, statistical: bool
) -> OwnShape:
    """The smallest goes first, and the first failure ends it."""
    most = torch.cuda.mem_get_info()[0] // _BYTES_A_NUMBER if gpu else _MOST_ON_HOST
    verdicts, started = list[Workload](), time.monotonic()
    for seed, workload in enumerate(submission.problem.workloads):
        if any(each.kind for each in verdicts):
            skipped = "a smaller one failed"
        elif submission.problem.numbers(workload.axes) > most:
            skipped = "the larger ones do not fit this GPU" if gpu else _NEEDS_GPU
        elif not gpu and _expected_end(submission, seed, time.monotonic() - started) > _SECONDS_ON_HOST:
            skipped = _NEEDS_GPU
        else:
            try:
                failed = Workload(uuid=workload.uuid, axes=workload.axes, status="fail")
                own = partial(
                    calling, OwnShape(sizes=workload.axes, tried=workload.axes, workloads=[*verdicts, failed])
                )
                verdicts.append(
                    judged(submission, workload, seed, "cuda" if gpu else "cpu", contract, statistical, own)
                )
                continue
            except Exception as error:  # the definition's own code may have raised, or memory run out
                skipped = str(error) if isinstance(error, UsageError | Unsupported) else describe(error)
        verdicts.append(Workload(uuid=workload.uuid, axes=workload.axes, status="skipped", seen=skipped))
    if not (last := next((each for each in reversed(verdicts) if each.status != "skipped"), None)):
        return OwnShape(sizes={}, workloads=verdicts)
    return OwnShape(sizes=last.axes, tried=last.axes, kind=last.kind, seen=last.seen, workloads=verdicts)


def _expected_end(submission: Submission, at: int, spent: float) -> float:
    """The seconds that will have been spent after this workload, at the pace of those before it."""
    numbers = [
        submission.problem.numbers(x.axes) + _NUMBERS_OF_OVERHEAD for x in submission.problem.workloads[: at + 1]
    ]
    return spent * sum(numbers) / sum(numbers[:-1]) if at else 0


@torch.no_grad()
def judged(
    submission: Submission,
    workload: files.Workload,
    seed: int,
    device: str,
    contract: Contract,
    statistical: bool,
    calling: Any = nullcontext,
) -> Workload:
    ended = partial(Workload, uuid=workload.uuid, axes=workload.axes, status="fail")
    problem, inputs = submission.problem, drawing.drawn(submission, workload, seed, device)
    tensors = {name: x for name, x in inputs.items() if torch.is_tensor(x)}
    theirs, ours = (inputs | {name: x.clone() for name, x in tensors.items()} for _ in range(2))
    due = _form(expected := problem.reference(ours))
    buffers = drawing.buffers(submission, workload, device) if submission.passes_destinations else ()
    try:
        with calling():
            result = submission(theirs, buffers)
        changed, written = ([x for x in tensors if _differ(each[x], inputs[x])] for each in (theirs, ours))
    except Exception as error:
        if lacks_memory(text := describe(error)) or lacks_gpu(text) or isinstance(error, Unsupported):
            raise
        return ended(kind="exception", seen=f"it raises {text}")
    if stray := [name for name in changed if name not in written]:
        return ended(kind="memory", seen=f"it changed its input {stray[0]}")
    if (got := _form(result)) != due:
        return ended(kind="malformed", seen=f"it returned {got}, where the reference gives {due}")
    del expected, ours

    def reference(**given: Any) -> Any:
        copies = {name: given[problem.names[name]].clone() for name in written}
        returned = problem.reference(inputs | {x: given[problem.names[x]] for x in tensors} | copies)
        return (*returned, *copies.values())

    named = {problem.names[name]: x for name, x in tensors.items()}
    with default_float_mode():
        results = (*result, *(theirs[name] for name in written))
        call = case_of_reference(taking("run", named, reference), results, [], named, in_place, contract)
        found = judged_in_place(*call, contract, statistical, backend_for(torch.empty(0, device=device)))
    kind, seen = found.faults.get(VALUES, (None, ""))
    untraced = call[0].program.untraced if call[0].program else None
    return ended(status="fail" if kind else "pass", kind=kind, seen=seen, untraced=untraced)


def _differ(first: Any, second: Any) -> bool:
    return not torch.equal(*(x.reshape(-1).view(torch.uint8) for x in (first, second)))


def _form(outputs: tuple[Any, ...]) -> str:
    shown = (f"{x.dtype} of shape {tuple(x.shape)}" if torch.is_tensor(x) else type(x).__name__ for x in outputs)
    return ", ".join(shown).replace("torch.", "") or "nothing"
