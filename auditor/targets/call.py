"""A case as one call of one target: its arena and its arguments."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from auditor.ops.case import Case
from auditor.ops.running import OUT, grouped, numbered
from auditor.targets import blas_form
from auditor.targets.packing import PACKED_AXIS, packed, widened
from auditor.targets.target import ALONGSIDE, INVALID, SCALARS, Target
from oracles.arrays import Array
from oracles.formats.rounding import decode
from strategies.buffers import Arena, lay_out
from strategies.layouts import Layout
from strategies.space import Space

MOST_OUTPUT = 4000
"""The characters that are kept of what one call prints, and again of its traceback."""


@dataclass(frozen=True)
class Call:
    image: Array
    size: int
    windows: tuple[tuple[int, int, int], ...]
    fences: tuple[int, ...]
    arguments: dict[str, Any]
    """A View stands for an array, in a tuple too."""
    returns: dict[str, tuple[tuple[int, ...], str]]
    """The shape and format of each output that the kernel returns."""
    formats: frozenset[str]
    alongside: "Call | None" = None
    """A call that another thread keeps making meanwhile."""


@dataclass(frozen=True)
class Reply:
    status: Literal["returned", "declined", "refused", "malformed", "unavailable", "exception", "crash", "hang"]
    """A "malformed" result has the wrong shape or format. An "unavailable" call needed something that is not here."""
    message: str = ""
    image: Array | None = None
    """The arena afterwards."""
    results: dict[str, Array] = field(default_factory=dict)
    seconds: float = 0.0
    compiling: float = 0.0
    """Seconds spent compiling or starting a process, which `seconds` leaves out."""
    missing: str = ""
    """The module whose absence is the exception."""
    interpreted: bool = False
    """The exception came where Triton's interpreter stands in for the GPU that the code was written for."""
    output: str = ""
    """The end of what the kernel printed during the call, and then any traceback."""
    held: tuple[int, int] = (0, 0)
    """The open files and the bytes of memory that an isolated process has afterwards."""
    rebound: str = ""
    """An argument to which the kernel gave another shape, other strides or other memory."""
    restarted: bool = False
    """The process had grown so much that it was ended after the call."""

    @property
    def may_be_setup(self) -> bool:
        """Whether this is no finding if every call ends so."""
        return bool(self.missing or self.interpreted or self.status in ("malformed", "unavailable"))


def invalid_argument(case: Case) -> str:
    """The argument that this case spoils, if any. With an empty size or a zero factor, BLAS need not look at it."""
    if not (spoiled := case.params.get(INVALID, "")):
        return ""
    factors = (case.params[name] for name, param in case.signature.params.items() if param.plain == 1)
    return spoiled if all(factors) and all(case.sizes.values()) else ""


def call_of(case: Case, target: Target) -> tuple[Call, Arena]:
    signature, wanted = case.signature, target.parameters
    arguments: dict[str, Any] = {**case.sizes, **case.params, "batch_count": case.dims.get("batch", 1)}
    held: dict[str, tuple[Array, Layout]] = {}
    fmt = case.op.scalar_format(case)
    for name in (name for name, param in signature.params.items() if param.kind == "scalar"):
        value = complex(case.params[name])
        number = value if fmt.part else int(value.real) if fmt.integer else value.real
        if case.params.get(SCALARS) == "device":
            held[name] = np.array([number], fmt.dtype), Layout()
        else:
            arguments[name] = fmt.dtype.type(number) if target.arrays.startswith("numba") else number
    # The outputs come last, so that running off their ends cannot reach an input.
    for name in sorted(case.operands, key=lambda name: name in signature.outputs):
        held[name] = _as_passed(case, name, target), case.layouts.get(name, Layout())
    arena = lay_out(held)
    views = dict(arena.views)
    views |= {x: replace(views[x], pairs=fmt.name) for x in case.operands if target.packs(x, fmt := case.format_of(x))}
    # Outputs that have names of their own, as gradients do, also go by the one argument that holds them.
    if buffers := [name for name in case.operands if signature.tensors[name].argument == OUT]:
        views |= dict(zip(numbered(OUT, len(buffers)), map(views.pop, buffers), strict=True))
    arguments |= {**grouped(views), "formats": case.formats}
    invalid: dict[str, Any] = dict(blas_form.INVALID)
    if target.blas:
        flat, short = blas_form.arguments(case, arena, target.order)
        arguments, invalid = arguments | flat, invalid | short
    if spoiled := invalid_argument(case):
        arguments[spoiled] = invalid.get(spoiled)
    returns = {name: (case.shape(name), case.format_of(name).name) for name in signature.outputs if name not in held}
    passed = {name: arguments[name] for name in wanted}
    formats = frozenset(case.formats.values())
    return Call(arena.image, arena.size, arena.windows, arena.fences, passed, returns, formats), arena


def _as_passed(case: Case, name: str, target: Target) -> Array:
    values, tensor = case.operands[name], case.signature.tensors[name]
    if target.packs(name, case.format_of(name)):
        return packed(values, PACKED_AXIS[tensor.role])
    return widened(values) if tensor.use == "in" else values


def other_caller(case: Case, space: Space) -> Case | None:
    """What a second thread calls meanwhile, if the case asks for one. It follows from the case, so that it replays."""
    if not (kind := case.params.get(ALONGSIDE)) or invalid_argument(case):
        return None
    other = case
    for name in case.numeric:
        other = other.with_values(name, 1 - 2 * decode(case.operands[name]))
    if kind == "another layout":
        turned = {name: next(slot.freedom.variants(), slot.freedom.plain) for name, slot in space.slots.items()}
        plain = {name: slot.freedom.plain for name, slot in space.slots.items()}
        other = other.with_layouts(**{x: plain[x] if case.layouts[x] == turned[x] else turned[x] for x in turned})
    for dim, size in case.dims.items() if kind == "another size" else ():
        other = case.op.resized(other, dim, space.dims[dim].fit(size // 2 + 2))
    return other
