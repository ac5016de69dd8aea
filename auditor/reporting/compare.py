"""A run against a baseline. Accuracy is compared on ordinary data that is the same in every run."""

import math
from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import replace

from auditor.model.comparison import Change, ChangeKind, Comparison
from auditor.model.finding import Finding
from auditor.model.profile import Sample
from auditor.model.result import Audit, Result
from auditor.reporting.recorded import Recorded, recorded
from auditor.reporting.words import counted, figure, share, sizes
from oracles.contract import Contract, allows_more, default_accumulator, is_stricter
from oracles.formats import FORMATS
from strategies.layouts import FAMILIES
from strategies.space import Sizes

_NOTABLE = 1.1
"""A smaller factor between two figures is not worth a reviewer's time."""
_CHANCE = 4
"""Another order that is just as good moves the error of n elements by up to this over √n."""
_SAME = 1e-9
"""The share by which the checksums of one reference may differ."""

_Note = tuple[ChangeKind, str]


def compare(result: Result, home: Path, baseline: Result, baseline_home: Path) -> Result:
    """The result with its changes listed, and with the findings that the baseline has too marked as known.

    The homes are the folders that hold their cases.
    """
    audits, changes, compared = [], [], 0
    for audit in result.audits:
        olds = [old for old in baseline.audits if (old.target, old.dtype) == (audit.target, audit.dtype)]
        old = max(olds, key=partial(_likeness, audit), default=None)
        notes: list[_Note] = [("uncompared", "the baseline does not have it")]
        if old:
            compared += bool(_shared(audit, old))
            earlier = [each for each in recorded(old.findings, baseline_home) if each.finding.state != "fixed"]
            audit = replace(audit, findings=[_marked(each, home, audit, old, earlier) for each in audit.findings])
            gone = _gone(earlier, recorded(audit.findings, home)) if audit.status in ("pass", "fail") else ()
            notes = [*_failing(audit, old), *_loosened(audit, old), *_accuracy(audit, old), *gone]
        audits.append(audit)
        changes += [Change(audit.target, audit.dtype, *note) for note in notes]
    checked = {(audit.target, audit.dtype) for audit in audits if audit.status != "skipped"}
    changes += [
        Change(old.target, old.dtype, "loosened", "no longer audited")
        for old in baseline.audits
        if old.status != "skipped" and (old.target, old.dtype) not in checked
    ]
    changes.sort(key=lambda change: get_args(ChangeKind).index(change.kind))
    return replace(result, audits=audits, comparison=Comparison(str(baseline_home), compared, changes))


def _likeness(new: Audit, old: Audit) -> tuple[bool, bool]:
    """Score a baseline's audit as a match. A merged baseline may have several, by device or contract."""
    return new.environment.device == old.environment.device, new.contract == old.contract


def _shared(new: Audit, old: Audit) -> list[tuple[Sample, Sample]]:
    return [(x, y) for x in old.samples for y in new.samples if (x.dims, x.elements) == (y.dims, y.elements)]


def _accuracy(new: Audit, old: Audit) -> Iterator[_Note]:
    if new.samples and not _shared(new, old):
        yield "uncompared", f"the baseline has no figures on ordinary data{' at these sizes' * bool(old.samples)}"
    for before, after in _shared(new, old):
        was, now = before.kernel, after.kernel
        pairs = {"Frobenius": (was.frobenius, now.frobenius), "median ULP": (was.median, now.median)}
        text = ", ".join(f"{name} {figure(x)} → {figure(y)}" for name, (x, y) in pairs.items())
        factor = _NOTABLE + _CHANCE / math.sqrt(after.elements)
        if max(was.frobenius, now.frobenius) > min(was.frobenius, now.frobenius) * factor:
            yield "lost" if now.frobenius > was.frobenius else "gained", f"{text}, at {sizes(after.dims)}"


def _marked(finding: Finding, home: Path, new: Audit, old: Audit, earlier: list[Recorded]) -> Finding:
    """A new finding is known if it is one of the baseline's, and has no part in failing a case that passed there."""
    if finding.state != "new":
        return finding
    matches = [next((x for x in earlier if x.same_bug(each)), None) for each in recorded([finding], home)]
    regressed, explained = set(new.failed) & set(old.passed), {x for each in new.findings for x in each.failed}
    steady = not any(match and not match.steady for match in matches)
    implicated = steady and (regressed & set(finding.failed) or regressed - explained)
    if not all(matches) or implicated:
        return finding
    return replace(finding, state="known", also=[replace(each, state="known") for each in finding.also])


def _failing(new: Audit, old: Audit) -> Iterator[_Note]:
    for finding in (x for x in new.findings if x.state == "new" and (x.severity != "minor" or new.status == "fail")):
        regressed = len(set(finding.failed) & set(old.passed))
        cases = f", on {counted(regressed, 'case')} of the sweep that passed before" * bool(regressed)
        yield "failing", f"{finding.kind}: {finding.cause}{cases}"
    if new.status == "error" != old.status:
        yield "failing", f"it could not be carried out: {new.reason}"


def _gone(earlier: list[Recorded], present: list[Recorded]) -> Iterator[_Note]:
    """List the baseline's findings that were not seen again. Only a replay can show that one is fixed."""
    for old in earlier:
        if not any(old.same_bug(each) for each in present):
            yield "gone", f"{old.finding.kind}: {old.finding.cause}"


def _loosened(new: Audit, old: Audit) -> Iterator[_Note]:
    defaults = {field.name: field.default for field in fields(Contract)}
    # Some values are stricter than "ieee", so naming one may tighten, and dropping it may loosen.
    allowed = {name: defaults[name] for name in old.contract if is_stricter(name, old.contract[name])} | new.contract
    if inputs := [FORMATS[fmt] for name, fmt in new.formats.items() if name != "out" and fmt in FORMATS]:
        defaults["accumulate"] = default_accumulator(*inputs).real.name
        allowed.setdefault("accumulate", defaults["accumulate"])
    for name, value in allowed.items():
        if allows_more(name, value, before := old.contract.get(name, defaults.get(name))):
            yield "loosened", f"the contract now allows {name} = {value}" + f", not {before}" * (name in old.contract)
    if new.declared and old.declared:
        yield from (("loosened", text) for text in _narrowed(new.declared, old.declared))
    if any(x.checksum and y.checksum and abs(y.checksum / x.checksum - 1) > _SAME for x, y in _shared(new, old)):
        yield "loosened", "the reference gives other values than the baseline's did, so it has been changed"
    if old.swept and new.swept is not None and new.swept < old.swept and new.status != "skipped":
        yield "loosened", f"{share(new.swept)} of the sweep ran, down from {share(old.swept)}"
    was, now = (audit.declined / (audit.cases + audit.declined or 1) for audit in (old, new))
    if now > was + 0.1 and new.status != "skipped":
        yield "loosened", f"{now:.0%} of cases are declined, up from {was:.0%}"


def _narrowed(new: dict[str, Any], old: dict[str, Any]) -> Iterator[str]:
    """What the target used to support, and was tested on, and no longer does."""
    for dim, (least, most) in new.get("limits", {}).items():
        old_least, old_most = old.get("limits", {}).get(dim, (Sizes().least, Sizes().most))
        if least > old_least or most < old_most:
            yield f"the limits of {dim} are narrower: only {least:,} to {most:,}"
    for dim, step in new.get("multiple_of", {}).items():
        if old.get("multiple_of", {}).get(dim, 1) % step:
            yield f"{dim} is now limited to multiples of {step}"
    for name, family in new.get("layouts", {}).items():
        before = old.get("layouts", {}).get(name, family)
        if family != before and not FAMILIES.get(family, frozenset()) > FAMILIES.get(before, frozenset()):
            yield f"the layouts of {name} are now limited to {family}, not {before}"
    if left_out := [name for name in new.get("without", ()) if name not in old.get("without", ())]:
        yield f"values that are {' or '.join(left_out)} are no longer tried"
    (least, most), (old_least, old_most) = (map(float, x.get("magnitudes", (0, math.inf))) for x in (new, old))
    if least > old_least or most < old_most:
        yield f"only values of sizes from {least:g} to {most:g} are now tried"
    if (new.get("align") or 1) > (old.get("align") or 1):
        yield f"operands are now aligned to {new['align']} bytes"
    if new.get("scalars") != old.get("scalars") == "both":
        yield f"only {new.get('scalars')} scalars are now tried"
    if dropped := [name for name in old.get("parameters", ()) if name not in new.get("parameters", ())]:
        yield f"it no longer takes {', '.join(dropped)}"
    if (was := old.get("ranks")) and not ((now := new.get("ranks")) and now[0] <= was[0] and was[1] <= now[1]):
        yield f"ranks from {was[0]} to {was[1]} are no longer all tried"
    for flag, text in (("batched", "batches"), ("validates", "invalid calls"), ("concurrent", "concurrent calls")):
        if old.get(flag) and not new.get(flag):
            yield f"{text} are no longer tried"
