"""What a run tells its reporters."""

from collections.abc import Callable
from dataclasses import dataclass

from auditor.model.finding import Finding
from auditor.model.result import Audit, Result


@dataclass(frozen=True)
class Progressed:
    result: Result
    """Everything so far."""
    fraction: float
    cases: int
    active: tuple[str, ...]
    """The audits that workers are on."""
    tabled: tuple[float, ...] = ()
    """The share that is done of each float32 table that is under way."""


@dataclass(frozen=True)
class Found:
    result: Result
    audit: Audit
    finding: Finding


@dataclass(frozen=True)
class Finished:
    result: Result


Event = Progressed | Found | Finished
Handler = Callable[[Event], None]
