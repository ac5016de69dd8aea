"""A bug: its cause, its minimal case, and how to show it."""

from typing import Literal

from msgspec import Struct

from auditor.model.cause import Severity

Kind = Literal[
    "inaccurate",
    "nonfinite",
    "suspect",
    "memory",
    "leak",
    "arguments",
    "malformed",
    "exception",
    "crash",
    "hang",
    "promise",
]
State = Literal["new", "known", "fixed"]


class Matrix(Struct, frozen=True):
    """An array as text."""

    name: str
    line: str
    """All of it on one line, with long runs abridged."""
    cells: list[list[str]]
    """A few rows and columns of it. "…" stands for those left out."""
    note: str = ""
    marked: tuple[int, int] | None = None
    """The cell that is wrong."""


class Exhibit(Struct, frozen=True):
    """The minimal case, ready to show."""

    operands: list[Matrix]
    settings: list[str]
    """Scalars, layouts and options that are not the plain ones."""
    observation: str
    """What was wrong, in one line."""
    earlier_calls: list[str] = []
    """The calls that must come first, a line each."""
    got: Matrix | None = None
    true: Matrix | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """One bug, as a run reports it."""

    id: str
    """A name that stays the same from run to run. It is the same in each format and direction that has the bug."""
    kind: Kind
    severity: Severity = "wrong"
    state: State = "new"
    cause: str
    """The headline: what goes wrong, and when or why."""
    dims: dict[str, int]
    """The sizes of the minimal case."""
    case: str | None = None
    """The saved case, relative to the run's folder. None if the run had no folder."""
    needs: list[str] = []
    """The conditions that every failing case met, such as "k ≥ 33"."""
    tried: list[str] = []
    """How far the conditions on sizes were tried."""
    passing: str | None = None
    """The nearest case that passes."""
    note: str | None = None
    """What else a reader should know, such as that the reference itself errs as much."""
    output: str = ""
    """The end of what the kernel printed on the minimal case, and any traceback."""
    accept: str | None = None
    """The line that declares a contract under which the failures pass."""
    avoid: str | None = None
    """The keywords of `auditor.target` that leave such cases out, if the kernel is not meant to take them."""
    script: str | None = None
    """A program that shows it without the auditor, if there can be a short one."""
    rate: float | None = None
    """The share of identical calls that fail, if not all do."""
    exhibit: Exhibit | None = None
    failed: list[str] = []
    """The digests of the sweep's cases whose failure it explains."""
    also: list["Finding"] = []
    """From format 1 only: other findings that it took for the same bug, each with its own case."""

    @property
    def ids(self) -> set[str]:
        return {self.id, *(other.id for other in self.also)}
