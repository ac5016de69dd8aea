"""Finding where the first NaN is made, and whether it gets out. No call waits for the GPU."""

import math
from dataclasses import dataclass
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import torch

from auditor.observing.observer import Operator, unseen
from auditor.observing.watching.log import Log, Place

_MOST_WAITING, _FEW = 4096, 4
_SCANNED = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


@dataclass(slots=True)
class _Scan:
    greatest: Any
    """It is NaN if any element is."""
    tick: float
    place: Place
    op: str
    origin: str
    """ "operator", "kernel" or "outside"."""
    is_read: bool = False
    """Whether an operator has taken it, and given floats."""


class Nans:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._latest: WeakKeyDictionary[Any, _Scan | Place] = WeakKeyDictionary()
        """By storage. It has a place where a kernel may have written to it since."""
        self._waiting: list[_Scan] = []
        self._with_nan: list[_Scan] = []
        self._overflow: _Scan | None = None

    def exposed(self, tensor: Any, place: Place) -> None:
        if isinstance(scan := self._latest.get(storage := tensor.untyped_storage()), _Scan):
            scan.is_read = True
        self._latest[storage] = place

    def reads(self, operator: Operator, tensors: list[Any], place: Place) -> list[_Scan]:
        """What no watched operator has made is scanned as it is first read."""
        scans = []
        is_saved = place.backward and "attention" in operator.name  # its logsumexp is padded with anything
        for tensor in () if operator.takes_only_shapes else tensors[bool(operator.written) * operator.overwrites :]:
            if isinstance(known := self._latest.get(tensor.untyped_storage()), _Scan):
                scans.append(known)
            elif not is_saved and not (operator.written and tensor is tensors[0] and known is None):
                scans += self._scan([tensor], known or place, operator.name, "kernel" if known else "outside", -0.5)
        return scans

    def writes(self, operator: Operator, tensors: list[Any], read: list[_Scan], place: Place) -> None:
        tensors = tensors[:1] if "attention" in operator.name and not place.backward else tensors
        if self._scan(tensors, place, operator.name, "operator", 0.25):
            for scan in read:
                scan.is_read = True
        if len(self._waiting) > _MOST_WAITING:
            self._fetch()

    def conclude(self) -> None:
        """A NaN that later calls have all masked out is minor."""
        self._fetch()
        if not self._with_nan:
            return
        first, gets_out = self._with_nan[0], not all(scan.is_read for scan in self._with_nan)
        op, text = {
            "operator": (first.op, "the first NaN is made here, from operands that hold none"),
            "kernel": ("a kernel", f"the first NaN comes from a kernel that is launched here, and {first.op} reads it"),
            "outside": (first.op, "an operand holds a NaN that no watched call made, as a weight or a batch may"),
        }[first.origin]
        if (inf := self._overflow) and inf.tick < first.tick:
            text += f"\n  before that, the first +Inf was seen at {inf.op} in {inf.place.module or 'the model'}"
        text += "" if gets_out else "\n  later calls mask it out"
        self._log.add(first.tick, first.place, op, "edge" if gets_out else "minor", text, is_nan=True)
        self._with_nan = []

    def _scan(self, tensors: list[Any], place: Place, op: str, origin: str, lag: float) -> list[_Scan]:
        """An optimizer's list has one scan, of its greatest size."""
        if not (tensors := [x for x in tensors if x.dtype in _SCANNED and x.numel()]):
            return []
        tick = self._log.clock + lag
        with unseen():
            if len(tensors) > _FEW and len({x.device for x in tensors}) == 1:
                greatest = torch.stack(torch._foreach_norm(tensors, math.inf)).amax()
                scans = [_Scan(greatest, tick, place, op, origin)]
            else:
                scans = [_Scan(x.amax(), tick, place, op, origin) for x in tensors]
        for tensor, scan in zip(tensors, cycle(scans)):
            self._latest[tensor.untyped_storage()] = scan
        self._waiting += scans
        return scans

    def _fetch(self) -> None:
        waiting, self._waiting = self._waiting, []
        groups: dict[Any, list[_Scan]] = {}
        for scan in waiting:
            groups.setdefault((scan.greatest.device, scan.greatest.dtype), []).append(scan)
        with unseen(), torch.no_grad():
            for group in groups.values():
                for scan, value in zip(group, torch.stack([x.greatest for x in group]).tolist(), strict=True):
                    scan.greatest = value
        self._overflow = self._overflow or next((x for x in waiting if x.greatest == math.inf), None)
        earlier = [*self._with_nan[:1], *(x for x in self._with_nan[1:] if not x.is_read)][:_MOST_WAITING]
        self._with_nan = earlier + [x for x in waiting if x.greatest != x.greatest]
