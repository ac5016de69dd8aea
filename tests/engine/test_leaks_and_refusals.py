"""Kernels that hold on to things, or that refuse what they were never meant to take."""

from pathlib import Path

import numpy as np
import pytest

import auditor
from auditor.reporting.markdown import markdown_report
from auditor.reporting.verdict import verdict

CASES = 260
SMALL = {"m": (0, 9), "n": (0, 9)}
kept = []


def product(a, b):
    return (a.astype(float) @ b.astype(float)).astype(a.dtype)


@auditor.target("gemm")
def leaks_a_file(a, b):
    kept.append(Path(__file__).open())  # noqa: SIM115
    return product(a, b)


@auditor.target("gemm")
def leaks_so_many_files_that_it_is_replaced(a, b):
    kept.extend(Path(__file__).open() for _ in range(40))  # noqa: SIM115
    return product(a, b)


@auditor.target("gemm")
def leaks_memory(a, b):
    kept.append(np.ones(1_000_000))
    return product(a, b)


@auditor.target("gemm")
def fills_a_cache_once(a, b):
    kept.extend([np.ones(25_000_000)] if a.shape[1] > 2 and not kept else [])
    return product(a, b)


@pytest.mark.parametrize(
    ("kernel", "text"),
    [
        (leaks_a_file, "1 more open file"),
        (leaks_so_many_files_that_it_is_replaced, "40 more open files"),
        (leaks_memory, "MB more memory"),
    ],
)
def test_a_leak_is_named_as_one(kernel, text, tmp_path):
    (finding,) = auditor.audit(kernel, cases=30, seed=0, out=tmp_path).findings
    assert finding.kind == "leak" and text in finding.exhibit.observation
    assert auditor.replay(tmp_path / finding.case).status == "still failing"
    assert auditor.replay(tmp_path / finding.case, target=fills_a_cache_once).status == "fixed"


def test_a_cache_is_no_leak():
    assert auditor.audit(fills_a_cache_once, cases=30, seed=0).ok


REFUSALS = {
    'layouts={"a": "contiguous"}': lambda a, b: not a.flags.c_contiguous,
    'limits={"n": (1, None)}': lambda a, b: not b.shape[1],
    'limits={"k": (0, 32)}': lambda a, b: len(b) > 32,
}


@pytest.mark.parametrize("advice", REFUSALS)
def test_a_refusal_is_shown_once_with_the_declaration_that_avoids_it(advice, tmp_path):
    def kernel(a, b):
        if REFUSALS[advice](a, b):
            raise ValueError("not supported")
        return product(a, b)

    result = auditor.audit(
        auditor.target("gemm", dtypes=["float32", "float16"], limits=SMALL)(kernel), cases=CASES, isolate=False
    )
    assert all(finding.avoid == advice for finding in result.findings)
    assert "1 new finding " in verdict(result).headline and "float32, float16" in markdown_report(result, tmp_path)
