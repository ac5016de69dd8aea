"""Saving a wrong call: its case, and beside that a file with the kernel and the reference, to replay and to search."""

import hashlib
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from auditor.engine.judge.patches import on_host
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


def saved(call: RecordedCall, wrong: Judged, name: str, owners: list[Any], out: Path) -> dict[str, str]:
    """The commands that replay it and search it, by their verbs, or else why it could not be saved.

    The modules that define the `owners` go into the file if they cannot be imported by name.
    """
    case, program = wrong.judgement.case, wrong.judgement.case.op.program
    assert program
    arrays = [*case.operands.values(), *wrong.got.values(), *program.constants]
    if max(x.size for x in arrays) > MOST_ELEMENTS:
        return {"not saved": f"it has a tensor of more than {MOST_ELEMENTS:,} elements"}
    try:
        content = pickling.dumps(call, owners)
    except Exception as error:
        return {"not saved": f"it cannot be pickled: {describe(error)}"}
    stem = f"{re.sub(r'[^A-Za-z0-9_.]+', '-', name)[:80].strip('-.')}-{hashlib.sha256(content).hexdigest()[:6]}"
    file, path = (out.absolute() / _FOLDER / f"{stem}{suffix}" for suffix in (pickling.SUFFIX, ".json"))
    program = replace(program, constants=tuple(map(np.asarray, program.constants)))
    case = replace(case, op=replace(case.op, program=program), operands=on_host(case.operands))
    verdict, text = wrong.verdict, f"{name} is wrong on a recorded call"
    assert verdict.kind and verdict.severity
    finding = Finding(id=stem, kind=verdict.kind, severity=verdict.severity, cause=text, dims={})
    cause = Cause(VALUES if verdict.proved else SUSPECT, text, grade=verdict.severity)
    target = f"{project_path(file)}::call{BACKWARD * bool(call.wanted)}"
    kept = Saved(target, case.out, finding, cause, case, call.contract, Environment(), on_host(wrong.got))
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, content)
        case_files.save(replace(kept, source=file.name, overridden=True), path)
    except OSError as error:
        return {"not saved": f"{file.parent} cannot be written: {error.strerror}"}
    file, path = (x.relative_to(Path.cwd()) if x.is_relative_to(Path.cwd()) else x for x in (file, path))
    return {
        "replay": f"auditor replay {shlex.quote(str(path))}",
        "search": f"auditor run {shlex.quote(f'{file}::call')}",
    }
