"""What every op provides. Nothing outside this package branches on an op's name."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from auditor.model.case import Case
from oracles.arrays import Array, Ints
from oracles.contract import default_accumulator
from oracles.formats import FORMATS, Format
from oracles.judging.expectation import Oracle
from strategies.buffers import poison
from strategies.space import Recipe, Role, Space
from strategies.sparsity import Sparse
from strategies.specials import scalar
from strategies.values import operands

BLOCK_ELEMENTS = 1 << 16
"""Outputs are judged in blocks of about this many, which keeps the temporaries small and in cache."""

Arranged = tuple[dict[str, Array], Array, dict[str, Any]]


@dataclass(frozen=True)
class Operand:
    axes: tuple[str, ...]
    """Its dimensions, besides the batch."""
    role: Role | None
    """None for an array of indices."""
    strided: bool = True
    """False for an operand that is always packed and has no batch axis."""


@dataclass(frozen=True)
class Block:
    oracle: Oracle
    of: Callable[[Array], Array]
    """Picks this block from an array shaped like the output, batch axis included."""
    batches: Ints | int
    """The batch to which each entry of the block's first axis belongs."""


@dataclass(frozen=True)
class Trait:
    """Something about a case that a bug may depend on, and how to take it away."""

    text: str
    present: Callable[[Case], bool]
    remove: Callable[[Case], Case]


class Op:
    name: ClassVar[str]
    formula: ClassVar[str]
    dims: ClassVar[tuple[str, ...]]
    reduction: ClassVar[str]
    operands: ClassVar[Mapping[str, Operand]]
    inputs: ClassVar[tuple[str, ...]]
    """The operands whose formats a target chooses."""
    output: ClassVar[str]
    required: ClassVar[tuple[str, ...]]
    optional: ClassVar[tuple[str, ...]]
    blas: ClassVar[tuple[str, ...]] = ()
    """The further parameters of the BLAS form."""
    batchable: ClassVar[bool] = True
    options: ClassVar[Mapping[str, tuple[Any, ...]]] = {}
    """Parameters that are a choice among a few values, the plain one first."""

    def blocks(self, case: Case) -> Iterator[Block]:
        """The oracles of a case's output."""
        raise NotImplementedError

    def flops(self, case: Case) -> int:
        raise NotImplementedError

    def traits(self, space: Space) -> Mapping[str, Trait]:
        """The features of a case that only this op has."""
        return {}

    def importance(self, case: Case, index: Mapping[str, int]) -> Array:
        """How much each place along the reduction matters to the output at this index."""
        raise NotImplementedError

    def bytes_moved(self, case: Case) -> int:
        """The least that must be read and written."""
        read = sum(values.nbytes for name, values in case.operands.items() if name != self.output or case.beta != 0)
        return read + int(np.prod(self.shape(self.output, case))) * FORMATS[case.out].dtype.itemsize

    def refusal(self, formats: Mapping[str, Format]) -> str | None:
        """Why these formats mean nothing for this op, if they do not."""
        for fmt in formats.values():
            if not fmt.stored:
                return f'{fmt} is a narrowing, not a format of arrays: audit float32 with the contract "{fmt}"'
        if len({(fmt.integer, bool(fmt.part)) for fmt in formats.values()}) > 1:
            return "real, complex and integer formats do not mix"
        if not (formats["out"].has_zero and formats["out"].signed):
            return f"{formats['out']} has no zero and no sign, so it cannot be an output: declare out_dtype"
        return None

    def axes(self, name: str, dims: Mapping[str, int], options: Mapping[str, Any]) -> tuple[str, ...]:
        operand = self.operands[name]
        return ("batch", *operand.axes) if operand.strided and "batch" in dims else operand.axes

    def sizes(self, case: Case) -> dict[str, int]:
        """The dimensions, and any other length that shrinking may cut."""
        return dict(case.dims)

    def shape(self, name: str, case: Case) -> tuple[int, ...]:
        sizes = self.sizes(case)
        return tuple(sizes.get(axis, 1) for axis in self.axes(name, case.dims, case.options))

    def reduction_of(self, options: Mapping[str, Any]) -> str:
        return self.reduction

    def arguments(self, case: Case) -> dict[str, Any]:
        """The sizes and options that a kernel may ask for."""
        return {**self.sizes(case), "batch_count": case.dims.get("batch", 1)}

    def blas_arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """Any of the BLAS form's arguments that mean something else for this op."""
        return given

    def excused(self, case: Case, got: Array) -> bool:
        """Whether convention allows this result, whatever the formula says."""
        return False

    def renormalised(self, case: Case, got: Array) -> Array | None:
        """The result with any wrong denominator mended, if this op has one."""
        return None

    def arrange(self, given: dict[str, Array], got: Array, options: dict[str, Any]) -> Arranged:
        """Bring a caller's operands, result and options into the shapes of a case, where this op allows others."""
        return given, got, options

    def flaw(self, case: Case) -> str | None:
        """What is inconsistent in a case that came from outside."""
        if set(case.dims) - {"batch"} != set(self.dims):
            return f"{self.name} has the dimensions {', '.join(self.dims)}"
        if missing := [name for name in self.required if name not in case.operands]:
            return f"{self.name} needs {', '.join(missing)}"
        for name, values in case.operands.items():
            if name not in self.operands:
                return f"{self.name} has no operand {name}"
            if values.shape != (shape := self.shape(name, case)):
                return f"{name} has shape {values.shape}, where the others call for {shape}"
        for name, choices in self.options.items():
            if case.options.get(name, choices[0]) not in choices:
                return f"{name} must be one of {', '.join(map(str, sorted(set(choices))))}"
        if case.beta != 0 and self.output not in case.operands:
            return f"beta is not zero, so {self.output} is needed: its value before the call"
        return self.refusal({name: case.format_of(name) for name in self.inputs} | {"out": FORMATS[case.out]})

    def build(self, recipe: Recipe, space: Space, sparse: Sparse | None = None) -> Case:
        options = {name: values[0] for name, values in space.options.items()} | dict(recipe.options)
        scalars = {}
        if space.scalars:
            rng = np.random.default_rng([recipe.seed, 1])
            scalars = {name: scalar(getattr(recipe, name), space.accumulator, rng) for name in space.scalars}
        values = operands(recipe, space, self.reduction_of(options), scalars, sparse)
        for name, slot in space.slots.items():
            if slot.role == "output":
                values[name] = np.broadcast_to(poison(slot.fmt), values[name].shape).copy()
        layouts = {name: recipe.layouts.get(name, slot.freedom.plain) for name, slot in space.slots.items()}
        return Case(self.name, dict(recipe.dims), values, space.out.name, layouts, options=options, **scalars)

    def take(self, case: Case, dim: str, places: Ints) -> Case:
        """The case with only these places along a dimension. They may repeat; an empty dimension grows ones."""
        taken = {}
        for name, values in case.operands.items():
            axes = self.axes(name, case.dims, case.options)
            if dim in axes and values.shape[axis := axes.index(dim)]:
                taken[name] = values.take(places, axis)
            elif dim in axes:
                taken[name] = np.ones((*values.shape[:axis], len(places), *values.shape[axis + 1 :]), values.dtype)
        dims = {name: len(places) if name == dim else size for name, size in case.dims.items()}
        return replace(case, dims=dims, operands={**case.operands, **taken})

    def folds(self, case: Case, dim: str, size: int) -> Iterator[Case]:
        """Cases with this dimension cut to `size` in some way that `take` cannot express."""
        return iter(())

    def scalar_format(self, case: Case) -> Format:
        return default_accumulator(*(case.format_of(name) for name in self.inputs))


def with_batch(values: Array, case: Case) -> Array:
    return values if case.batched else values[None]
