"""report.html: one file, with no script and nothing to fetch."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from auditor.model.result import Audit, Result
from auditor.reporting import charts, coverage, table_chart, tables, verdict, words

_MOST_BYTES = 4_900_000
_LONGEST_TEXT = 1000


def html_report(result: Result, folder: Path) -> str:
    """Render the page. If it would be too large, it keeps every verdict but details only the most urgent."""
    audits = verdict.by_urgency(result.audits)
    numbers = {id(audit): number for number, audit in enumerate(audits, 1)}
    targets: dict[str, list[Audit]] = defaultdict(list)
    for audit in audits:
        targets[words.title(audit)].append(audit)
    found = verdict.findings(result, "new", "fixed", "known")
    detailed = max(len(audits), len(found))
    while True:
        page = (
            templates()
            .get_template("report.html")
            .render(
                result=result,
                folder=folder,
                audits=audits,
                targets=targets,
                found=found,
                detailed=detailed,
                anchor=lambda audit: f"audit-{numbers[id(audit)]}",
            )
        )
        page = re.sub(r"\n\s+", "\n", page)
        if len(page.encode()) <= _MOST_BYTES or not detailed:
            return page
        detailed = detailed * 2 // 3


@cache
def templates() -> Environment:
    found = Environment(
        loader=PackageLoader("auditor.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    found.globals.update(
        charts=charts, coverage=coverage, table_chart=table_chart, tables=tables, verdict=verdict, words=words
    )
    found.filters.update(figure=words.figure, share=words.share, counted=words.counted, listing=_listing)
    return found


def _shown(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return words.printable(words.clipped(value, _LONGEST_TEXT)) if is_text else value


def _listing(text: str) -> Markup:
    """Code, whole and with its indentation, which the page's own lines lose."""
    return Markup("&#10;").join(words.printable(text).split("\n"))
