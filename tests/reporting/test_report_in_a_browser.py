"""The page as Chromium lays it out. A probe page holds it in frames of two widths and measures it."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from auditor.reporting.html import html_report

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
PROBE = """<script>
onload = () => {
  const measured = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const bottom = selector => page.querySelector(selector).getBoundingClientRect().bottom;
    const firstScreen = Math.max(bottom("h1"), bottom("#verdicts .chip.fail"));
    all("details.audit").slice(0, 3).forEach(details => details.open = true);
    return {
      firstScreen,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      narrowestChart: Math.min(...all("[open] .chart svg").map(svg => svg.getBoundingClientRect().width)),
      scripts: page.scripts.length,
      fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
    };
  });
  document.body.textContent = JSON.stringify(measured);
};
</script><body>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_fits_wide_and_narrow_screens(crowded, hostile, tmp_path):
    frames = []
    for name, result in (("crowded", crowded), ("hostile", hostile)):
        (tmp_path / f"{name}.html").write_text(html_report(result, Path("out")), encoding="utf-8")
        frames += [f'<iframe src="{name}.html" width="{width}" height="700"></iframe>' for width in (1280, 360)]
    (probe := tmp_path / "probe.html").write_text(PROBE + "".join(frames))
    flags = ["--headless", "--no-sandbox", "--allow-file-access-from-files", "--disable-background-networking"]
    command = [CHROMIUM, *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    measured = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert len(measured) == 4
    for page in measured:
        assert page["firstScreen"] < 700 and page["narrowestChart"] > 240, page
        assert page["overflow"] == page["scripts"] == page["fetched"] == 0, page
