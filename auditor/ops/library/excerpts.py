"""Chosen outputs of the built-in ops, written as programs."""

import math
from operator import itemgetter

import numpy as np

from auditor.ops.excerpt import Excerpt
from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.operations import reductions
from auditor.ops.tracing.operations.elementwise import allowing
from oracles.arithmetic.factor import Factor
from oracles.arithmetic.products import cross
from oracles.arrays import Array, Index
from oracles.contract import Contract, default_accumulator
from oracles.formats import FORMATS, Format, format_of
from oracles.formats.rounding import decode
from oracles.sums.contraction import Contraction
from oracles.typical.patterns import rises_of

_PARTS = {1: [""], 2: [".real", ".imag"]}


def of_sums(block: Contraction, index: Index, contract: Contract) -> Excerpt:
    """A stack of dot products, each with its own multipliers and addend."""
    sums, builder, inputs = block.dots(index), Builder(), dict[str, Array]()
    wide = default_accumulator(sums.a.fmt, sums.b.fmt).real

    def given(name: str, factor: Factor) -> list[Value]:
        parts = {name + part: values for part, values in zip(_PARTS[len(factor.parts)], factor.finite, strict=True)}
        inputs.update({part: values.astype(factor.fmt.dtype) for part, values in parts.items()})
        return [builder.input(part, values.shape, factor.fmt).to(wide) for part, values in parts.items()]

    def scalar(factor: Factor) -> list[Value]:
        parts = [builder.constant(x.item() if x.size == 1 else x, wide) for x in factor.finite]
        return [allowing(x, x, 2, FORMATS[contract.scalars]) for x in parts] if contract.scalars else parts

    def dot(a: Value, b: Value) -> Value:
        return builder.emit("matmul", [a, b], sums.shape, wide)

    a, b = given("a", sums.a), given("b", sums.b)
    if contract.scaled_inputs and sums.multipliers:
        narrow = FORMATS[contract.inputs or wide.name]
        least = narrow.least_normal / max(math.prod(min(x.smallest, 1.0) for x in sums.multipliers), wide.least)
        least /= narrow.unit if contract.flushes else 1
        a, b = ([allowing(x, abs(x) + min(least, wide.largest), 6, narrow) for x in parts] for parts in (a, b))
    formulas = [cross(dot, a, b)]
    if contract.complex_3m and sums.parts == 2:
        formulas.append([formulas[0][0], dot(a[0] + a[1], b[0] + b[1]) - dot(a[0], b[0]) - dot(a[1], b[1])])
    for factor in sums.multipliers:
        formulas = [cross(Value.__mul__, parts, scalar(factor)) for parts in formulas]
    if sums.addend:
        addend = cross(Value.__mul__, given("c", sums.addend[1]), scalar(sums.addend[0]))
        formulas = [[x + y for x, y in zip(parts, addend, strict=True)] for parts in formulas]
    outputs = {
        "out" + part: [parts[at].reshape([-1]).to(sums.out.real) for parts in formulas]
        for at, part in enumerate(_PARTS[sums.parts])
    }
    return Excerpt.of(builder, inputs, outputs, itemgetter(index))


def of_softmax(logits: Array, out: Format, index: Index, contract: Contract) -> Excerpt | None:
    """The rows that hold these outputs. `accumulate_bits` covers every step of a softmax, which no program can say."""
    if contract.accumulate_bits:
        return None
    rows, builder, fmt = np.unique(index[0]), Builder(), format_of(logits.dtype)
    x = builder.input("x", (len(rows), logits.shape[1]), fmt.accumulator)  # a narrow input would let the sum chop
    if contract.inputs and not FORMATS[contract.inputs].stored:
        x = allowing(x, x, 2, FORMATS[contract.inputs])
    if contract.flushes and fmt.emin > x.fmt.emin:
        x = allowing(x, builder.constant(fmt.least_normal / x.fmt.unit, x.fmt), 4)
    if contract.differences:
        x = allowing(x, x - reductions.greatest(x, -1, True), 1, FORMATS[contract.differences])
    result = reductions.softmax(x)
    if contract.prescale:  # a fused rescaling leaves the rounding of each running maximum times log₂e uncancelled
        (values,) = decode(logits[rows])
        roundings = rises_of(values) * np.abs(np.nan_to_num(values, neginf=0)).max(axis=1)
        result = allowing(result, result * builder.constant(roundings[:, None], result.fmt), 2)
    if contract.extra_roundings:
        result = allowing(result, result, contract.extra_roundings, out)
    return Excerpt.of(builder, {"x": logits[rows].astype(x.fmt.dtype)}, {"out": [result.to(out)]}, itemgetter(rows))
