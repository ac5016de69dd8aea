"""Running one case on one target, and naming everything that is wrong with the outcome."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from auditor.engine.judge.values import Measurement, measure
from auditor.engine.processes.kernel_client import KernelClient
from auditor.model.case import Case
from auditor.model.finding import Kind
from auditor.targets.call import Reply, call_of, invalid_argument
from auditor.targets.target import Target
from oracles.arrays import Array
from oracles.contract import Contract
from strategies.buffers import Arena, bits_dtype
from strategies.space import Space, work

VALUES = "values"
"""The family of faults that a contract can excuse."""
_SLIGHT = 2.0**-7
_LEAST_COMPILING = 0.01
_FREE_COMPILATIONS = 32
"""Later ones count as search time, or a kernel that compiles for every shape would make a timed run endless."""


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str = ""


@dataclass(frozen=True)
class Trial:
    case: Case
    faults: dict[str, Fault] = field(default_factory=dict)
    """By family. Faults of different families are different symptoms."""
    measurement: Measurement | None = None
    declined: str | None = None
    seconds: float = 0.0

    @cached_property
    def gross(self) -> bool:
        """Whether its wrong values are far off, both beside their own terms and beside the whole result."""
        measured = self.measurement
        if not measured or not measured.kind or measured.slight:
            return False
        if measured.kind == "nonfinite":
            return True
        frobenius = measure(self.case, measured.got, measured.contract, effort=0).frobenius
        return frobenius is None or frobenius > _SLIGHT

    def under(self, contract: Contract) -> "Trial":
        """The same outcome, judged by another contract."""
        if not self.measurement or self.measurement.contract == contract:
            return self
        return self.with_values(measure(self.case, self.measurement.got, contract))

    def with_values(self, measurement: Measurement) -> "Trial":
        faults = {family: fault for family, fault in self.faults.items() if family != VALUES}
        if measurement.kind:
            faults[VALUES] = Fault(measurement.kind)
        return replace(self, faults=faults, measurement=measurement)


class CaseRunner:
    def __init__(self, kernel: KernelClient, target: Target, space: Space, timeout: float) -> None:
        self.kernel, self.target, self.space, self.timeout = kernel, target, space, timeout
        self.op = target.op
        self.compiling = 0.0
        """Seconds so far that no budget is charged for."""
        self._compilations = 0
        self._pace: dict[str, tuple[int, float]] = {}

    def run(self, case: Case, contract: Contract, *, effort: float | None = None, timeout: float = 0.0) -> Trial:
        trial, got = self.observe(case, timeout)
        return trial if got is None else trial.with_values(measure(case, got, contract, effort))

    def observe(self, case: Case, timeout: float = 0.0) -> tuple[Trial, Array | None]:
        """Every fault but wrong values, and the result if there is one to judge."""
        call, arena = call_of(case, self.target)
        # A transposed gemv is passed its m and n swapped, and its limits may be meant either way.
        passed = {dim: call.arguments[dim] for dim in case.dims if call.arguments.get(dim, -1) >= 0}
        if any(size != case.dims[dim] and size not in self.space.dims[dim] for dim, size in passed.items()):
            return Trial(case, declined="outside its limits once transposed"), None
        reply = self.kernel.call(self.target.source, call, timeout or self.timeout)
        self._compilations += reply.compiling > _LEAST_COMPILING
        self.compiling += reply.compiling if self._compilations <= _FREE_COMPILATIONS else 0.0
        if reply.status == "declined":
            return Trial(case, declined=reply.message), None
        if spoiled := invalid_argument(case):
            return Trial(case, _invalid_call_faults(spoiled, call.arguments[spoiled], reply, arena)), None
        if reply.status == "refused":
            refusal = Fault("arguments", f"a valid call was refused: {reply.message}")
            return Trial(case, {"arguments:refused": refusal}), None
        if reply.status != "returned":
            family = (
                f"exception:{reply.message.split()[0].rstrip(':')}" if reply.status == "exception" else reply.status
            )
            return Trial(case, {family: Fault(reply.status, reply.message)}, seconds=reply.seconds), None

        assert reply.image is not None
        self._note_pace(case, reply.seconds)
        got = reply.result
        if got is None:  # with the output copied over, any other difference is a stray write
            place = arena.in_image[self.op.output]
            got = place.of(reply.image).copy()
            place.of(arena.image, bits_dtype(got.dtype))[...] = got.view(bits_dtype(got.dtype))
        return Trial(case, _memory_faults(arena, reply.image), seconds=reply.seconds), got

    def expected_seconds(self, dims: dict[str, int]) -> float:
        """A guess from the largest similar case so far. It only serves to spare a slow kernel the largest cases."""
        done, seconds = self._pace.get(_longest(dims), (1, 0.0))
        return seconds * work(dims) / done if done >= 4096 else 0.0

    def _note_pace(self, case: Case, seconds: float) -> None:
        key = _longest(dict(case.dims))
        if case.alpha != 0 and all(case.dims.values()) and work(case.dims) >= self._pace.get(key, (0, 0.0))[0]:
            self._pace[key] = work(case.dims), seconds


def _longest(dims: dict[str, int]) -> str:
    name = max(dims, key=dims.__getitem__)
    return name if dims[name] ** 2 > work(dims) else ""


def _invalid_call_faults(name: str, value: object, reply: Reply, arena: Arena) -> dict[str, Fault]:
    if reply.status != "refused":
        outcome = "was accepted" if reply.status == "returned" else f"ended otherwise: {reply.message}"
        return {"arguments": Fault("arguments", f"{name} = {value} should raise InvalidArgument, but {outcome}")}
    if not np.array_equal(arena.image, reply.image):  # type: ignore[arg-type]
        return {"arguments": Fault("arguments", f"{name} = {value} was refused, but only after writing")}
    return {}


def _memory_faults(arena: Arena, after: Array) -> dict[str, Fault]:
    if np.array_equal(arena.image.view(np.int64), after.view(np.int64)):
        return {}
    changed, held = arena.image != after, np.zeros(len(after), np.uint8)
    for place in arena.in_image.values():
        place.of(held, bits_dtype(place.of(after).dtype))[...] = np.ones(place.itemsize, np.uint8).view(
            bits_dtype(place.of(after).dtype)
        )
    stray = changed & (held == 0)
    address = int((stray if stray.any() else changed).argmax())
    name = next(name for name, region in arena.regions.items() if address in region)
    place = arena.in_image[name]
    distance = (address - place.start) // place.itemsize
    if stray.any():
        where = f"{abs(distance)} elements {'after' if distance >= 0 else 'before'} its first"
        return {
            "memory:outside": Fault("memory", f"wrote outside {name}, {where}".replace(" 1 elements", " 1 element"))
        }
    return {"memory:input": Fault("memory", f"changed its input {name}, at offset {distance}")}
