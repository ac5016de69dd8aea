"""A whole call of a built-in op as a program, by which a GPU can screen its result."""

from collections.abc import Callable, Mapping

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.fused_gemm import fused_program, matrix_product
from auditor.ops.library.linear import SCALES
from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.operations import reductions
from oracles.formats import FORMATS
from oracles.programs.program import Program


def program_of_call(case: Case, shapes: Mapping[str, tuple[int, ...]]) -> Program | None:
    """Write a call's program, or return None if it has none. `shapes` are those of the caller's own operands."""
    if case.program:
        return fused_program(case, shapes)
    formula, out, builder = _FORMULAS.get(case.op.name), FORMATS[case.out], Builder()
    if not formula or out.part or not case.params.get("alpha", 1):
        return None
    wide = case.op.scalar_format(case)
    read = [name for name in shapes if name in case.signature.inputs or case.params.get("beta")]
    chops = "product" in case.op.steps  # narrow inputs let a program's sums chop
    given = {x: builder.input(x, shapes[x], case.format_of(x) if chops else wide).to(wide) for x in read}
    return builder.program({case.signature.outputs[0]: [formula(case, **given).to(out)]})


def _scaled(case: Case, product: Value, addend: Value | None) -> Value:
    """The scalars are arrays, since the oracle takes them as they are given."""

    def constant(values: object) -> Value:
        return product.builder.constant(np.atleast_1d(values), product.fmt)  # type: ignore[call-overload]

    for name in sorted(SCALES.keys() & case.operands.keys()):
        product = product * constant(case.operands[name].reshape(SCALES[name][2 - min(product.ndim, 2) :]))
    if "alpha" in case.params:
        product = product * constant(case.params["alpha"])
    return product if addend is None else product + addend * constant(case.params["beta"])


def _gemm(case: Case, a: Value, b: Value, c: Value | None = None) -> Value:
    product = matrix_product(a, b) if a.ndim > 1 else matrix_product(a.reshape([1, -1]), b).reshape([-1])
    return _scaled(case, product, c)


def _gemv(case: Case, a: Value, x: Value, y: Value | None = None) -> Value:
    product = matrix_product(a, x.reshape([*x.shape, 1]))
    return _scaled(case, product.reshape(product.shape[:-1]), y)


def _softmax(case: Case, x: Value) -> Value:
    axis = int(case.params.get("axis", -1))
    weights = (x - reductions.greatest(x, axis, True)).apply("exp")
    return weights / reductions.total(weights, axis, True)


_FORMULAS: dict[str, Callable[..., Value]] = {"gemm": _gemm, "gemv": _gemv, "softmax": _softmax}
