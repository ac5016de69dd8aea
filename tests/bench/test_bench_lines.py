"""What command lines and log lines mean."""

import os
from pathlib import Path

import pytest

from auditor import UsageError
from auditor.bench.lines import from_line, from_words
from auditor.bench.log import read_log
from auditor.bench.problem import problem_of
from strategies.layouts import Layout


def meaning(line):
    return problem_of(from_line(line))


def test_each_client_has_its_own_defaults():
    rocblas, lt, softmax = map(
        meaning, ["rocblas-bench -f gemm -m 24", "hipblaslt-bench -m 24", "hipblaslt-bench-extop-softmax"]
    )
    assert (rocblas.formats["a"], rocblas.layouts["a"].pad, rocblas.dims["k"]) == ("float32", 104, 128)
    assert (lt.formats["a"], lt.layouts["a"].pad, lt.relaxations) == ("float16", 0, {})
    assert (softmax.dims, softmax.iterations) == ({"m": 1335, "n": 16, "batch": 1}, 50)
    assert meaning("hipsparse-bench -f gemmi -r d -d 0").formats["values"] == "float64"


@pytest.mark.parametrize(
    ("flags", "dtype"), [("-f gemm", "float32"), ("--transA T", "float16"), ("-f matmul", "float16")]
)
def test_bare_flags_choose_their_client(flags, dtype):
    assert problem_of(from_words(flags.split())).formats["a"] == dtype


def test_a_transposed_gemv_swaps_its_dimensions_and_keeps_its_strides():
    problem = meaning(
        "$ X=1 ./rocblas-bench -f gemv_strided_batched -rz --transposeA C -m 10 --sizen=7 --lda 12 --stride_a 90 "
        "--incx -3 --stride_x 0 --stride_y 7 --batch 4 --alpha -2 --alphai 0.5 2>&1 | tee log; reboot"
    )
    assert (problem.dims, problem.alpha) == ({"m": 7, "n": 10, "batch": 4}, -2 + 0.5j)
    assert problem.layouts["a"] == Layout(pad=2, gap=6, conjugated=True)
    assert problem.layouts["x"].strides((4, 10)) == (0, -3)


@pytest.mark.parametrize(
    ("line", "relaxations"),
    [
        ("rocblas-bench -f gemm -r h", {"accumulate": "float16"}),
        ("rocblas-bench -f gemm_ex -r h --compute_type f32_r", {}),
        ("rocblas-bench -f gemm_ex -r i8_r --c_type i32_r --d_type i32_r --compute_type i32_r", {}),
        ("rocblas-bench -f gemm --math_mode 1", {"inputs": "tf32"}),
        ("hipblaslt-bench -r f32_r --compute_type f32_bf16_r", {"inputs": "bfloat16"}),
    ],
)
def test_the_compute_type_is_a_contract(line, relaxations):
    assert meaning(line).relaxations == relaxations


def test_a_profile_line_is_the_problem_of_its_command_line():
    logged = meaning(
        '- { rocblas_function: "rocblas_hssgemv_batched_64", transA: T, M: 9, N: 4, lda: 9, batch_count: 2 }'
    )
    typed = "-f gemv_batched --a_type f16_r --c_type f32_r --transposeA T -m 9 -n 4 --lda 9 --batch_count 2"
    assert logged == meaning(f"rocblas-bench {typed}")


def test_what_is_raised_or_ignored_is_noted():
    notes = meaning("rocblas-bench -f gemm -m 200 --lda 3 --algo 1 -v 1 --incx 2 -i 0").notes
    assert notes[0] == "lda is raised to 200"
    assert notes[-1].endswith("--algo, -v, --incx")


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--scaleD 1 --amaxD", "--scaleD 1, --amaxD"),
        ("--activation_type clamp", "--activation_type clamp"),
        ("--scaleA 1001", "--scaleA 1001"),
        ("--flags 4", "--flags 4"),
        ("--batch_cout 2", "did you mean --batch_count"),
        ("-f trsm", "-f trsm"),
        ("-m -1", "-m -1: it must be at least 0"),
        ("-m $(reboot)", "not an integer"),
        ("-m 1,024", "not an integer"),
        ("-n", "-n needs a value"),
        ("-k 1 2", "'2' is neither"),
        ("-r u32_r", "-r u32_r"),
        ("--alpha nan", "--alpha nan"),
        ("--compute_type f64_r", "--compute_type f64_r"),
        ("--transposeA X", "N, T or C"),
        ("-f gemv -m 9 --lda 8", "--lda 8"),
        ("-f gemv --incy 0", "--incy 0"),
        ("-f gemm_strided_batched --batch_count 2 --stride_a 5", "--stride_a 5"),
        ("-f gemm_ex --c_type f16_r --d_type f32_r --beta 1", "--c_type"),
    ],
)
def test_a_flag_that_cannot_be_honoured_is_refused_by_name(flags, named):
    with pytest.raises(UsageError) as refusal:
        meaning(f"rocblas-bench {flags}")
    assert named in str(refusal.value)


def test_a_log_names_its_bad_lines_and_drops_its_repeats(tmp_path):
    log = tmp_path / "log"
    lines = [
        "# comment",
        "rocblas-bench -m 3 \\",
        "  -n 4\x1b[0m",
        "",
        "Segmentation fault",
        "rocblas-bench",
        "rocblas-bench",
    ]
    log.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    first, bad, last = read_log(log)
    assert (first.origin, first.problem.dims["n"]) == (f"{log}:2", 4)
    assert (bad.origin, bad.problem, last.origin) == (f"{log}:5", None, f"{log}:6")


def test_the_public_sample_lines():
    path = Path(os.environ.get("AUDITOR_DATA", "/nonexistent"), "bench-lines.txt")
    if not path.exists():
        pytest.skip("AUDITOR_DATA does not name a folder with bench-lines.txt")
    entries = read_log(path)
    assert [x.problem and (next(iter(x.problem.formats.values())), *x.problem.dims.values()) for x in entries] == [
        ("float16", 2048, 384, 1024, 1),
        ("float32", 1, 900, 900, 1),
        ("complex128", 96, 96, 96, 6),
        ("float32", 77, 300, 3),
        ("float16", 24, 640, 2048, 1),
        ("float32", 512, 256, 128, 1),
        ("float32", 128, 128, 128, 1),
        ("float64", 5, 5, 5, 1),
    ]


@pytest.mark.parametrize(
    ("flags", "name", "strides"),
    [
        ("gemm_strided_batched -m 64 -k 3 --lda 696320 --stride_a 64 --batch_count 10880", "a", (64, 1, 696320)),
        ("gemm_strided_batched --transposeA T -m 3 -k 8 --lda 50 --stride_a 10 --batch_count 4", "a", (10, 50, 1)),
        ("gemv_strided_batched -m 5 -n 3 --incx 9 --stride_x 2 --batch_count 4", "x", (2, 9)),
    ],
)
def test_interleaved_batches_keep_their_strides(flags, name, strides):
    problem = meaning(f"rocblas-bench -f {flags}")
    shape = tuple(problem.dims[axis] for axis in ("batch", *problem.op.signature.tensors[name].axes[1:]))
    assert problem.layouts[name].strides(shape) == strides


@pytest.mark.parametrize(
    ("precision", "compute", "narrowed"),
    [
        ("f32_r", "c_f32_fast_bf16_r", "bfloat16"),
        ("f32_r", "x", "tf32"),
        ("f16_r", "f32_bf16_r", "bfloat16"),
        ("f16_r", "c_f32_fast_f16_r", None),
    ],
)
def test_a_compute_type_narrows_the_inputs_that_it_cannot_hold(precision, compute, narrowed):
    assert meaning(f"hipblaslt-bench -r {precision} --compute_type {compute}").relaxations.get("inputs") == narrowed


def test_a_profile_line_may_follow_a_loggers_prefix_and_name_its_flags():
    line = '12:00:01 [rank0]: - {{ rocblas_function: "rocblas_gemm_ex", M: 7, flags: {} }}'
    assert meaning(line.format("use_cu_efficiency")).dims["m"] == 7
    with pytest.raises(UsageError, match="stochastic rounding"):
        meaning(line.format("stochastic_rounding"))


def test_every_command_on_a_line_is_read(tmp_path):
    (path := tmp_path / "run.sh").write_text("cd x; rocblas-bench -m 1&&rocblas-bench -m 2 # ; rocblas-bench -m 3")
    assert [entry.problem.dims["m"] for entry in read_log(path)] == [1, 2]


def test_hipsparse_s_file_is_n_by_k(tmp_path):
    (path := tmp_path / "b.mtx").write_text("%%MatrixMarket matrix coordinate real general\n2 3 1\n1 3 5\n")
    problem = meaning(f"hipsparse-bench -f gemmi --file {path}")
    assert (problem.dims["n"], problem.dims["k"], list(problem.matrix.rows)) == (2, 3, [2])
