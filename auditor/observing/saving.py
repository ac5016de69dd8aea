"""Saving a wrong call: its case, and beside that a file with the kernel and the reference, to replay and to search."""

import hashlib
import math
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from auditor.engine.judge.patches import on_host
from auditor.engine.judge.verdict import fetched
from auditor.model import case_files
from auditor.model.cause import SUSPECT, VALUES, Cause
from auditor.model.files import write_atomically
from auditor.model.finding import Finding
from auditor.model.result import Environment
from auditor.model.saved import Saved
from auditor.observing.judging import Judged
from auditor.targets import pickling
from auditor.targets.invoke import describe
from auditor.targets.loading import project_path
from auditor.targets.target import BACKWARD
from auditor.targets.undeclared import RecordedCall
from strategies.space import MOST_ELEMENTS

_FOLDER = "calls"


def saved(call: RecordedCall, wrong: Judged | None, name: str, owners: list[Any], out: Path) -> dict[str, str]:
    """The commands that replay it and search it, by their verbs, or else why it could not be saved.

    With no verdict it has no case. The modules of the `owners` go into the file if they cannot be imported by name.
    """
    program = wrong.judgement.case.op.program if wrong else None
    others = [*wrong.got.values(), *program.constants] if wrong and program else []
    if max(math.prod(x.shape) for x in (*call.example.values(), *others)) > MOST_ELEMENTS:
        return {"not saved": f"it has a tensor of more than {MOST_ELEMENTS:,} elements"}
    try:
        content = pickling.dumps(call, owners)
    except Exception as error:
        return {"not saved": f"it cannot be pickled: {describe(error)}"}
    stem = f"{re.sub(r'[^A-Za-z0-9_.]+', '-', name)[:80].strip('-.')}-{hashlib.sha256(content).hexdigest()[:6]}"
    file, case = (out.absolute() / _FOLDER / f"{stem}{suffix}" for suffix in (pickling.SUFFIX, ".json"))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)
        if wrong:
            case_files.save(_as_finding(call, wrong, name, file), case)
    except OSError as error:
        return {"not saved": f"{file.parent} cannot be written: {error.strerror}"}
    file, case = (x.relative_to(Path.cwd()) if x.is_relative_to(Path.cwd()) else x for x in (file, case))
    replay = {"replay": f"auditor replay {shlex.quote(str(case))}"} if wrong else {}
    return replay | {"search": f"auditor run {shlex.quote(f'{file}::call')}"}


def _as_finding(call: RecordedCall, wrong: Judged, name: str, file: Path) -> Saved:
    verdict, text, case = wrong.verdict, f"{name} is wrong on a recorded call", fetched(wrong.judgement.case)
    assert verdict.kind and verdict.severity
    finding = Finding(id=file.stem, kind=verdict.kind, severity=verdict.severity, cause=text, dims={})
    cause = Cause(VALUES if verdict.proved else SUSPECT, text, grade=verdict.severity)
    target = f"{project_path(file)}::call{BACKWARD * bool(call.wanted)}"
    kept = Saved(target, case.out, finding, cause, case, call.contract, Environment(), on_host(wrong.got))
    return replace(kept, source=file.name, overridden=True)
