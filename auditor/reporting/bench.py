"""What `auditor bench` prints: results on stdout, and notes on stderr."""

import csv
import sys
from collections.abc import Iterable
from typing import Any

from auditor.bench.run import Row
from auditor.escaping import printable
from auditor.reporting.terminal import say
from auditor.reporting.words import figure, table

_TEXT = ["source", "target", "function", "format", "contract", "trans"]
_SIZES = ["m", "n", "k", "batch"]
_SPEED = {"us": "µs", "gflop_per_s": "GFLOP/s", "gb_per_s": "GB/s"}
_ERROR = {"max_ulp": "max ULP", "mean_ulp": "mean ULP", "frobenius": "Frobenius", "max_ratio": "error/bound"}
_COLUMNS = [*_TEXT, *_SIZES, "alpha", "beta", "verdict", *_SPEED, *_ERROR, "device", "clock", "message", "with"]


def show_csv(rows: Iterable[Row]) -> list[Row]:
    shown: list[Row] = []
    writer = csv.DictWriter(sys.stdout, _COLUMNS, lineterminator="\n")
    for row in rows:
        if not shown:
            writer.writeheader()
        _show_notes(row)
        writer.writerow({name: _cell(value) for name, value in _fields(row).items()})
        sys.stdout.flush()
        shown.append(row)
    return shown


def show_table(rows: Iterable[Row]) -> list[Row]:
    shown = []
    try:
        for row in rows:
            _show_notes(row)
            shown.append(row)
    finally:  # an interrupted run still shows what it measured
        if ran := [row for row in shown if not row.refusal]:
            say(_table(ran))
    return shown


def _table(rows: list[Row]) -> str:
    records = list(map(_fields, rows))
    words = [
        name for name in ("verdict", *_TEXT, "with", *_SIZES) if any(record.get(name, "") != "" for record in records)
    ]
    figures = _SPEED | _ERROR
    lines = [[*words, *figures.values()]]
    lines += [[*(str(x.get(name, "")) for name in words), *(figure(x.get(name)) for name in figures)] for x in records]
    first_number = sum(name not in _SIZES for name in words)
    timed = dict.fromkeys(f"timed on {row.device}, by {row.timing.clock}" for row in rows if row.timing)
    remarks = [f"{row.status}  {_origin(row)}{text}" for row in rows if (text := _message(row))]
    footer = ["ULPs cover every element, so cancellation inflates them; the gate is error/bound ≤ 1", *timed, *remarks]
    return "\n".join([table(lines, right=range(first_number, len(lines[0]))), *footer])


def _fields(row: Row) -> dict[str, Any]:
    fields: dict[str, Any] = {"source": row.origin, "verdict": row.status, "device": row.device}
    if problem := row.problem:
        scalars = {"alpha": problem.alpha, "beta": problem.beta} if "alpha" in problem.op.signature.params else {}
        fields |= {
            "function": problem.function,
            "trans": problem.transposes,
            "with": str(problem.extras),
            **problem.dims,
            **scalars,
        }
    if job := row.job:
        fields |= {"target": job.target.name, "format": job.label, "contract": str(job.contract)}
    if (timing := row.timing) and timing.seconds:
        rates = timing.seconds * 1e6, row.flops / timing.seconds / 1e9, row.bytes_moved / timing.seconds / 1e9
        fields |= dict(zip(_SPEED, rates, strict=True)) | {"clock": timing.clock}
    if (verdict := row.verdict) is not None:
        errors = verdict.max_ulp, verdict.ulps and verdict.ulps.mean, verdict.frobenius, verdict.max_ratio
        fields |= dict(zip(_ERROR, errors, strict=True))
    return fields | {"message": "; ".join(filter(None, [row.refusal, _message(row), *row.notes]))}


def _message(row: Row) -> str:
    if row.status == "unchecked":
        return "the contract is too loose to test sums this long, so the speed is that of an unchecked result"
    wrong = [row.verdict.worst] if row.verdict is not None and not row.verdict.ok else []
    speed = ["the speed is that of a wrong result"] if row.timing and row.status == "WRONG" else []
    return "; ".join([*speed, *row.faults, *wrong])


def _origin(row: Row) -> str:
    return "".join(f"{part}: " for part in (row.origin, row.job and row.job.target.name) if part)


def _show_notes(row: Row) -> None:
    origin = f"{row.origin}: " if row.origin else "auditor: "
    for text in [row.refusal] if row.refusal else [f"note: {note}" for note in row.notes]:
        print(printable(origin + text), file=sys.stderr)


def _cell(value: Any) -> Any:
    """Write a CSV cell. Text that begins like a formula gets an apostrophe, so that no spreadsheet runs it."""
    if isinstance(value, float):
        return f"{value:.6g}"
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)
