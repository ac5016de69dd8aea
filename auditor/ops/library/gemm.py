"""General matrix product."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from auditor.ops.case import Case
from auditor.ops.library.linear import FREE, SCALES, SUMMED, Linear, product_blocks, scalars, stacked
from auditor.ops.op import Block
from oracles.formats import Format
from strategies.signature import Signature, Tensor

_SCALE = Tensor(("1",), role="scale", dtype="float32", optional=True, strided=False)


class Gemm(Linear):
    formula = "alpha·a@b + beta·c"

    def variant(self, takes: Collection[str], leading: tuple[int, int] | None = None, **options: Any) -> Self:
        """`by_row` names the scales that have an entry for each row of a, or each column of b."""
        op, lines = super().variant(takes, leading), {"scale_a": "m", "scale_b": "n"}
        by_row = {
            name: replace(_SCALE, axes=(dim,)) for name, dim in lines.items() if name in options.get("by_row", ())
        }
        return replace(op, signature=replace(op.signature, tensors=op.signature.tensors | by_row))

    def refusal(self, formats: Mapping[str, Format]) -> str | None:
        if SCALES.keys() & self.signature.tensors.keys() and (formats["out"].integer or formats["out"].part):
            return "scale_a and scale_b go with real floating-point formats only"
        return super().refusal(formats)

    def blocks(self, case: Case) -> Iterator[Block]:
        given = case.operands
        a, b, c = (stacked(given[name], 2) if name in given else None for name in "abc")
        assert a is not None and b is not None
        scales = [
            given[name].reshape(1, *shape) for name, shape in SCALES.items() if name in given and given[name].size
        ]
        shape = (*a.shape[:2], b.shape[2])
        for block in product_blocks(case, a, b, c, tuple(scales)):
            yield replace(block, of=lambda output, pick=block.of: pick(output.reshape(shape)))  # type: ignore[misc]


GEMM = Gemm(
    Signature(
        "gemm",
        {"m": FREE, "n": FREE, "k": SUMMED},
        {
            "a": Tensor(("...", "m", "k"), role="left"),
            "b": Tensor(("...", "k", "n"), role="right"),
            "scale_a": _SCALE,
            "scale_b": _SCALE,
            "c": Tensor(("...", "m", "n"), "inout", "addend", "out", optional=True),
        },
        scalars(("a", "b"), "c"),
    )
)
