"""The command line: argument parsing only. A command imports what it needs as it runs, so `--help` is quick."""

import signal
import sys

import typer

import auditor
from auditor.cli import bench, listing, probe, replay, report, run
from auditor.errors import UsageError
from auditor.escaping import printable

app = typer.Typer(
    help="Fuzz numerical kernels and judge them against proved error bounds, with no tolerance to choose.\n\n"
    "Exit status: 0 clean, 1 new findings, 2 could not audit.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("run")(run.run)
app.command("replay")(replay.replay)
app.command("report")(report.report)
app.command("probe")(probe.probe)
app.command("bench", context_settings=bench.SETTINGS)(bench.bench)
app.command("list")(listing.show)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"ulp-auditor {auditor.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
    auditor._refuse_shadows()


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(ending, signal.default_int_handler)
    try:
        app(prog_name="auditor")
    except (UsageError, OSError) as error:
        print(printable(f"auditor: {error}"), file=sys.stderr)
        sys.exit(2)
