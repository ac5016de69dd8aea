"""Targets of the form `definition:DEFINITION.json[:SOLUTION]`. All but `files` of the modules here import PyTorch."""

import re
from collections.abc import Iterable
from pathlib import Path

from auditor.errors import UsageError

SCHEME = "definition:"


def files_of(source: str) -> list[Path]:
    """The definition's file, and then any solution's."""
    if not (found := re.fullmatch(r"(.+?\.json)(?:::?(.+\.(?:json|py)))?", source.removeprefix(SCHEME), re.I)):
        raise UsageError(f"give {SCHEME}DEFINITION.json, and then any :SOLUTION.json or :SOLUTION.py, not {source}")
    return [Path(name).expanduser() for name in found.groups() if name]


def source_of(files: Iterable[Path | str]) -> str:
    return SCHEME + ":".join(map(str, files))


def workloads_of(definition: Path) -> Path | None:
    """The file of a definition's workloads: its namesake, FlashInfer-Bench's or SOL-ExecBench's."""
    own = definition.absolute().with_suffix(".jsonl")
    trees = [x.with_name("workloads") / own.relative_to(x) for x in own.parents if x.name == "definitions"]
    return next((path for path in (own, *trees, own.with_name("workload.jsonl")) if path.is_file()), None)
