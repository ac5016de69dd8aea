"""The verdict at a KernelBench problem's own shape. It has no case, so a failure is neither shrunk nor saved."""

import time

from msgspec.structs import replace

from auditor.engine.causes.duplicates import Attribution
from auditor.errors import UsageError
from auditor.model.finding import Exhibit, Finding
from auditor.model.result import OwnShape

_SLOWER = 6
"""A call at that shape counts as a hang after so many timeouts."""


def at_own_shape(known: Attribution, fmt: str, statistical: bool) -> OwnShape:
    """Judge a solution at its problem's own shape, allowing any relaxation that was found. It costs no budget."""
    runner, started = known.runner, time.monotonic()
    kernel = runner.kernel.second(fresh=True)  # a process of its own gives its memory back
    try:
        kernel.environment(runner.target.source)  # which sets the caller's switches
        outcome = kernel.own_shape(runner.target.source, _SLOWER * runner.timeout, fmt, known.relaxed, statistical)
        return replace(outcome, relaxed=known.relaxed != known.contract)
    except UsageError as error:
        return OwnShape(sizes={}, seen=str(error))
    finally:
        runner.kernel.close_second()
        runner.compiling += time.monotonic() - started


def findings_of(outcome: OwnShape | None) -> list[Finding]:
    if not (outcome and outcome.kind and outcome.tried is not None):
        return []
    where = "the problem's own shape" if outcome.tried == outcome.sizes else "the nearest shape to the problem's own"
    where = "a workload" if outcome.workloads else where
    finding = Finding(
        id=f"own_shape-{outcome.kind}",
        kind=outcome.kind,
        cause=f"fails at {where}",
        dims=outcome.tried,
        exhibit=Exhibit([], [", ".join(f"{name} = {size}" for name, size in outcome.tried.items())], outcome.seen),
        note="this case is too large to save, so run the audit again to try a fix",
    )
    return [finding]
