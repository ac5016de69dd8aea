"""The figures that a report leads with, and the entries that a finding shows."""

import numpy as np
import pytest

import auditor
from auditor.reporting.compare import compare
from zoo.dense import orders


def audit(add):
    def kernel(a, b):
        return add(a.astype(float)[:, None] * b.astype(float).T) if a.size * b.size else a @ b

    return auditor.audit(auditor.target("gemm")(kernel), cases=30, seed=0, isolate=False)


def exactly(terms):
    return terms.sum(axis=-1).astype(np.float32)


def test_figures_are_of_ordinary_data_at_stated_sizes_beside_the_reference_s():
    square, long = audit(orders.serial).audits[0].samples
    assert (square.dims, long.dims) == ({"m": 64, "n": 64, "k": 64}, {"m": 16, "n": 16, "k": 4096})
    assert long.kernel.frobenius == pytest.approx(2.0**-24 * 0.3 * 4096**0.5, rel=0.3)
    assert long.kernel.median > 5 and long.kernel.correctly_rounded < 0.1
    assert 0 < long.reference.frobenius < 1.5 * long.kernel.frobenius
    best = audit(exactly).audits[0].samples[1].kernel
    assert best.median == pytest.approx(0.25, abs=0.05) and best.correctly_rounded == 1


def test_a_reference_is_run_beside_its_kernel():
    def reference(x):
        return np.add.reduce(x, axis=0)

    result = auditor.audit(
        lambda x: exactly(x.T.astype(float)), reference=reference, example=np.ones((5, 3), "f"), cases=50
    )
    sample = result.audits[0].samples[-1]
    assert sample.reference.frobenius > 10 * sample.kernel.frobenius


def test_baselines_are_compared_on_them(tmp_path):
    def changes(new, old):
        return [(x.kind, x.text) for x in compare(audit(new), tmp_path, audit(old), tmp_path).comparison.changes]

    assert changes(orders.backward, orders.serial) == []
    kind, text = changes(orders.serial, orders.pairwise)[-1]
    assert kind == "lost" and text.startswith("Frobenius") and text.endswith("at m = 16, n = 16, k = 4096")


def test_a_finding_s_matrices_show_the_term_that_is_lost():
    @auditor.target("gemm", limits={"k": (40, 40)})
    def skips_one_term(a, b):
        return exactly(np.delete(a.astype(float)[:, None] * b.astype(float).T, 17, axis=-1))

    (finding, *_) = auditor.audit(skips_one_term, cases=10, seed=0, isolate=False).findings
    a, b = finding.exhibit.operands
    assert a.note.endswith("columns 0, 1, 17, 38, 39") and b.note.endswith("rows 0, 1, 17, 38, 39")
    assert a.cells[0][3] != "0" != b.cells[3][0]


def test_samples_have_no_ignored_labels_and_no_clamped_values():
    shares = auditor.Tensor("rows", between=(10, 20))

    @auditor.op("numpy", x="rows n", labels=auditor.Tensor("rows", below="n", also=[-100]), shares=shares)
    def picked(x, labels, shares):
        return np.where(labels < 0, 0, np.take_along_axis(x, labels.clip(0)[:, None], 1)[:, 0] / shares)

    seen = []

    @auditor.target(picked)
    def kernel(x, labels, shares):
        if x.shape == (64, 64):
            seen.append((labels.copy(), shares.copy()))
        return picked(x, labels, shares)

    sample = auditor.audit(kernel, cases=30, seed=0, isolate=False).audits[0].samples[0]
    assert len(seen) > 1 and all(
        labels.min() >= 0 and len(set(labels)) > 20 and len(set(x)) == 64 for labels, x in seen
    )
    assert sample.kernel.median == pytest.approx(0.25, abs=0.05) and sample.kernel.frobenius > 1e-8
