"""What GEMM's two kernels do besides multiplying: scales, a bias and an activation.

Each is compiled in only where it is used, so that a plain product pays nothing for it.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from auditor.kernels.codec import encoder
from auditor.kernels.device import Number, device
from auditor.kernels.intrinsics import fma, store
from auditor.kernels.operands import reader
from auditor.kernels.scalars import updater
from oracles.formats import FORMATS, Format

ACTIVATIONS = (None, "relu", "gelu", "gelu_tanh", "silu")
_NONE, _RELU, _GELU, _GELU_TANH, _SILU = range(len(ACTIVATIONS))


class Extras(NamedTuple):
    """What a kernel is compiled for."""

    block_scales: Format | None = None
    epilogue: bool = False


class Scale(NamedTuple):
    """The scale of term t of a row is `address[(row >> row_shift)·row_step + (t >> term_shift)·term_step]`."""

    address: int = 0
    row_step: int = 0
    term_step: int = 0
    row_shift: int = 0
    term_shift: int = 0


class Epilogue(NamedTuple):
    bias: int = 0
    """The address of a number for each row, in the output's format."""
    activation: int = _NONE


@cache
def term_scaler(fmt: Format | None, number: Any) -> Any:
    """`dequantized(value, scale, row, term)`: an element of an input times its block's scale, if there are blocks."""
    if not fmt:
        return device(lambda value, scale, row, term: value)
    read, zero = reader(fmt, number), number(0)

    @device
    def dequantized(value: Number, scale: Scale, row: int, term: int) -> Number:
        index = (row >> scale.row_shift) * scale.row_step + (term >> scale.term_shift) * scale.term_step
        return fma(value, read(scale.address, index), zero)

    return dequantized


@cache
def sum_scaler(block_scales: Format | None, number: Any) -> Any:
    """`scaled(total, terms, scale, row)`: a sum times the scale of its row, if there is one and there are no blocks."""
    if block_scales:
        return device(lambda total, terms, scale, row: total)
    read, zero = reader(FORMATS["float32"], number), number(0)

    @device
    def scaled(total: Number, terms: int, scale: Scale, row: int) -> Number:
        if scale.address and terms:
            return fma(total, read(scale.address, row * scale.row_step), zero)
        return total

    return scaled


def _activator(number: Any) -> Any:
    zero, half, one = number(0), number(0.5), number(1)
    if np.dtype(number).kind == "i":
        return device(lambda x, activation: zero if activation == _RELU and x < zero else x)
    root_half, linear, cubic = map(number, (math.sqrt(0.5), math.sqrt(8 / math.pi), 0.044715))

    @device
    def activate(x: Number, activation: int) -> Number:
        if activation == _RELU:
            return zero if x < zero else x
        if activation == _GELU:
            return half * x * math.erfc(-x * root_half)
        if activation == _NONE:
            return x
        # (1 + tanh y)/2 is the sigmoid of 2y, which does not cancel. Its exponential is kept from overflowing.
        y = x if activation == _SILU else linear * (x + cubic * x * x * x)
        small = math.exp(-abs(y))
        return x * ((small if y < zero else one) / (one + small))

    return activate


@cache
def finisher(out: Format, number: Any, has_epilogue: bool) -> Any:
    """`finish(address, index, terms, alpha, total, beta, epilogue, row)`: `update`, with a bias and an activation."""
    update, read, encode, zero = updater(out, number), reader(out, number), encoder(out, number), number(0)
    if not has_epilogue:
        return device(
            lambda address, at, terms, alpha, total, beta, _, row: update(address, at, terms, alpha, total, beta)
        )
    activate = _activator(number)

    @device
    def finish(
        address: int, index: int, terms: int, alpha: Number, total: Number, beta: Number, epilogue: Epilogue, row: int
    ) -> None:
        result = read(epilogue.bias, row) if epilogue.bias else zero
        if beta != zero:
            result = fma(beta, read(address, index), result)
        if terms != 0:
            result = fma(alpha, total, result)
        store(address, index, encode(activate(result, epilogue.activation)))

    return finish
