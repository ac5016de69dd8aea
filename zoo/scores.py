"""Holding an audit's findings against a faulty kernel's labels."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import auditor
from auditor.model.saved import load
from strategies.space import work
from zoo.labels import FAULTS

GRADES = ("right", "vague", "wrong")
"""A vague cause leaves out something that the label has. A wrong one names a relaxation that is not the fault."""

# The labels' words for each feature that the auditor can name.
_LABEL_WORDS = {
    "size": ["size:{}"],
    "ragged": ["size:{}"],
    "room": ["size:{}"],
    "empty": ["empty:{}"],
    "layout": ["layout:{}"],
    "alpha=0": ["alpha"],
    "old-output": ["beta=0"],
    "range": ["range", "subnormal"],
    "unsorted": ["pattern"],
    "duplicates": ["pattern"],
    "unstored": ["pattern"],
    "empty-column": ["pattern", "empty:nnz"],
}


@dataclass
class Score:
    findings: int = 0
    size: float = 0.0
    """The largest finding's product of dimensions, over the least that fails."""
    cause: str = "missed"
    """The worst finding's grade."""
    swept: bool = False
    """The fixed sweep catches it, and that is the same for every seed."""
    text: str = ""


def score(kernel, **options):
    labels = FAULTS[kernel.__module__, kernel.__name__]
    with tempfile.TemporaryDirectory() as out:
        (audit,) = auditor.audit(kernel, out=out, **options).audits
        saved = [load(Path(out) / finding.case) for finding in audit.findings]
    if not saved:
        return Score(text=audit.reason or "")
    grades = (min((_grade(each.cause, label) for label in labels), key=GRADES.index) for each in saved)
    least = max(work({dim: size for dim, size in label.least.items() if dim != "nnz"}) for label in labels)
    return Score(
        findings=len(saved),
        size=max(work(each.case.dims) for each in saved) / least,
        cause=max(grades, key=GRADES.index),
        swept=bool(audit.sweep and audit.sweep.failures) and all(each.cause.rate is None for each in saved),
        text="; ".join(f"{each.cause.text} {dict(each.case.dims)}" for each in saved),
    )


def _grade(cause, label):
    if cause.relaxation:
        allowed = label.relaxation if isinstance(label.relaxation, tuple) else (label.relaxation,)
        formats = [value for name, value in cause.relaxation.items() if name in ("inputs", "accumulate", "scalars")]
        fits = any(name in allowed for name in cause.relaxation)
        return "right" if fits and (not label.to or label.to in formats or not formats) else "wrong"
    named = {"flaky"} if cause.rate else set()
    for need in cause.needs:
        words = _LABEL_WORDS.get(need.feature, [need.feature])
        named |= {word.format(subject) for word in words for subject in need.subjects or [""]}
    return "right" if not label.relaxation and label.needs <= named else "vague"
