"""The result of a run: what summary.json holds."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from auditor.model.cause import Severity
from auditor.model.comparison import Comparison
from auditor.model.files import FORMAT
from auditor.model.finding import Finding, Kind, State
from auditor.model.profile import Profile, Sample, Ulps
from auditor.model.table import Table

Status = Literal["pass", "fail", "error", "skipped"]
FailOn = Literal["wrong", "edge", "precision", "minor", "incomplete", "fixed"]
USUAL_FAIL_ON: tuple[FailOn, ...] = ("wrong", "edge", "precision")


class Environment(Struct, frozen=True, kw_only=True):
    device: str = "unknown"
    versions: dict[str, str] = {}
    blas: list[str] = []
    """The BLAS libraries that were loaded."""
    threads: int | None = None
    """The most threads that one of them, or OpenMP, would use."""
    switches: dict[str, bool | int | float | str | None] = {}
    """The libraries' global switches that were not at their defaults, or that came from the caller, and the
    kernel's own globals that the caller had changed."""
    carried: list[str] = []
    """Those of the switches that came from the caller. A replay sets them again."""
    code: str = ""
    """A digest of the project's own modules that the target had loaded."""

    @property
    def carried_switches(self) -> dict[str, Any]:
        return {name: self.switches.get(name) for name in self.carried}


class Workload(Struct, frozen=True, kw_only=True):
    """The verdict on one workload of a definition."""

    uuid: str
    axes: dict[str, int]
    status: Literal["pass", "fail", "skipped"]
    kind: Kind | None = None
    seen: str = ""
    """The failure, or why it was skipped."""
    untraced: str | None = None
    """Why the reference could not be traced, if the verdict is only measured."""


class OwnShape(Struct, frozen=True, kw_only=True):
    """The verdict at a KernelBench problem's own shape, or at the nearest one that the machine could afford."""

    sizes: dict[str, int]
    tried: dict[str, int] | None = None
    """The sizes that ran. None if nothing did."""
    kind: Kind | None = None
    """The kind of failure. None if it passed."""
    seen: str = ""
    relaxed: bool = False
    """Whether it was allowed a looser arithmetic that the search had found."""
    workloads: list[Workload] = []
    """Those of a definition. The fields above are then of the one that failed, or else of the last that passed."""


class Audit(Struct, frozen=True, kw_only=True):
    """The result for one target in one set of formats."""

    target: str
    op: str
    dtype: str
    variant: str | None = None
    """In a merge that has this audit under several contracts or devices: the folder that this one came from."""
    status: Status
    reason: str | None = None
    cases: int = 0
    declined: int = 0
    swept: float | None = None
    """The share of its sweep that ran and was judged. Format 1 did not record it."""
    constrained: float | None = None
    """The share of elements for which a wrong answer would have been a finding."""
    max_ulp: float | None = None
    """Over the elements that `ulps.covers` names."""
    max_ratio: float | None = None
    frobenius: float | None = None
    findings: list[Finding] = []
    samples: list[Sample] = []
    """Accuracy on ordinary random data. The other figures also cover cases that were built to be exact, or hard."""
    tables: list[Table] = []
    """For a function of one value: its accuracy on every value of the format."""
    own_shape: OwnShape | None = None
    not_replayed: list[str] = []
    """A sentence for each known case that the target no longer takes."""
    ulps: Ulps | None = None
    formats: dict[str, str] = {}
    contract: dict[str, Any] = {}
    """The fields that differ from "ieee"."""
    declared: dict[str, Any] = {}
    """What the target said that it supports."""
    environment: Environment = Environment()
    seconds: float = 0.0
    """Search time, summed over the workers."""
    profile: Profile = Profile()
    sweep: Profile | None = None
    """The fixed sweep's share of the profile, which is the same for every seed. A short run may cut it short."""
    passed: list[str] = []
    failed: list[str] = []
    """The digests of the sweep's cases, by their outcome."""

    @property
    def partial(self) -> bool:
        """Whether it ran, but left out some of its sweep."""
        return self.status in ("pass", "fail") and self.swept is not None and self.swept < 1

    def concluded(self, profile: Profile, findings: Sequence[Finding], stop: tuple[Status, str] | None) -> "Audit":
        """This audit with its status and figures, given what was seen and what, if anything, stopped it."""
        status: Status
        live = any(finding.state != "fixed" and finding.severity != "minor" for finding in findings)
        if stop and (stop[0] == "error" or not live):
            status, reason = stop
        elif live or profile.constrained:
            status, reason = "fail" if live else "pass", None
        elif profile.declines and not profile.elements:
            status, reason = (
                "skipped",
                f"every case was declined: {max(profile.declines, key=profile.declines.__getitem__)}",
            )
        else:
            status, reason = "error", "no element was constrained, so nothing was checked"
        ulps = profile.headline
        return replace(
            self,
            status=status,
            reason=reason,
            cases=profile.cases,
            declined=sum(profile.declines.values()),
            constrained=profile.least_constrained,
            max_ulp=ulps and ulps.max,
            max_ratio=profile.max_ratio,
            frobenius=profile.frobenius,
            findings=sorted(findings, key=urgency),
            ulps=ulps,
            profile=profile,
        )


def urgency(finding: Finding) -> tuple[int, int, str]:
    """Sorts new findings first, and among those the worst."""
    return get_args(State).index(finding.state), get_args(Severity).index(finding.severity), finding.id


class Result(Struct, frozen=True, kw_only=True):
    """What a run found: one `Audit` for each target and format. Printing it gives what `auditor run` prints."""

    format: int = FORMAT
    seed: int
    device: str = "unknown"
    versions: dict[str, str] = {}
    blas: list[str] = []
    started: str = ""
    seconds: float = 0.0
    complete: bool = True
    """False if the run was stopped, or is still going."""
    command: str | None = None
    fail_on: tuple[FailOn, ...] = USUAL_FAIL_ON
    """The severities of new findings that fail the run, "incomplete" if a partial run does, and "fixed" if a known case
    that no longer fails does."""
    exhaustive: bool = False
    """Whether it was asked to run functions of one value on every float32 value."""
    comparison: Comparison | None = None
    audits: list[Audit]

    as_text: ClassVar[Callable[["Result"], str]] = Struct.__repr__
    """The reports lie above the model, so they put the text of a whole report here."""

    def __repr__(self) -> str:
        return Result.as_text(self)

    @property
    def findings(self) -> list[Finding]:
        """The findings of all the audits. One that shows in several is there for each, with the same id."""
        return [finding for audit in self.audits for finding in audit.findings]

    @property
    def stamp(self) -> str:
        """Tells this run from others that used the same folder."""
        return f"{self.started} seed {self.seed}"

    @property
    def incomplete(self) -> bool:
        """Whether the run was stopped, or an audit was skipped or left out some of its sweep."""
        return not self.complete or any(audit.partial or audit.status == "skipped" for audit in self.audits)

    def fails_on(self, finding: Finding) -> bool:
        if finding.state == "fixed":
            return "fixed" in self.fail_on
        return any(each.state == "new" and each.severity in self.fail_on for each in (finding, *finding.also))

    @property
    def exit_status(self) -> int:
        """0 clean, 1 something that `fail_on` names, 2 could not audit."""
        statuses = {audit.status for audit in self.audits}
        if "error" in statuses or statuses <= {"skipped"}:
            return 2
        return int(any(map(self.fails_on, self.findings)) or ("incomplete" in self.fail_on and self.incomplete))

    @property
    def ok(self) -> bool:
        """Whether the run passes, which is when the command would exit with status 0."""
        return self.exit_status == 0

    def failing_on(self, fail_on: tuple[FailOn, ...]) -> "Result":
        """This result under other terms. An audit whose findings are all minor fails only if those fail the run."""

        def graded(audit: Audit) -> Audit:
            live = {finding.severity for finding in audit.findings if finding.state != "fixed"}
            decides = live == {"minor"} and audit.status in ("pass", "fail")
            return replace(audit, status="fail" if "minor" in fail_on else "pass") if decides else audit

        return replace(self, fail_on=fail_on, audits=list(map(graded, self.audits)))

    def with_audits(self, audits: list[Audit]) -> "Result":
        """This result with these audits, and the devices, versions and BLAS libraries that they used."""
        places = [audit.environment for audit in audits if audit.environment.versions]
        return replace(
            self,
            audits=audits,
            device="; ".join(dict.fromkeys(place.device for place in places)) or "unknown",
            versions={name: version for place in places for name, version in place.versions.items()},
            blas=list(dict.fromkeys(library for place in places for library in place.blas)),
        ).failing_on(self.fail_on)
