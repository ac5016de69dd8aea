"""From what the user asked for to the audits to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from auditor.engine.search.shard import Focus, Job
from auditor.errors import UsageError
from auditor.targets.target import Target
from oracles.contract import Contract
from oracles.formats import FORMATS
from strategies.codes import sole_argument
from strategies.space import MOST_ELEMENTS

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Request:
    dtypes: tuple[object, ...] = ()
    """If given, only these are audited, on each target that takes them."""
    contract: Contract | None = None
    timeout: float = DEFAULT_TIMEOUT
    focus: Focus = Focus()  # noqa: RUF009  (it is frozen)
    switches: Mapping[str, Any] = field(default_factory=dict)


def plan(targets: Sequence[Target], request: Request) -> list[Job]:
    """List the audits. A format is left out for the targets that do not take it, and is an error if none does."""
    targets = list({target.source: target for target in targets}.values())
    chosen = {target.source: {} if request.dtypes else dict(target.dtypes) for target in targets}
    for entry in request.dtypes:
        refusals = []
        for target in targets:
            try:
                chosen[target.source].update([target.formats_for(entry)])
            except UsageError as error:
                refusals.append(error)
        if len(refusals) == len(targets):
            raise refusals[0]
    jobs = [
        Job(
            target,
            label,
            formats,
            request.contract or target.contract_for(formats),
            request.timeout,
            request.focus,
            request.switches,
        )
        for target in targets
        for label, formats in chosen[target.source].items()
    ]
    if request.focus.matrix and not any(job.target.op.signature.sparse for job in jobs):
        raise UsageError("a matrix is the sparse operand of gemmi, and none of these targets is a gemmi")
    if request.focus.exhaustive and not any(sole_argument(job.accepted(), float32=True) for job in jobs):
        raise UsageError(
            "only a function of one value, in float32 or a smaller format, can be run on every value, and none of "
            "these audits is of one"
        )
    return [_checked(job) for job in jobs]


def _checked(job: Job) -> Job:
    space, focus, name = job.accepted(), job.focus, job.target.name
    least = space.fit({})
    if space.signature.largest_tensor(least) > MOST_ELEMENTS:
        raise UsageError(f"{name}: its least size, {least}, is past the limit of {MOST_ELEMENTS:,} elements an operand")
    if not (focus.matrix and (sparse := space.signature.sparse)):
        return replace(job, focus=replace(focus, matrix=None))
    values = focus.matrix.values
    if values is not None and values.dtype.kind == "c" and not FORMATS[job.formats[sparse[0]]].part:
        raise UsageError(f"the matrix is complex, and {name} is audited in {job.label}: add --dtype complex64")
    if any(size not in space.dims[dim] for dim, size in zip(sparse[1:], focus.matrix_shape, strict=True)):
        raise UsageError(f"the matrix is {focus.matrix_shape[0]}×{focus.matrix_shape[1]}, outside the limits of {name}")
    return job
