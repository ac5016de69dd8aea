"""General matrix product."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

from auditor.errors import UsageError
from auditor.ops import arguments
from auditor.ops.case import Case
from auditor.ops.library.fused_gemm import ACTIVATIONS, fused_program, is_fused, matrix_product
from auditor.ops.library.gemm_scales import (
    OPERAND_AXES,
    SCALES,
    WHOLE,
    axes_for_shape,
    blocks_of,
    require_axes,
    scales_named,
)
from auditor.ops.library.linear import FREE, SUMMED, Linear, product_blocks, scalars, stacked
from auditor.ops.library.programs import Writer, shared_once
from auditor.ops.op import Block, Written
from auditor.ops.traced import program_blocks
from auditor.ops.tracing.builder import Value
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.programs.oracle import Evaluation
from oracles.programs.program import Program
from strategies.signature import Param, Signature, Tensor

_SCALE = Tensor(WHOLE, role="scale", dtype="float32", optional=True, strided=False)
_ASKED_FOR = ("bias", "activation", "zero_a", "zero_b")
"""A kernel that gives one of these a default keeps that default, unless its options name it."""


class Gemm(Linear):
    formula = "activation(alpha·a@b + beta·c + bias)"

    def offering(self, needed: Collection[str], scales: Any = "tensor", options: Mapping[str, Any] = {}) -> Self:
        signature, named = self.signature, scales_named(scales)
        tensors, params = dict(signature.tensors), dict(signature.params)
        for operand, (axes, fmt) in named.items():
            tensors[f"scale_{operand}"] = replace(_SCALE, axes=axes, dtype=fmt)
        known = [*SCALES, *_ASKED_FOR]
        if unknown := next((name for name in options if name not in known), None):
            raise UsageError(f"options has {unknown!r}, and those of gemm are {', '.join(known)}")
        for name in (name for name in known if name in tensors):
            if name.startswith("zero"):
                tensors[name] = replace(tensors[name], axes=tensors[f"scale_{name[-1]}"].axes)
            tensors[name] = _chosen(name, tensors[name], options[name]) if name in options else tensors[name]
        if "activation" in options:
            chosen = options["activation"]
            params["activation"] = Param(tuple(map(_known, chosen if isinstance(chosen, list | tuple) else [chosen])))
        left_out = set(_ASKED_FOR) - {*needed, *options}
        tensors = {name: x for name, x in tensors.items() if name not in left_out}
        params = {name: x for name, x in params.items() if name not in left_out}
        return replace(self, signature=replace(signature, tensors=tensors, params=params))

    def for_call(self, arrays: Mapping[str, Array], scales: Any = None) -> tuple[Self, dict[str, Array]]:
        if min(arrays["a"].ndim, arrays["b"].ndim) < 2:
            raise UsageError(f"a and b have shapes {arrays['a'].shape} and {arrays['b'].shape}, and must be matrices")
        sizes = dict(zip("mkn", (*arrays["a"].shape[-2:], arrays["b"].shape[-1]), strict=True))
        tensors, shaped = dict(self.offering(arrays, scales or "tensor").signature.tensors), dict(arrays)
        for name, values in ((name, x) for name, x in arrays.items() if not tensors[name].strided):
            if name == "bias":
                axes = _bias_axes(values.shape)
            else:
                axes = tensors[name].axes if scales else axes_for_shape(name, values.shape, sizes)
            tensors[name] = replace(tensors[name], axes=axes)
            shaped[name] = values.ravel() if len(axes) == 1 else values
        return replace(self, signature=replace(self.signature, tensors=tensors)), shaped

    def variant(self, takes: Collection[str], leading: tuple[int, int] | None = None) -> Self:
        """Rows that share a scale with their neighbours cannot be parted from them."""
        fixed = [name for name, param in self.signature.params.items() if param.kind == "choice" and param.plain]
        signature = super().variant([*takes, *fixed], leading).signature
        shared = {x for each in signature.tensors.values() for x, size in blocks_of(each.axes).items() if size > 1}
        coupled = {dim: replace(FREE, role="coupled") for dim in shared - {"k"}}
        return replace(self, signature=replace(signature, dims=signature.dims | coupled))

    def refusal(self, formats: Mapping[str, Format]) -> str | None:
        tensors, out = self.signature.tensors, formats["out"]
        choices = self.signature.params["activation"].choices if "activation" in self.signature.params else ()
        if SCALES.keys() & tensors.keys() and (out.integer or out.part):
            return "scale_a and scale_b need a real floating-point output" + ": declare out_dtype" * out.integer
        if out.part and (tensors.keys() & set(_ASKED_FOR) or any(choices)):
            return "a bias, an activation and zero points go with real formats only"
        if odd := next((x for x in OPERAND_AXES if f"zero_{x}" in tensors and not formats[x].integer), None):
            return f"zero_{odd} goes with integers, and {odd} is {formats[odd]}"
        if out.integer and (smooth := next((each for each in choices if each not in (None, "relu")), None)):
            return f"{smooth} needs a floating-point output"
        if out.integer and "bias" in tensors and not STORAGE.get(tensors["bias"].dtype, out).integer:
            return f"a bias in {tensors['bias'].dtype} needs a floating-point output"
        if out.integer and out.bits < 8:
            return f"{out} cannot be an output"
        # Integers may be multiplied into a real floating-point result.
        return super().refusal({x: out if y.integer and not out.part else y for x, y in formats.items()})

    def flaw(self, case: Case) -> str | None:
        try:
            activation = _known(case.params.get("activation"))
        except UsageError as error:
            return str(error)
        params = self.signature.params | {"activation": Param((activation,))}
        return Linear.flaw(replace(self, signature=replace(self.signature, params=params)), case)

    def program_of(self, case: Case) -> Program | None:
        return fused_program(case) if is_fused(case) else None

    def written(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Written | None:
        if not case.program:
            return super().written(case, got, contract)
        inputs = {name: shared_once(case, name) for name in case.program.inputs}
        return Written(fused_program(case, {name: x.shape for name, x in inputs.items()}), inputs, got)

    def product_of(self, writer: Writer, a: Value, b: Value) -> Value:
        return matrix_product(a, b)

    def in_numpy(self, case: Case) -> dict[str, Array] | None:
        return None if case.program else super().in_numpy(case)

    def blocks(self, case: Case) -> Iterator[Block]:
        given = case.operands
        if case.program:
            yield from program_blocks(Evaluation(case.program, given))
            return
        a, b, c = (stacked(given[name], 2) if name in given else None for name in "abc")
        assert a is not None and b is not None
        scales = [
            given[name].reshape(1, *shape) for name, shape in SCALES.items() if name in given and given[name].size
        ]
        shape = (*a.shape[:2], b.shape[2])
        for block in product_blocks(case, a, b, c, tuple(scales)):
            yield replace(block, of=lambda output, pick=block.of: pick(output.reshape(shape)))  # type: ignore[misc]


def _known(activation: Any) -> str | None:
    if not isinstance(activation, str | None) or activation not in ACTIVATIONS:
        raise UsageError(f"activation must be one of {', '.join(map(str, ACTIVATIONS))}, not {activation!r}")
    return activation


def _bias_axes(shape: tuple[int, ...]) -> tuple[str, ...]:
    """A caller's bias broadcasts to the result."""
    return tuple(dim for dim, size in zip("mn", (1, 1, *shape)[-2:], strict=True) if size != 1) or WHOLE


def _chosen(name: str, tensor: Tensor, option: Any) -> Tensor:
    """A tensor with the axes, and any format and range, that its option gives."""
    if not isinstance(option, str | arguments.Tensor):
        raise UsageError(f'{name} is a tensor, so its option is axes such as "n" or an auditor.Tensor')
    entry = arguments.entries_of({name: option})[name]
    assert isinstance(entry, arguments.Tensor)
    given = entry.declared()
    if given.made or given.below:
        raise UsageError(f"the option for {name} may give its axes, its format and between=, and nothing else")
    require_axes(name, given.axes, OPERAND_AXES.get(name[-1], ("m", "n")))
    return replace(tensor, axes=given.axes, dtype=given.dtype or tensor.dtype, between=given.between)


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
            "bias": Tensor(("n",), role="addend", dtype="out", optional=True, strided=False),
            "zero_a": Tensor(WHOLE, dtype="a", optional=True, strided=False),
            "zero_b": Tensor(WHOLE, dtype="b", optional=True, strided=False),
        },
        scalars(("a", "b"), "c") | {"activation": Param(tuple(ACTIVATIONS))},
    )
)
