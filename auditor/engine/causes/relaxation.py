"""One way of loosening a contract."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from auditor.engine.judge.values import Measurement
from oracles.contract import Contract
from oracles.formats import Format
from oracles.programs.program import Program
from oracles.programs.simulation import Rounded

Steps = dict[int, tuple[Any, ...]]
"""Some steps of a program, each with any further fields of its `Rounded`."""
Place = Callable[[Program], Steps]


@dataclass(frozen=True)
class Simulation:
    """A kernel that rounds at one of these places to a format, in one of these directions."""

    places: Sequence[Place]
    fmt: Format
    directions: Sequence[str] = ("nearest",)

    def variants(self, program: Program) -> Iterator[dict[int, Rounded]]:
        for steps in dict.fromkeys(tuple(sorted(place(program).items())) for place in self.places):
            for direction in self.directions if steps else ():
                yield {number: Rounded(self.fmt.name, direction, *more) for number, more in steps}


@dataclass(frozen=True)
class Relaxation:
    fields: dict[str, Any]
    text: str
    loose: bool = True
    """Whether it widens every error bound, rather than allowing something for particular values."""
    step: str = ""
    """The kind of step that an op must take for it to matter."""
    excess: float = 1.0
    """How many times past the bound such a kernel goes, at the least, on some values."""
    simulation: Simulation | None = None
    """For arithmetic that can be simulated. It is named only if that gives a failure's own results."""
    resembles: Callable[[Measurement], bool] | None = None
    """For arithmetic that cannot be simulated: whether a failure has its marks. A bound alone fits too many bugs."""
    is_biased: bool = False
    """Whether its roundings all go one way."""

    def of(self, contract: Contract) -> Contract:
        return replace(contract, **self.fields)

    def together_with(self, other: "Relaxation") -> "Relaxation":
        entries = (entry for each in (self, other) for entry in each.fields.get("narrowed", "").split(", ") if entry)
        fields = self.fields | other.fields | {"narrowed": ", ".join(dict.fromkeys(entries))}
        return Relaxation(
            {k: v for k, v in fields.items() if v != ""},
            f"{self.text}; it also {other.text}",
            is_biased=self.is_biased or other.is_biased,
        )
