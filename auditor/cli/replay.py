"""`auditor replay`."""

from pathlib import Path
from typing import Annotated

import typer

from auditor.cli.options import ContractName, Device, Timeout, seconds
from auditor.errors import UsageError


def replay(
    places: Annotated[list[Path], typer.Argument(metavar="CASE_OR_DIR", help="Saved cases, or folders of them.")],
    target: Annotated[str | None, typer.Option("--target", metavar="TARGET", help="Try this kernel instead.")] = None,
    contract: ContractName = None,
    device: Device = "auto",
    repeat: Annotated[
        int, typer.Option(metavar="N", help="Run each case this often, and give the rate of failure.")
    ] = 1,
    timeout: Timeout = "10s",
    script: Annotated[
        bool, typer.Option("--script", help="Print a program that shows one case without the auditor.")
    ] = False,
    pdb: Annotated[bool, typer.Option("--pdb", help="Run one case in the debugger, from the kernel's start.")] = False,
    sanitize: Annotated[
        bool, typer.Option("--sanitize", help="Also run each case under compute-sanitizer, which sees stray reads.")
    ] = False,
) -> None:
    """Run saved cases again: still failing, fixed, or cannot run."""
    from auditor import api
    from auditor.engine.debugging import Quit
    from auditor.reporting.terminal import show_replays
    from auditor.sanitizer import sanitized

    if script + pdb + sanitize > 1:
        raise UsageError("give only one of --script, --pdb and --sanitize")
    if script:
        typer.echo(api.script(_only_case(places, "--script"), target, contract, device), nl=False)
        return
    try:
        limit = seconds(timeout, "--timeout")
        outcomes = (
            [api.debug(_only_case(places, "--pdb"), target, contract, device)]
            if pdb
            else api.replay_all(places, target=target, contract=contract, device=device, repeat=repeat, timeout=limit)
        )
        statuses = show_replays((sanitized(each, target, device) for each in outcomes) if sanitize else outcomes)
    except Quit:
        raise typer.Exit(2) from None
    raise typer.Exit(2 if statuses["cannot run"] else 1 if statuses["still failing"] else 0)


def _only_case(places: list[Path], flag: str) -> Path:
    from auditor.model.case_files import case_paths

    if len(paths := list(case_paths(places))) != 1:
        raise UsageError(f"{flag} takes one case, and there are {len(paths)} in {', '.join(map(str, places))}")
    return paths[0]
