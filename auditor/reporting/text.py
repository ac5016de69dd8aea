"""A run's result as plain text, for the terminal and for `print`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

from auditor.escaping import printable
from auditor.model.comparison import Comparison
from auditor.model.result import Audit, Result
from auditor.reporting import tables
from auditor.reporting.verdict import (
    CHANGES,
    MARKS,
    UNFINISHED,
    also_in,
    at_own_shape,
    findings,
    mark,
    shortfall,
    tally,
    verdict,
)
from auditor.reporting.words import (
    FIGURES,
    SAMPLED,
    counted,
    figures,
    finding_text,
    sampling,
    switches_text,
    table,
    title,
)

_MOST_NAMED = 5
_LEGEND = (
    "swept: the share of the fixed boundary cases that ran.  error/bound: above 1 is past the contract.\n"
    "constrained: the share of outputs in which an error of 10% would have been caught."
)


def result_text(result: Result) -> str:
    """Write every finding, and then the summary."""
    found = findings(result, "new", "known", "fixed")
    blocks = [finding_text(audit, finding, None, also_in(result, audit, finding)) for audit, finding in found]
    return "\n\n".join([*blocks, printable(summary_text(result))])


def summary_text(result: Result, fits: Callable[[str], bool] = lambda text: True) -> str:
    """Write the table of audits, what they left out, and the verdict. `fits` says whether a table is narrow enough."""
    sampled, left_out = sampling(result.audits), tables.left_out(result)
    rows = [[name, dtype, *texts] for name, dtype, texts in tables.rows(result.audits)]
    ending = [verdict(result).headline, tally(result), *[UNFINISHED] * (not result.complete)]
    ending.append(f"seed {result.seed}, {result.seconds:.0f} s" + f" on {result.device}" * bool(result.versions))
    blocks = [
        _table(result.audits, fits) if result.audits else "",
        _LEGEND * any(audit.cases for audit in result.audits) + f"\n* {sampled}" * bool(sampled),
        table([[tables.HEADING.lower(), "format", *tables.FIGURES], *rows], right=range(2, 6)) if rows else "",
        left_out,
        "\n".join(_remarks(result.audits)),
        _comparison(result.comparison) if result.comparison else "",
        "\n".join(ending),
    ]
    return "\n\n".join(filter(None, blocks))


def _table(audits: list[Audit], fits: Callable[[str], bool]) -> str:
    """Write a row for each audit. If that is too wide, each target's name gets a line of its own."""
    head = ["", "target", "format", *(name + "*" * (name in SAMPLED) for name in FIGURES)]
    rows = [head, *([MARKS[mark(audit)], title(audit), audit.dtype, *figures(audit)] for audit in audits)]
    if fits(wide := table(rows, right=range(3, len(head)))):
        return wide
    first, *lines = table(([row[0], *row[2:]] for row in rows), right=range(2, len(head))).splitlines()
    groups = groupby(zip(audits, lines, strict=True), key=lambda pair: title(pair[0]))
    return "\n".join([first, *(line for name, group in groups for line in [name, *(line for _, line in group)])])


def _remarks(audits: Sequence[Audit]) -> list[str]:
    """Why audits fell short, and their switches. What holds for many targets is said once."""
    reasons: dict[tuple[str, str], list[str]] = defaultdict(list)
    for audit in audits:
        switches, short = switches_text(audit.environment), shortfall(audit) * (audit.status != "skipped")
        for reason in filter(None, [audit.reason, at_own_shape(audit), short, switches and f"with {switches}"]):
            reasons[title(audit), reason].append(audit.dtype)
    counts = Counter(reason for _, reason in reasons)
    lines = (
        f"{counts[reason]} targets: {reason}"
        if counts[reason] > _MOST_NAMED
        else f"{target} ({', '.join(dtypes)}): {reason}"
        for (target, reason), dtypes in reasons.items()
    )
    return list(dict.fromkeys(lines))


def _comparison(comparison: Comparison) -> str:
    head = f"against {comparison.baseline}, {counted(comparison.compared, 'audit')} compared on ordinary data:"
    rows = [[CHANGES[each.kind], each.target, each.dtype, each.text] for each in comparison.changes]
    return f"{head}\n{table(rows)}" if rows else f"{head} no change"
