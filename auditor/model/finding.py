"""A bug: its cause, its minimal case, and how to show it."""

from typing import Literal

from msgspec import Struct

Kind = Literal["inaccurate", "nonfinite", "memory", "arguments", "exception", "crash", "hang"]
State = Literal["new", "known", "fixed"]


class Need(Struct, frozen=True, omit_defaults=True):
    """A feature whose removal makes the minimal case pass."""

    feature: str
    text: str
    subjects: tuple[str, ...] = ()
    """The dimension, operands or arguments that it concerns."""
    size: int = 0
    """For a dimension: the least size that fails."""
    tile: int = 0
    """For a dimension: multiples of this pass."""
    defining: bool = True
    """False for a need that is incidental to the bug, such as the two rows that it takes to see a stride."""

    @property
    def code(self) -> str:
        return ":".join([self.feature, *self.subjects])


class Cause(Struct, frozen=True, omit_defaults=True):
    """What experiments showed. It decides which later failures are the same bug."""

    family: str
    """The symptom: "values", "crash", "memory:input", "exception:KeyError" and so on."""
    text: str
    relaxation: dict[str, bool | int | str] = {}
    """Fields of the contract under which the failures pass."""
    needs: tuple[Need, ...] = ()
    slight: bool = False
    """The error is small beside the terms."""
    rate: float | None = None
    """The share of calls that fail, if not all do."""

    @property
    def degree(self) -> int:
        """How far its relaxation goes, among those with the same code."""
        return sum(value for value in self.relaxation.values() if not isinstance(value, str))

    @property
    def code(self) -> str:
        """Names the cause with no prose and no sizes."""
        if self.rate is not None:
            return "flaky"
        if self.relaxation:
            named = (f"{name}={value}" if isinstance(value, str) else name for name, value in self.relaxation.items())
            return ",".join(sorted(named))
        defining = sorted(need.code for need in self.needs if need.defining)
        return ",".join([self.family, *defining, *["slight"] * (self.slight and not defining)])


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
    got: Matrix | None = None
    true: Matrix | None = None


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    state: State = "new"
    cause: str
    dims: dict[str, int]
    case: str | None = None
    """The saved case, relative to the run's folder. None if the run had no folder."""
    needs: list[str] = []
    passing: str | None = None
    """The nearest case that passes."""
    accept: str | None = None
    """The line that declares a contract under which the failures pass."""
    rate: float | None = None
    exhibit: Exhibit | None = None
    also: list["Finding"] = []
    """Other ways in which the same bug seems to show, each with its own case."""

    @property
    def ids(self) -> set[str]:
        return {self.id, *(twin.id for twin in self.also)}
