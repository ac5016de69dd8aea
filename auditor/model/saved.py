"""A finding with everything that it takes to run it again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from msgspec.structs import replace as replace_struct

from auditor.model.cause import Cause
from auditor.model.finding import Finding
from auditor.model.result import Environment
from auditor.ops.case import Case
from oracles.arrays import Array
from oracles.contract import Contract


@dataclass(frozen=True, eq=False)
class Saved:
    target: str
    dtype: str
    finding: Finding
    cause: Cause
    case: Case
    contract: Contract
    environment: Environment
    observed: Mapping[str, Array] = field(default_factory=dict)
    earlier_calls: tuple[Case, ...] = ()
    """The calls that a fresh process must make first, for the case to fail."""
    passed: frozenset[str] = frozenset()
    """The digests of the sweep's cases that the same kernel passed. This bug is not why one of them fails later."""
    source: str | None = None
    """The target's file, relative to the case's own folder. It is tried if `target` is not found in the project."""
    overridden: bool = False
    """Whether the run chose the contract, rather than the target."""
    run: str | None = None
    """The `Result.stamp` of the run that found it, by which a killed run's report finds its latest cases."""
    replaces: tuple[str, ...] = ()
    """The case digests of this run's earlier findings that this one turned out to explain. It is not stored."""

    @property
    def steady(self) -> bool:
        """Whether the same input always gives the same outcome, as far as this bug goes."""
        return self.cause.rate is None and not self.earlier_calls

    def with_finding(self, **changed: object) -> "Saved":
        return replace(self, finding=replace_struct(self.finding, **changed))
