"""The pytest plugin: an `audit` fixture, `--audit-asserts`, and saved cases as regression tests.

pytest loads this in every project that has the auditor installed, so it imports the rest only once a test uses it.
"""

import hashlib
import importlib.util
import os
import re
import secrets
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from itertools import count
from pathlib import Path
from typing import Any

import pytest

import auditor

_DEFAULT_CASES = 1000


def pytest_addoption(parser: pytest.Parser) -> None:
    option = parser.getgroup("auditor", "ulp-auditor").addoption
    option("--audit-cases", type=int, metavar="N", help=f"Cases for each format. Default: {_DEFAULT_CASES}.")
    option("--audit-time", metavar="TIME", help="Search time for each audit() call, such as 30s or 5m.")
    option("--audit-seed", type=seed, metavar="N", help="An integer, or 'random'. Default: 0.")
    option("--audit-device", choices=("auto", "cpu", "cuda"), help="Where kernels run. Default: auto.")
    option("--audit-fail-on", metavar="LIST", help="What fails a test: wrong, edge, precision, minor, incomplete.")
    option("--audit-out", metavar="DIR", help="Where each test's cases and reports go. Default: audit-out.")
    option("--audit-asserts", action="store_true", help="Judge each assert_close and allclose, with no tolerance.")
    option("--audit-contract", metavar="NAME", help="The arithmetic that --audit-asserts allows, such as tf32.")
    parser.addini("audit_assert_helpers", "A suite's own comparisons, as module.function.", "args", [])
    parser.addini("audit_case_dirs", "Names of folders whose saved cases are tests.", "args", ["audit-cases"])


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "audit_asserts(contract=, skip=): how --audit-asserts treats this test")
    if not config.getoption("audit_asserts"):
        return
    if not importlib.util.find_spec("torch"):
        raise pytest.UsageError("--audit-asserts is for PyTorch, which is not installed: pip install torch")
    from auditor.observing.asserts.plugin import AuditAsserts

    try:
        config.pluginmanager.register(AuditAsserts(config))
    except auditor.UsageError as error:
        raise pytest.UsageError(f"auditor: {error}") from None


def seed(text: str) -> int:
    return secrets.randbelow(10**9) if text == "random" else int(text)


@pytest.fixture
def audit(request: pytest.FixtureRequest) -> Callable[..., "auditor.Result"]:
    """`audit(target, **options)` is `auditor.audit`, and fails the test if the run fails. A partial run warns.

    The --audit-* flags override the options that a test gives.
    """
    calls = count()

    def run(target: Any, **options: Any) -> "auditor.Result":
        __tracebackhide__ = True
        folder = _folder(request, next(calls))
        try:
            options = _overridden({"seed": 0, "out": folder} | options, request.config)
            result = auditor.audit(target, **options)
        except auditor.UsageError as error:
            raise pytest.fail.Exception(f"auditor: {error}", pytrace=False) from None
        if all(each.status == "skipped" for each in result.audits):
            pytest.skip("; ".join(dict.fromkeys(each.reason or "" for each in result.audits)))
        if not result.ok:
            pytest.fail(_failure(result, Path(os.path.relpath(options["out"] or "."))), pytrace=False)
        if doubt := _doubt(result):
            warnings.warn(f"auditor: {doubt}", pytest.PytestWarning, stacklevel=2)
        return result

    return run


def _overridden(options: dict[str, Any], config: pytest.Config) -> dict[str, Any]:
    flags = {name: config.getoption(f"audit_{name}") for name in ("cases", "time", "seed", "device", "fail_on")}
    cases, time = flags.pop("cases"), flags.pop("time")
    if time is not None:
        from auditor.cli.options import seconds

        options |= {"cases": cases, "seconds": seconds(time, "--audit-time")}
    elif cases is not None or not {"cases", "seconds"} & options.keys():
        options |= {"cases": _DEFAULT_CASES if cases is None else cases, "seconds": None}
    return options | {name: value for name, value in flags.items() if value is not None}


def _folder(request: pytest.FixtureRequest, call: int) -> Path:
    """One for each call in each test, so that xdist's workers never share one."""
    config, given = request.config, request.config.getoption("audit_out")
    digest = hashlib.sha256(f"{request.node.nodeid} {call}".encode()).hexdigest()[:6]
    name = re.sub(r"[^\w.]+", "-", request.node.name)[:80].strip("-")
    return (config.invocation_params.dir / given if given else config.rootpath / "audit-out") / f"{name}-{digest}"


def _doubt(result: "auditor.Result") -> str:
    """Why a run that does not fail is still no plain pass."""
    from auditor.reporting.verdict import shortfalls, verdict

    answer = verdict(result)
    return "; ".join([answer.headline, *shortfalls(result)]) if answer.tone != "pass" else ""


def _failure(result: "auditor.Result", folder: Path) -> str:
    from auditor.reporting.verdict import shortfalls, tally
    from auditor.reporting.words import finding_text

    blocks = [f"{tally(result)}, with --audit-seed={result.seed}", *shortfalls(result)]
    for each in result.audits:
        blocks += [finding_text(each, finding, folder) for finding in each.findings if finding.state == "new"]
        blocks += [f"SKIPPED  {each.target}  {each.dtype}  {each.reason}"] * (each.status == "skipped")
        blocks += [f"ERROR  {each.target}  {each.dtype}  {each.reason}"] * (each.status == "error")
    return "\n\n".join(blocks)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix != ".json" or file_path.name == "summary.json":
        return None
    patterns = parent.config.getini("audit_case_dirs")
    if any(fnmatch(folder, pattern) for folder in file_path.parent.parts for pattern in patterns):
        return CaseFile.from_parent(parent, path=file_path)
    return None


class CaseFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield SavedCase.from_parent(self, name="replay")


class SavedCase(pytest.Item):
    """Passes once its bug is fixed. A machine that lacks the library skips it, but a lost target is a failure."""

    def runtest(self) -> None:
        from auditor.escaping import printable
        from auditor.reporting.words import case_lines

        try:
            outcome = auditor.replay(self.path, device=self.config.getoption("audit_device") or "auto")
        except auditor.UsageError as error:
            raise pytest.fail.Exception(f"auditor: {error}", pytrace=False) from None
        if outcome.unavailable:
            pytest.skip(outcome.message)
        if not outcome.ok:
            finding = outcome.finding
            head = f"{outcome.status.upper()}  {outcome.target}  {outcome.dtype}  {finding.kind}: {finding.cause}"
            pytest.fail(printable("\n  ".join([head, *case_lines(finding), outcome.message])), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"saved case {self.path.stem}"
