"""The built-in ops as references. Only their gradients are judged by these."""

from typing import Any

from auditor.ops.arguments import Tensor, entries_of
from auditor.ops.library.fused_gemm import ACTIVATIONS, activated
from auditor.ops.reference import Reference
from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.operations import products, reductions
from auditor.ops.tracing.operations.elementwise import fused
from auditor.ops.tracing.trace import OPERATIONS
from oracles.formats import Format


@fused
def gemm(a: Value, b: Value, alpha: float) -> Value:
    return products.matmul(a, b) if alpha == 1 else products.matmul(a, b) * alpha


@fused
def _with_epilogue(a: Value, b: Value, alpha: float, bias: Value | None, activation: str | None, out: Format) -> Value:
    return activated(gemm(a, b, alpha) if bias is None else gemm(a, b, alpha) + bias, activation, out)


def _reference(name: str, formula: Any, **entries: Any) -> Reference:
    return Reference(name, OPERATIONS, lambda **given: formula(*(given[x] for x in entries)), entries_of(entries))


REFERENCES = {
    each.name: each
    for each in (
        _reference(
            "gemm",
            lambda a, b, alpha, bias, activation: _with_epilogue(a, b, alpha, bias, activation, a.fmt),
            a="... m k",
            b="... k n",
            alpha=[1.0, -0.5, 3.0],
            bias=Tensor("n", optional=True),
            activation=list(ACTIVATIONS),
        ),
        _reference(
            "gemv",
            lambda a, x, alpha: gemm(a, x.reshape([*x.shape, 1]), alpha).reshape(a.shape[:-1]),
            a="... m n",
            x="... n",
            alpha=[1.0, -0.5, 3.0],
        ),
        _reference("softmax", reductions.softmax, x="... m n", axis=[-1, -2]),
    )
}
