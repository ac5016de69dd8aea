"""What came of one call, with everything that is wrong with it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from auditor.engine.exhibit import observation
from auditor.engine.judge.grades import Grade, grade_of
from auditor.engine.judge.large import Judged
from auditor.engine.judge.measured import measured, result_of, witness_of
from auditor.engine.judge.values import Measurement, measure
from auditor.model.cause import DIFFERS, PASSES_NAN, REBOUND, SUSPECT, VALUES
from auditor.model.finding import Kind
from auditor.ops.case import Case
from auditor.targets.call import Call, Reply, invalid_argument
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.measured.verdict import Measured, Result
from strategies.buffers import Arena, bits_dtype

_WITHOUT_RESULT = ("arguments", "malformed", "exception", "crash", "hang")
_KINDS: dict[str, Kind] = {DIFFERS: "promise", PASSES_NAN: "nonfinite"}


@dataclass(frozen=True)
class Fault:
    kind: Kind
    message: str = ""


@dataclass(frozen=True)
class Trial:
    case: Case
    faults: dict[str, Fault] = field(default_factory=dict)
    """By symptom."""
    got: Mapping[str, Array] | None = None
    """The outputs, if there are any to judge."""
    measurement: Measurement | None = None
    declined: str | None = None
    undeclared: bool = False
    """It was declined as something that the target never said it takes, so it is no part of a whole sweep."""
    seconds: float = 0.0
    output: str = ""
    """What the kernel printed, and any traceback."""
    history: tuple[Case, ...] = ()
    """If it failed: the calls that its process had made before, as far as they are remembered."""
    held: tuple[int, int] = (0, 0)
    """The open files and the bytes of memory that the kernel's process had afterwards."""
    measured: Measured | None = None
    """The measured verdict, if it has had that."""
    in_place: Judged | None = None
    """What the kernel's own process made of a large case."""
    has_cost_a_process: bool = False
    is_plain: bool = False
    """Its setting made no difference to this kernel."""
    _judged: dict[Contract, "Trial"] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def has_returned(self) -> bool:
        return not self.declined and all(x.kind not in _WITHOUT_RESULT for x in self.faults.values())

    @property
    def gross(self) -> bool:
        return bool(self.measurement.gross if self.measurement else self.in_place and self.in_place.severity == "wrong")

    @cached_property
    def result(self) -> Result | None:
        """Its outputs beside its program, once they have been judged."""
        return result_of(self.case, self.measurement.got, self.measurement.contract) if self.measurement else None

    @cached_property
    def grade(self) -> Grade:
        """Of its values, if they are wrong."""
        return (
            grade_of(self.result, self.measurement if VALUES in self.faults else None, quick=True)
            if self.faults.keys() & {VALUES, SUSPECT}
            else Grade()
        )

    def is_minor(self, symptom: str) -> bool:
        return symptom in (VALUES, SUSPECT) and self.grade.excuse is not None

    @property
    def is_red(self) -> bool:
        return not all(map(self.is_minor, self.faults))

    @property
    def wrong_outputs(self) -> tuple[str, ...]:
        """Those that break the contract. One that is only a little past it is left out if another is more."""
        wrong = tuple(self.measurement.wrong_outputs) if self.measurement else ()
        return tuple(name for name in wrong if len(wrong) > 1 and name in self.grade.outputs) or wrong

    def under(self, contract: Contract, effort: float | None = None) -> "Trial":
        """The same outcome, with its values judged by this contract."""
        if self.got is None or (self.measurement and self.measurement.contract == contract):
            return self
        if contract not in self._judged:
            measurement = measure(self.case, self.got, contract, effort)
            faults = {symptom: fault for symptom, fault in self.faults.items() if symptom not in (VALUES, SUSPECT)}
            faults |= {VALUES: Fault(measurement.kind)} if measurement.kind else {}
            self._judged[contract] = replace(self, faults=faults, measurement=measurement, measured=None)
        return self._judged[contract]

    def with_measured_verdict(self) -> "Trial":
        """The same outcome with the measured verdict too, if the proved one passes it."""
        if not self.measurement or self.measured or VALUES in self.faults:
            return self
        found = measured(self.case, self.measurement.got, self.measurement.contract)
        if not (found and found.rejects):
            return replace(self, measured=found)
        fault = Fault("suspect", observation(witness_of(found, self.case), self.case, True))
        return replace(self, faults=self.faults | {SUSPECT: fault}, measured=found)


def trial_of(case: Case, call: Call, arena: Arena, reply: Reply, scratch: tuple[str, ...] = ()) -> Trial:
    """Every fault of a reply but wrong values. The kernel may have written over the `scratch` inputs."""
    if reply.status in ("declined", "unavailable"):
        return Trial(case, declined=reply.message)
    if spoiled := invalid_argument(case):
        return Trial(case, _invalid_call_faults(spoiled, call.arguments[spoiled], reply, arena))
    if reply.status == "refused":
        return Trial(case, {"arguments:refused": Fault("arguments", f"a valid call was refused: {reply.message}")})
    if reply.status == "malformed":
        return Trial(case, {"malformed": Fault("malformed", reply.message.partition(": ")[0])})
    if reply.status != "returned":
        symptom = f"exception:{reply.message.split()[0].rstrip(':')}" if reply.status == "exception" else reply.status
        return Trial(case, {symptom: Fault(reply.status, reply.message)}, seconds=reply.seconds)

    assert reply.image is not None
    got = dict(reply.results)
    for name in (name for name in (*case.signature.outputs, *scratch) if name in arena.in_image):
        place = arena.in_image[name]  # with each output copied over, any other difference is a stray write
        written = place.of(reply.image).copy()
        place.of(arena.image, bits_dtype(written.dtype))[...] = written.view(bits_dtype(written.dtype))
        got |= {} if name in scratch else {name: written}
    faults = _memory_faults(arena, reply.image)
    if reply.rebound and reply.rebound not in scratch:
        faults[REBOUND] = Fault("memory", f"gave its argument {reply.rebound} another shape, strides or storage")
    faults |= {symptom: Fault(_KINDS.get(symptom, "memory"), message) for symptom, message in reply.faults.items()}
    return Trial(case, faults, None if case.is_large else got, seconds=reply.seconds)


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
