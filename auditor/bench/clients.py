"""AMD's bench programs as data: their flags and defaults, and what each flag does to the problem.

Flags go by their long names, in lower case and without dashes, which is nearly how profile logs spell them.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Client:
    name: str
    program: str
    """A pattern for its file name."""
    defaults: Mapping[str, str]
    aliases: Mapping[str, str] = field(default_factory=dict)
    raises_strides: tuple[str, ...] = ()
    """The operands whose batch stride it raises to the least that works, unless --any_stride is given."""


_COMMON = {"m": "128", "n": "128", "k": "128", "alpha": "1", "beta": "0", "iters": "10", "cold_iters": "2"}
_DENSE = _COMMON | {"initialization": "hpl", "transa": "N", "transb": "N", "batch_count": "1"}

ROCBLAS = Client(
    "rocblas-bench",
    r"rocblas-bench",
    _DENSE
    | {"function": "gemm", "precision": "f32_r", "incx": "1", "incy": "1"}
    | dict.fromkeys(("lda", "ldb", "ldc"), "128")
    | {f"stride_{operand}": "16384" for operand in "abcxy"},
    raises_strides=("c",),
)
HIPBLASLT = Client(
    "hipblaslt-bench",
    r"hipblaslt-bench",
    _DENSE | {"function": "matmul", "precision": "f16_r", "compute_type": "f32_r"},
    raises_strides=("a", "b", "c"),
)
SOFTMAX = Client(
    "the softmax bench",
    r"hipblaslt-bench-extop-softmax",
    {"function": "softmax", "precision": "f32_r", "m": "1335", "n": "16", "initialization": "hpl"}
    | {"iters": "50", "cold_iters": "1"},
)
HIPSPARSE = Client(
    "hipsparse-bench",
    r"hipsparse-bench",
    _COMMON | {"function": "axpyi", "precision": "s", "initialization": "rand_int"},
    aliases={"d": "device", "z": "sizennz"},
)
BY_FUNCTION = {"matmul": HIPBLASLT, "softmax": SOFTMAX, "gemmi": HIPSPARSE}

ALIASES = {
    "f": "function",
    "r": "precision",
    "i": "iters",
    "j": "cold_iters",
    "v": "verify",
    "t": "test",
    "sizem": "m",
    "sizen": "n",
    "sizek": "k",
    "transposea": "transa",
    "transposeb": "transb",
    "batch": "batch_count",
    "init": "initialization",
}
_PROBLEM = """function precision m n k alpha alphai beta betai transa transb lda ldb ldc ldd incx incy batch_count
    stride_a stride_b stride_c stride_d stride_x stride_y any_stride a_type b_type c_type d_type compute_type
    initialization iters cold_iters math_mode flags file activation_type bias_vector bias_type scalea scaleb"""
_HARMLESS = """verify test algo solution_index device api workspace atomics_allowed atomics_not_allowed atomics_mode
    outofplace fortran log_function_name log_datatype api_method algo_method requested_solution rotating splitk wgm
    flush use_gpu_timer print_kernel_info c_equal_d ulp bias_source aux_type scale_type lde stride_e sizennz
    call_count activation_arg1 activation_arg2 flush_batch_count flush_memory_size norm_check unit_check solution_name
    kernel_name skip_slow_solution_ratio"""
_OFF = """scalec scaled scalealpha_vector amaxd gradient use_e grouped_gemm swizzlea swizzleb batch_mode
    compute_input_typea compute_input_typeb yaml data"""

PROBLEM = frozenset(_PROBLEM.split())
"""The flags that are read."""
HARMLESS = frozenset(_HARMLESS.split())
"""They choose an algorithm, a check or a printout, or qualify a feature that is refused."""
LACKING = frozenset(_OFF.split())
"""They change the problem in a way that no op here computes, unless their value is one of OFF."""
OFF = ("0", "none", "false")


def client_named(word: str) -> Client | None:
    """The client that a word such as ./build/rocblas-bench.exe runs."""
    for client in (ROCBLAS, HIPBLASLT, SOFTMAX, HIPSPARSE):
        if re.fullmatch(rf"(.*[/\\$#%>])?{client.program}(\.exe)?", word.strip("\"'")):
            return client
    return None
