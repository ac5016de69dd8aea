"""What was found in a watched model, and in the assertions of a test suite."""

from typing import Literal

from msgspec import Struct

from auditor.model.cause import Severity


class WrongCall(Struct, frozen=True, kw_only=True):
    """A finding of `auditor.watch`."""

    module: str
    """Its name in `named_modules()`. It is empty for the model itself, and outside it."""
    op: str
    """The operator, or the class of a module that was judged against a reference."""
    where: str
    """The file and the line. For an operator of a backward pass, they are those of its forward call."""
    backward: bool
    severity: Severity
    text: str
    is_nan: bool = False
    """Whether it is the birthplace of the first NaN."""
    can_be_searched: bool = False
    commands: dict[str, str] = {}
    """Those that replay and search it, or why it was not saved."""


class Layer(Struct):
    """The worst error that was measured in one module, in input roundings."""

    module: str
    forward: float | None = None
    backward: float | None = None


class Coverage(Struct):
    """Counts of calls."""

    whole: int = 0
    sampled: int = 0
    skipped: int = 0
    """There was no time for these."""
    unjudged: int = 0

    @property
    def calls(self) -> int:
        return self.whole + self.sampled + self.skipped + self.unjudged


class Watched(Struct, kw_only=True):
    findings: list[WrongCall] = []
    """In the order in which they happened."""
    fail_on: tuple[str, ...]
    operators: Coverage
    modules: Coverage
    unjudged: dict[str, str] = {}
    """The reasons, by operator or module."""
    layers: dict[str, Layer] = {}
    """In the order in which they first ran."""

    @property
    def red(self) -> list[WrongCall]:
        return [each for each in self.findings if each.severity in self.fail_on]


class Assertion(Struct, kw_only=True, omit_defaults=True):
    """One comparison of two tensors."""

    test: str
    file: str
    line: int
    source: str
    dtype: str = ""
    held: bool
    """Whether its own tolerance passed it."""
    outcome: Literal["right", "wrong", "unjudged"] = "unjudged"
    severity: Severity | None = None
    text: str = ""
    """What is wrong, or why it has no verdict."""
    measured_only: bool = False
    input_roundings: float | None = None
    passes_zeros: bool = False
    passes_5_percent: bool = False
    rtol: float | None = None
    atol: float | None = None
    """The least that holds beside that rtol."""
    relative_error: float | None = None
    """The norm of the difference over that of the expected value."""
    test_failed: bool = False
    """Whether the test failed by itself."""
    commands: dict[str, str] = {}
