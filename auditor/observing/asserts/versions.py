"""What a storage holds between two writes, and how it came to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, NamedTuple

from auditor.observing.observer import Line, Operator, mapped
from auditor.ops.tracing.torch.real import span_of

_numbers = count()


class Layout(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    @classmethod
    def of(cls, tensor: Any) -> "Layout":
        return cls(tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset())

    @property
    def order(self) -> list[int]:
        """Its axes, from the outermost in memory."""
        return sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis])

    def fills(self, size: int) -> bool:
        """Whether it has each element of so many bytes exactly once."""
        if self.offset or math.prod(self.shape) * self.dtype.itemsize != size:
            return False
        reach = 1
        for stride, length in sorted(zip(self.strides, self.shape, strict=True)):
            if length > 1 and stride != reach:
                return not size
            reach *= length
        return True


@dataclass(slots=True, eq=False)
class Version:
    kind: Literal["computed", "given", "random", "blank", "kernel"]
    """What is "given" was drawn from no data, or comes from outside. What is "random" was drawn from data."""
    layout: Layout
    """One that fills the storage."""
    device: Any
    call: "Call | None" = None
    places: tuple[tuple[int, Layout], ...] = ()
    """Which results of its call lie in it, and where. There are none if the call wrote to an argument."""
    values: Any = None
    """A copy, if no call can make them again."""
    line: Line = None
    launches: list["Launch"] = field(default_factory=list)
    before: "Version | None" = None
    checksum: Any = None
    """Of the version before, until it is known whether a kernel changed that."""
    number: int = field(default_factory=lambda: next(_numbers))

    @property
    def parents(self) -> list["Version"]:
        if self.call:
            return self.call.operands
        return [each for launch in self.launches for each in launch.operands]


class View(NamedTuple):
    """A tensor as it was."""

    version: Version
    layout: Layout
    is_conjugate: bool = False

    def is_apart(self, other: "View") -> bool:
        """Whether the two lie in one storage, one after the other."""
        first, second = sorted((self.layout, other.layout), key=lambda x: x.offset)
        return self.version is other.version and first.offset + span_of(first.shape, first.strides) <= second.offset


@dataclass(slots=True, eq=False)
class Call:
    func: Any
    operator: Operator
    arguments: dict[str, Any]
    """By name, with a View for each tensor."""
    operands: list[Version]
    line: Line
    backward: bool
    entry: Any
    """The Python call, from the test's own file, that it was made in."""
    number: int = field(default_factory=lambda: next(_numbers))


@dataclass(slots=True, eq=False)
class Launch:
    """One or more kernels in a row, any of which may have read and written any of these."""

    entry: Any
    operands: list[Version] = field(default_factory=list)


def views_among(arguments: Any) -> list[View]:
    found = list[View]()
    mapped(arguments, View, found.append)
    return found


def ancestors(roots: Iterable[Version], stops: Any = ()) -> set[Version]:
    """The roots and all that they came from. Those among `stops` are included, but not followed."""
    found = set(waiting := list(roots))
    while waiting:
        if (version := waiting.pop()) not in stops:
            waiting += (new := set(version.parents) - found)
            found |= new
    return found
