"""The answer to "can I merge this?", for a run and for each of its audits."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from auditor.model.comparison import ChangeKind
from auditor.model.finding import Finding, State
from auditor.model.result import Audit, OwnShape, Result, urgency
from auditor.model.verdict import measured_only
from auditor.reporting.words import counted, share, sizes, title
from auditor.targets.target import BACKWARD
from strategies.settings import SETTINGS

Mark = Literal["fail", "error", "known", "partial", "skipped", "pass"]

MARKS: dict[Mark, str] = {
    "fail": "FAIL",
    "error": "ERROR",
    "known": "known",
    "partial": "partial",
    "skipped": "skipped",
    "pass": "pass",
}
"""How each is written, most urgent first."""

CHANGES: dict[ChangeKind, str] = {
    "failing": "now fails",
    "loosened": "loosened",
    "lost": "accuracy lost",
    "gained": "accuracy gained",
    "gone": "not seen again",
    "uncompared": "not compared",
}

_LONG = 4096

UNFINISHED = "The run did not finish, so this shows only what it had done when it stopped."


@dataclass(frozen=True)
class Verdict:
    tone: Literal["fail", "caution", "pass"]
    headline: str


def verdict(result: Result) -> Verdict:
    marks = Counter(map(mark, result.audits))
    changes = {change.kind for change in result.comparison.changes} if result.comparison else set()
    new, partial = [finding for _, finding in findings(result, "new")], _partial(result)
    minor = [each for each in new if each.severity == "minor" and not result.fails_on(each)]
    new = [each for each in new if each not in minor]
    found = f"{counted(len(new), 'new finding')} ({_severities(new)})"
    if failing := {each.state for each in result.findings if result.fails_on(each)}:
        found = found if failing - {"fixed"} else "a known case is fixed, and must be retired"
        return Verdict("fail", f"Do not merge: {found}" + f", in a partial run: {partial}" * bool(partial))
    if marks["error"]:
        return Verdict("fail", f"No verdict: {counted(marks['error'], 'audit')} could not be carried out")
    if marks["skipped"] == len(result.audits):
        return Verdict("fail", "No verdict: nothing was checked")
    tone: Literal["fail", "caution"] = "fail" if result.exit_status else "caution"
    so_far = f"{found}, below what fails this run" if new else "no new findings"
    if not result.complete:
        return Verdict(tone, f"Partial run: {so_far} so far, in a run that did not finish")
    if partial or result.exit_status:
        return Verdict(tone, f"Partial run: {so_far}, but {partial or counted(marks['skipped'], 'audit') + ' skipped'}")
    if new:
        return Verdict("caution", f"Review first: {so_far}")
    if lost := sum(len(audit.not_replayed) for audit in result.audits):
        return Verdict("caution", f"Review first: no new findings, but {counted(lost, 'known case')} could not run")
    if "loosened" in changes:
        return Verdict("caution", "Review first: no new findings, but the checks were loosened")
    if "lost" in changes:
        return Verdict("caution", "OK to merge: no new findings, though some accuracy was lost")
    skipped = f", with {counted(marks['skipped'], 'audit')} skipped" if marks["skipped"] else ""
    new_ones = "new " * any(each.state == "known" for each in result.findings)
    found = f"only {counted(len(minor), 'minor finding')}" if minor else f"no {new_ones}findings"
    return Verdict("pass", f"OK to merge: {found}{skipped}")


def tally(result: Result) -> str:
    """The whole run in one line."""
    states = Counter(finding.state for _, finding in findings(result, "new", "known", "fixed"))
    marks: Counter[str] = Counter(map(mark, result.audits))
    words = {
        "pass": "passed",
        "fail": "failed",
        "known": "known to fail",
        "partial": "partial",
        "error": "in error",
        "skipped": "skipped",
    }
    parts = [f"{marks[name]} {word}" for name, word in words.items() if marks[name]]
    found = [counted(states[state], f"{state} finding") for state in ("new", "known", "fixed") if states[state]]
    if new := [finding for _, finding in findings(result, "new")]:
        found[0] += f" ({_severities(new)})"
    cases = counted(sum(audit.cases for audit in result.audits), "case")
    return f"{', '.join(parts) or 'no audits'}; {', '.join(found) or 'no findings'} in {cases}"


def mark(audit: Audit) -> Mark:
    """The status, except that a pass may be partial, and that a failure may be wholly known."""
    if audit.status == "pass" and audit.partial:
        return "partial"
    live = [each for each in audit.findings if each.state != "fixed"]
    decisive = [each for each in live if each.severity != "minor"] or live
    all_known = audit.status == "fail" and all(finding.state != "new" for finding in decisive)
    return "known" if all_known else audit.status


def by_urgency(audits: list[Audit]) -> list[Audit]:
    return sorted(
        audits,
        key=lambda audit: (list(MARKS).index(mark(audit)), min(map(urgency, audit.findings), default=(0, 0))[:2]),
    )


def shortfalls(result: Result) -> list[str]:
    """A line for each audit that proved nothing, left out some of its sweep or declined cases, with the reasons."""
    audits = [audit for audit in result.audits if audit.status != "skipped"]
    return [f"{title(audit)} ({audit.dtype}): {shortfall(audit)}" for audit in audits if shortfall(audit)]


def shortfall(audit: Audit) -> str:
    declines = [f"{counted(count, 'case')} declined: {reason}" for reason, count in audit.profile.declines.items()]
    untraced = [measured_only(reason)] if (reason := audit.declared.get("untraced")) else []
    swept = [f"only {share(audit.swept)} of its sweep ran"] * audit.partial
    return "; ".join(untraced + (swept or _short_sizes(audit)) + _untested(audit) + declines + audit.not_replayed)


def _untested(audit: Audit) -> list[str]:
    """The promises that no call tested, as none can test a CUDA graph without a GPU."""
    tested = {SETTINGS[name].promise for name in audit.profile.coverage.get("setting", ()) if name in SETTINGS}
    made = audit.declared.get("promises", ()) if audit.status == "pass" else ()
    return [f'no call could test the promise "{each}"' for each in made if each not in tested]


def _short_sizes(audit: Audit) -> list[str]:
    """Of the dimensions that were too costly to make long, as one is over which a reference loops."""
    limits, largest = audit.declared.get("limits", {}), audit.profile.largest
    short = {x: size for x, size in largest.items() if size < _LONG and limits.get(x, (0, _LONG))[1] > 2 * size}
    return [f"the largest sizes tried were {sizes(short)}"] if short and audit.swept else []


def _partial(result: Result) -> str:
    shares = [audit.swept or 0.0 for audit in result.audits if audit.partial]
    if len(result.audits) == 1 or not shares:
        return f"only {share(shares[0])} of the sweep ran" if shares else ""
    return f"{len(shares)} of {len(result.audits)} sweeps fell short, the least at {share(min(shares))}"


def _severities(found: list[Finding]) -> str:
    counts = Counter(finding.severity for finding in found)
    return ", ".join(f"{count} {name}" if len(found) > 1 else name for name, count in counts.items())


def reasons(audits: list[Audit]) -> list[str]:
    """Why these audits did not run, or not in full, and any verdict at a problem's own shape."""
    return list(dict.fromkeys(filter(None, map(remark, audits))))


def remark(audit: Audit) -> str:
    return audit.reason or "; ".join(filter(None, [at_own_shape(audit), shortfall(audit)]))


def causes(audits: list[Audit]) -> dict[str, tuple[Audit, Finding]]:
    """Each cause of a new finding, with the first finding that has it."""
    first: dict[str, tuple[Audit, Finding]] = {}
    for audit in audits:
        for finding in audit.findings:
            if finding.state == "new":
                first.setdefault(finding.cause, (audit, finding))
    return first


def findings(result: Result, *states: State) -> list[tuple[Audit, Finding]]:
    """The findings in these states, in this order and the worst first, each with its audit."""
    firsts: dict[object, tuple[Audit, Finding]] = {}
    pairs = [(audit, finding) for audit in result.audits for finding in audit.findings]
    for pair in sorted(pairs, key=lambda pair: urgency(pair[1])[:2]):
        firsts.setdefault(identity(*pair), pair)
    return [pair for state in states for pair in firsts.values() if pair[1].state == state]


def also_in(result: Result, audit: Audit, finding: Finding) -> list[str]:
    """The other formats and directions in which the same bug shows."""
    pairs = ((other, each) for other in result.audits if other is not audit for each in other.findings)
    return [place(other, audit) for other, each in pairs if identity(other, each) == identity(audit, finding)]


def place(audit: Audit, beside: Audit) -> str:
    """An audit's format, and its direction if that is not the other's."""
    direction = "backward " if audit.target.endswith(BACKWARD) else "forward "
    return direction * (audit.target != beside.target) + audit.dtype


def identity(audit: Audit, finding: Finding) -> object:
    """A key by which one bug is shown once."""
    return audit.target.removesuffix(BACKWARD), audit.variant, finding.state, finding.id


def at_own_shape(audit: Audit) -> str:
    """What became of a KernelBench solution at its problem's own shape, beside what the search found at others."""
    if not (outcome := audit.own_shape):
        return ""
    own = "the problem's own shape" + f" ({sizes(outcome.sizes)})" * bool(outcome.sizes)
    if outcome.workloads:
        return _at_workloads(audit, outcome)
    if outcome.tried is None:
        return f"{own} was not judged: {outcome.seen or 'it is too large for this machine'}"
    cut = {name: size for name, size in outcome.tried.items() if size != outcome.sizes[name]}
    where = f"{own}, cut to {sizes(cut)} to fit this machine" if cut else own
    if outcome.kind:
        return f"wrong at {where}"
    where += ", apart from the looser arithmetic that was found" * outcome.relaxed
    found = [
        finding for finding in audit.findings if finding.state != "fixed" and finding.severity in ("wrong", "edge")
    ]
    elsewhere = any(x.dims.items() - outcome.tried.items() or x.tried for x in found)
    return f"right at {where}" + f", but wrong {'at other shapes' if elsewhere else 'on other values'}" * bool(found)


def _at_workloads(audit: Audit, outcome: OwnShape) -> str:
    if outcome.kind:
        return f"wrong at the workload with {sizes(outcome.sizes)}" if outcome.sizes else "wrong at a workload"
    skipped, count = [x.seen for x in outcome.workloads if x.status == "skipped"], len(outcome.workloads)
    if len(skipped) == count:
        return f"no workload was judged: {skipped[0]}"
    which = f"{count - len(skipped)} of {count} workloads" if skipped else f"every workload ({count})"
    which += ", apart from the looser arithmetic that was found" * outcome.relaxed
    if not audit.declared.get("untraced"):  # or it has been said already
        which += next((f", {measured_only(x.untraced)}" for x in outcome.workloads if x.untraced), "")
    wrong = any(x.state != "fixed" and x.severity in ("wrong", "edge") for x in audit.findings)
    return (
        f"right at {which}" + ", but wrong on other shapes or values" * wrong + "".join(f"; {x}" for x in skipped[:1])
    )
