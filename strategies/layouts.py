"""Where an operand's elements lie in memory. One description underlies both strided views and the BLAS form."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

Order = tuple[int, ...]

ROW_MAJOR: Order = ()
COLUMN_MAJOR: Order = (-2,)
FENCES = ("fence_after", "fence_before")
_BY_AXES = ("order", "reversed", "broadcast")


@dataclass(frozen=True)
class Layout:
    """A layout that suits any shape, so that it survives shrinking. Distances are in elements.

    Axes are counted from the end. Saved cases hold these fields, so their meaning is fixed.
    """

    order: Order = ROW_MAJOR
    """The innermost axes, from the inside out. The others follow in row-major order."""
    pad: int = 0
    """Unused elements after each line of the innermost axis."""
    step: int = 1
    """The distance between neighbours along the innermost axis: a vector's increment."""
    gap: int = 0
    """Unused elements after each whole run of any other axis."""
    offset: int = 0
    """The distance from a 256-byte boundary to the lowest address."""
    reversed: tuple[int, ...] = ()
    """Axes whose stride is negative."""
    broadcast: tuple[int, ...] = ()
    """Axes whose stride is zero."""
    conjugated: bool = False
    """Stored conjugated as well as transposed, for BLAS's "C"."""
    far: int = 0
    """Stretch the outermost stride until the last line begins past 2**far."""
    align: int = 1
    """What all strides but the innermost are rounded up to."""
    fence_after: int = 0
    """If not zero, an unreadable page follows as closely as a base that is a multiple of this many bytes allows."""
    fence_before: bool = False
    """An unreadable page ends at the lowest address."""

    @property
    def is_spread_out(self) -> bool:
        """Whether its arena has holes, which no copy of the whole can cross."""
        return bool(self.far or self.fence_after or self.fence_before)

    def strides(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The strides, before `far` stretches one of them."""
        strides, reach = [0] * len(shape), self.step
        for depth, axis in enumerate(self.nesting(len(shape))):
            if axis not in self.broadcast:
                strides[axis] = -reach if axis in self.reversed else reach
                reach *= max(shape[axis], 1)
            reach += self.gap if depth else self.pad
            reach += -reach % self.align
        return tuple(strides)

    def nesting(self, rank: int) -> list[int]:
        """Every axis, from the innermost outwards."""
        return [axis for axis in dict.fromkeys([*self.order, *range(-1, -rank - 1, -1)]) if axis >= -rank]

    def at_rank(self, rank: int) -> "Layout":
        """This layout with no mention of an axis that a tensor of this rank lacks."""
        if min((*self.order, *self.reversed, *self.broadcast), default=0) >= -rank:
            return self
        kept: dict[str, Any] = {name: tuple(x for x in getattr(self, name) if x >= -rank) for name in _BY_AXES}
        return replace(replace(self, **kept), order=shortest_order(self.nesting(rank)))

    def differences(self, plain: "Layout") -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(plain, name)}


def shortest_order(nesting: list[int]) -> Order:
    """The shortest `Layout.order` that gives this nesting."""
    prefixes = (tuple(nesting[:count]) for count in range(len(nesting) + 1))
    return next(order for order in prefixes if Layout(order).nesting(len(nesting)) == nesting)


def transposed(order: Order) -> Order:
    return ROW_MAJOR if order == COLUMN_MAJOR else COLUMN_MAJOR


@dataclass(frozen=True)
class Freedom:
    """The layouts that a kernel accepts for one operand: the plain one, and the values that each field may take."""

    plain: Layout
    choices: tuple[tuple[str, tuple[Any, ...]], ...] = ()

    def variants(self, fenced: bool = False) -> Iterator[Layout]:
        """Layouts that differ from the plain one in one respect: either by a fence, or in any other."""
        for name, values in self.choices:
            if (name in FENCES) == fenced:
                yield from (self.vary({name: value}) for value in (values if name in _BY_AXES else values[:1]))

    def pairs(self) -> Iterator[Layout]:
        """Layouts that differ in two respects, as a transposed and padded one does."""
        for (first, these), (second, those) in combinations(self.choices, 2):
            if not {first, second} & {"far", "broadcast", *FENCES}:
                yield self.vary({first: these[0], second: those[0]})

    def vary(self, changes: dict[str, Any]) -> Layout:
        if changes.get("conjugated"):
            changes = changes | {"order": transposed(self.plain.order)}
        return replace(self.plain, **changes)

    def nearest(self, layout: Layout) -> Layout:
        """The layout without whatever this kernel does not accept."""
        free = dict(self.choices)
        kept = {
            name: value
            for name, value in layout.differences(self.plain).items()
            if name in free and (name not in _BY_AXES or value in free[name])
            if name not in ("offset", "fence_after") or value % free[name][0] == 0
        }
        return self.vary(kept)


FAMILIES: dict[str, frozenset[str]] = {
    "contiguous": frozenset(),
    "row-major": frozenset({"pad", "gap"}),
    "column-major": frozenset({"pad", "gap"}),
    "blas": frozenset({"order", "pad", "gap", "offset", "increment"}),
    "any": frozenset({"order", "pad", "gap", "offset", "increment", "step", "reversed", "broadcast", "permuted"}),
}
"""What each value of a target's `layouts` allows. "increment" is a step of either sign, for vectors only."""


def freedom(
    allowed: frozenset[str], *, order: Order, rank: int, batch_axes: int = 0, align: int = 1, fence: int = 0
) -> Freedom:
    """The freedom of an operand with up to `rank` axes, of which `batch_axes` are batches.

    Besides the names in FAMILIES, `allowed` may hold "shared" (a batch stride of zero), "conjugated" and "far", and
    "forward" to rule out negative strides. `align` is in elements. With `fence`, the bytes to which the base must be
    aligned, the operand may also lie against an unreadable page.
    """
    axes, matrix = [(-axis,) for axis in range(1, rank + 1)], rank - batch_axes > 1
    increment = rank - batch_axes == 1 and "increment" in allowed
    backwards = [*axes, *[(-1, -2)] * (rank > 1)] if "reversed" in allowed else axes[:1] if increment else []
    orders = [transposed(order)] if matrix and "order" in allowed else []
    if "permuted" in allowed:  # heads between rows, channels last, and Fortran's order
        others = [(-1, -3), (-2, -3), (-3,), (-1, -4), shortest_order(list(range(-rank, 0)))]
        orders += [each for each in others if each and min(each) >= -rank and each not in orders]
    options: dict[str, Any] = {
        "order": orders,
        "conjugated": "conjugated" in allowed and [True],
        "pad": rank > 1 and ("pad" if matrix else "gap") in allowed and [1, 2, 3, 4, 7, 8, 16, 29, 64],
        "step": rank and (increment or "step" in allowed) and [2, 3, 5],
        "gap": rank > 2 and "gap" in allowed and ("pad" in allowed or align == 1) and [1, 3, 8, 61],
        "offset": "offset" in allowed and [align * count for count in (1, 2, 3, 4, 7, 8)],
        "reversed": "forward" not in allowed and backwards,
        "broadcast": axes if "broadcast" in allowed else batch_axes and "shared" in allowed and axes[-1:],
        "fence_after": fence and [fence],
        "fence_before": fence and [True],
    }
    outer_strides = [*["step"] * (not matrix), *["pad"] * (rank > 1), *["gap"] * (rank > 2)]
    if "far" in allowed and all(options[name] for name in outer_strides):
        options["far"] = [31, 31, 32]
    choices = tuple((name, tuple(values)) for name, values in options.items() if values)
    # Strides that a kernel takes to be packed cannot also be rounded up.
    return Freedom(Layout(order=order if matrix else ROW_MAJOR, align=align if options["pad"] else 1), choices)
