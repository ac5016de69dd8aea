"""How a run differs from a baseline."""

from typing import Literal

from msgspec import Struct

ChangeKind = Literal["failing", "loosened", "lost", "gained", "gone", "uncompared"]
"""In the order in which a reviewer should read them."""


class Change(Struct, frozen=True):
    target: str
    dtype: str
    kind: ChangeKind
    text: str


class Comparison(Struct, frozen=True):
    baseline: str
    """The baseline's folder."""
    compared: int
    """The audits whose sweeps could be compared."""
    changes: list[Change]
