"""Operations that Numba's Python cannot spell, in LLVM IR that means the same to a GPU and to a CPU."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types

from auditor.kernels.device import intrinsic

_GLOBAL = 1  # NVVM's address space for device memory; a CPU treats it as ordinary memory


def _fused(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.call(
        builder.module.declare_intrinsic("llvm.fma", [a.type], ir.FunctionType(a.type, [a.type] * 3)), [a, b, c]
    )


def _negated(builder: Any, value: Any) -> Any:
    return builder.fsub(value.type(-0.0), value)  # NVVM's dialect predates `fneg`


def _parts(builder: Any, value: Any) -> tuple[Any, Any]:
    return builder.extract_value(value, 0), builder.extract_value(value, 1)


def _joined(builder: Any, aggregate: Any, members: Any) -> Any:
    value = aggregate(ir.Undefined)
    for place, member in enumerate(members):
        value = builder.insert_value(value, member, place)
    return value


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c in the type of c: fused for floats, four fused steps for complex numbers, wrapping for integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(c, types.Integer):
            return builder.add(builder.mul(values[0], values[1]), values[2])
        if isinstance(c, types.Float):
            return _fused(builder, *values)
        (ar, ai), (br, bi), (cr, ci) = (_parts(builder, value) for value in values)
        real = _fused(builder, _negated(builder, ai), bi, _fused(builder, ar, br, cr))
        imag = _fused(builder, ai, br, _fused(builder, ar, bi, ci))
        return _joined(builder, values[2].type, (real, imag))

    return c(c, c, c), generate


@intrinsic
def conjugated(typing: Any, value: Any, wanted: Any) -> Any:
    """The conjugate of `value` if `wanted`. It costs nothing where `value` is not complex."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not isinstance(value, types.Complex):
            return values[0]
        _, imag = _parts(builder, values[0])
        return builder.insert_value(values[0], builder.select(values[1], _negated(builder, imag), imag), 1)

    return value(value, types.boolean), generate


@intrinsic
def split(typing: Any, index: Any, size: Any) -> Any:
    """`divmod` for an index and a positive size, without Python's corrections for signs and its test for zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        quotient = builder.udiv(*values)
        remainder = builder.sub(values[0], builder.mul(quotient, values[1]))
        return context.make_tuple(builder, signature.return_type, (quotient, remainder))

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), generate


@cache
def reinterpreter(source: type[np.generic], target: type[np.generic]) -> Any:
    """`reinterpret(value)`: convert `value` to `source`, and return the `target` that has the same bits."""

    @intrinsic
    def reinterpret(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.bitcast(values[0], context.get_value_type(signature.return_type))

        return from_dtype(np.dtype(target))(from_dtype(np.dtype(source))), generate

    return reinterpret


def _conversion(instruction: str, registers: str, signature: Any) -> Any:
    """One PTX instruction of one operand. The CPU runner must know it."""

    @intrinsic
    def convert(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(context.get_value_type(signature.return_type), [values[0].type])
            return builder.call(ir.InlineAsm(kind, f"{instruction} $0, $1;", registers), values)

        return signature, generate

    return convert


float16_value = _conversion("cvt.f32.f16", "=f,h", types.float32(types.uint16))
float16_bits = _conversion("cvt.rn.f16.f32", "=h,f", types.uint16(types.float32))
bfloat16_bits = _conversion("cvt.rn.bf16.f32", "=h,f", types.uint16(types.float32))


def _pointer(builder: Any, address: Any, index: Any, item: Any) -> Any:
    return builder.gep(builder.inttoptr(address, item.as_pointer(_GLOBAL)), [index])


@cache
def loader(item: type[np.generic]) -> Any:
    """`load(address, index)`: C's `((item *) address)[index]`. A negative index counts back from the address."""

    @intrinsic
    def load(typing: Any, address: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_pointer(builder, values[0], values[1], context.get_value_type(signature.return_type)))

        return from_dtype(np.dtype(item))(types.int64, types.int64), generate

    return load


@intrinsic
def store(typing: Any, address: Any, index: Any, value: Any) -> Any:
    """C's `address[index] = value`, where `address` points to the type of `value`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(builder, values[0], values[1], values[2].type))
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, value), generate


@cache
def run_copier(length: int, *, outward: bool) -> Any:
    """`copy(address, index, array, start)`: fill a local `array[start:]` from `address[index:]`, or the reverse.

    The run of `length` items moves in one access, so it must be aligned to its own size.
    """

    @intrinsic
    def copy(typing: Any, address: Any, index: Any, array: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            near = builder.gep(context.make_array(array)(context, builder, values[2]).data, [values[3]])
            item = context.get_data_type(array.dtype)
            far = _pointer(builder, values[0], values[1], item)
            part = getattr(array.dtype, "underlying_float", array.dtype)
            size = length * array.dtype.bitwidth // 8
            vector = ir.VectorType(context.get_data_type(part), size * 8 // part.bitwidth)
            far, near = builder.bitcast(far, vector.as_pointer(_GLOBAL)), builder.bitcast(near, vector.as_pointer())
            if outward:
                builder.store(builder.load(near, align=part.bitwidth // 8), far, align=size)
            else:
                builder.store(builder.load(far, align=size), near, align=part.bitwidth // 8)
            return context.get_dummy_value()

        return types.void(types.int64, types.int64, array, types.int64), generate

    return copy
