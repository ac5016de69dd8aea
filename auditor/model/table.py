"""How a function of one value did on every value of a format."""

from msgspec import Struct

REGIONS = 1 << 10
"""A format's codes are cut into this many equal runs, unless it has fewer codes."""


class Worst(Struct, frozen=True):
    """The result with the greatest ULP error, as mpmath has it. The numbers are text, with the digits that matter."""

    ulps: float
    argument: str
    got: str
    true: str


class Table(Struct, frozen=True, kw_only=True):
    """One output, at one choice of the parameters."""

    dtype: str
    """The argument's format."""
    output: str
    params: dict[str, str] = {}
    """Those that are not plain."""
    values: int
    """How many codes the argument may have."""
    covered: int
    """How many of them the kernel gave a result for."""
    wrong: int = 0
    """Results that the proved bound rejects."""
    unsettled: int = 0
    """Results that screening doubted and the host did not judge, since it had proved others near them wrong."""
    measured: int = 0
    """Results whose true value is within the format's range, and is known well enough to give their error."""
    correctly_rounded: float | None = None
    """The share of those that are within half a ULP."""
    nonfinite: int = 0
    """How many of those are NaN or Inf, and so have no ULP error."""
    worst: Worst | None = None
    errors: list[float | None] = []
    """The greatest ULP error in each region of codes."""
    wrong_regions: list[int] = []
    seconds: float = 0.0

    @property
    def key(self) -> tuple[str, str]:
        """Tells an audit's tables apart."""
        return self.output, repr(self.params)


def region_length(bits: int) -> int:
    return max((1 << bits) // REGIONS, 1)
