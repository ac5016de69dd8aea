"""The unit of work. Shards are independent, and their results merge in any order."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from auditor.model.profile import Profile, Sample
from auditor.model.result import Environment, OwnShape, Status
from auditor.model.saved import Saved
from auditor.model.table import Table
from auditor.targets.target import Target
from oracles.contract import Contract
from strategies.space import Sizes, Space
from strategies.sparsity import Sparse

SWEEP = 0
"""The index of the shard that replays known cases and runs the fixed sweep."""
SWEEP_SHARE = 0.6
"""The most of an audit's budget that its sweep is charged, where that would leave the random search nothing."""

ANY_NUMBER = 1 << 30
"""The cases of a sweep that only time limits."""
MOST_PATIENCE = 45.0

_MOST_MATRIX_COST = 1 << 22


@dataclass(frozen=True)
class Focus:
    """What a user may narrow the search to, or add to it."""

    fills: tuple[str, ...] = ()
    positive: bool = False
    huge_offsets: bool = False
    matrix: Sparse | None = None
    matrix_shape: tuple[int, int] = (0, 0)
    shapes: tuple[Mapping[str, int], ...] = ()
    statistical: bool = True
    """Whether cases of ordinary random values get the measured verdict too."""
    exhaustive: bool = False
    """Whether a function of one value is run on every float32 value, whatever the budget."""
    model_sizes: bool | None = None
    """Whether it also tries the sizes of real models. By default it does on a GPU."""
    strict: bool = False
    """Whether minor findings fail the run."""


@dataclass(frozen=True)
class Job:
    """One audit."""

    target: Target
    label: str
    formats: Mapping[str, str]
    contract: Contract
    timeout: float
    focus: Focus = Focus()
    switches: Mapping[str, Any] = field(default_factory=dict)
    """The caller's global switches, for the kernel's process."""

    def accepted(self, fences: bool = False) -> Space:
        """Every case that the target accepts. Shrinking may go anywhere in it."""
        return self.target.space(self.formats, self.contract, self.focus.huge_offsets, fences)

    def searched(self, space: Space) -> Space:
        """The part of the accepted space that the search draws from."""
        focus = self.focus
        if focus.matrix and (sparse := space.signature.sparse):
            most = max(_MOST_MATRIX_COST // max(len(focus.matrix.rows), *focus.matrix_shape, 1), 2)
            dims = {name: replace(x, most=min(x.most, max(most, x.fit(1)))) for name, x in space.dims.items()}
            dims |= {name: Sizes(size, size) for name, size in zip(sparse[1:], focus.matrix_shape, strict=True)}
            space = replace(space, matrix=focus.matrix, dims=dims)
        return replace(space, fills=focus.fills, positive=focus.positive, shapes=focus.shapes)


@dataclass(frozen=True, eq=False)
class Shard:
    job: Job
    index: int
    seed: int
    cases: int
    seconds: float
    """It ends at whichever limit comes first."""
    slowest: float
    """A case that is expected to take longer than this is skipped."""
    earlier: tuple[Saved, ...] = ()
    """Findings to tell new failures from. For the sweep, the known cases to replay."""
    related: tuple[Saved, ...] = ()
    """The same kernel's findings in other formats and directions, which are tried before a failure is shrunk."""
    patience: float = MOST_PATIENCE
    """The seconds that shrinking and naming one failure may take."""
    grace: float = math.inf
    """How far those may take it past its time."""


@dataclass
class Sweep:
    """What became of the sweep's cases, each of which goes by its digest."""

    planned: int = 0
    ran: int = 0
    passed: set[str] = field(default_factory=set)
    failed: set[str] = field(default_factory=set)
    explained: Mapping[str, set[str]] = field(default_factory=dict)
    """The failures that each finding played a part in, by the digest of the finding's own case."""
    samples: list[Sample] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    own_shape: OwnShape | None = None
    not_replayed: list[str] = field(default_factory=list)
    """Why each known case that could not be replayed was not."""


@dataclass(frozen=True)
class ShardResult:
    profile: Profile = field(default_factory=Profile)
    seconds: float = 0.0
    attempted: int = 0
    found: tuple[Saved, ...] = ()
    environment: Environment | None = None
    stop: tuple[Status, str] | None = None
    never_returns: bool = False
    """The kernel crashed or hung on case after case, so more search is of no use."""
    sweep: Sweep | None = None
