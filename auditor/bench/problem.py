"""The problem that a command describes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from auditor.bench import storage
from auditor.bench.extras import Extras, extras_of
from auditor.bench.lines import Command
from auditor.bench.settings import Settings
from auditor.errors import UsageError
from auditor.model.matrix_market import read_matrix
from auditor.ops.library import OPS
from auditor.ops.op import Op
from oracles.formats import FORMATS, Format
from oracles.programs.rounding import lacks
from strategies.fills import FILLS
from strategies.layouts import COLUMN_MAJOR, Layout
from strategies.sparsity import Sparse

_FUNCTION = re.compile(r"(gemm|gemv)(_batched|_strided_batched)?(_ex)?|(gemmi|softmax)|matmul")
_NARROWING_COMPUTE = {
    **dict.fromkeys(("x", "xf32"), "tf32"),
    **dict.fromkeys(("f32_bf16", "f32_fast_bf16"), "bfloat16"),
    **dict.fromkeys(("f32_f16", "f32_fast_f16"), "float16"),
}
_ARITHMETIC_FLAGS = {"fp16_alt_impl": 0x4, "fp16_alt_impl_round": 0x10, "stochastic_rounding": 0x20}
_HARMLESS_FLAGS = ("use_cu_efficiency", "check_solution_index", "pack_int")
"""gemm_ex's flags, which a command gives as bits and a profile log by these names."""
_MOST_ITERATIONS = 10**7


@dataclass(frozen=True, kw_only=True)
class Problem:
    op: Op
    function: str
    dims: Mapping[str, int]
    """Logical: a gemv's m is the length of y. "batch" is always there."""
    formats: Mapping[str, str]
    layouts: Mapping[str, Layout]
    transposes: str = ""
    alpha: complex = 1.0
    beta: complex = 0.0
    extras: Extras = field(default_factory=Extras)
    relaxations: Mapping[str, Any]
    """The fields of the contract that the compute type stands for."""
    fill: str
    matrix: Sparse | None = None
    iterations: int
    warm_ups: int
    notes: tuple[str, ...] = field(default=(), compare=False)


def _gemm(settings: Settings) -> dict[str, Any]:
    m, n, k = map(settings.integer, "mnk")
    ta, tb = (storage.transposition(settings, operand) for operand in "ab")
    stored = {"a": ((m, k), ta), "b": ((k, n), tb), "c": ((m, n), "N")}
    layouts = {name: storage.matrix(settings, name, *each) for name, each in stored.items()}
    for own, twin in (("ldc", "ldd"), ("stride_c", "stride_d")):
        if settings.given(twin) and settings.text(twin) != settings.text(own):
            settings.note(f"{twin} is not used: the result overwrites c")
    return {"dims": {"m": m, "n": n, "k": k}, "layouts": layouts, "transposes": ta + tb}


def _gemv(settings: Settings) -> dict[str, Any]:
    trans = storage.transposition(settings, "a")
    m, n = map(settings.integer, "mn" if trans == "N" else "nm")
    layouts = {"a": storage.matrix(settings, "a", (m, n), trans, raises_ld=False)}
    layouts |= {name: storage.vector(settings, name) for name in "xy"}
    return {"dims": {"m": m, "n": n}, "layouts": layouts, "transposes": trans}


def _gemmi(settings: Settings) -> dict[str, Any]:
    matrix, (k, n) = None, map(settings.integer, "kn")
    if settings.given("file"):
        if not settings.text("file").lower().endswith((".mtx", ".mtx.gz", ".mtx.bz2", ".tar.gz")):
            raise settings.refusal("file", "only Matrix Market files (.mtx) are read")
        matrix, (k, n) = read_matrix(Path(settings.text("file")), transposed=True)  # the client reads it as n × k
    layouts = dict.fromkeys("ac", Layout(order=COLUMN_MAJOR))
    return {"dims": {"m": settings.integer("m"), "n": n, "k": k}, "layouts": layouts, "matrix": matrix}


def _softmax(settings: Settings) -> dict[str, Any]:
    return {"dims": {dim: settings.integer(dim) for dim in "mn"}, "layouts": dict.fromkeys(("x", "out"), Layout())}


_GEOMETRY: dict[str, Callable[[Settings], dict[str, Any]]] = {
    "gemm": _gemm,
    "gemv": _gemv,
    "gemmi": _gemmi,
    "softmax": _softmax,
}


def problem_of(command: Command) -> Problem:
    """Read a command's problem. Raises UsageError, naming the flag, if it is malformed or no op computes it."""
    settings = Settings(command)
    function = settings.text("function")
    if not (parts := _FUNCTION.fullmatch(function)):
        raise settings.refusal(
            "function", "the functions are gemm, gemv, their _ex and batched forms, gemmi and softmax"
        )
    op = OPS[parts[1] or parts[4] or "gemm"]
    fields = _GEOMETRY[op.name](settings)
    form = "_strided_batched" if function == "matmul" else parts[2]
    fields["dims"]["batch"] = settings.integer("batch_count", 1) if form else 1
    if form == "_batched":
        settings.note("the batch is packed in one buffer, not reached through pointers")
    elif form:
        for name, layout in fields["layouts"].items():
            shape = tuple(fields["dims"][axis] for axis in ("batch", *op.signature.tensors[name].axes[1:]))
            fields["layouts"][name] = storage.strided(settings, name, layout, shape, name in op.signature.outputs)

    formats = _formats(settings, op)
    fields["extras"] = extras_of(settings, op, formats["out"])
    if "alpha" in op.signature.params:
        fields |= {name: _scalar(settings, name, formats["out"]) for name in ("alpha", "beta")}
        if settings.format("c_type", formats["out"]) != formats["out"] and fields["beta"]:
            raise settings.refusal("c_type", "c is read, and here it must have the result's format")
        if command.profiled and 2 in (fields["alpha"], fields["beta"]):
            settings.note("a profile log writes 2 for any scalar but 0, 1 and -1")
    fields |= {
        "relaxations": _relaxations(settings, op, formats),
        "fill": _fill(settings, op),
        **_repetitions(settings),
    }
    names = {name: fmt.name for name, fmt in formats.items()}
    return Problem(op=op, function=function, formats=names, notes=settings.notes(), **fields)


def _formats(settings: Settings, op: Op) -> dict[str, Format]:
    usual = settings.format("precision")
    first = settings.format("a_type", usual)
    # A gemv has no flag for x, which is like a.
    second = settings.format("b_type", usual if "k" in op.signature.dims else first)
    formats = dict(zip(op.signature.inputs, (first, second), strict=False))
    formats["out"] = settings.format("d_type", settings.format("c_type", usual))
    if refusal := op.variant(()).refusal(formats):
        raise UsageError(refusal)
    return formats


def _scalar(settings: Settings, name: str, out: Format) -> complex:
    real = settings.number(name)
    if out.integer and (real % 1 or abs(real) >= 2**31):
        raise settings.refusal(name, "with integer formats it must be a 32-bit integer")
    return complex(real, settings.number(f"{name}i")) if out.part else real


def _relaxations(settings: Settings, op: Op, formats: Mapping[str, Format]) -> dict[str, Any]:
    if not settings.off("flags"):
        named, bits = settings.text("flags"), sum(_ARITHMETIC_FLAGS.values())
        if named in _ARITHMETIC_FLAGS or (named not in _HARMLESS_FLAGS and settings.integer("flags") & bits):
            raise settings.refusal(
                "flags", "the alternative float16 arithmetic and stochastic rounding are not audited"
            )
        settings.note("--flags is ignored, as not changing the problem")
    usual = op.accumulator({name: fmt.name for name, fmt in formats.items()})
    narrowed = "tf32" if settings.integer("math_mode") else None
    if narrowed := _NARROWING_COMPUTE.get(
        settings.text("compute_type").removeprefix("c_").removesuffix("_r"), narrowed
    ):
        inputs = (formats[name].real for name in op.signature.inputs)
        narrows = any(not x.integer and x.precision <= 24 and lacks(FORMATS[narrowed], x) for x in inputs)
        return {"inputs": narrowed} if narrows else {}
    # Only rocBLAS's gemm family computes in the format of -r, and only where that is 16 bits does it differ.
    precision = settings.format("precision")
    compute = settings.format("compute_type", precision if op.name == "gemm" and precision.bits == 16 else usual)
    if compute.real == usual.real or (usual.real.precision > 24 and not settings.given("compute_type")):
        return {}
    if compute.integer or usual.integer or not 8 <= compute.precision < usual.precision:
        raise settings.refusal("compute_type", f"these inputs are summed in {usual}, or in a narrower float")
    return {"accumulate": compute.real.name}


def _fill(settings: Settings, op: Op) -> str:
    if (name := settings.text("initialization")) not in FILLS:
        raise settings.refusal("initialization", "no such pattern of input values here; `auditor list` names them")
    # Under this name the dense clients also negate every other entry of b or x.
    return "alternating_sign" if name == "rand_int" and op.name in ("gemm", "gemv") else name


def _repetitions(settings: Settings) -> dict[str, int]:
    counts = {name: settings.integer(name) for name in ("iters", "cold_iters")}
    if excessive := next((name for name, count in counts.items() if count > _MOST_ITERATIONS), None):
        raise settings.refusal(excessive, f"the most is {_MOST_ITERATIONS:,}")
    if not counts["iters"]:
        counts["iters"] = int(settings.client.defaults["iters"])
        settings.note(f"no iterations would time nothing, so there are {counts['iters']}")
    return {"iterations": counts["iters"], "warm_ups": counts["cold_iters"]}
