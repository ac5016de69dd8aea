"""`auditor replay`."""

from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import ContractName, Device, Timeout, seconds


def replay(
    places: Annotated[list[Path], typer.Argument(metavar="CASE_OR_DIR", help="Saved cases, or folders of them.")],
    target: Annotated[str | None, typer.Option("--target", metavar="TARGET", help="Try this kernel instead.")] = None,
    contract: ContractName = None,
    device: Device = "auto",
    repeat: Annotated[
        int, typer.Option(metavar="N", help="Run each case this often, and give the rate of failure.")
    ] = 1,
    timeout: Timeout = "10s",
) -> None:
    """Run saved cases again: still failing, fixed, or cannot run."""
    from auditor.api import replay_all
    from auditor.reporting.terminal import show_replays

    limit = seconds(timeout, "--timeout")
    statuses = show_replays(
        replay_all(places, target=target, contract=contract, device=device, repeat=repeat, timeout=limit)
    )
    raise typer.Exit(2 if statuses["cannot run"] else 1 if statuses["still failing"] else 0)
