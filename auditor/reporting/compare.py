"""A run against a baseline. Accuracy is compared on the fixed sweep, where the search's luck plays no part."""

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from typing import Any, get_args

from msgspec.structs import replace

from auditor.model.comparison import Change, ChangeKind, Comparison
from auditor.model.profile import Profile
from auditor.model.result import Audit, Result
from auditor.reporting.words import figure
from oracles.contract import Contract, default_accumulator
from oracles.formats import FORMATS
from strategies.layouts import FAMILIES
from strategies.space import Sizes

_NOTABLE = 1.1
"""A smaller factor between two figures is not worth a reviewer's time."""
_LEAST_ULPS = 0.01
"""The oracle measures errors no more finely."""

_Note = tuple[ChangeKind, str]


def compare(result: Result, baseline: Result, name: str) -> Result:
    """The result with its changes listed, and with the findings that the baseline has too marked as known."""
    audits, changes, compared = [], [], 0
    for audit in result.audits:
        olds = [old for old in baseline.audits if (old.target, old.dtype) == (audit.target, audit.dtype)]
        old = max(olds, key=partial(_likeness, audit), default=None)
        notes: list[_Note] = [("uncompared", "the baseline does not have it")]
        if old:
            compared += _same_cases(audit.sweep, old.sweep)
            notes = [*_loosened(audit, old), *_accuracy(audit, old), *_gone(audit, old)]
            known = {name for finding in old.findings if finding.state != "fixed" for name in finding.ids}
            marked = [replace(f, state="known") if f.state == "new" and f.ids <= known else f for f in audit.findings]
            audit = replace(audit, findings=marked)
        audits.append(audit)
        changes += [Change(audit.target, audit.dtype, *note) for note in notes]
    checked = {(audit.target, audit.dtype) for audit in audits if audit.status != "skipped"}
    changes += [
        Change(old.target, old.dtype, "loosened", "no longer audited")
        for old in baseline.audits
        if old.status != "skipped" and (old.target, old.dtype) not in checked
    ]
    changes.sort(key=lambda change: get_args(ChangeKind).index(change.kind))
    return replace(result, audits=audits, comparison=Comparison(name, compared, changes))


def _likeness(new: Audit, old: Audit) -> tuple[bool, bool]:
    """A merged baseline may have one audit on several devices, or under several contracts."""
    return new.environment.device == old.environment.device, new.contract == old.contract


def _same_cases(new: Profile | None, old: Profile | None) -> bool:
    return bool(new and old and new.cases and (new.elements, new.coverage) == (old.elements, old.coverage))


def _accuracy(new: Audit, old: Audit) -> Iterator[_Note]:
    if not (new.sweep and old.sweep and _same_cases(new.sweep, old.sweep)):
        before, after = (audit.sweep.cases if audit.sweep else 0 for audit in (old, new))
        hint = f"{before} cases before, {after} now" if before != after else "the target or the generators changed"
        if after:
            yield "uncompared", f"the sweeps differ: {hint}"
        return
    was, now = old.sweep.headline, new.sweep.headline
    if not (was and now):
        return
    pairs = {"mean": (was.mean, now.mean), "max": (was.max, now.max)}
    text = ", ".join(f"{name} ULP {figure(x)} → {figure(y)}" for name, (x, y) in pairs.items())
    if any(y > x * _NOTABLE + _LEAST_ULPS for x, y in pairs.values()):
        yield "lost", text
    elif any(x > y * _NOTABLE + _LEAST_ULPS for x, y in pairs.values()):
        yield "gained", text


def _gone(new: Audit, old: Audit) -> Iterator[_Note]:
    """Only a replay can show that a finding is fixed."""
    present = {name for finding in new.findings for name in finding.ids}
    for finding in old.findings:
        if finding.state != "fixed" and not finding.ids & present and new.status in ("pass", "fail"):
            yield "gone", f"{finding.kind}: {finding.cause}"


def _loosened(new: Audit, old: Audit) -> Iterator[_Note]:
    defaults = {field.name: field.default for field in fields(Contract)}
    allowed = dict(new.contract)
    # The accumulator alone may be stricter than "ieee", so naming one may tighten, and dropping it may loosen.
    if inputs := [FORMATS[fmt] for name, fmt in new.formats.items() if name != "out" and fmt in FORMATS]:
        defaults["accumulate"] = default_accumulator(*inputs).real.name
        allowed.setdefault("accumulate", defaults["accumulate"])
    for name, value in allowed.items():
        if _allows_more(name, value, before := old.contract.get(name, defaults.get(name))):
            yield "loosened", f"the contract now allows {name} = {value}" + f", not {before}" * (name in old.contract)
    if new.declared and old.declared:
        yield from (("loosened", text) for text in _narrowed(new.declared, old.declared))
    was, now = (audit.declined / (audit.cases + audit.declined or 1) for audit in (old, new))
    if now > was + 0.1 and new.status != "skipped":
        yield "loosened", f"{now:.0%} of cases are declined, up from {was:.0%}"


def _allows_more(name: str, value: Any, before: Any) -> bool:
    if value == before or before is None:
        return value != before
    if isinstance(value, str) and value in FORMATS and before in FORMATS:
        new, old = FORMATS[value], FORMATS[before]
        return new.precision < old.precision or new.emax < old.emax
    if isinstance(value, int | float) and isinstance(before, int | float):
        return value < before if name == "accumulate_bits" else value > before
    return True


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
    if (new.get("align") or 1) > (old.get("align") or 1):
        yield f"operands are now aligned to {new['align']} bytes"
    if new.get("scalars") != old.get("scalars") == "both":
        yield f"only {new.get('scalars')} scalars are now tried"
    if dropped := [name for name in old.get("parameters", ()) if name not in new.get("parameters", ())]:
        yield f"it no longer takes {', '.join(dropped)}"
    for flag, text in (("batched", "batches"), ("validates", "invalid calls")):
        if old.get(flag) and not new.get(flag):
            yield f"{text} are no longer tried"
