"""An op's signature: its dimensions, tensors and parameters. It is plain data, and all that the search knows."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from oracles.formats import STORAGE
from strategies import axes

LEADING = "..."
"""Stands for any leading axes, until `Signature.with_leading` says how many."""

Role = Literal["values", "left", "right", "addend", "logits", "scale", "derived"]
"""How a tensor enters the result, which decides what it is filled with.

"left" and "right" are the factors of a sum of products, to which an "addend" is added. "logits" are exponentiated, and
a "scale" is a positive multiplier. The op itself builds a "derived" tensor. "values" is any other.
"""


@dataclass(frozen=True)
class Dim:
    role: Literal["batch", "free", "reduced", "coupled"] = "coupled"
    """Each place along a "batch" or "free" dimension gives its own outputs, whatever the others hold. A "reduced" one
    is summed or normalised along. "coupled" promises nothing, as befits a sequence under a causal mask."""
    least: int = 1
    """The least size, unless a target's limits say otherwise."""
    optional: bool = False
    """A case may lack it, and its axes with it. A case has the first few of a signature's optional dimensions."""
    derived: bool = False
    """Its size is not drawn, but read off the operands, as the count of a sparse matrix's entries is."""


@dataclass(frozen=True)
class Tensor:
    axes: tuple[str, ...]
    use: Literal["in", "out", "inout"] = "in"
    role: Role = "values"
    dtype: str = ""
    """A format of its own, or the name of the input whose format it has, or "out". Otherwise each audit chooses one."""
    below: str = ""
    """For indices, lengths and offsets: the axis that they refer to."""
    also: tuple[int, ...] = ()
    """For indices: further legal values, such as a label to ignore."""
    between: tuple[float, float] | None = None
    """A closed range that holds every value."""
    optional: bool = False
    """A kernel need not take it. A kernel returns any output that it does not take."""
    strided: bool = True
    """False for a tensor that is always packed."""
    made: bool = False
    """A reference's own function derives its values from the other arguments."""
    argument: str = ""
    """For an output or a `grad_output` of a reference: the argument that holds it, alone or in a tuple.

    Each case's trace gives such a tensor its shape and format."""
    kind: Literal["indices", "lengths", "offsets", "ends", "counts"] = "indices"
    """Indices stay below their axis's length, and lengths go from 1 up to it. The rest divide it into sequences:
    offsets rise from 0 to it, ends are those without the 0, and counts add up to it."""
    distinct: bool | Literal["row"] = False
    """No value comes twice, apart from those in `also`. With "row", that holds along the last axis only."""
    shortest: str = ""
    """No sequence is shorter than this axis, or than its counterpart in the tensor of this name."""
    longest: int = 0
    """If it is not 0, no sequence is longer."""

    @property
    def divides(self) -> bool:
        return self.kind not in ("indices", "lengths")

    @property
    def numeric(self) -> bool:
        """Whether it holds numbers, rather than indices, flags or something that only the op may build."""
        whole = self.dtype in STORAGE and STORAGE[self.dtype].integer
        return not (self.below or whole or self.made) and self.role != "derived"

    @property
    def plain(self) -> float:
        """The plainest value: the first index, or else one, as far as its range allows."""
        if self.between:
            return min(max(1, self.between[0]), self.between[1])
        return int(not self.below or self.kind == "lengths")


@dataclass(frozen=True)
class Param:
    choices: tuple[Any, ...]
    """The plainest first. A repeated value is drawn more often."""
    kind: Literal["choice", "scalar", "axis"] = "choice"
    """A "scalar" takes any number of the accumulator's format. An "axis" picks the dimension that is reduced."""
    tensors: tuple[str, ...] = ()
    """What a scalar multiplies, which is not read if the scalar is zero. Or the tensor whose axis is picked, and
    then any vectors that lie along that axis."""
    at_every_size: bool = True
    """False for a choice that sizes cannot matter to, which the sweep then tries on a small case only."""

    @property
    def plain(self) -> Any:
        return self.choices[0]


@dataclass(frozen=True)
class Signature:
    name: str
    dims: dict[str, Dim]
    tensors: dict[str, Tensor]
    params: dict[str, Param] = field(default_factory=dict)
    sparse: tuple[str, str, str] | None = None
    """The tensor that holds a sparse matrix's entries, and the dimensions of that matrix's rows and columns."""
    traced: bool = False
    """The op is a reference, so that nothing is known of what it does with its tensors."""

    def __post_init__(self) -> None:
        for name, tensor in self.tensors.items():
            used = (
                dim for axis in (*tensor.axes, tensor.below) if axis not in ("", LEADING) for dim in axes.names(axis)
            )
            if unknown := next((dim for dim in used if dim not in self.dims), None):
                raise ValueError(f"{name} has the axis {unknown}, which is not a dimension of {self.name}")
        for name, param in self.params.items():
            if not param.choices or not set(param.tensors) <= self.tensors.keys():
                raise ValueError(f"the parameter {name} has no choices, or names a tensor that {self.name} lacks")
        if not (self.outputs and (self.inputs or self.traced)):
            raise ValueError(f"{self.name} needs an input and an output")

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The tensors whose formats an audit chooses, besides that of the outputs. Failing any, the first tensor."""
        given = {name: tensor for name, tensor in self.tensors.items() if tensor.use != "out"}
        return tuple(name for name, x in given.items() if x.numeric and not x.dtype) or tuple(given)[:1]

    @cached_property
    def outputs(self) -> tuple[str, ...]:
        return tuple(name for name, tensor in self.tensors.items() if tensor.use != "in")

    @cached_property
    def optional_dims(self) -> tuple[str, ...]:
        return tuple(name for name, dim in self.dims.items() if dim.optional)

    @cached_property
    def batch_dims(self) -> tuple[str, ...]:
        return tuple(name for name, dim in self.dims.items() if dim.role == "batch")

    @cached_property
    def axis_param(self) -> str | None:
        return next((name for name, param in self.params.items() if param.kind == "axis"), None)

    @cached_property
    def first_named(self) -> str | None:
        """The dimension that follows every `...` and stands nowhere else, if there is one and it is not the last."""
        places = {(x.axes[:at], axis) for x in self.tensors.values() for at, axis in enumerate(x.axes)}
        stacked = [x.axes for x in self.tensors.values() if LEADING in x.axes]
        first = stacked[0][1] if stacked and len(stacked[0]) > 2 else None
        uses = {before for before, axis in places if axis != LEADING and first in axes.names(axis)}
        alone = first in self.dims and uses == {(LEADING,)} and all(each[1:2] == (first,) for each in stacked)
        return first if alone else None

    def dtype(self, name: str, formats: Mapping[str, str]) -> str:
        """A tensor's format in an audit, whose `formats` are those of the inputs and of "out"."""
        tensor = self.tensors[name]
        if tensor.dtype not in ("", "out"):
            return formats.get(tensor.dtype, tensor.dtype)
        return "int64" if tensor.below else formats[name if name in self.inputs else "out"]

    def axes(self, name: str, dims: Collection[str]) -> tuple[str, ...]:
        """A tensor's axes in a case that has these dimensions."""
        return tuple(axis for axis in self.tensors[name].axes if axis in dims or axis not in self.optional_dims)

    def shape(self, name: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(axes.length(axis, sizes) for axis in self.axes(name, sizes))

    def largest_tensor(self, dims: Mapping[str, int]) -> int:
        """The most elements that a tensor has, counting an empty or derived size as one."""
        sizes = {name: max(dims.get(name, 1), 1) for name in self.dims}
        return max(math.prod(self.shape(name, sizes)) for name in self.tensors)

    def reduced(self, dims: Collection[str], params: Mapping[str, Any]) -> tuple[str, ...]:
        """The dimensions that a case reduces along."""
        if name := self.axis_param:
            param = self.params[name]
            return (self.axes(param.tensors[0], dims)[params.get(name, param.plain)],)
        return tuple(name for name in dims if self.dims[name].role == "reduced")

    def separable(self, dims: Collection[str], params: Mapping[str, Any]) -> tuple[str, ...]:
        """The dimensions along which a case and its outputs may be cut alike."""
        reduced = dims if self.traced else self.reduced(dims, params)
        return tuple(name for name in dims if name not in reduced and self.dims[name].role != "coupled")

    def along(self, dims: Collection[str], params: Mapping[str, Any]) -> "Signature":
        """This signature with the vectors that follow the axis parameter laid along the axis that it picks."""
        if not (name := self.axis_param) or not (vectors := self.params[name].tensors[1:]):
            return self
        picked = self.reduced(dims, params)
        return replace(self, tensors=self.tensors | {x: replace(self.tensors[x], axes=picked) for x in vectors})

    def with_leading(self, least: int, most: int) -> "Signature":
        """This signature with `...` as from `least` to `most` batch axes: batch, batch2 outside it, and so on.

        A count of −1 takes away the first named axis too, which leaves a vector of a matrix.
        """
        names = [f"batch{count}" if count > 1 else "batch" for count in range(1, most + 1)]
        start = min((dim.least for dim in self.dims.values()), default=1)
        dims = self.dims | {name: Dim("batch", start, optional=at >= least) for at, name in enumerate(names)}
        tensors = {
            name: replace(tensor, axes=(*names[::-1], *tensor.axes[1 + (most < 0) :]))
            for name, tensor in self.tensors.items()
            if LEADING in tensor.axes
        }
        if least < 0 and (first := self.first_named):
            dims[first] = replace(dims[first], optional=True)
            dims = {name: dim for name, dim in dims.items() if name != first or most >= 0}
        return replace(self, dims=dims, tensors=self.tensors | tensors)

    def with_every_axis(self) -> "Signature":
        """This signature with an axis parameter of one choice given them all, the last axis most often."""
        if not (name := self.axis_param) or len((param := self.params[name]).choices) > 1:
            return self
        rank = len(self.tensors[param.tensors[0]].axes)
        choices = (-1, -1, *range(rank - 1, -1, -1), *range(-2, -rank - 1, -1))
        return replace(self, params=self.params | {name: replace(param, choices=choices)})

    def with_empty_sequences(self, least: Mapping[str, int]) -> "Signature":
        """This signature with 0 as a legal length along any axis that is empty at these least sizes."""
        lengths = {name: x for name, x in self.tensors.items() if x.kind == "lengths" and 0 not in x.also}
        empty = {name: replace(x, also=(*x.also, 0)) for name, x in lengths.items() if not axes.length(x.below, least)}
        return replace(self, tensors=self.tensors | empty)

    def taking(self, names: Collection[str]) -> "Signature":
        """This signature without the optional inputs and the parameters that a kernel does not take."""
        dropped = [param for name, param in self.params.items() if name not in names]
        unread = {name for param in dropped if param.kind == "scalar" and not param.plain for name in param.tensors}
        tensors = {
            name: replace(tensor, use="out") if name in unread else tensor
            for name, tensor in self.tensors.items()
            if name in names or not tensor.optional or tensor.use != "in"
        }
        return replace(self, tensors=tensors, params={k: v for k, v in self.params.items() if k in names})
