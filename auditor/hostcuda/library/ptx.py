"""Single PTX instructions that numba-cuda, or a kernel's own intrinsic, writes inline. And `print`."""

import platform

from llvmlite import ir

from auditor.hostcuda.library import half
from auditor.hostcuda.library.emit import BYTES, I32, I64, Table, call, libm, result_type, to_integer

TABLE = Table()

_UNARY = r" \$0, \$1;"

TABLE[r"ptx cvt\.f(32|64)\.f16" + _UNARY] = lambda b, h: b.fpext(half.widen(b, h), result_type(b))
TABLE[r"ptx cvt\.rn\.f16\.f(32|64)" + _UNARY] = half.narrow
TABLE[r"ptx cvt\.rn\.f16\.(?P<kind>[su])\d+" + _UNARY] = lambda b, n, kind: half.from_integer(b, n, signed=kind == "s")
TABLE[r"ptx tanh\.approx\.f32" + _UNARY] = lambda b, x: libm(b, "tanh", x)
TABLE[r"ptx ld\.global\.(ca|cg|cs|lu|cv|nc)\.[bfsu]\d+ \$0, \[\$1\];"] = lambda b, pointer: load(b, pointer)
TABLE[r"nvvm\.ldg\.global\..*"] = lambda b, pointer, _alignment: load(b, pointer)


@TABLE.define(r"ptx cvt\.rn\.bf16\.f32" + _UNARY)
def to_bfloat16(b: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The upper half of a float32, rounded to nearest even. A carry out of the largest number gives Inf."""
    bits = b.bitcast(value, I32)
    odd = b.and_(b.lshr(bits, I32(16)), I32(1))
    upper = b.lshr(b.add(b.add(bits, I32(0x7FFF)), odd), I32(16))
    return b.trunc(b.select(b.fcmp_unordered("uno", value, value), I32(0x7FFF), upper), result_type(b))


def load(b: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return b.load(typed(b, pointer, result_type(b)))


def typed(b: ir.IRBuilder, address: ir.Value, pointee: ir.Type) -> ir.Value:
    """PTX takes a pointer or a 64-bit integer alike."""
    return (b.inttoptr if address.type == I64 else b.bitcast)(address, pointee.as_pointer())


@TABLE.define(r"ptx st\.global\.(cg|cs|wb|wt)\.[bfsu]\d+ \[\$0\], \$1;")
def store(b: ir.IRBuilder, pointer: ir.Value, value: ir.Value) -> None:
    b.store(value, typed(b, pointer, value.type))


@TABLE.define(r"ptx cvt\.r(?P<mode>[nz])i\.(?P<kind>[su])\d+\.f(?P<width>16|32|64)" + _UNARY)
def convert(b: ir.IRBuilder, x: ir.Value, *, mode: str, kind: str, width: str) -> ir.Value:
    return to_integer(b, half.widen(b, x) if width == "16" else x, result_type(b), mode=mode, signed=kind == "s")


@TABLE.define("nvvm.vprintf")
def print_formatted(b: ir.IRBuilder, text: ir.Value, values: ir.Value) -> ir.Value:
    """The values are packed as on a stack, so they make a C va_list that has used up its registers."""
    if platform.machine() == "x86_64":
        fields = [I32(48), I32(176), values, BYTES(None)]
    else:
        fields = [values, BYTES(None), BYTES(None), I32(0), I32(0)]
    va_list = b.alloca(ir.LiteralStructType([field.type for field in fields]))
    for index, field in enumerate(fields):
        b.store(field, b.gep(va_list, [I32(0), I32(index)]))
    apple_silicon = platform.machine() == "arm64"  # where a va_list is just the pointer
    written = call(b, "vprintf", I32, text, values if apple_silicon else b.bitcast(va_list, BYTES))
    call(b, "fflush", I32, BYTES(None))
    return written
