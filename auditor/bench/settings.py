"""A command's flags over its client's defaults, read as numbers and formats."""

import math
from difflib import get_close_matches

from auditor.bench import clients
from auditor.bench.lines import Command
from auditor.errors import UsageError
from oracles.formats import Format, format_named

_MOST_INTEGER = 1 << 62


class Settings:
    """It remembers what was asked for, so that every flag that played no part can be named."""

    def __init__(self, command: Command) -> None:
        self.client, self._flags = command.client, command.flags
        self._read = {"call_count"}
        self._notes: list[str] = []
        lacking = [x for name, x in self._flags.items() if name in clients.LACKING and not self.off(name)]
        if lacking:
            named = ", ".join(" ".join(filter(None, (flag.spelling, flag.value))) for flag in lacking)
            raise UsageError(f"not audited: no op here computes what {named} would make of the result")
        known = clients.PROBLEM | clients.HARMLESS | clients.LACKING
        if unknown := next((name for name in self._flags if name not in known), None):
            close = get_close_matches(unknown, known, n=1, cutoff=0.75)
            hint = f"; did you mean --{close[0]}?" if close else ""
            raise UsageError(f"{self.spelling(unknown)[:40]} is unknown, and might change the problem{hint}")

    def given(self, name: str) -> bool:
        self._read.add(name)
        return name in self._flags

    def off(self, name: str) -> bool:
        return not self.given(name) or self.value(name).lower() in clients.OFF

    def value(self, name: str) -> str:
        """Of a flag that is given, and may be a bare switch."""
        return self._flags[name].value or ""

    def spelling(self, name: str) -> str:
        return self._flags[name].spelling if name in self._flags else f"--{name}"

    def text(self, name: str, default: str = "") -> str:
        if not self.given(name):
            return self.client.defaults.get(name, default)
        if (value := self._flags[name].value) is None:
            raise UsageError(f"{self.spelling(name)} needs a value")
        return value

    def refusal(self, name: str, reason: str) -> UsageError:
        return UsageError(f"{self.spelling(name)} {self.text(name)[:40]}: {reason}")

    def integer(self, name: str, default: int = 0, least: int = 0) -> int:
        text = self.text(name, str(default))
        try:
            value = int(text, 16 if text.startswith("0x") else 10)
        except ValueError:
            raise self.refusal(name, "that is not an integer") from None
        if not least <= value <= _MOST_INTEGER:
            raise self.refusal(name, f"it must be at least {least}" if value < least else "that is too large")
        return value

    def number(self, name: str) -> float:
        try:
            value = float(self.text(name, "0"))
        except ValueError:
            raise self.refusal(name, "that is not a number") from None
        if not math.isfinite(value):
            raise self.refusal(name, "it must be finite; in a log, NaN stands for a null pointer")
        return value

    def format(self, name: str, default: Format | None = None) -> Format:
        if default and not self.text(name):
            return default
        try:
            return format_named(self.text(name).removeprefix("c_"))
        except ValueError:
            raise self.refusal(name, "no such format here; `auditor list` names them") from None

    def note(self, text: str) -> None:
        self._notes.append(text)

    def notes(self) -> tuple[str, ...]:
        unread = [flag.spelling for name, flag in self._flags.items() if name not in self._read]
        return (*self._notes, *[f"ignored, as not changing the problem: {', '.join(unread)}"] * bool(unread))
