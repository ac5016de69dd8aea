"""Files of pasted command lines, and rocBLAS's bench and profile logs."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from auditor.bench.lines import commands_on, from_line, numbered_lines
from auditor.bench.problem import Problem, problem_of
from auditor.errors import UsageError

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
"""What a terminal or a CI log puts around a line."""


@dataclass(frozen=True)
class Entry:
    origin: str
    """The file and line."""
    problem: Problem | None
    refusal: str = ""
    """Why there is no problem."""


def read_log(path: Path) -> list[Entry]:
    """An entry for each distinct line, since a bench log repeats a call as often as it was made. "-" is stdin."""
    try:
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if content.count(b"\0") > len(content) // 4:  # a stray NUL only spoils its own line
        raise UsageError(f"{path} is not UTF-8 text: save it as that")
    first_seen: dict[str, int] = {}
    for number, line in numbered_lines(_COLOUR.sub("", content.decode("utf-8-sig", errors="replace"))):
        first_seen.setdefault(line, number)
    entries: dict[str, Entry] = {}
    for line, number in first_seen.items():
        for command in commands_on(line):
            if command not in entries:
                entries[command] = _entry(f"{path}:{number}", command)
    if not entries:
        raise UsageError(f"{path} has no command lines; a line that begins with # is a comment")
    return list(entries.values())


def _entry(origin: str, line: str) -> Entry:
    try:
        return Entry(origin, problem_of(from_line(line)))
    except (UsageError, OSError) as error:
        return Entry(origin, None, str(error))
