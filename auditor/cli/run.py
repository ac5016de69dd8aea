"""`auditor run`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import ContractName, Device, FailOn, Timeout, seconds
from auditor.engine.run import interrupts


@interrupts.deferred()
def run(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET",
            help="A built-in name or glob, file.py[::name], module:name, blas:PATH, "
            "kernelbench:PROBLEM.py[:SOLUTION.py] or definition:DEFINITION.json[:SOLUTION].",
        ),
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="FORMAT", help="Audit this format, or a mix as in a=e4m3,b=e5m2,out=bf16. Repeatable."),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(
            "--time",
            metavar="TIME",
            help="Search time for the whole run.  [default: 6s an audit up to 60s, and whole sweeps]",
        ),
    ] = None,
    cases: Annotated[
        int | None, typer.Option(metavar="N", help="Cases for each audit. With --seed, it repeats exactly.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="[default: a new one, which is printed]")] = None,
    device: Device = "auto",
    contract: ContractName = None,
    timeout: Timeout = "10s",
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes that search.  [default: one a core]")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Search on this Dask cluster instead, one process a thread.")
    ] = None,
    fill: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Use only this pattern of input values. `auditor list` shows them. Repeatable."
        ),
    ] = None,
    positive: Annotated[bool, typer.Option("--positive", help="Use no negative input values.")] = False,
    matrix: Annotated[Path | None, typer.Option(metavar="FILE.mtx", help="The sparse operand of gemmi.")] = None,
    shapes_from: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fuzz at the shapes and formats of a log, as bench reads it.")
    ] = None,
    huge_offsets: Annotated[bool, typer.Option("--huge-offsets", help="Also try offsets past 2^31 elements.")] = False,
    statistical: Annotated[
        bool, typer.Option(help="Also reject errors far above what rounding typically gives.")
    ] = True,
    exhaustive: Annotated[
        bool, typer.Option("--exhaustive", help="Run functions of one value on all 2^32 float32 values. Use a GPU.")
    ] = False,
    model_sizes: Annotated[
        bool | None, typer.Option(help="Also try the sizes of real models.  [default: on a GPU]", show_default=False)
    ] = None,
    known: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Replay these saved cases first. Their findings do not fail the run."),
    ] = None,
    fail_on: FailOn = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the cases and reports go.")] = Path("audit-out"),
) -> None:
    """Fuzz, shrink and report. With no target, audit the built-in Numba CUDA kernels."""
    from auditor.api import audit
    from auditor.model.result import USUAL_FAIL_ON
    from auditor.reporting.terminal import RunDisplay, show_where
    from auditor.targets.builtin import DEFAULT

    with RunDisplay(out) as display:
        result = audit(
            targets or DEFAULT,
            seconds=seconds(time, "--time") if time is not None else None,
            cases=cases,
            seed=seed,
            dtypes=dtype,
            contract=contract,
            device=device,
            timeout=seconds(timeout, "--timeout"),
            workers=workers,
            scheduler=scheduler,
            fills=fill or (),
            positive=positive,
            huge_offsets=huge_offsets,
            statistical=statistical,
            exhaustive=exhaustive,
            model_sizes=model_sizes,
            matrix=matrix,
            shapes_from=shapes_from,
            known=known or (),
            fail_on=fail_on or USUAL_FAIL_ON,
            out=out,
            handler=display,
            command=shlex.join(["auditor", *sys.argv[1:]]),
        )
    show_where(out)
    raise typer.Exit(result.exit_status)
