"""Phrases and figures that every kind of report shares."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from auditor.escaping import printable
from auditor.model.finding import Finding
from auditor.model.result import Audit, Environment
from auditor.targets.triton import interpreter

_WIDTH = 100
_MOST_CALLS, _MOST_OPS = 3, 6

SEVERITIES = {
    "wrong": "the worst kind, for a failure on ordinary values, a stray access to memory, a leak, a crash or a hang",
    "edge": "it failed only with NaN, Inf, subnormals, extreme values or an empty size",
    "precision": "a choice of arithmetic explains it, or its errors are small",
    "minor": "it is past the contract, but by nothing that would stop a merge",
}

FIGURES = ("cases", "swept", "declined", "constrained", "error/bound", "median ULP", "Frobenius", "reference")
SAMPLED = FIGURES[-3:]
"""These are of an audit's last sample."""


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def title(audit: Audit) -> str:
    return f"{audit.target} [{audit.variant}]" if audit.variant else audit.target


def figure(value: float | None) -> str:
    return "–" if value is None else f"{value:.0f}" if 1000 <= value < 1e6 else f"{value:.3g}"


def share(value: float | None) -> str:
    """A percentage that reads 0% or 100% only if it is."""
    if value is None:
        return "–"
    return f"{min(max(value, 0.001), 0.999):.1%}" if 0.995 <= value < 1 or 0 < value < 0.005 else f"{value:.0%}"


def figures(audit: Audit) -> list[str]:
    """One for each of FIGURES."""
    kernel, reference = (audit.samples[-1].kernel, audit.samples[-1].reference) if audit.samples else (None, None)
    sampled = [kernel.median, kernel.frobenius] if kernel else [None, None]
    errors = map(figure, (audit.max_ratio, *sampled, reference.frobenius if reference else None))
    return [f"{audit.cases:,}", share(audit.swept), f"{audit.declined:,}", share(audit.constrained), *errors]


def sizes(dims: Mapping[str, int]) -> str:
    return ", ".join(f"{dim} = {size}" for dim, size in dims.items())


def sampling(audits: Iterable[Audit]) -> str:
    """What the SAMPLED figures were measured on."""
    ops: dict[str, dict[str, None]] = defaultdict(dict)
    for audit in (audit for audit in audits if audit.samples):
        ops[sizes(audit.samples[-1].dims)][audit.op] = None
    places = "; ".join(
        f"{' and '.join(names)} at {dims}" if dims else " and ".join(names) for dims, names in ops.items()
    )
    places = "at the sizes that the report gives" if sum(map(len, ops.values())) > _MOST_OPS else places
    return places and f"measured on standard normal data ({places}); reference is the reference's own Frobenius error"


RETIRE = "Take its case out of the known ones, or this bug will be known, and not new, if it comes back."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def table(rows: Iterable[list[str]], right: Iterable[int] = ()) -> str:
    """Columns, of which those numbered in `right` are aligned to the right."""
    rows, right = list(rows), set(right)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([(str.rjust if i in right else str.ljust)(cell, widths[i]) for i, cell in enumerate(row)] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def replay_command(finding: Finding, folder: Path) -> str | None:
    path = finding.case and str(folder / finding.case)
    return path and shlex.join(["auditor", "replay", f"./{path}" if path.startswith("-") else path])


def case_lines(finding: Finding) -> list[str]:
    """The minimal case's operands and settings."""
    if not finding.exhibit:
        return []
    pieces = [*(f"{matrix.name} = {matrix.line}" for matrix in finding.exhibit.operands), *finding.exhibit.settings]
    if any(char in piece for piece in pieces for char in "×…"):
        pieces.insert(0, sizes(finding.dims))
    calls = finding.exhibit.earlier_calls
    earlier = [clipped(f"after a call with {line}", 3 * _WIDTH) for line in calls[:_MOST_CALLS]]
    earlier += [f"and after {counted(len(calls) - _MOST_CALLS, 'more call')}"] * (len(calls) > _MOST_CALLS)
    lines = [*earlier, *pieces[:1]]
    for piece in pieces[1:]:
        lines[-1:] = [f"{lines[-1]}   {piece}"] if len(lines[-1]) + len(piece) < _WIDTH else [lines[-1], piece]
    return lines


def finding_text(audit: Audit, finding: Finding, folder: Path | None, also_in: Sequence[str] = ()) -> str:
    """Write a finding as plain text: its headline, its minimal case, and what to do next.

    `folder` is the run's, if that is known. `also_in` names other formats that have the same finding.
    """
    mark = {"new": "FAIL", "known": "KNOWN", "fixed": "FIXED"}[finding.state]
    if (finding.state, finding.severity) == ("new", "minor"):
        worse = any(each.severity != "minor" and each.state != "fixed" for each in audit.findings)
        mark = "NOTE" if worse or audit.status != "fail" else mark
    formats = ", ".join([audit.dtype, *also_in])
    head = f"{mark}  {title(audit)}  {formats}  [{finding.severity}]  {finding.kind}: {finding.cause}"
    if finding.state != "new":
        return printable(head) + f"\n  {RETIRE}" * (finding.state == "fixed")
    body = [*case_lines(finding), finding.exhibit and finding.exhibit.observation, finding.passing, *finding.tried]
    body += [finding.note]
    body += [f"also shows as {other.kind}: {other.cause} ({other.id})" for other in finding.also]
    saved = {"replay": replay_command(finding, folder)} if folder else {"saved ": finding.case}
    actions = saved | {"accept": finding.accept, "avoid ": finding.avoid}
    blocks = [[line for line in body if line], [f"{label}   {text}" for label, text in actions.items() if text]]
    return printable("\n\n".join([head, *("\n".join(f"  {line}" for line in block) for block in blocks if block)]))


def switches_text(environment: Environment) -> str:
    """The global switches that were in force, and what a run under Triton's interpreter leaves untried."""
    text = ", ".join(f"{name} = {value}" for name, value in environment.switches.items())
    limits = ". The interpreter shows wrong indices, masks and formulas, but no race, tf32 or approximate function"
    return text + limits * (interpreter.SWITCH in environment.switches)
