"""A summary's findings with their saved cases, which say whether two of them are the same bug."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from auditor.engine.causes.duplicates import same_bug
from auditor.errors import UsageError
from auditor.model import case_files
from auditor.model.finding import Finding
from auditor.model.saved import Saved


@dataclass(frozen=True)
class Recorded:
    finding: Finding
    saved: Saved | None
    """None if its file is gone."""

    @property
    def steady(self) -> bool:
        return self.saved.steady if self.saved else self.finding.rate is None

    def same_bug(self, later: "Recorded") -> bool:
        """Whether two findings are one bug. Without both files, only the same kind at the same sizes counts."""
        if self.saved and later.saved:
            return same_bug(self.saved, later.saved)
        return (self.finding.kind, self.finding.dims) == (later.finding.kind, later.finding.dims)


def recorded(findings: Iterable[Finding], home: Path) -> list[Recorded]:
    """Each finding, and any that format 1 had joined to it."""
    found = []
    for finding in (each for first in findings for each in (first, *first.also)):
        saved = None
        with suppress(UsageError):
            saved = case_files.load(home / finding.case) if finding.case else None
        found.append(Recorded(finding, saved))
    return found
