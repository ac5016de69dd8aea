"""Probing a target: every experiment, for each of its formats."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.processes.kernel_client import KernelClient
from auditor.engine.processes.kernel_clients import KernelProcesses
from auditor.engine.run.plan import DEFAULT_TIMEOUT, Request, plan
from auditor.engine.search.shard import Job
from auditor.errors import Unavailable, UsageError
from auditor.probe import order, precision
from auditor.probe.precision import Bits, Window
from auditor.probe.reading import Input, Reading
from auditor.probe.rig import Rig
from auditor.probe.subnormals import flushing
from auditor.targets.machine import uses_gpu
from strategies.space import MOST_ELEMENTS, Space

SIDE = 128
"""Libraries give a product of this size to their tensor cores, and do not yet split its sums."""


@dataclass(frozen=True)
class Probe:
    job: Job
    dims: Mapping[str, int]
    device: str = ""
    reading: Reading | None = None
    explained: bool = False
    """Whether the oracle passes the probe's own calls under the contract that was measured."""
    obstacle: str = ""
    """Why there is no reading."""


def probe(
    source: str,
    *,
    dtypes: Sequence[object] = (),
    device: str = "auto",
    shape: Mapping[str, int] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Iterator[Probe]:
    """Probe each gemm and gemv that `source` names, in a child process."""
    with closing(KernelProcesses(uses_gpu(device))) as processes:
        jobs = plan(processes.describe([source]), Request(tuple(dtypes), timeout=timeout))
        if not (jobs := [job for job in jobs if _is_real_product(job.accepted())]):
            raise UsageError(f"probe measures a gemm or a gemv in real floating-point formats, and {source} has none")
        for job, dims in [(job, _shape(job, shape or {})) for job in jobs]:
            yield probe_job(processes.of(job.target.source), job, dims)


def probe_job(kernel: KernelClient, job: Job, dims: Mapping[str, int]) -> Probe:
    rig = Rig(CaseRunner(kernel, job.target, job.accepted(), job.timeout), dims)
    try:
        if not (span := precision.window(rig)):
            raise UsageError("it gets 1·1 or 1 − 1 wrong, so it has a bug that `auditor run` will shrink")
        reading = _read(rig, span)
        device = kernel.environment(job.target.source).device
    except (UsageError, Unavailable) as error:
        return Probe(job, dims, obstacle=str(error))
    return Probe(job, dims, device, reading, rig.explained_by(reading.contract()))


def _is_real_product(space: Space) -> bool:
    factors = [slot.fmt for slot in space.slots.values() if slot.tensor.role in ("left", "right")]
    real = all(fmt.signed and not (fmt.part or fmt.integer) for fmt in factors)
    return len(factors) == 2 and real and not space.signature.sparse and len(space.long_dims()) == 1


def _shape(job: Job, asked: Mapping[str, int]) -> dict[str, int]:
    space, name = job.accepted(), job.target.name
    for dim, size in asked.items():
        job.target.require_size(dim, size)
    dims = space.fit({dim: SIDE for dim in space.dims if dim not in space.signature.batch_dims} | dict(asked))
    if dims[space.long_dims()[0]] < 3 or not all(dims.values()):
        raise UsageError(f"{name}: a probe needs sums of at least 3 terms, and no empty dimension")
    if space.signature.largest_tensor(dims) > MOST_ELEMENTS:
        raise UsageError(f"{name}: that shape is past the limit of {MOST_ELEMENTS:,} elements an operand")
    return dims


def _read(rig: Rig, span: Window) -> Reading:
    last = rig.length - 1
    aligned, _ = precision.surviving_bits(rig, span, [(0, 1, 2)])
    kept, weakest = precision.surviving_bits(rig, span, [(0, 1, last), (0, (last + 1) // 2, last)])
    inputs = {name: _input(rig, span, side, aligned.count) for side, name in enumerate(rig.names)}
    terms = 0 if kept.at_least else order.visible_terms(rig, span, aligned.count, kept.count)
    return Reading(
        inputs=inputs,
        inputs_overflow_float16=precision.inputs_overflow_float16(rig),
        out=rig.out,
        window=span,
        aligned=aligned,
        kept=kept,
        rounding=None if kept.at_least else precision.accumulator_rounding(rig, span, kept.count, weakest),
        output_rounding=precision.output_rounding(rig, span) if rig.out.precision < kept.count else None,
        fuses=precision.fuses(rig, span, min(each.bits.count for each in inputs.values()), kept.count),
        flushes=flushing(rig),
        terms=terms,
        order=order.summation_tree(rig, span, terms) if terms > 2 else None,
        distinct_results=order.distinct_results(rig, span, kept.count),
    )


def _input(rig: Rig, span: Window, side: int, aligned: int) -> Input:
    fmt, bits = rig.formats[side], precision.input_bits(rig, span, side)
    if bits == fmt.precision - 1:
        return Input(fmt, Bits(bits))
    if bits >= aligned:
        return Input(fmt, Bits(bits, at_least=True))
    return Input(fmt, Bits(bits), precision.input_rounding(rig, span, side, bits))
