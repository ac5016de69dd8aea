"""The hooks of `pytest --audit-asserts`. A test's assertions travel in its report, which serves xdist too."""

from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import pytest

from auditor.errors import UsageError
from auditor.model.observed import Assertion
from auditor.model.result import USUAL_FAIL_ON
from auditor.reporting.asserted import failure_text, summary_lines, write_report
from auditor.targets.choices import contract_of, failing_outcomes

Wrapper = Generator[None, Any, Any]


class AuditAsserts:
    def __init__(self, config: pytest.Config) -> None:
        self._config, given = config, config.getoption("audit_out")
        self._out = config.invocation_params.dir / given if given else config.rootpath / "audit-out"
        self._fail_on = failing_outcomes(config.getoption("audit_fail_on") or USUAL_FAIL_ON)
        self._contract = (name := config.getoption("audit_contract")) and contract_of(name)
        self._auditing: Any = None
        self._ended: list[Assertion] = []
        self._all: list[Assertion] = []

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Wrapper:
        """PyTorch is imported only now, since a suite may have switches to set first."""
        if self._config.pluginmanager.has_plugin("dsession") or self._config.option.collectonly:
            return (yield)
        from auditor.observing.asserts.auditing import Auditing
        from auditor.observing.asserts.comparisons import USUAL, replace_everywhere

        with ExitStack() as stack:
            self._auditing = Auditing(self._config.rootpath, self._fail_on)
            try:
                replace_everywhere(
                    [*USUAL, *self._config.getini("audit_assert_helpers")], self._auditing.compared, stack
                )
            except UsageError as error:
                pytest.exit(f"auditor: {error}", pytest.ExitCode.USAGE_ERROR)
            with self._auditing:
                return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        options = dict(marker.kwargs) if (marker := item.get_closest_marker("audit_asserts")) else {}
        self._auditing.end(self._out)
        try:
            if (marker and marker.args) or options.keys() - {"contract", "skip"}:
                raise UsageError("the mark audit_asserts takes contract= or skip=")
            contract = contract_of(options["contract"]) if "contract" in options else self._contract
        except UsageError as error:
            yield
            raise pytest.fail.Exception(f"auditor: {error}", pytrace=False) from None
        reason = f"its test is marked to be left out ({options['skip']})" if options.get("skip") else None
        self._auditing.begin(item.nodeid, str(item.path), contract, reason)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Wrapper:
        failed = True
        try:
            result, failed = (yield), False
        finally:
            self._ended = self._auditing.end(self._out)
            for each in self._ended:
                each.test_failed = failed
        if hidden := [each for each in self._ended if each.held and each.outcome == "wrong"]:
            pytest.fail(failure_text(hidden), pytrace=False)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper:
        report = yield
        if call.when == "call":
            report.audited_asserts, self._ended = msgspec.to_builtins(self._ended), []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._all += msgspec.convert(getattr(report, "audited_asserts", []), list[Assertion])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if hasattr(self._config, "workerinput") or self._config.option.collectonly:
            return
        terminalreporter.section("audited assertions")
        for line in summary_lines(self._all):
            terminalreporter.line(line)
        try:
            if self._all:
                page, here = write_report(self._all, self._out), Path.cwd()
                terminalreporter.line(f"report: {page.relative_to(here) if page.is_relative_to(here) else page}")
        except OSError as error:
            terminalreporter.line(f"auditor: cannot write to {self._out}: {error.strerror}", red=True)
