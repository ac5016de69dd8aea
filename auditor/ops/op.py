"""What an op is: a signature, a cost and an oracle. Whatever follows from the signature is done here, for every op."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from auditor.errors import UsageError
from auditor.ops.case import Case
from oracles.arrays import Array, Ints
from oracles.contract import Contract, default_accumulator
from oracles.formats import FORMATS, STORAGE, Format
from oracles.judging.expectation import Oracle
from oracles.programs.program import Program
from strategies import axes
from strategies.domains import outside_range, within_range
from strategies.indices import flaws, mended, renumbered
from strategies.repeating import Repeating, some_values
from strategies.signature import LEADING, Signature
from strategies.space import Recipe, Space, product_of
from strategies.sparsity import Sparse
from strategies.specials import scalar
from strategies.values import operands

BLOCK_ELEMENTS = 1 << 16
"""Outputs are judged in blocks of about this many, which keeps the temporaries small and in cache."""


@dataclass(frozen=True)
class Block:
    """Some elements of one output, and their oracle."""

    output: str
    oracle: Oracle
    of: Callable[[Array], Array]
    """Picks this block from any array of the output's shape."""
    groups: Ints
    """For each entry of the block's first axis: the matrix that it counts towards in the Frobenius error."""


class Written(NamedTuple):
    """A case and its results, in the terms of a program."""

    program: Program
    inputs: Mapping[str, Array]
    got: Mapping[str, Array]


@dataclass(frozen=True)
class Trait:
    """Something about a case that a bug may depend on, and how to take it away."""

    text: str
    present: Callable[[Case], bool]
    remove: Callable[[Case, Space], Case]
    absent: str
    """What holds once it is removed, as in "it passes when ..."."""


@dataclass(frozen=True)
class Op:
    """A subclass must give `blocks`. The rest has defaults that suit any signature."""

    signature: Signature
    program: Program | None = None
    """For a case of a reference: that reference, traced at the case's sizes."""

    formula: ClassVar[str] = ""
    steps: ClassVar[frozenset[str]] = frozenset()
    """The kinds of step that it takes, of "sum", "product" and "exp". They decide which relaxations could matter."""
    leading: ClassVar[tuple[int, int]] = (0, 5)
    """How many axes `...` stands for, unless a target says."""
    may_lack_an_axis: ClassVar[bool] = False
    """Whether a matrix operand may be a vector."""
    traits: ClassVar[Mapping[str, Trait]] = {}
    """The features of a case that only this op has."""
    most_spot_checked: ClassVar[float] = math.inf
    """The cost of the largest passing case that is worth a look in mpmath."""

    @property
    def name(self) -> str:
        return self.signature.name

    def blocks(self, case: Case) -> Iterator[Block]:
        """The oracles of a case's outputs, which together cover each element once."""
        raise NotImplementedError

    def blocks_for(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Iterator[Block]:
        """The same, where the results choose between conventions, or among ties."""
        return self.blocks(case)

    def specific(self, case: Case, contract: Contract) -> Contract:
        """A library's contract, as it applies to this case. A program does that for each step."""
        return contract

    def program_of(self, case: Case) -> Program | None:
        """The program that judges a case of a built-in op, where its own oracle cannot."""
        return None

    def written(self, case: Case, got: Mapping[str, Array], contract: Contract) -> Written | None:
        """The case as a program, which is what the measured verdict runs."""
        return Written(case.program, case.operands, got) if case.program else None

    def in_numpy(self, case: Case) -> dict[str, Array] | None:
        """A built-in op's outputs at its plain parameters, as NumPy gives them in the accumulator's format."""
        return None

    def cost(self, dims: Mapping[str, int]) -> int:
        """How much work a case of these sizes is, which budgets the search and orders cases by size."""
        return max(product_of(dims), self.signature.largest_tensor(dims))

    def flops(self, case: Case) -> int:
        return case.cost

    def importance(self, case: Case, dim: str, index: Mapping[str, int]) -> Array:
        """How much each place along a reduced dimension matters to the output at this index."""
        return np.zeros(case.sizes[dim])

    def excused(self, case: Case, got: Mapping[str, Array]) -> bool:
        """Whether convention allows this result, whatever the formula says."""
        return False

    def offering(self, needed: Collection[str], scales: Any = "tensor", options: Mapping[str, Any] = {}) -> Self:
        """This op as a target's keywords describe it, for a kernel that cannot do without these arguments."""
        if options and not self.signature.traced:
            raise UsageError(f"options= goes with gemm, a ready-made op or a reference, and {self.name} takes none")
        return self

    def for_call(self, arrays: Mapping[str, Array], scales: Any = None) -> tuple[Self, dict[str, Array]]:
        """This op as the shapes of a caller's arrays describe it, and those arrays in the shapes that it then has."""
        if scales is not None:
            raise UsageError(f"{self.name} has no scales")
        return self, dict(arrays)

    def variant(self, takes: Collection[str], leading: tuple[int, int] | None = None) -> Self:
        """This op for a kernel that takes these arguments, with so many leading axes."""
        signature = self.signature.taking(takes)
        if any(LEADING in tensor.axes for tensor in signature.tensors.values()):
            signature = signature.with_leading(*(leading or self.leading))
        return replace(self, signature=signature.with_every_axis())

    def least_rank(self, named: int) -> int:
        """Of an operand that has so many axes after its `...`."""
        return named - bool(self.may_lack_an_axis and self.signature.first_named)

    def refusal(self, formats: Mapping[str, Format]) -> str | None:
        """Why these formats mean nothing for this op, if they do not."""
        for fmt in formats.values():
            if not fmt.stored:
                return f'{fmt} is not a format of arrays: audit float32 with the contract "{fmt}"'
        if len({(fmt.integer, bool(fmt.part)) for fmt in formats.values()}) > 1:
            return "real, complex and integer formats do not mix"
        if not (formats["out"].has_zero and formats["out"].signed):
            return f"{formats['out']} has no negative numbers, so it cannot be an output: declare out_dtype"
        return None

    def flaw(self, case: Case) -> str | None:
        """What is inconsistent in a case that came from outside."""
        signature = self.signature
        drawn = [name for name, dim in signature.dims.items() if not dim.derived]
        absent = signature.optional_dims[len(case.dims.keys() & signature.optional_dims) :]
        if case.dims.keys() != set(drawn) - set(absent):
            return f"{self.name} has the dimensions {', '.join(drawn)}"
        if unknown := case.operands.keys() - signature.tensors.keys():
            return f"{self.name} has no operand {min(unknown)}"
        if missing := [name for name, x in signature.tensors.items() if name not in case.operands and x.use != "out"]:
            return f"{self.name} needs {', '.join(missing)}"
        for name, values in case.operands.items():
            if values.shape != (shape := case.shape(name)) and (self.program or not signature.tensors[name].argument):
                return f"{name} has shape {values.shape}, where the others call for {shape}"
            if domain := outside_range(some_values(values), signature.tensors[name]):
                return f"{name} must be {domain}"
        if flaw := next(flaws(case.operands, signature, case.sizes), None):
            return flaw
        for name, param in signature.params.items():
            value, rank = case.params.get(name, param.plain), len(case.axes(param.tensors[0])) if param.tensors else 0
            if param.kind == "axis" and not (isinstance(value, int | np.integer) and -rank <= value < rank):
                return f"{name} must be from {-rank} to {rank - 1}"
            if param.kind == "scalar" and not isinstance(value, int | float | complex):
                return f"{name} must be a number"
        return self.refusal({name: case.format_of(name) for name in signature.inputs} | {"out": FORMATS[case.out]})

    def scalar_format(self, case: Case) -> Format:
        return self.accumulator(case.formats)

    def accumulator(self, formats: Mapping[str, str]) -> Format:
        """The "ieee" accumulator of an audit. Integers that give a floating-point result are summed in floats."""
        inputs = [STORAGE[formats[name]] for name in self.signature.inputs]
        floats = [fmt for fmt in inputs if not fmt.integer] or [FORMATS["float32"]]
        return default_accumulator(*inputs if STORAGE[formats["out"]].integer else floats)

    def build(self, recipe: Recipe, space: Space, sparse: Sparse | None = None) -> Case:
        """The case that a recipe stands for. An axis that its rank lacks wraps around."""
        params = {name: recipe.choices.get(name, param.plain) for name, param in space.params.items()}
        rng = np.random.default_rng([recipe.seed, 1]) if space.scalars else None
        for name, param in space.scalars.items():
            kind = recipe.scalars.get(name, "one" if param.plain else "zero")
            params[name] = scalar(kind, space.accumulator, rng)  # type: ignore[arg-type]
        if axis := self.signature.axis_param:
            rank = len(self.signature.axes(space.params[axis].tensors[0], recipe.dims))
            params[axis] = params[axis] % rank - rank * (params[axis] < 0)
        op = self.along(recipe.dims, params)
        space = space if op is self else replace(space, signature=op.signature)
        values = operands(recipe, space, params, sparse) | self.derived(recipe, sparse)
        layouts = {name: recipe.layouts.get(name, slot.freedom.plain) for name, slot in space.slots.items()}
        held = {name: values[name] for name in layouts}
        return Case(op, dict(recipe.dims), held, space.out.name, layouts, params, recipe.seed).mended()

    def along(self, dims: Collection[str], params: Mapping[str, Any]) -> Self:
        """This op with its vectors along the axis that these parameters pick."""
        signature = self.signature.along(dims, params)
        return self if signature is self.signature else replace(self, signature=signature)

    def derived(self, recipe: Recipe, sparse: Sparse | None) -> dict[str, Array]:
        """The tensors that only the op can build."""
        return {}

    def take(self, case: Case, dim: str, places: Ints) -> Case:
        """The case with only these places along a dimension. They may repeat; an empty dimension grows ones."""
        taken, sizes = dict(case.operands), case.sizes
        for name, tensor in ((name, self.signature.tensors[name]) for name in case.operands):
            if tensor.role == "derived":
                continue
            for at, axis in enumerate(case.axes(name)):
                if dim in axes.names(axis):
                    values, kept = taken[name], axes.kept_places(axis, sizes, dim, places)
                    if isinstance(values, Repeating):
                        taken[name] = replace(values, shape=(*values.shape[:at], len(kept), *values.shape[at + 1 :]))
                    elif values.shape[at]:
                        taken[name] = values.take(kept, at)
                    else:
                        one = within_range(np.array(float(tensor.plain)), tensor, case.format_of(name))
                        taken[name] = np.full(
                            (*values.shape[:at], len(kept), *values.shape[at + 1 :]), one, values.dtype
                        )
            if tensor.below and tensor.use != "out" and dim in axes.names(tensor.below):
                taken[name] = renumbered(taken[name], tensor, axes.kept_places(tensor.below, sizes, dim, places))
        dims = {name: len(places) if name == dim else size for name, size in case.dims.items()}
        return replace(case, dims=dims, operands=mended(taken, self.signature, sizes | {dim: len(places)}))

    def resized(self, case: Case, dim: str, size: int) -> Case:
        """Cut a dimension from its end, or lengthen it with copies of its first place, so the tail stays the tail."""
        return self.take(case, dim, np.maximum(np.arange(size) - max(size - case.sizes[dim], 0), 0))

    def folds(self, case: Case, dim: str, size: int) -> Iterator[Case]:
        """Cases with this dimension cut to `size` in some way that `take` cannot express."""
        return iter(())

    def without_axis(self, case: Case, dim: str) -> Case:
        """The case of one rank less, which keeps the first place of an optional dimension. Those outside it move in."""
        case, params = self.take(case, dim, np.zeros(1, np.intp)), dict(case.params)
        present = [name for name in self.signature.optional_dims if name in case.dims]
        moved = dict(zip(present, (case.dims[name] for name in present if name != dim), strict=False))
        dims = {name: moved.get(name, size) for name, size in case.dims.items() if name != present[-1]}
        if name := self.signature.axis_param:
            names = case.axes(self.signature.params[name].tensors[0])
            at, gone = params[name] % len(names), names.index(dim)
            params[name] = min(at - (gone < at), len(names) - 2) - (len(names) - 1) * (params[name] < 0)
        squeezed = {
            name: values.squeeze(case.axes(name).index(dim)) if dim in case.axes(name) else values
            for name, values in case.operands.items()
        }
        return replace(case, dims=dims, operands=squeezed, params=params)
