"""The tables of functions of one value, in words."""

from auditor.model.result import Audit, Result
from auditor.model.table import Table
from auditor.reporting.words import counted, figure, share, title

FIGURES = ("values", "wrong", "correctly rounded", "worst ULP", "at")
HEADING = "On every value"


def variant(audit: Audit, table: Table) -> str:
    """What tells a table from the audit's others: its output if there are several, and its parameters."""
    several = len({each.output for each in audit.tables}) > 1
    return ", ".join([table.output] * several + [f"{name} = {value}" for name, value in table.params.items()])


def rows(audits: list[Audit]) -> list[tuple[str, str, list[str]]]:
    """Each table's target, its format, and one text for each of FIGURES."""
    return [
        (f"{title(audit)} {variant(audit, table)}".rstrip(), audit.dtype, _figures(table))
        for audit in audits
        for table in audit.tables
    ]


def covered(table: Table) -> str:
    return f"all {table.values:,}" if table.covered == table.values else f"{table.covered:,} of {table.values:,}"


def wrong(table: Table) -> str:
    return "at least " * bool(table.unsettled) + f"{table.wrong:,}"


def caveats(table: Table) -> list[str]:
    """What the ULP figures leave out."""
    unmeasured, found = table.covered - table.measured, []
    if table.nonfinite:
        found.append(f"It gave NaN or Inf for {counted(table.nonfinite, 'value')} whose true result is in range.")
    if unmeasured:
        found.append(
            f"The ULP figures leave out {counted(unmeasured, 'value')} whose true result is NaN, is past the format's "
            "range, or cancels too far to be measured. Those are judged too."
        )
    return found


def left_out(result: Result) -> str:
    """Names the audits that have no table, if every value was asked for."""
    ran = (audit for audit in result.audits if audit.status in ("pass", "fail"))
    names = ", ".join(f"{title(audit)} ({audit.dtype})" for audit in ran if not (audit.tables or audit.partial))
    reason = "Not run on every value, which takes a function of one value in float32 or a smaller format"
    return f"{reason}: {names}" if names and result.exhaustive else ""


def _figures(table: Table) -> list[str]:
    worst = [figure(table.worst.ulps), table.worst.argument] if table.worst else ["–", "–"]
    if table.nonfinite:
        worst[1] += f", and {table.nonfinite:,} not finite"
    return [covered(table), wrong(table), share(table.correctly_rounded), *worst]
