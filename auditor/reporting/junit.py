"""junit.xml: one test case an audit.

An audit that neither fails the run nor plainly passes counts as skipped, as an expected failure does in pytest.
"""

from collections import Counter
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from auditor.escaping import printable
from auditor.model.result import Audit, Result
from auditor.reporting.verdict import mark, shortfall, verdict
from auditor.reporting.words import FIGURES, figures, finding_text, title


def junit_report(result: Result, folder: Path) -> str:
    outcomes = Counter(_outcome(audit, result) for audit in result.audits)
    totals = {
        "name": "auditor",
        "tests": len(result.audits),
        "failures": outcomes["failure"],
        "errors": outcomes["error"],
        "time": result.seconds,
    }
    root = Element("testsuites", {name: str(value) for name, value in totals.items()})
    suite = _add(root, "testsuite", **totals, skipped=outcomes["skipped"], timestamp=result.started)
    properties = _add(suite, "properties")
    facts = {
        "seed": result.seed,
        "device": result.device,
        "complete": result.complete,
        "fail_on": ",".join(result.fail_on),
    }
    for name, value in (facts | {"headline": verdict(result).headline}).items():
        _add(properties, "property", name=name, value=value)
    for audit in result.audits:
        _add_audit(suite, audit, _outcome(audit, result), folder)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'


def _outcome(audit: Audit, result: Result) -> str | None:
    if audit.status == "error":
        return "error"
    incomplete = "incomplete" in result.fail_on and (audit.partial or audit.status == "skipped")
    if incomplete or any(map(result.fails_on, audit.findings)):
        return "failure"
    return None if mark(audit) == "pass" else "skipped"


def _add_audit(suite: Element, audit: Audit, outcome: str | None, folder: Path) -> None:
    case = _add(suite, "testcase", classname=title(audit), name=audit.dtype, time=audit.seconds)
    if outcome:
        live = [finding for finding in audit.findings if finding.state != "fixed"] or audit.findings
        causes = [f"{finding.state} [{finding.severity}] {finding.kind}: {finding.cause}" for finding in live]
        message = audit.reason or "; ".join(filter(None, [*causes, shortfall(audit)]))
        text = "\n\n".join(finding_text(audit, finding, folder) for finding in live)
        _add(case, outcome, text or message, message=message)
    minor = [finding_text(audit, x, folder) for x in audit.findings if x.state != "fixed" and not outcome]
    measured = ", ".join(map(" ".join, zip(FIGURES, figures(audit), strict=True)))
    _add(case, "system-out", "\n".join(filter(None, [measured, shortfall(audit), *minor])))


def _add(parent: Element, tag: str, text: str = "", /, **attributes: object) -> Element:
    """Add an element, escaping the control characters that XML forbids and that ElementTree lets through."""
    element = SubElement(parent, tag, {name: printable(str(value)) for name, value in attributes.items()})
    element.text = printable(text)
    return element
