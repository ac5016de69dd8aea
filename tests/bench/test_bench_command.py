"""`auditor bench` and `auditor run --shapes-from`, as a user runs them."""

import csv

import pytest
from typer.testing import CliRunner

import auditor
from auditor.bench.lines import from_words
from auditor.bench.log import Entry, read_log
from auditor.bench.problem import problem_of
from auditor.bench.run import bench
from auditor.bench.shapes import plan_at_shapes
from auditor.cli import app
from auditor.engine.run.plan import Request
from auditor.targets.loading import load

KERNELS = """
import auditor

@auditor.target("gemm")
def right(a, b):
    return a @ b

@auditor.target("gemm")
def drops_a_term(a, b):
    return a[:, :-1] @ b[:-1]
"""
LOG = """rocblas-bench -f gemm -m 9 -n 8 -k 7 --algo 1
hipblaslt-bench --amaxD
rocblas-bench -f gemm -m 1000000 -n 1000000 -k 1000000
rocblas-bench -f gemm -m 9 -n 8 -k 7 --alpha 2
rocblas-bench -f gemv -r d -m 5 -n 6
"""


def test_h_alone_asks_for_help():
    assert "--from FILE" in CliRunner().invoke(app, ["bench", "-h"]).stdout


def test_a_wrong_result_s_speed_is_marked(cli, tmp_path):
    (kernels := tmp_path / "kernels.py").write_text(KERNELS)
    done = cli("bench", "--target", str(kernels), "-m9", "-n8", "-k7", "--device", "0")
    _, right, wrong, *footer = done.stdout.splitlines()
    assert (done.returncode, right.split()[0], wrong.split()[0]) == (1, "pass", "WRONG")
    assert "the speed is that of a wrong result" in footer[-1]
    assert "ignored, as not changing the problem: --device" in done.stderr


def test_bad_lines_are_named_and_the_rest_go_on(cli, tmp_path):
    (tmp_path / "=log").write_text(LOG)
    done = cli("bench", "--from", "=log", "--csv", "--target", "numpy.gem[mv]")
    rows = list(csv.DictReader(done.stdout.splitlines()))
    assert done.returncode == 2
    assert [row["verdict"] for row in rows] == ["pass", "not run", "not run", "not run", "pass"]
    assert rows[0]["source"] == "'=log:1"
    assert float(rows[0]["gflop_per_s"]) * float(rows[0]["us"]) * 1000 == pytest.approx(2 * 9 * 8 * 7, rel=1e-4)
    for row, reason in zip(rows[1:4], ["--amaxD", "GiB of memory", "takes no alpha"], strict=True):
        assert reason in row["message"] and reason in done.stderr and not row["us"]


def rows_of(lines, targets=(), device="cpu"):
    entries = [Entry("", problem_of(from_words(line.split()))) for line in lines]
    return list(bench(entries, targets, device=device, contract=None, timeout=60))


def test_a_compute_type_relaxes_the_contract_only_where_that_is_needed():
    rows = rows_of(["-r h -m 4 -n 4 -k 1", "-r h -m 4 -n 4 -k 50"], ["zoo.faulty.accumulators:accumulates_in_float16"])
    assert [(row.status, row.job.contract.accumulate) for row in rows] == [("pass", None), ("pass", "float16")]


def test_gemmi_and_softmax_have_their_clients_problems():
    gemmi, softmax = rows_of(["-f gemmi -m 20 -n 50 -k 40", "-f softmax"], ["scipy.gemmi", "scipy.softmax"])
    assert (gemmi.status, gemmi.flops) == ("pass", 2 * 20 * 40)  # 2% of B is stored
    assert (softmax.status, softmax.bytes_moved) == ("pass", 2 * 4 * 1335 * 16)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_built_in_kernel_is_the_default_and_takes_every_stride(device):
    line = "-f gemv_strided_batched --transposeA T -m 30 -n 7 --incx -2 --stride_x 0 --beta 0.1 --batch 3"
    (row,) = rows_of([line], device=device)
    assert (row.job.target.name, row.status, row.notes) == ("numba.gemv", "pass", ())
    assert row.timing.clock == ("device events" if device == "cuda" else "host clock")


def test_each_audit_gets_the_shapes_and_formats_of_its_op_however_short_the_time(tmp_path, caplog):
    (log := tmp_path / "log").write_text(LOG + "rocblas-bench -m 300 -n 200 -k 500\nrocblas-bench -m 400 -n 2 -k 2")
    audits = auditor.audit(["numpy.gemm", "numpy.gemv"], shapes_from=log, seconds=0.01, seed=0).audits
    assert {(audit.target, audit.dtype): audit.profile.largest for audit in audits} == {
        ("numpy.gemm", "float32"): {"m": 400, "n": 200, "k": 500},
        ("numpy.gemv", "float64"): {"m": 5, "n": 6},
    }
    assert [record.args[0] for record in caplog.records] == [f"{log}:2", f"{log}:3"]


def test_dtype_overrides_the_log_s_formats_and_a_large_shape_gets_more_time(tmp_path):
    (log := tmp_path / "log").write_text("rocblas-bench -r d -m 1024 -n 1024 -k 1024")
    (job,) = plan_at_shapes([load("numpy.gemm")[0].target], Request(("f16",), timeout=10), read_log(log))
    assert (job.label, job.timeout, job.focus.shapes) == ("float16", 40, (dict.fromkeys("mnk", 1024),))


def test_scales_and_epilogues_go_to_the_plainest_built_in_kernel_that_has_them():
    float8 = "--a_type f8_r --b_type f8_r --c_type bf16_r"
    flags = {
        "--bias_vector --activation_type gelu": ("numba.gemm_epilogue", "bias, gelu_tanh"),
        f"{float8} --scaleA 1 --scaleB v": ("numba.scaled_gemm", "tensor scale of a, row scale of b"),
        f"{float8} --scaleA 3 --scaleB 3": ("numba.scaled_gemm_mx", "mx scale of a, mx scale of b"),
    }
    rows = rows_of([f"hipblaslt-bench -m 9 -n 8 -k 70 {each}" for each in flags])
    assert [(row.job.target.name, str(row.problem.extras)) for row in rows] == list(flags.values())
    assert {row.status for row in rows} == {"pass"}
    (row,) = rows_of(["hipblaslt-bench -r f32_r --bias_vector"], ["numpy.gemm"])
    assert row.refusal == "numpy.gemm takes no bias along m"
