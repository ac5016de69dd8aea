"""What a kernel accepts, and one small point in that space from which a whole case is built."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from oracles.formats import Format
from strategies import axes
from strategies.indices import demands
from strategies.layouts import Freedom, Layout
from strategies.settings import SETTING
from strategies.signature import Param, Signature, Tensor
from strategies.sparsity import Sparse

MOST_ELEMENTS = 1 << 26
"""The size limit of one operand of a fuzzed or saved case."""
_MOST_MOVES = 64


@dataclass(frozen=True)
class Sizes:
    """The sizes that a dimension may take."""

    least: int = 0
    most: int = MOST_ELEMENTS
    multiple: int = 1

    def fit(self, size: int) -> int:
        """The first legal size from this one up, or the largest."""
        size = max(size, self.least)
        return min(size + -size % self.multiple, self.most - self.most % self.multiple)

    def before(self, size: int) -> int | None:
        """The largest legal size below this one that is not zero."""
        below = size - 1 - (size - 1) % self.multiple
        return below if below >= max(self.least, 1) else None

    def __contains__(self, size: int) -> bool:
        return self.fit(size) == size


@dataclass(frozen=True)
class Slot:
    """A tensor that the kernel takes, with its format and the layouts that it may have."""

    tensor: Tensor
    fmt: Format
    freedom: Freedom


@dataclass(frozen=True)
class Space:
    """A signature as one audit of one kernel narrows it."""

    signature: Signature
    dims: Mapping[str, Sizes]
    """Those that are drawn, the optional ones included."""
    slots: Mapping[str, Slot]
    params: Mapping[str, Param]
    """The op's, and the ways in which the kernel may be called."""
    out: Format
    accumulator: Format
    """The format of the scalars."""
    cost: Callable[[Mapping[str, int]], int]
    fills: tuple[str, ...] = ()
    """If given, only these fills are used, with no scaling and no planted values."""
    positive: bool = False
    shapes: tuple[Mapping[str, int], ...] = ()
    """If given, only these shapes are used."""
    own_shapes: tuple[Mapping[str, int], ...] = ()
    """Shapes that are always tried, however costly."""
    matrix: Sparse | None = None
    """If given, the sparse operand."""
    configs: tuple[str, ...] = ()
    """The parameters that are the kernel's own, such as the sizes of its tiles."""

    @cached_property
    def scalars(self) -> dict[str, Param]:
        return {name: param for name, param in self.params.items() if param.kind == "scalar"}

    @cached_property
    def choices(self) -> dict[str, Param]:
        return {name: param for name, param in self.params.items() if param.kind != "scalar"}

    @cached_property
    def drawn(self) -> dict[str, Param]:
        """The choices that recipes make. The search chooses the setting afterwards."""
        return {name: param for name, param in self.choices.items() if name != SETTING}

    @cached_property
    def filled(self) -> tuple[str, ...]:
        """The tensors whose values come from a fill."""
        tensors = {name: slot.tensor for name, slot in self.slots.items()}
        return tuple(name for name, x in tensors.items() if x.numeric and x.use != "out" and x.role != "scale")

    @cached_property
    def usual_dims(self) -> tuple[str, ...]:
        """All but the optional batch dimensions."""
        declared = self.signature.dims
        return tuple(name for name in self.dims if not (declared[name].optional and declared[name].role == "batch"))

    def long_dims(self, dims: Mapping[str, int] | None = None, params: Mapping[str, Any] = {}) -> tuple[str, ...]:
        """The dimensions along which errors build up: those that are reduced, or else the last."""
        names = self.usual_dims if dims is None else tuple(dims)
        return (
            self.signature.reduced(names, params) or tuple(x for x in names if x not in self.signature.batch_dims)[-1:]
        )

    def sizes_of(self, dim: str) -> Sizes:
        """A derived dimension may have any size."""
        return self.dims.get(dim, Sizes())

    def fit(self, dims: Mapping[str, int]) -> dict[str, int]:
        """The nearest legal sizes, with 1 for any that is left out. Optional ones go as far as the last one named."""
        optional = self.signature.optional_dims
        absent = optional[max((at + 1 for at, name in enumerate(optional) if name in dims), default=0) :]
        fitted = {name: sizes.fit(dims.get(name, 1)) for name, sizes in self.dims.items() if name not in absent}
        return with_room(fitted, self.signature, self.dims)

    def has_room(self, dims: Mapping[str, int]) -> bool:
        """Whether there are places for all distinct indices and all sequences."""
        return all(demand.short <= 0 for demand in demands(self.signature, dims))


@dataclass(frozen=True)
class Planted:
    """One special value in an operand."""

    operand: str
    value: str
    place: Literal["first", "last", "tail", "anywhere"] = "last"
    facing_zero: bool = False
    """Everything that it would be multiplied by is zero."""


@dataclass(frozen=True)
class Recipe:
    dims: Mapping[str, int]
    fill: str = "signed_int"
    other_fills: Mapping[str, str] = field(default_factory=dict)
    """Operands that do not use `fill`."""
    seed: int = 0
    scale: str = "unit"
    positive: bool = False
    planted: tuple[Planted, ...] = ()
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    """Operands that are not plain."""
    scalars: Mapping[str, str] = field(default_factory=dict)
    """The class of each scalar that is not plain."""
    choices: Mapping[str, Any] = field(default_factory=dict)
    """The value of each other parameter that is not plain."""
    pattern: str = "dense"
    sample: bool = False
    """Whether accuracy is reported on it. Then indices, flags and values in a range are uniform, and never special."""
    large: bool = False
    """Whether its numbers are `Repeating`, so that it is built and judged where the kernel runs."""


def with_room(dims: Mapping[str, int], signature: Signature, limits: Mapping[str, Sizes]) -> dict[str, int]:
    """These sizes with places for all distinct indices and all sequences, as far as the limits allow.

    A pool that is too small grows, and keeps about its old size as spare places. If it cannot, its users shrink.
    """
    dims = dict(dims)
    for _ in range(_MOST_MOVES):
        if not (unmet := [each for each in demands(signature, dims) if each.short > 0]):
            break
        short, less, more = unmet[0]
        users = [dim for axis in less for dim in axes.names(axis)]
        pools = [x for x in axes.names(more) if x not in users and limits[x].fit(dims[x] + 1) > dims[x]]
        halves = {x: half for x in users if (half := limits[x].fit((dims[x] + 1) // 2)) < dims[x]}
        if pools:
            pool = min(pools, key=lambda x: dims[x] > 0)
            step = max(axes.length(more, dims | {pool: dims[pool] + 1}) - axes.length(more, dims), 1)
            dims[pool] = limits[pool].fit(dims[pool] + -(-short // step) + max(dims[pool] - 1, 0))
        elif halves:
            longest = max(halves, key=halves.__getitem__)
            dims[longest] = halves[longest]
    return dims


def product_of(dims: Mapping[str, int]) -> int:
    """The product of the dimensions, counting zero as one."""
    return math.prod(max(size, 1) for size in dims.values())
