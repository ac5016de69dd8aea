"""`auditor bench`."""

from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import ContractName, Device, Timeout, seconds
from auditor.errors import UsageError

SETTINGS = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
"""The clients' flags pass through untouched. With -h known, `-rh` would ask for help instead of float16."""


def bench(
    context: typer.Context,
    flags: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PROGRAM] FLAG",
            help="A problem in the flags of rocblas-bench, hipblaslt-bench or hipsparse-bench, as in "
            "-f gemm -r f16_r -m 512 -n 512 -k 512. The functions are gemm, gemm_ex, gemv, their batched forms, "
            "matmul, gemmi and softmax.",
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option("--target", metavar="TARGET", help="The kernel. Repeatable.  [default: the built-in one]"),
    ] = None,
    log: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Read command lines, or a bench or profile log. - is stdin."),
    ] = None,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV instead of a table.")] = False,
    device: Device = "auto",
    contract: ContractName = None,
    timeout: Timeout = "5m",
) -> None:
    """Time one problem, or those of a log, beside its error and its verdict."""
    from auditor.bench import run
    from auditor.bench.lines import from_words
    from auditor.bench.log import Entry, read_log
    from auditor.bench.problem import problem_of
    from auditor.reporting.bench import show_csv, show_table
    from auditor.targets.choices import contract_of

    words = list(flags or ())
    if "-h" in words:
        typer.echo(context.get_help())
        raise typer.Exit
    if device.isdigit():  # the clients' own --device, which is an ordinal
        words, device = [*words, "--device", device], "auto"
    if log and words:
        raise UsageError(f"--from takes its problems from the file, so {words[0]} would do nothing")
    entries = read_log(log) if log else [Entry("", problem_of(from_words(words)))]
    chosen, limit = None if contract is None else contract_of(contract), seconds(timeout, "--timeout")
    rows = run.bench(entries, target or (), device=device, contract=chosen, timeout=limit)
    statuses = {row.status for row in (show_csv if csv else show_table)(rows)}
    raise typer.Exit(1 if "WRONG" in statuses else 2 if statuses - {"pass"} else 0)
