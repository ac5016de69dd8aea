"""Options that several commands share."""

import re
from typing import Annotated

import typer

from auditor.errors import UsageError

_UNITS = {"": 1, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}

Device = Annotated[
    str, typer.Option(metavar="auto|cpu|cuda", help="Where kernels run. cuda without a GPU is an error.")
]
ContractName = Annotated[
    str | None,
    typer.Option(
        "--contract", metavar="CONTRACT", help="A preset, or fields as in 'accumulate=float16'. Overrides the target's."
    ),
]
Timeout = Annotated[str, typer.Option(metavar="TIME", help="When one call counts as a hang, compilation aside.")]
FailOn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LIST",
        help="What gives exit status 1: new findings that are wrong, edge, precision or minor, a run that is "
        "incomplete, and a known case that is fixed.  [default: wrong,edge,precision]",
    ),
]


def seconds(text: str, flag: str) -> float:
    """A duration such as 90, 60s, 5m or 1h30m."""
    part = r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)"
    parts = re.findall(part, text.lower()) if len(text) < 40 and re.fullmatch(f"(?>{part})+\\s*", text.lower()) else []
    total = sum(float(count) * _UNITS[unit] for count, unit in parts) if all(unit in _UNITS for _, unit in parts) else 0
    if not total or (len(parts) > 1 and not all(unit for _, unit in parts)):
        raise UsageError(f"{flag} takes a time above zero, such as 90s, 5m or 8h, not {text!r}")
    return total
