"""The built-in ops as programs. A complex array is two real ones there, such as c.real and c.imag."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.gemm_scales import SCALES
from auditor.ops.op import Written
from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.operations import moves, reductions
from auditor.ops.tracing.operations.elementwise import allowing
from oracles.arithmetic.products import cross
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import FORMATS, format_of
from oracles.programs.freedom import TO_NEAREST
from oracles.resident import unrepeated


def shared_once(case: Case, name: str) -> Array:
    """An operand, with no repeats if the whole batch shares it."""
    sizes = zip(case.axes(name), unrepeated(case.operands[name]).shape, strict=True)
    return case.operands[name][
        tuple(slice(size if axis in case.signature.batch_dims else None) for axis, size in sizes)
    ]


def _in_parts(arrays: Mapping[str, Array]) -> dict[str, Array]:
    parts: dict[str, Array] = {}
    for name, x in arrays.items():
        parts |= {f"{name}.real": x.real, f"{name}.imag": x.imag} if x.dtype.kind == "c" else {name: x}
    return parts


class Writer:
    """Writes the program of one case, and gathers that program's inputs."""

    def __init__(self, case: Case, got: Mapping[str, Array], contract: Contract) -> None:
        self.case, self.got, self.contract, self.builder = case, got, contract, Builder()
        self.wide, self.inputs = case.op.scalar_format(case).real, dict[str, Array]()

    def given(self, name: str) -> list[Value]:
        """An operand's parts."""
        parts = _in_parts({name: shared_once(self.case, name)})
        self.inputs |= parts
        inputs = [self.builder.input(part, x.shape, format_of(x.dtype)) for part, x in parts.items()]
        return [x.to(self.wide) for x in inputs] if self.case.signature.tensors[name].numeric else inputs

    def finished(self, formulas: list[list[Value]]) -> Written:
        name, out = self.case.signature.outputs[0], FORMATS[self.case.out]
        zeros = self.builder.constant(0, self.wide)
        names = [f"{name}.real", f"{name}.imag"] if out.part else [name]
        outputs = {
            part: [moves.broadcast([*parts, zeros][at], self.case.shape(name)).to(out.real) for parts in formulas]
            for at, part in enumerate(names)
        }
        return Written(self.builder.program(outputs), self.inputs, _in_parts(self.got))


def of_sums(writer: Writer, product: Callable[[Value, Value], Value]) -> Written:
    """alpha times the scales times a product of two inputs, plus beta times the output's old values."""
    case, contract, wide, output = writer.case, writer.contract, writer.wide, writer.case.signature.outputs[0]
    alpha, beta = (complex(case.params.get(*each)) for each in (("alpha", 1), ("beta", 0)))

    def factor(values: Array) -> list[Value]:
        """It is an array, since the oracle takes a scalar as it is given."""
        parts = [writer.builder.constant(x, wide) for x in (values.real, values.imag)[: 1 + bool(values.imag.any())]]
        narrow = FORMATS[contract.scalars] if contract.scalars else None
        return [
            allowing(x, abs(x) + narrow.least_normal / narrow.unit**contract.flushes, 2, narrow) if narrow else x
            for x in parts
        ]

    multipliers = [
        case.operands[name].astype(float).reshape(shape) for name, shape in SCALES.items() if name in case.operands
    ]
    multipliers += [np.array([alpha])] * (alpha != 1)
    formulas = [[writer.builder.constant(0, wide)]]
    if (alpha or contract.zero_alpha == "multiply") and all(case.dims[dim] for dim in case.reduced):
        a, b = map(writer.given, case.signature.inputs)
        if contract.scaled_inputs and multipliers:
            narrow, sizes = (
                FORMATS[contract.inputs or wide.name],
                (np.abs(x[x != 0]).min(initial=1) for x in multipliers),
            )
            least = narrow.least_normal / max(math.prod(sizes), wide.least) / (narrow.unit if contract.flushes else 1)
            a, b = ([allowing(x, abs(x) + min(least, wide.largest), 6, narrow) for x in parts] for parts in (a, b))
        formulas = [cross(product, a, b)]
        if contract.complex_3m and len(a) == len(b) == 2:
            mixed = product(a[0] + a[1], b[0] + b[1]) - product(a[0], b[0]) - product(a[1], b[1])
            formulas.append([formulas[0][0], mixed])
        for values in multipliers:
            formulas = [cross(Value.__mul__, parts, factor(values)) for parts in formulas]
    if beta:
        addend = cross(Value.__mul__, writer.given(output), factor(np.array([beta])))
        formulas = [[x + y for x, y in zip([*parts, 0], addend, strict=False)] for parts in formulas]
    return writer.finished(formulas)


def of_softmax(writer: Writer) -> Written:
    contract, axis, (x,) = writer.contract, int(writer.case.params.get("axis", -1)), writer.given("x")
    if contract.inputs and not FORMATS[contract.inputs].stored:
        x = allowing(x, x, 2, FORMATS[contract.inputs])
    gaps = x - (top := reductions.greatest(x, axis, True))
    weights = (allowing(gaps, gaps, 1, FORMATS[contract.differences]) if contract.differences else gaps).apply("exp")
    result = weights / reductions.reduced(weights, axis, True, reductions.of_lines("sum", TO_NEAREST))
    if contract.prescale:  # a fused rescaling leaves the rounding of each running maximum times log₂e uncancelled
        result = allowing(result, result * top, x.shape[axis])
    if contract.extra_roundings:
        result = allowing(result, result, contract.extra_roundings, FORMATS[writer.case.out])
    return writer.finished([[result]])
