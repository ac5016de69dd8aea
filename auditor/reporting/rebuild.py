"""Reports from runs that are already on disk."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from auditor.errors import UsageError
from auditor.model.files import FORMAT
from auditor.model.result import FailOn, Result
from auditor.reporting.compare import compare
from auditor.reporting.folder import Folder
from auditor.reporting.merge import merge
from auditor.reporting.summary import read_summary

_MERGED = Path("audit-merged")


def rebuild(
    places: Sequence[Path], baseline: Path | None, out: Path | None, fail_on: tuple[FailOn, ...] | None = None
) -> tuple[Result, Path]:
    """The result, and the folder that now holds its reports. The runs' own summaries are never changed."""
    runs = list({place.resolve(): (_home(place), read_summary(place)) for place in places}.values())
    before = None if baseline is None else read_summary(baseline)
    out = out or (runs[0][0] if len(runs) == 1 else _MERGED)
    in_place = any(out.resolve() == home.resolve() for home, _ in runs)
    if (in_place and len(runs) > 1) or (baseline and not in_place and out.resolve() == _home(baseline).resolve()):
        raise UsageError(f"{out} is one of the runs, whose summary would be lost: choose another --out")
    with Folder(out) as folder:
        result = runs[0][1] if in_place else merge(runs, folder)
        result = result.failing_on(fail_on or result.fail_on)
        if before and baseline:
            result = compare(result, out, before, _home(baseline))
        if not in_place:
            folder.supersede()
            folder.write_summary(replace(result, format=FORMAT))
        folder.write_reports(result)
    return result, out


def _home(place: Path) -> Path:
    return place if place.is_dir() else place.parent
