"""Targets of the form `kernelbench:PROBLEM.py[:SOLUTION.py]`. The other modules here import PyTorch."""

from collections.abc import Iterable
from pathlib import Path

from auditor.errors import UsageError

SCHEME = "kernelbench:"


def files_of(source: str) -> list[Path]:
    """The problem's file, and then any solution's."""
    first, joint, second = source.removeprefix(SCHEME).partition(".py:")
    names = [first + ".py", second.removeprefix(":")] if joint else [first]
    if not all(name.endswith(".py") for name in names) or ".py:" in second:
        raise UsageError(f"give a problem as {SCHEME}PROBLEM.py or {SCHEME}PROBLEM.py:SOLUTION.py, not {source}")
    return [Path(name).expanduser() for name in names]


def source_of(files: Iterable[Path | str]) -> str:
    return SCHEME + ":".join(map(str, files))
