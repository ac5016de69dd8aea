"""A run's output folder."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Self

from auditor.engine.events import Event, Finished, Found
from auditor.errors import UsageError
from auditor.model import case_files
from auditor.model.files import to_json, write_atomically
from auditor.model.result import Result
from auditor.model.saved import Saved
from auditor.reporting.html import html_report
from auditor.reporting.junit import junit_report
from auditor.reporting.markdown import markdown_report

SUMMARY = "summary.json"
_REPORTS = {"report.html": html_report, "report.md": markdown_report, "junit.xml": junit_report}
_SIGNS = {
    "report.html": rb"numerical audit</title>",
    "report.md": rb"\nNumerical audit: ",
    "junit.xml": rb'<testsuites name="auditor"',
    SUMMARY: rb'^\{\s*"(format": *\d+,\s*"seed|audits)"',
}
"""What shows, near its start, that a run wrote a file."""
_CHECKPOINT_SECONDS = 5.0
_REST = 20
"""Between checkpoints, the run works for at least this many times as long as one takes."""


class Folder:
    """Keeps cases as they are found, checkpoints the summary, and renders the reports at the end.

    A write that fails does not raise, so that the other reporters still hear of everything. It sets `failure`, which is
    raised on leaving the folder.
    """

    def __init__(self, path: Path, run: str | None = None) -> None:
        self.path, self._run = path, run
        self.failure: str | None = None
        self._ours: dict[tuple[str, str, str, str], Path] = {}
        self._due = self._rested = 0.0

    def __enter__(self) -> Self:
        try:
            if foreign := [name for name in _SIGNS if _is_foreign(self.path / name)]:
                raise UsageError(
                    f"{self.path / foreign[0]} is not the auditor's, and would be replaced: "
                    "move it, or choose another --out"
                )
            (self.path / "cases").mkdir(parents=True, exist_ok=True)
            self._lock = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            raise UsageError(f"cannot use {self.path} as the output folder: {error.strerror}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._lock)
            raise UsageError(f"another run is writing to {self.path}: wait for it, or choose another --out") from None
        except OSError:  # some network file systems have no locks, and each file is still written whole
            pass
        return self

    def __exit__(self, *error: object) -> None:
        os.close(self._lock)
        if self.failure:
            raise UsageError(self.failure)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Found):
            self._due = min(self._due, self._rested)
        if isinstance(event, Finished) or time.monotonic() >= self._due:
            self.write_summary(event.result)
        if isinstance(event, Finished):
            self.write_reports(event.result)

    def supersede(self) -> None:
        """Put away an earlier run's results, so that they cannot pass for this one's however it ends."""
        with self._writing():
            for path in [*(self.path / name for name in _REPORTS), *self.path.glob("cases/.*.partial")]:
                path.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                (self.path / SUMMARY).replace(self.path / f"{SUMMARY}.previous")

    def keep(self, saved: Saved, source: str) -> str | None:
        """Save a run's case, in place of those that the same run wrote for it or for the findings that it replaces."""
        saved = replace(saved, run=self._run if saved.finding.state == "new" else None)
        if ".py::" in source:
            saved = replace(saved, source=os.path.relpath(source.rpartition("::")[0], self.path.resolve() / "cases"))
        key = saved.target, saved.dtype, saved.case.digest, saved.finding.id
        gone = [x for x in self._ours if x != key and x[:2] == key[:2] and x[2] in saved.replaces]
        for each in (each for each in gone if each[3] == key[3] and key not in self._ours):
            self._ours[key] = self._ours[each]
        if not (path := self._ours.get(key) or self._place_for(saved)).exists():
            self._ours[key] = path
        if place := self._save(saved, path):
            for old in {self._ours.pop(each) for each in gone} - {path}:
                with self._writing():
                    old.unlink(missing_ok=True)
        return place

    def add(self, saved: Saved) -> str | None:
        """Save a case beside those that are there, and say where."""
        return self._save(saved, self._place_for(saved))

    def write_summary(self, result: Result) -> None:
        began = time.monotonic()
        with self._writing():
            write_atomically(self.path / SUMMARY, to_json(result))
        self._rested = began + _REST * (time.monotonic() - began)
        self._due = max(self._rested, began + _CHECKPOINT_SECONDS)

    def write_reports(self, result: Result) -> None:
        for name, render in _REPORTS.items():
            with self._writing():
                write_atomically(self.path / name, render(result, self.path).encode())

    def _place_for(self, saved: Saved) -> Path:
        """A file named for the finding's id. A different case from an earlier run is never replaced."""
        stem = Path(saved.finding.id).name
        paths = (self.path / "cases" / (f"{stem}-{i}.json" if i > 1 else f"{stem}.json") for i in count(1))
        return next(path for path in paths if _free_or_same(path, saved))

    def _save(self, saved: Saved, path: Path) -> str | None:
        with self._writing():
            case_files.save(saved, path)
            return path.relative_to(self.path).as_posix()
        return None

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.failure = (
                f"cannot write to {self.path}: {error.strerror}. The files there are whole, "
                f"and `auditor report {self.path}` renders what they hold"
            )


def _is_foreign(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file:
        return not re.search(_SIGNS[path.name], file.read(4096))


def _free_or_same(path: Path, saved: Saved) -> bool:
    if not path.exists():
        return True
    try:
        there = case_files.load(path)
    except UsageError:
        return False
    return (there.target, there.contract, there.case.digest) == (saved.target, saved.contract, saved.case.digest)
