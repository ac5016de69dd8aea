"""From what the user asked for to the audits to run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from auditor.engine.search.shard import Focus, Job
from auditor.errors import UsageError
from auditor.targets.target import Target
from oracles.contract import Contract
from oracles.formats import FORMATS
from strategies.space import MOST_ELEMENTS, work

DEFAULT_TIMEOUT = 10.0


@dataclass(frozen=True)
class Request:
    dtypes: tuple[object, ...] = ()
    """If given, only these are audited, on each target that takes them."""
    contract: Contract | None = None
    timeout: float = DEFAULT_TIMEOUT
    focus: Focus = Focus()  # noqa: RUF009  (it is frozen)


def plan(targets: Sequence[Target], request: Request) -> list[Job]:
    """A format that some of the targets do not take is left out for those, and is an error if none takes it."""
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
        Job(target, label, formats, request.contract or target.contract_for(formats), request.timeout, request.focus)
        for target in targets
        for label, formats in chosen[target.source].items()
    ]
    if request.focus.matrix and not any(job.accepted.sparse for job in jobs):
        raise UsageError("a matrix is the sparse operand of gemmi, and none of these targets is a gemmi")
    return [_checked(job) for job in jobs]


def _checked(job: Job) -> Job:
    space, focus, name = job.accepted, job.focus, job.target.name
    least = space.fit({})
    if any(work({axis: least.get(axis, 1) for axis in slot.axes}) > MOST_ELEMENTS for slot in space.slots.values()):
        raise UsageError(f"{name}: its least size, {least}, is past the limit of {MOST_ELEMENTS:,} elements an operand")
    if any(slot.role == "scale" for slot in space.slots.values()) and (space.out.integer or space.out.part):
        raise UsageError(f"{name} in {job.label}: scale_a and scale_b go with real floating-point formats only")
    if not (focus.matrix and space.sparse):
        return replace(job, focus=replace(focus, matrix=None))
    values = focus.matrix.values
    if values is not None and values.dtype.kind == "c" and not FORMATS[job.formats["values"]].part:
        raise UsageError(f"the matrix is complex, and {name} is audited in {job.label}: add --dtype complex64")
    if any(size not in space.dims[dim] for dim, size in zip("kn", focus.matrix_shape, strict=True)):
        raise UsageError(f"the matrix is {focus.matrix_shape[0]}×{focus.matrix_shape[1]}, outside the limits of {name}")
    return job
