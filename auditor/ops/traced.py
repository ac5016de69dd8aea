"""An op whose oracle is a traced program. It is plain data, so that the judge runs none of the user's code."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from auditor.ops.case import Case
from auditor.ops.op import Block, Op, Written
from oracles.arrays import Array
from oracles.choices.following import following
from oracles.contract import Contract
from oracles.formats import STORAGE, Format
from oracles.formats.rounding import decode, encode
from oracles.programs.oracle import Evaluation, ProgramOracle
from oracles.programs.program import Program, Step
from strategies import axes
from strategies.buffers import poisoned
from strategies.repeating import Repeating
from strategies.signature import Signature, Tensor

Term = tuple[float, Mapping[str, int]]
"""A coefficient, and the power of each dimension."""


@dataclass(frozen=True)
class Calling:
    """How a kernel is called, so that one with no declaration can replay a saved case."""

    arrays: str = "numpy"
    arguments: tuple[str, ...] = ()
    positional: int = 0
    """How many of the arguments go by position."""
    by_autograd: bool = False
    overwrites: tuple[str, ...] = ()


@dataclass(frozen=True)
class TracedOp(Op):
    """A target's op has no program. Each case that is run gets an op of its own, with the program for its sizes."""

    calling: Calling = Calling()
    work: tuple[Term, ...] = ()
    untraced: str | None = None
    """Why the reference can only be measured, if that is so on ordinary values."""

    leading = (0, 3)
    may_lack_an_axis = True
    most_spot_checked = 1 << 13

    def cost(self, dims: Mapping[str, int]) -> int:
        batches = self.signature.batch_dims
        sizes = {name: max(size, 1) for name, size in dims.items() if name not in batches}
        sizes |= dict.fromkeys(batches[:1], math.prod(max(dims.get(name, 1), 1) for name in batches))
        work = sum(
            factor * math.prod(sizes.get(x, 1) ** power for x, power in powers.items()) for factor, powers in self.work
        )
        return max(int(work), self.signature.largest_tensor(dims))

    def refusal(self, formats: Mapping[str, Format]) -> str | None:
        if odd := next((fmt for fmt in formats.values() if fmt.part or not fmt.stored), None):
            return super().refusal({"out": odd}) or f"a reference takes real formats only, not {odd}"
        return None

    def blocks(self, case: Case) -> Iterator[Block]:
        assert self.program
        return program_blocks(Evaluation(self.program, case.operands))

    def blocks_for(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Iterator[Block]:
        return program_blocks(Evaluation(self.written(case, got, contract).program, case.operands, got))

    def written(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Written:
        assert self.program
        return Written(following(self.program, case.operands, got, contract), case.operands, got)

    def importance(self, case: Case, dim: str, index: Mapping[str, int]) -> Array:
        """The worst output's own place, and then the places that hold the largest entries."""
        weights = np.zeros(case.sizes[dim])
        for name in (name for name in case.numeric if not case.overwritten(name) and dim in case.axes(name)):
            sizes = np.nan_to_num(np.abs(decode(case.operands[name])[0]), nan=np.inf)
            line = np.moveaxis(sizes, case.axes(name).index(dim), 0).reshape(len(weights), -1).max(axis=1, initial=0)
            weights += line / (line.max(initial=0) or 1)
        weights[[index[dim]] if dim in index else []] = np.inf
        return weights

    def aligned(self, case: Case) -> Case:
        """The case with its vectors cut or repeated to lie along its axis, which shrinking may have changed."""
        if (op := self.along(case.dims, case.params)) is self:
            return case
        vectors = op.signature.params[op.signature.axis_param or ""].tensors[1:]
        shapes = {name: op.signature.shape(name, case.dims) for name in vectors}
        return case.with_operands(**{x: refitted(case.operands[x], shapes[x], case.format_of(x)) for x in vectors})

    def with_program(self, case: Case, program: Program) -> Case:
        """The case with this program, and with the shapes and formats that it gives the outputs and `grad_output`."""
        steps = {name: program.output(name) for name in program.outputs} | program.inputs
        tensors, operands = dict(self.signature.along(case.dims, case.params).tensors), dict(case.operands)
        for name, tensor in self.signature.tensors.items():
            if tensor.argument:
                tensors[name] = self._as_traced(tensor, steps[name], case.dims)
                fmt, shape = STORAGE[steps[name].fmt], steps[name].shape
                if name in operands and (operands[name].shape, operands[name].dtype) != (shape, fmt.dtype):
                    is_blank = tensor.use == "out" and not isinstance(operands[name], Repeating)
                    operands[name] = poisoned(fmt, shape) if is_blank else refitted(operands[name], shape, fmt)
        op = replace(self, signature=replace(self.signature, tensors=tensors), program=program)
        return replace(case, op=op, operands=operands)

    def _as_traced(self, tensor: Tensor, step: Step, dims: Mapping[str, int]) -> Tensor:
        """An axis keeps its name where that gives its length, and is otherwise just that number."""
        present = [axis for axis in tensor.axes if axis in dims or axis not in self.signature.optional_dims]
        names = present if len(present) == len(step.shape) else list(map(str, step.shape))
        kept = (
            name if axes.length(name, dims) == size else str(size) for name, size in zip(names, step.shape, strict=True)
        )
        return replace(tensor, axes=tuple(kept), dtype=step.fmt)


def program_blocks(evaluation: Evaluation) -> Iterator[Block]:
    """One block for each output that has elements."""
    for name in evaluation.program.outputs:
        if math.prod(evaluation.program.output(name).shape):
            yield Block(name, ProgramOracle(evaluation, name), lambda x: x.reshape(1, -1), np.zeros(1, int))


def fixed_case(name: str, program: Program, arrays: Mapping[str, Array], out: str) -> Case:
    """The one case of a program whose sizes have no names."""
    inputs = program.inputs
    tensors = {x: Tensor(tuple(map(str, step.shape)), dtype=arrays[x].dtype.name) for x, step in inputs.items()}
    for output in program.outputs:
        step = program.output(output)
        own = Tensor(tuple(map(str, step.shape)), "out", dtype=step.fmt)
        tensors[output] = replace(tensors[output], use="inout") if output in tensors else own
    op = TracedOp(Signature(name, {}, tensors, traced=True), program)
    return Case(op, {}, {x: arrays[x] for x in inputs}, out)


def refitted(values: Array, shape: tuple[int, ...], fmt: Format) -> Array:
    """Values cut or repeated to another shape."""
    if isinstance(values, Repeating):
        return replace(values, shape=shape, fmt=fmt.name)
    if not values.size:
        return np.ones(shape, fmt.dtype)
    places: Any = np.ix_(*(np.arange(size) % old for size, old in zip(shape, values.shape, strict=False)))
    fitted = values[places] if values.ndim == len(shape) else np.resize(values, shape)
    return np.asarray(fitted if fitted.dtype == fmt.dtype else encode(decode(np.asarray(fitted))[0], fmt))
