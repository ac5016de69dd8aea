"""What a watch has found so far, and how much time it may still spend."""

import time
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from auditor.model.observed import Layer, Watched, WrongCall
from auditor.observing.judging import Judged, usual_contract
from auditor.observing.observer import Line, origin_at
from auditor.observing.saving import saved
from auditor.targets.undeclared import RecordedCall
from oracles.contract import Contract

_SHARE, _SECONDS_ON_A_CPU = 0.25, 10.0
_MOST_KEPT = 3


class Place(NamedTuple):
    module: str
    line: Line
    backward: bool = False


class Log:
    def __init__(self, result: Watched, contract: Contract | None, seconds: float | None) -> None:
        self.result, self._contract, self._seconds = result, contract, seconds
        self.clock = 0
        """It counts the calls."""
        self._ticks: list[float] = []
        self._kept: dict[int, tuple[RecordedCall, Judged, list[Any]]] = {}
        self._started, self._judging, self._sampling = time.perf_counter(), 0.0, 0.0

    def start(self) -> None:
        self._started, self._judging, self._sampling = time.perf_counter(), 0.0, 0.0

    def contract(self, on_gpu: bool, by_triton: bool = False) -> Contract:
        return self._contract or usual_contract(on_gpu, by_triton)

    def has_time(self, on_gpu: bool) -> bool:
        spare = _SECONDS_ON_A_CPU * (not on_gpu) if self._seconds is None else self._seconds
        return self._sampling < spare + _SHARE * (time.perf_counter() - self._started - self._judging)

    @contextmanager
    def timed(self, is_repeat: bool, nested: bool = False) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            seconds = time.perf_counter() - started
            self._judging += seconds * (not nested)
            self._sampling += seconds * is_repeat

    def layer(self, module: str) -> Layer:
        return self.result.layers.get(module) or self.result.layers.setdefault(module, Layer(module))

    def measured(self, place: Place, input_roundings: float | None) -> None:
        layer, direction = self.layer(place.module), "backward" if place.backward else "forward"
        if input_roundings is not None:
            setattr(layer, direction, max(getattr(layer, direction) or 0.0, input_roundings))

    def is_red(self, module: str) -> bool:
        return any(each.module == module and not each.is_nan for each in self.result.red)

    def add(self, tick: float, place: Place, op: str, severity: Any, text: str, **flags: Any) -> WrongCall:
        where = origin.where if (origin := origin_at(op, place.line)).file else ""
        found = WrongCall(
            module=place.module,
            op=op,
            where=where,
            backward=place.backward,
            severity=severity,
            text=text,
            **flags,
        )
        self._ticks.insert(at := bisect(self._ticks, tick), tick)
        self.result.findings.insert(at, found)
        return found

    def rejected(
        self, tick: float, place: Place, op: str, wrong: Judged, call: RecordedCall, owners: list[Any], note: str = ""
    ) -> None:
        """Only what fails gets a message, since naming its cause takes several more verdicts."""
        if wrong.severity not in self.result.fail_on:
            text = "it is past the contract, but by nothing that would stop a merge"
            self.add(tick, place, op, wrong.severity, text if wrong.severity == "minor" else wrong.verdict.worst)
            return
        found = self.add(
            tick, place, op, wrong.severity, wrong.message() + f"\n  {note}" * bool(note), can_be_searched=True
        )
        self._kept[id(found)] = call, wrong, owners
        self._kept = {id(x): self._kept[id(x)] for x in self.result.red if id(x) in self._kept}
        self._kept = dict(list(self._kept.items())[:_MOST_KEPT])

    def call_of(self, finding: WrongCall | None) -> RecordedCall | None:
        return self._kept[id(finding)][0] if id(finding) in self._kept else None

    def save(self, out: Path) -> None:
        for at, each in enumerate(self.result.findings):
            if kept := self._kept.pop(id(each), None):
                call, wrong, owners = kept
                new = replace(each, commands=saved(call, wrong, each.module or each.op, owners, out))
                self.result.findings[at], self._kept[id(new)] = new, kept
