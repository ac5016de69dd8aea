"""A case as one call of one target: its arena and its arguments."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from auditor.ops.case import Case
from auditor.ops.running import OUT, grouped, numbered
from auditor.targets import blas_form
from auditor.targets.packing import PACKED_AXIS, packed, widened
from auditor.targets.target import INVALID, SCALARS, Target
from oracles.arrays import Array
from strategies.buffers import Arena, View, lay_out
from strategies.layouts import Layout
from strategies.settings import CLEAN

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
    setting: str = CLEAN
    other: "Call | None" = None
    """The second call that its setting needs: on other values, with NaN in some entries, or of its last row."""
    is_held_to_bits: bool = False
    repeats: tuple[tuple[int, int, int], ...] = ()
    """A large case has some. Its results then stay where they are."""
    written: dict[str, View] = field(default_factory=dict)
    """The outputs that the kernel writes into: in the image or, for a large case, in the arena."""


@dataclass(frozen=True)
class Reply:
    status: Literal["returned", "declined", "refused", "malformed", "unavailable", "exception", "crash", "hang"]
    """A "malformed" result has the wrong shape or format. An "unavailable" call needed something that is not here."""
    message: str = ""
    image: Array | None = None
    """The arena afterwards."""
    results: dict[str, Array] = field(default_factory=dict)
    seconds: float = 0.0
    formats: dict[str, str] = field(default_factory=dict)
    """Those of the results, which a large case does not send back."""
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
    """The process was ended after the call, since it had grown so much, or a capture had broken its stream."""
    faults: dict[str, str] = field(default_factory=dict)
    """By symptom: what the kernel's own process saw, apart from the arena."""
    is_plain: bool = False
    """Its setting made no difference to this kernel."""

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
    call = Call(arena.image, arena.size, arena.windows, arena.fences, passed, returns, formats, repeats=arena.repeats)
    written = {x: (arena.views if arena.repeats else arena.in_image)[x] for x in signature.outputs if x in held}
    return replace(
        call, setting=case.setting, is_held_to_bits=target.is_held_to_bits(case.setting), written=written
    ), arena


def _as_passed(case: Case, name: str, target: Target) -> Array:
    values, tensor = case.operands[name], case.signature.tensors[name]
    if target.packs(name, case.format_of(name)):
        return packed(values, PACKED_AXIS[tensor.role])
    return widened(values) if tensor.use == "in" else values
