"""What experiments showed about a failure: the conditions that it needs, and any arithmetic that explains it."""

from dataclasses import replace
from typing import Literal

from msgspec import Struct

from oracles.contract import Contract
from strategies.settings import SETTING

Severity = Literal["wrong", "edge", "precision", "minor"]
"""The worst first."""
Excuse = Literal["rounding", "flush", "spread", "range"]
"""What makes wrong values minor: they are within the outer limit, or only flush what is below float32's least normal
number, or only spread a NaN or Inf, or come from extreme values."""

VALUES = "values"
"""The symptom that a contract can excuse."""
SUSPECT = "suspect"
"""Values that only the measured verdict rejects."""
LEAK, REBOUND = "leak", "memory:rebound"
OVERRUN, REUSED = "memory:allocated", "memory:result"
DIFFERS, PASSES_NAN = "other bits", "NaN from nowhere"
"""A call in some setting breaks a promise to give the bits of a plain call, or gives a NaN where that gave none."""
RELATIVE = "relative"
FATAL = ("crash", "hang")
EDGE_VALUES = ("nan", "inf", "huge", "subnormal", "minute")


class Feature(Struct, frozen=True, omit_defaults=True):
    """Something that a case has or lacks, and that an experiment can take away."""

    kind: Literal["size", "cost", "rank", "layout", "choice", "scalar", "values", "trait"]
    subject: str = ""
    """The dimension, operand, parameter or trait. For values, any operand or scalar if it is empty.

    A size may also be a tensor of indices, any of which may have it, or a relation such as "keys/queries".
    """
    detail: str = ""
    """The field of a layout, the class of values, or a parameter's value. Empty for any but the plain one.

    For a size it is "relative" if it is an index or a relation, of which 0 is an ordinary value.
    """
    axes: tuple[int, ...] = ()
    """For a layout: the field's value, where that is axes."""
    least: int = 0
    most: int | None = None
    """For a size, cost or rank: the range that fails."""
    tile: int = 0
    """For a size: multiples of this pass."""
    period: int = 0
    """For a size: only those fail that are a multiple of this past the least."""
    not_power_of_two: bool = False
    """For a size: the powers of two pass."""

    @property
    def is_exact(self) -> bool:
        """For a size: whether a larger one may pass."""
        return self.most is not None or bool(self.tile or self.period or self.not_power_of_two)

    @property
    def edge(self) -> bool:
        return (
            self.detail in EDGE_VALUES
            if self.kind == "values"
            else self.kind == "size" and self.most == 0 and not self.detail
        )


class Condition(Struct, frozen=True, omit_defaults=True):
    """Every failing case that was tried has one of these features, and the minimal case passes without them."""

    text: str
    any_of: tuple[Feature, ...]
    minor: bool = False
    """Left out of a headline that has other conditions, as are the two rows that it takes to see a stride."""
    tried: str = ""
    """How far it was tried."""


class Cause(Struct, frozen=True, omit_defaults=True):
    symptom: str
    """ "values", "crash", "memory:input", "exception:KeyError" and so on."""
    text: str
    relaxation: dict[str, bool | int | str | None] = {}
    """Fields of the contract under which the failures pass."""
    conditions: tuple[Condition, ...] = ()
    slight: bool = False
    """The error is small beside the terms."""
    rate: float | None = None
    """The share of calls that fail, if not all do."""
    reproduced: bool = True
    """False if it was seen, but no fresh process would show it again."""
    outputs: tuple[str, ...] = ()
    """For wrong values of a reference: the outputs that are wrong. A failure of any other is another bug."""
    excuse: Excuse | None = None
    """If it stands for all the failures that have this excuse."""
    grade: Severity | None = None
    """The severity, where that follows from the size of the errors and not from the fields above."""

    def relaxed(self, contract: Contract) -> Contract:
        return replace(contract, **self.relaxation)  # type: ignore[arg-type]

    @property
    def severity(self) -> Severity:
        if self.grade or self.relaxation:
            return self.grade or "precision"
        edge = any(all(feature.edge for feature in condition.any_of) for condition in self.conditions)
        return "edge" if edge and not self.symptom.startswith(("memory", *FATAL)) else "wrong"

    def code(self, own_format: str) -> str:
        """Names the cause with no prose, sizes or outputs, alike in every format, for a finding's id."""
        if self.excuse:
            return f"{self.excuse},{self.severity}"
        if self.relaxation:
            named = (f"{name}={value}" if isinstance(value, str) else name for name, value in self.relaxation.items())
            return ",".join(sorted(named)).replace(own_format, "its own format")
        features = (feature for condition in self.conditions if not condition.minor for feature in condition.any_of)
        codes = {
            f"{'ragged' if x.tile else x.kind}:{x.detail if x.kind == 'values' or x.subject == SETTING else x.subject}"
            for x in features
        }
        return ",".join([self.symptom, *sorted(codes), *["flaky"] * (self.rate is not None)])
