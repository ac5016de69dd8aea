"""The unit of work. Shards are independent, and their results merge in any order."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from auditor.model.profile import Profile
from auditor.model.result import Environment, Status
from auditor.model.saved import Saved
from auditor.targets.target import Target
from oracles.contract import Contract
from strategies.space import Sizes, Space
from strategies.sparsity import Sparse

SWEEP = 0
"""The index of the shard that replays known cases and runs the fixed sweep."""


@dataclass(frozen=True)
class Focus:
    """What a user may narrow the search to, or add to it."""

    fills: tuple[str, ...] = ()
    positive: bool = False
    huge_offsets: bool = False
    matrix: Sparse | None = None
    matrix_shape: tuple[int, int] = (0, 0)
    shapes: tuple[Mapping[str, int], ...] = ()


@dataclass(frozen=True)
class Job:
    """One audit."""

    target: Target
    label: str
    formats: Mapping[str, str]
    contract: Contract
    timeout: float
    focus: Focus = Focus()

    @property
    def accepted(self) -> Space:
        """Every case that the target accepts. Shrinking may go anywhere in it."""
        return self.target.space(self.formats, self.contract, self.focus.huge_offsets)

    @property
    def searched(self) -> Space:
        focus, space = self.focus, self.accepted
        if focus.matrix and space.sparse:
            fixed = {name: Sizes(size, size) for name, size in zip("kn", focus.matrix_shape, strict=True)}
            most = max((1 << 22) // max(len(focus.matrix.rows), *focus.matrix_shape, 1), 2, space.dims["m"].fit(1))
            rows = replace(space.dims["m"], most=min(space.dims["m"].most, most))
            space = replace(space, matrix=focus.matrix, dims={"m": rows, "n": fixed["n"], "k": fixed["k"]})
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


@dataclass(frozen=True)
class ShardResult:
    """What a shard brought in."""

    profile: Profile = field(default_factory=Profile)
    seconds: float = 0.0
    attempted: int = 0
    found: tuple[Saved, ...] = ()
    environment: Environment | None = None
    stop: tuple[Status, str] | None = None
    hopeless: bool = False
