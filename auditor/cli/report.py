"""`auditor report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR", help="The folders of runs, finished or not.")],
    baseline: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Compare with this run. Its findings count as known.")
    ] = None,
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

    result, folder = rebuild(runs, baseline, out)
    show_findings(result, folder)
    show_result(result)
    show_where(folder)
    raise typer.Exit(result.exit_status)
