"""Several runs as one."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace as replace_fields
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from auditor.errors import UsageError
from auditor.model import case_files
from auditor.model.finding import Finding
from auditor.model.profile import Profile
from auditor.model.result import Audit, FailOn, Result, urgency
from auditor.reporting.folder import Folder
from auditor.reporting.recorded import Recorded, recorded
from strategies.space import product_of


def merge(runs: Sequence[tuple[Path, Result]], folder: Folder) -> Result:
    """Add up the audits that repeat, and copy each finding's case from its run's folder into `folder`."""
    groups: dict[tuple[str, str], list[list[tuple[Path, Audit]]]] = defaultdict(list)
    for home, result in runs:
        for audit in result.audits:
            variants = groups[audit.target, audit.dtype]
            if same := next((variant for variant in variants if _alike(variant[0][1], audit)), None):
                same.append((home, audit))
            else:
                variants.append([(home, audit)])
    audits = [
        _labelled(_sum(variant, folder), variant[0][0] if len(variants) > 1 else None)
        for variants in groups.values()
        for variant in variants
    ]
    results = [result for _, result in runs]
    if len(results) == 1:
        return replace(results[0], audits=audits)
    return Result(
        seed=results[0].seed,
        started=min(result.started for result in results),
        seconds=round(sum(result.seconds for result in results), 1),
        complete=all(result.complete for result in results),
        command="; ".join(dict.fromkeys(result.command for result in results if result.command)) or None,
        fail_on=tuple(name for name in get_args(FailOn) if any(name in result.fail_on for result in results)),
        exhaustive=any(result.exhaustive for result in results),
        audits=[],
    ).with_audits(audits)


def _alike(x: Audit, y: Audit) -> bool:
    """Whether two audits may be added up, which needs the same contract and device."""
    devices = {x.environment.device, y.environment.device} - {"unknown"}
    return x.contract == y.contract and len(devices) <= 1


def _labelled(audit: Audit, home: Path | None) -> Audit:
    return replace(audit, variant=audit.variant or str(home)) if home else audit


def _sum(parts: list[tuple[Path, Audit]], folder: Folder) -> Audit:
    findings, audits = _distinct(parts, folder), [audit for _, audit in parts]
    if len(audits) == 1:
        return replace(audits[0], findings=sorted(findings, key=urgency))
    fullest = max(audits, key=lambda audit: audit.sweep.cases if audit.sweep else 0)
    ran = [audit for audit in audits if audit.status != "skipped"] or audits
    stop = next(((each.status, each.reason or "") for each in ran if each.status in ("error", "skipped")), None)
    failed = sorted({digest for audit in audits for digest in audit.failed})
    passed = sorted({digest for audit in audits for digest in audit.passed} - set(failed))
    whole = replace(fullest, seconds=round(sum(audit.seconds for audit in audits), 2), passed=passed, failed=failed)
    tables = sorted((table for audit in audits for table in audit.tables), key=lambda x: (x.wrong > 0, x.covered))
    whole = replace(whole, tables=list({table.key: table for table in tables}.values()))
    return whole.concluded(sum((audit.profile for audit in audits), Profile()), findings, stop)


def _distinct(parts: list[tuple[Path, Audit]], folder: Folder) -> list[Finding]:
    """One finding for each bug, with its case copied. One run has told its own findings apart already."""
    findings: list[Finding] = []
    kept: list[tuple[Path, Recorded]] = []
    pairs = [(home, finding) for home, audit in parts for finding in audit.findings]
    for home, finding in sorted(pairs, key=lambda pair: _rank(pair[1])):
        ways = recorded([finding], home)
        places = [next((i for i, (at, x) in enumerate(kept) if at != home and x.same_bug(way)), None) for way in ways]
        if (place := places[0]) is not None and (None not in places or finding.ids <= findings[place].ids):
            findings[place] = replace(findings[place], failed=sorted({*findings[place].failed, *finding.failed}))
            continue
        kept.append((home, ways[0]))
        findings.append(replace(_copied(finding, home, folder), also=[_copied(x, home, folder) for x in finding.also]))
    return findings


def _rank(finding: Finding) -> tuple[int, ...]:
    """Sort the findings of one bug: new ones first, then the worst severity, and then the smallest case."""
    return *urgency(finding)[:2], product_of(finding.dims)


def _copied(finding: Finding, home: Path, folder: Folder) -> Finding:
    if not finding.case:
        return finding
    try:
        saved = case_files.load(path := home / finding.case)
    except UsageError as error:
        raise UsageError(f"the case of {finding.id} cannot be copied: {error}") from None
    source = saved.source and os.path.relpath(path.resolve().parent / saved.source, folder.path.resolve() / "cases")
    return replace(finding, case=folder.add(replace_fields(saved, source=source)))
