"""Reading a run's summary back."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from auditor.errors import UsageError
from auditor.model import case_files, format1
from auditor.model.files import read_json
from auditor.model.result import Result
from auditor.reporting.folder import SUMMARY
from oracles.judging.metrics import ULP_EDGES

_Positive = Annotated[int, msgspec.Meta(ge=1)]
_Histogram = Annotated[list[Annotated[int, msgspec.Meta(ge=0)]], msgspec.Meta(max_length=len(ULP_EDGES))]


class _Declared(msgspec.Struct):
    parameters: list[str] = []
    layouts: dict[str, str] = {}
    align: int | None = None
    ranks: tuple[int, int] | None = None
    limits: dict[str, tuple[int, int]] = {}
    multiple_of: dict[str, _Positive] = {}


def read_summary(place: Path) -> Result:
    """The result in a run's folder, or in its summary.json."""
    if place.is_dir() and not (place / SUMMARY).exists():
        raise UsageError(f"{place} has no {SUMMARY}: it is not a run's folder, or its run never began to search")
    result = read_json(path := place / SUMMARY if place.is_dir() else place, Result, "run's summary", format1.summary)
    try:  # the parts that the reports rely on, and that the model's types leave open
        for audit in result.audits:
            msgspec.convert(audit.declared, _Declared)
            for profile in filter(None, (audit.profile, audit.sweep)):
                msgspec.convert(profile.by_length, dict[_Positive, Any], str_keys=True)
                msgspec.convert([each.histogram for each in profile.by_condition], list[_Histogram])
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is damaged, in the audit of {audit.target}: {error}") from None
    return result if result.complete else _with_unlisted_cases(result, path.parent)


def _with_unlisted_cases(result: Result, folder: Path) -> Result:
    """Add the findings that a killed run saved after it last wrote its summary."""
    listed, unlisted = {finding.case for finding in result.findings}, defaultdict(list)
    for path in sorted(folder.glob("cases/*.json")):
        with suppress(UsageError):  # a damaged file is not this run's, since a run writes whole files
            if (name := f"cases/{path.name}") not in listed and (saved := case_files.load(path)).run == result.stamp:
                unlisted[saved.target, saved.dtype].append(replace(saved.finding, case=name))
    audits = [
        audit.concluded(audit.profile, [*audit.findings, *more], None)
        if (more := unlisted[audit.target, audit.dtype])
        else audit
        for audit in result.audits
    ]
    return replace(result, audits=audits)
