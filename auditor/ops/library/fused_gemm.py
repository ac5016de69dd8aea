"""The program of a gemm that has an epilogue, zero points, block scales or quantised operands.

docs/products.md states the formula, and the roundings that it leaves to a kernel.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.gemm_scales import OPERAND_AXES, blocks_of
from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.operations import elementwise, moves, reductions
from oracles.formats import FORMATS, Format
from oracles.programs.program import Program

ACTIVATIONS: dict[str | None, Callable[[Value], Value]] = {
    None: lambda x: x,
    "relu": lambda x: elementwise.maximum(x, 0),
    "gelu": elementwise.gelu,
    "gelu_tanh": partial(elementwise.gelu, tanh=True),
    "silu": elementwise.silu,
}
_RESULT_AXES = ("m", "n")
_EXTRAS = {"bias", "zero_a", "zero_b"}


def is_fused(case: Case) -> bool:
    """Whether a case is more than alpha·scale_a·scale_b·a@b + beta·c, in formats of one kind."""
    present = (name for name in ("scale_a", "scale_b") if name in case.operands)
    plain = all(case.axes(x) in (("1",), ("m",), ("n",)) and case.format_of(x).bits >= 32 for x in present)
    mixed = len({FORMATS[name].integer for name in case.formats.values()}) > 1
    return bool(not plain or mixed or case.params.get("activation") or case.operands.keys() & _EXTRAS)


def activated(x: Value, activation: str | None, out: Format) -> Value:
    """Apply an activation. A kernel may store a 16-bit result first, as two calls of a library would."""
    return ACTIVATIONS[activation](x.to(out).to(x.fmt) if activation and out.bits == 16 else x)


def fused_program(case: Case, shapes: Mapping[str, tuple[int, ...]] = {}) -> Program:
    """Write a case's program. `shapes` are those of operands that are shared among the batch."""
    call, out = _Call(case, shapes), FORMATS[case.out]
    alpha, beta = case.params.get("alpha", 1), case.params.get("beta", 0)
    zeros, products = moves.full(call.builder, case.shape("c"), 0, call.wide), call.products()
    # BLAS does not read a and b if alpha is zero. Other libraries multiply by it, and a NaN then survives.
    products = [call.times(each, alpha) for each in products] if case.dims["k"] else []
    results = []
    for total in [zeros] * (not alpha or not products) + products:
        total = total + call.times(call.given("c"), beta) if beta else total
        total = total + call.spread("bias", call.given("bias"), _RESULT_AXES) if "bias" in case.operands else total
        results.append(moves.broadcast(activated(total, case.params.get("activation"), out), zeros.shape).to(out))
    return call.builder.program({"c": results}, every_input=True)


class _Call:
    def __init__(self, case: Case, shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.case, self.builder, self.wide, self._shapes = case, Builder(), case.op.scalar_format(case), shapes

    def given(self, name: str) -> Value:
        """Scales and zero points are constants, so that their formats have no say in that of the accumulator."""
        values = self.case.operands[name]
        if name.startswith(("scale", "zero")):
            return self.builder.constant(values.astype(np.float64), self.wide)
        shape = self._shapes.get(name, values.shape)
        return self.builder.input(name, shape, self.case.format_of(name)).to(self.wide)

    def times(self, x: Value, scalar: Any) -> Value:
        return x if scalar == 1 else x * complex(scalar).real

    def spread(self, name: str, x: Value, dims: tuple[str, str], step: int = 1) -> Value:
        """A tensor as a stack of matrices with these axes. It has an entry for each `step` places along k."""
        names = self.case.axes(name)
        lead = [size for axis, size in zip(names, x.shape, strict=True) if axis in self.case.signature.batch_dims]
        blocks = blocks_of(names[len(lead) :])
        x = x.reshape([*lead, *(size for axis, size in zip(names, x.shape, strict=True) if axis[0] in blocks)])
        x = moves.move_axis(x, -1, -2) if tuple(blocks) == dims[::-1] else x
        x = x.reshape([*lead, *(-(-self.case.dims[dim] // blocks[dim]) if dim in blocks else 1 for dim in dims)])
        for axis, dim in enumerate(dims, len(lead)):
            if dim in blocks and x.shape[axis] > 1:
                unit = step if dim == "k" else 1
                x = _repeated(x, axis, blocks[dim] // unit, -(-self.case.dims[dim] // unit))
        return x

    def products(self) -> list[Value]:
        """The scaled sum of products, by each formula."""
        a, b = (self._centred(name) for name in "ab")
        formats = [self.case.format_of(name) for name in "ab"]
        half = next((fmt for fmt in formats if fmt.bits == 16), None)
        narrow = half if min(fmt.bits for fmt in formats) <= 8 else None
        formulas = [self._scaled_by_block(a, b)]
        if narrow or self._blocks_along_k():
            held = narrow or self.wide
            formulas.append(matrix_product(self._dequantized("a", a, held), self._dequantized("b", b, held)))
        return formulas

    def _blocks_along_k(self) -> list[int]:
        scales = (name for name in ("scale_a", "scale_b") if name in self.case.operands)
        return [length for name in scales if (length := blocks_of(self.case.axes(name)).get("k"))]

    def _centred(self, operand: str) -> Value:
        x, zero = self.given(operand), f"zero_{operand}"
        return x - self.spread(zero, self.given(zero), OPERAND_AXES[operand]) if zero in self.case.operands else x

    def _dequantized(self, operand: str, x: Value, held: Format) -> Value:
        """An operand that is scaled before it is multiplied, with the scales and the result held in this format."""
        if (name := f"scale_{operand}") in self.case.operands:
            x = x * self.spread(name, self.given(name).to(held).to(self.wide), OPERAND_AXES[operand])
        return x.to(held).to(self.wide)

    def _scaled_by_block(self, a: Value, b: Value) -> Value:
        """Each block along k is summed and then scaled, as tensor cores do it."""
        scales = {x: f"scale_{x}" for x in "ab" if f"scale_{x}" in self.case.operands}
        step = min(math.gcd(*self._blocks_along_k()) or self.case.dims["k"], self.case.dims["k"]) or 1
        total = matrix_product(_in_blocks(a, -1, step), _in_blocks(b, -2, step))
        for operand, name in scales.items():
            scale = self.spread(name, self.given(name), OPERAND_AXES[operand], step)
            total = total * _in_blocks(scale, -1 if operand == "a" else -2, 1)
        return (
            total.reshape([*total.shape[:-3], *total.shape[-2:]])
            if total.shape[-3] == 1
            else reductions.total(total, -3)
        )


def matrix_product(a: Value, b: Value) -> Value:
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return a.builder.emit("matmul", [a, b], shape, a.fmt)


def _in_blocks(x: Value, axis: int, length: int) -> Value:
    """A stack of matrices, cut along one of its last two axes into blocks that are stacked in turn."""
    count, at = -(-x.shape[axis] // length), x.ndim + axis
    x = moves.pad(x, [(0, count * length - x.shape[axis]), *[(0, 0)] * (-1 - axis)])
    return moves.move_axis(x.reshape([*x.shape[:at], count, length, *x.shape[at + 1 :]]), at, -3)


def _repeated(x: Value, axis: int, count: int, size: int) -> Value:
    """Each place along an axis so many times over, as far as this size."""
    before, places, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    x = moves.broadcast(x.reshape([*before, places, 1, *after]), [*before, places, count, *after])
    return moves.sliced(x.reshape([*before, places * count, *after]), axis, 0, size)
