"""Audits at the shapes and formats of a log."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from auditor.bench.fitting import dims_for
from auditor.bench.log import Entry
from auditor.bench.problem import Problem
from auditor.engine.run.plan import Request, plan
from auditor.engine.search.shard import Job
from auditor.errors import UsageError
from auditor.targets.target import Target
from strategies.space import MOST_ELEMENTS

_WORK_A_TIMEOUT = 1 << 28
"""A call gets the timeout once for each this many multiply-adds, so that a large case is not taken for a hang."""

_log = logging.getLogger("auditor")


def plan_at_shapes(targets: Sequence[Target], request: Request, entries: Sequence[Entry]) -> list[Job]:
    """An audit for each target and set of formats, with the shapes of the lines that call for it.

    A line that no audit takes is logged as a warning.
    """
    if request.focus.matrix:
        raise UsageError("a matrix and a log's shapes both fix the sizes: give one of them")
    jobs: dict[tuple[str, str], Job] = {}
    for entry in entries:
        taken, refusals = False, [entry.refusal]
        if problem := entry.problem:
            refusals = [f"no target is a {problem.op.name}"]
            for target in (target for target in targets if target.op.name == problem.op.name):
                for formats in request.dtypes or [problem.formats]:
                    try:
                        _add(jobs, plan([target], replace(request, dtypes=(formats,)))[0], problem)
                        taken = True
                    except UsageError as error:
                        refusals.append(str(error))
        if not taken:
            _log.warning("%s: left out: %s", entry.origin, "".join(filter(str.isprintable, refusals[-1])))
    if not jobs:
        raise UsageError("no line of the log suits these targets")
    return list(jobs.values())


def _add(jobs: dict[tuple[str, str], Job], job: Job, problem: Problem) -> None:
    dims, key = dims_for(problem, job.target), (job.target.source, job.label)
    largest = job.target.op.signature.largest_tensor(dims)
    if largest > MOST_ELEMENTS:
        raise UsageError(f"an operand has {largest:,} elements, and a fuzzed one at most {MOST_ELEMENTS:,}")
    known = jobs.get(key, job)
    shapes = (*known.focus.shapes, *[dims] * (dims not in known.focus.shapes))
    timeout = max(known.timeout, job.timeout * job.target.op.cost(dims) / _WORK_A_TIMEOUT)
    jobs[key] = replace(job, timeout=timeout, focus=replace(job.focus, shapes=shapes))
