"""What the terminal shows: live progress on stderr, and findings and the verdicts on stdout."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self, get_args

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column
from rich.text import Text

from auditor.engine.events import Event, Finished, Found, Progressed
from auditor.engine.replay import Replay
from auditor.escaping import printable
from auditor.model.finding import Finding, Kind
from auditor.model.result import Audit, Result
from auditor.reporting.text import summary_text
from auditor.reporting.verdict import (
    also_in,
    findings,
    identity,
    place,
)
from auditor.reporting.words import case_lines, counted, finding_text

_STYLES = {
    r"(?m)^ *(FAIL|ERROR|STILL FAILING|CANNOT RUN|now fails|loosened)\b": "bold red",
    r"(?m)^ *(pass|FIXED|accuracy gained|not seen again)\b": "green",
    r"(?m)^ *(NOTE|KNOWN|known|partial|skipped|accuracy lost)\b": "yellow",
    rf"(?<=  )({'|'.join(get_args(Kind))}): .*": "bold",
    r"(?m)^(  (replay|accept|avoid )  |(\* |swept: |constrained: ).*)": "dim",
}
_LOG_SECONDS = 30.0


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has left. The run goes on, so that its files and its exit status are right."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def say(text: str) -> None:
    styled = Text(printable(text))
    for pattern, style in _STYLES.items():
        styled.highlight_regex(pattern, style)
    _Console().print(styled, soft_wrap=True)


class RunDisplay:
    """A handler of a run's events. Where stderr is a log rather than a terminal, progress is an occasional line."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._shown = folder, dict[object, Audit]()
        self._ids: dict[tuple[str, str], set[str]] = defaultdict(set)
        console = _Console(stderr=True)
        # The line stops short of the edge. Otherwise the echo of Ctrl-C wraps it, and it is not erased.
        room = Column(no_wrap=True, max_width=max(console.width - 36, 8))
        status = TextColumn("{task.description}", markup=False, table_column=room)
        columns = BarColumn(20), TimeElapsedColumn(), status
        self._bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self._task = self._bar.add_task("loading", total=1.0)
        self._live, self._logged = console.is_terminal, time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._live:
            self._bar.stop()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Progressed):
            self._show_progress(event)
            return
        self.__exit__()
        if isinstance(event, Found):
            self._show_once(event.audit, event.finding)
            self.__enter__()
        elif isinstance(event, Finished):
            for audit, finding in findings(event.result, "new"):
                if identity(audit, finding) not in self._shown and finding.severity == "minor":
                    _show_finding(audit, finding, self.folder, also_in(event.result, audit, finding))
            show_result(event.result)

    def _show_once(self, audit: Audit, finding: Finding) -> None:
        """A new minor finding waits for the end, by when a bug may have been found that matters more."""
        if (finding.state, finding.severity) == ("new", "minor"):
            return
        if (first := self._shown.setdefault(identity(audit, finding), audit)) is audit:
            _show_finding(audit, finding, self.folder)
            shown, standing = self._ids[audit.target, audit.dtype], {each.id for each in audit.findings}
            if replaced := sorted(shown - standing):
                say(f"That finding also explains, and so replaces, {' and '.join(replaced)} above.\n")
            self._ids[audit.target, audit.dtype] = shown & standing | {finding.id}
        else:
            say(f"{finding.id} also shows in {place(audit, first)}\n")

    def _show_progress(self, event: Progressed) -> None:
        text = f"{counted(event.cases, 'case')}, {counted(len(event.result.findings), 'finding')}"
        text += f", {min(event.tabled):.0%} of a float32 table" if event.tabled else ""
        active = ", ".join(name.rpartition("::")[2] for name in event.active)
        self._bar.update(self._task, completed=min(event.fraction, 0.99), description=printable(f"{text}  {active}"))
        if not self._live and time.monotonic() - self._logged > max(_LOG_SECONDS, event.result.seconds / 10):
            self._logged = time.monotonic()
            _Console(stderr=True).out(f"{event.fraction:.0%} done: {text}\n", highlight=False)


def show_findings(result: Result, folder: Path) -> None:
    for audit, finding in findings(result, "new", "known", "fixed"):
        _show_finding(audit, finding, folder, also_in(result, audit, finding))


def show_result(result: Result) -> None:
    say(summary_text(result, _fits))


def show_where(folder: Path) -> None:
    say(f"report: {folder / 'report.html'}")


def show_replays(outcomes: Iterable[Replay]) -> Counter[str]:
    statuses: Counter[str] = Counter()
    for outcome in outcomes:
        statuses[outcome.status] += 1
        finding = outcome.finding
        say(f"{outcome.status.upper()}  {outcome.target}  {outcome.dtype}  {outcome.path}")
        lines = [f"saved as [{finding.severity}]  {finding.kind}: {finding.cause}", *case_lines(finding)] * (
            outcome.status != "cannot run"
        )
        rate = f"{outcome.failures or 'none'} of {counted(outcome.calls, 'call')} failed" * (outcome.calls > 1)
        for line in filter(
            None, [*lines, outcome.message, rate, outcome.note, outcome.device and f"on {outcome.device}"]
        ):
            say(f"  {line}")
        for line in outcome.output.splitlines():
            say(f"  | {line}")
        say("")
    say(", ".join(f"{count} {status}" for status, count in statuses.items()))
    return statuses


def _show_finding(audit: Audit, finding: Finding, folder: Path, formats: Sequence[str] = ()) -> None:
    text = finding_text(audit, finding, folder, formats)
    if not _fits(text.partition("\n")[0]):
        text = text.replace(f"  [{finding.severity}]  ", f"\n  [{finding.severity}]  ", 1)
    say(text + "\n")


def _fits(text: str) -> bool:
    console = Console()
    return not console.is_terminal or max(map(len, text.splitlines())) <= console.width
