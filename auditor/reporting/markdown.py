"""report.md, which stands alone as a pull-request comment."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from auditor.escaping import printable
from auditor.model.result import Result
from auditor.reporting import tables
from auditor.reporting.verdict import (
    CHANGES,
    MARKS,
    UNFINISHED,
    also_in,
    by_urgency,
    findings,
    mark,
    remark,
    tally,
    verdict,
)
from auditor.reporting.words import FIGURES, clipped, figures, finding_text, sampling, title

_ROOM = 60_000
"""Bytes for the lists. GitHub refuses a comment of more than 65,536 characters."""
_LONGEST_TEXT = 300
_LONGEST_FINDING = 4000
_MOST_UNFOLDED = 12
_SIGNS = {"fail": "❌", "caution": "⚠️", "pass": "✅"}
_LEGEND = (
    "A ULP is the gap between neighbouring numbers of the output's format, so rounding once gives a median of 0.25. "
    "There is a finding when error/bound passes 1, where the bound is the most error that its "
    "contract can explain. Constrained is the share of outputs for which an error of a tenth of their neighbours' "
    "size would have been caught, and swept is the share of the fixed list of boundary cases that ran."
)


def markdown_report(result: Result, folder: Path) -> str:
    answer = verdict(result)
    parts = [f"## {_SIGNS[answer.tone]} {answer.headline}", f"Numerical audit: {tally(result)}."]
    if not result.complete:
        parts.append(f"> {UNFINISHED}")
    room = _ROOM
    # Each list may take a share of the room that is left, so that none crowds out the next.
    for section, share in (
        (_new, 0.5),
        (_changes, 0.4),
        (_reasons, 0.25),
        (_minor, 0.25),
        (_old, 0.3),
        (_tables, 0.4),
        (_audits, 1.0),
    ):
        if text := section(result, folder, int(room * share)):
            parts.append(text)
            room -= len(text.encode())
    command = f" {_code(result.command)}" if result.command else ""
    parts.append(f"Seed {result.seed}, {result.seconds:.0f} s on {_code(result.device)}.{command}")
    return "\n\n".join(parts) + "\n"


def _new(result: Result, folder: Path, room: int) -> str:
    pairs = [pair for pair in findings(result, "new") if pair[1].severity != "minor" or result.fails_on(pair[1])]
    texts = (clipped(finding_text(*pair, folder, also_in(result, *pair)), _LONGEST_FINDING) for pair in pairs)
    return _section("New findings", [], map(_fenced, texts), room)


def _minor(result: Result, folder: Path, room: int) -> str:
    rows = (
        _row(
            [
                _code(title(audit)),
                _code(", ".join([audit.dtype, *also_in(result, audit, finding)])),
                _code(finding.cause),
            ]
        )
        for audit, finding in findings(result, "new")
        if finding.severity == "minor" and not result.fails_on(finding)
    )
    return _section("Minor findings, which do not stop a merge", _head(["target", "format", "cause"]), rows, room)


def _changes(result: Result, folder: Path, room: int) -> str:
    if not (comparison := result.comparison):
        return ""
    heading = f"Against the baseline {_code(comparison.baseline)}"
    rows = (_row([CHANGES[c.kind], _code(c.target), _code(c.dtype), _code(c.text)]) for c in comparison.changes)
    return _section(heading, _head(["", "target", "format", "change"]), rows, room) or f"### {heading}\n\nNo change."


def _reasons(result: Result, folder: Path, room: int) -> str:
    rows = (
        _row([MARKS[mark(audit)], _code(title(audit)), _code(audit.dtype), _code(reason)])
        for audit in by_urgency(result.audits)
        if (reason := remark(audit))
    )
    return _section("What was left out", _head(["", "target", "format", "reason"]), rows, room)


def _old(result: Result, folder: Path, room: int) -> str:
    rows = (
        _row(
            [
                finding.state,
                _code(title(audit)),
                _code(audit.dtype),
                finding.severity,
                _code(f"{finding.kind}: {finding.cause}"),
            ]
        )
        for audit, finding in findings(result, "fixed", "known")
    )
    return _section("Earlier findings", _head(["", "target", "format", "severity", "cause"]), rows, room)


def _tables(result: Result, folder: Path, room: int) -> str:
    rows = (_row(map(_code, [name, dtype, *texts])) for name, dtype, texts in tables.rows(result.audits))
    section = _section(tables.HEADING, _head(["target", "format"], tables.FIGURES), rows, room)
    left_out = tables.left_out(result)
    return "\n\n".join(filter(None, [section, left_out and _code(left_out)]))


def _audits(result: Result, folder: Path, room: int) -> str:
    rows = (
        _row([MARKS[mark(audit)], _code(title(audit)), _code(audit.dtype), *figures(audit)])
        for audit in by_urgency(result.audits)
    )
    sampled = [f"The last three figures are {_code(text)}.", ""] if (text := sampling(result.audits)) else []
    table = "\n".join([*_head(["", "target", "format"], FIGURES), *_within(rows, room), "", *sampled, _LEGEND])
    if len(result.audits) <= _MOST_UNFOLDED:
        return f"### Audits\n\n{table}"
    return f"<details><summary>All {len(result.audits)} audits</summary>\n\n{table}\n\n</details>"


def _section(heading: str, head: list[str], items: Iterable[str], room: int) -> str:
    shown = list(_within(items, room))
    return "\n".join([f"### {heading}", "", *head, *shown]) if shown else ""


def _within(items: Iterable[str], room: int) -> Iterator[str]:
    items = list(items)
    for done, item in enumerate(items):
        if (room := room - len(item.encode()) - 1) < 0:
            yield f"\n…and {len(items) - done:,} more, in report.html."
            return
        yield item


def _head(words: Sequence[str], numbers: Sequence[str] = ()) -> list[str]:
    return [_row([*words, *numbers]), _row(["---"] * len(words) + ["--:"] * len(numbers))]


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _code(text: str) -> str:
    """Text that is not ours, set as code, where neither markup nor a mention nor a table's bar has any effect."""
    text = clipped(printable(" ".join(text.split())), _LONGEST_TEXT)
    if text and not re.search(r"[`|<>\\]", text):
        return f"`{text}`"
    return "<code>" + re.sub(r"[!-&(-+/:<->@\[-`{-~]", lambda match: f"&#{ord(match[0])};", text) + "</code>"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}\n"
