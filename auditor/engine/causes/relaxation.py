"""One way of loosening a contract."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from auditor.engine.judge.values import Measurement
from oracles.contract import Contract

PARTICULAR = 100
"""The bits that a relaxation keeps if it only allows something for particular values."""


@dataclass(frozen=True)
class Relaxation:
    fields: dict[str, Any]
    text: str
    bits: float = PARTICULAR
    """About how many significant bits such a kernel keeps. The relaxations that keep most are tried first."""
    step: str = ""
    """The kind of step that an op must take for it to matter."""
    excess: float = 1.0
    """How many times past the bound such a kernel goes, at the least, on some values."""
    reproduces: Callable[[Measurement], bool] | None = None
    """For arithmetic that can be simulated: whether doing so gives a failure's own results."""
    resembles: Callable[[Measurement], bool] | None = None
    """For arithmetic that cannot be simulated: whether a failure has its marks. A bound alone fits too many bugs."""

    @property
    def loose(self) -> bool:
        """Whether it widens every error bound."""
        return self.bits < PARTICULAR

    def of(self, contract: Contract) -> Contract:
        return replace(contract, **self.fields)
