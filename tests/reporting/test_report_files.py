import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from auditor.model.profile import Errors, Length
from auditor.reporting.html import html_report
from auditor.reporting.junit import junit_report
from auditor.reporting.markdown import markdown_report
from auditor.reporting.verdict import verdict

OUT = Path("out")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [attributes[name] for _, attributes in self.tags if name in attributes]


def test_the_page_shows_a_finding_whole_and_fetches_nothing(result):
    page, (finding,) = Page(html_report(result, OUT)), result.findings
    for text in ("Do not merge", finding.cause, finding.passing, finding.exhibit.observation, "numpy", "ieee"):
        assert text in page.text
    assert f"auditor replay out/{finding.case}" in page.text
    assert page.values("role").count("img") == 4
    assert not page.values("src") and set(page.values("href")) <= {
        "data:,",
        *(f"#{each}" for each in page.values("id")),
    }


def test_a_targets_words_stay_text_in_the_page(hostile):
    page = Page(html_report(hostile, OUT))
    assert "script" not in dict(page.tags) and "<script>alert(1)</script>" in page.text
    assert not re.search("[\x00\x1b\udc80]", page.text)


def test_a_targets_words_stay_text_in_markdown(hostile):
    page = Page(MarkdownIt("commonmark").enable("table").render(markdown_report(hostile, OUT)))
    tags = [tag for tag, _ in page.tags]
    assert not {"script", "a", "h1"} & set(tags)
    assert tags.count("td") == 2 * 4 + 5 + 2 * 11
    assert page.text.count("<script>alert(1)</script> | `` ``` @everyone [x](y) ]]> &amp;") >= 8


def test_junit_loads_and_counts_its_cases(hostile):
    suite = ElementTree.fromstring(junit_report(hostile, OUT).encode()).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["2", "1", "1", "0"]
    assert "auditor replay" in suite.find("testcase/failure").text
    assert suite.find("testcase/error").get("message").startswith("<script>alert(1)</script>")


def test_two_hundred_audits_fit_with_new_findings_first(crowded):
    html, markdown = html_report(crowded, OUT), markdown_report(crowded, OUT)
    assert len(html.encode()) < 5_000_000 and html.count('role="img"') == 800
    assert len(markdown) < 65_000 and "more, in report.html" in markdown
    assert all(text.index("kernel_12") < text.index("kernel_0") for text in (html, markdown))


def test_a_page_that_would_be_too_large_keeps_every_verdict(crowded, monkeypatch):
    monkeypatch.setattr("auditor.reporting.html._MOST_BYTES", 2_000_000)
    html = html_report(crowded, OUT)
    assert len(html.encode()) <= 2_000_000 and html.count('class="audit"') == 200


@pytest.mark.parametrize("figure", [0.0, 1e300, float("inf"), float("nan")])
def test_charts_stay_in_their_frames_whatever_the_figures(result, figure):
    (audit,) = result.audits
    profile = replace(
        audit.profile,
        by_condition=[Errors([10**12, *[0] * 126, 1], figure, figure, figure)] * 5,
        by_length={"1": Length(1, figure, figure, figure), "1048576": Length(1, 1, 1, 1)},
        error_map=[figure] * 64,
    )
    page = Page(html_report(replace(result, seconds=figure, audits=[replace(audit, profile=profile)]), OUT))
    assert all(0 <= int(number) <= 320 for points in page.values("points") for number in re.split("[ ,]", points))


def test_only_a_finished_run_that_checked_something_says_ok(result):
    (audit,) = result.audits
    known = replace(audit, findings=[replace(audit.findings[0], state="known")])
    assert verdict(replace(result, audits=[known])).headline == "OK to merge: no new findings"
    others = [replace(result, audits=[replace(known, status=status)]) for status in ("error", "skipped")]
    for other in (*others, replace(result, audits=[]), replace(result, audits=[known], complete=False)):
        assert "OK" not in verdict(other).headline
