"""The manual's examples run as written, and print what the manual says. `...` stands for any text.

A Python block that begins with `# name.py` is that file, or with `# name.py, continued` the next part of it. A diff
that begins with `# name.py` changes that file. In a console block, each `$` line is run and the rest is its output.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "reports/README.md", *ROOT.glob("docs/*.md")])
VARYING = r"[\d.]+ ?s\b(?: \(\d+:\d+:\d+\))?|wrong: [\d,]+ of|(?<=%  )  +0  +\d+%.*"
"""Times, and the figures that depend on a processor's random numbers or on the version of Hypothesis."""


def follow(page, folder):
    """Do what a page says, and give the number of commands that were run."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "pyproject.toml").touch()
    commands = 0
    for language, text in re.findall(r"^```(python|diff|console)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        if language != "console":
            edit(language, text, folder)
            continue
        for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
            printed, commands = run(command, folder), commands + 1
            texts = (re.sub(VARYING, "~", each).strip() for each in (expected, printed))
            assert doctest.OutputChecker().check_output(*texts, doctest.ELLIPSIS), f"$ {command}\n{printed}"
    return commands


def edit(language, text, folder):
    name, continued, body = re.fullmatch(r"# (\S+\.py)(, continued)?\n(.*)", text, re.S).groups()
    before = (folder / name).read_text() if continued or language == "diff" else ""
    if language == "diff":
        old, new = ("".join(x[1:] or x for x in body.splitlines(True) if x[0] != other) for other in "+-")
        assert before.count(old) == 1, old
    (folder / name).write_text(before.replace(old, new) if language == "diff" else before + body)


def run(command, folder):
    settings = {"CUDA_VISIBLE_DEVICES": "", "TRITON_INTERPRET": "1", "COLUMNS": "80", "PYTHONDONTWRITEBYTECODE": "1"}
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST", "CI"))}
    environment |= settings | {"PYTHONPATH": os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])}
    command = re.sub(r"^(auditor|pytest)", r"python -m \1", command).replace("python", sys.executable, 1)
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout


def test_the_readme(tmp_path):
    assert follow("README.md", tmp_path) >= 2


def test_the_page_on_reading_results(tmp_path):
    assert follow("docs/results.md", tmp_path) >= 2


def test_the_tutorial(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("triton")
    if not entry_points(group="pytest11", name="auditor"):
        pytest.skip("needs the auditor to be installed, for its pytest plugin")
    assert follow("docs/tutorial.md", tmp_path) >= 6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w\- ]", "", x).lower().replace(" ", "-") for x in headings}, (path, anchor)
