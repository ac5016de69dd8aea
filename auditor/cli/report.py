"""`auditor report`."""

from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import FailOn


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR", help="The folders of runs, finished or not.")],
    baseline: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Compare with this run. Its findings count as known.")
    ] = None,
    fail_on: FailOn = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where the reports go.  [default: the run's folder; audit-merged for several]"
        ),
    ] = None,
) -> None:
    """Render a run's reports again, merge several runs, or compare with a baseline."""
    from auditor.reporting.rebuild import rebuild
    from auditor.reporting.terminal import show_findings, show_result, show_where
    from auditor.targets.choices import failing_outcomes

    result, folder = rebuild(runs, baseline, out, failing_outcomes(fail_on) if fail_on else None)
    show_findings(result, folder)
    show_result(result)
    show_where(folder)
    raise typer.Exit(result.exit_status)
