"""What a kernel says that it supports, and the space of cases that follows from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from auditor.errors import UsageError
from auditor.ops.op import Op
from auditor.targets import blas_form
from auditor.targets.choices import format_entry, resolve_formats
from oracles.contract import Contract
from oracles.formats import FORMATS, STORAGE, Format
from strategies.buffers import BOUNDARY
from strategies.layouts import COLUMN_MAJOR, FAMILIES, ROW_MAJOR, Freedom, Order, freedom
from strategies.settings import CLEAN, EARLIER_RESULT, FRESH_COMPILE, MASKED, SETTING, SETTINGS, SIDE_STREAM, UNREAD
from strategies.signature import Param
from strategies.space import Sizes, Slot, Space

SCALARS, INVALID, ALONGSIDE = "scalars", "invalid", "second caller"
"""The parameters of a case that say how the kernel is called: where its scalars are, which argument is spoiled, and
what another thread is doing."""

BACKWARD = ".backward"

WITH_STREAMS = ("torch", "cupy")

_NO_NEGATIVE_STRIDES = ("torch",)


@dataclass(frozen=True, kw_only=True)
class Target:
    """Plain data, so that the searching process needs no import of the kernel."""

    name: str
    """How the command line names it, with any path relative to the project."""
    source: str
    """How a process on this machine loads it."""
    op: Op
    """With the signature that this kernel has."""
    parameters: tuple[str, ...]
    dtypes: Mapping[str, Mapping[str, str]]
    """The audits of a plain run: formats by label."""
    other_dtypes: tuple[str, ...]
    """Input formats that it also takes, in any mix, when asked."""
    outputs: Mapping[str, str]
    """The output's format, by the input's."""
    arrays: str
    layouts: Mapping[str, str]
    order: Order
    align: int | None
    ranks: tuple[int, int] | None
    dims: Mapping[str, Sizes]
    scalars: str
    validates: bool
    concurrent: bool
    contracts: Mapping[str, Contract]
    """By input format."""
    overwrites: tuple[str, ...] = ()
    shapes: tuple[Mapping[str, int], ...] = ()
    configs: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    without: tuple[str, ...] = ()
    """The special values that it is not given."""
    magnitudes: tuple[float, float] | None = None
    """A finite value that it is given is zero, or is at least the first of these in size and below the second."""
    bfloat16: str = "bits"
    packed: bool = False
    """Whether the factors of a product come two to a byte, if their format has four bits."""
    options: Mapping[str, str] = field(default_factory=dict)
    """As text, for reports."""
    positional: tuple[str, ...] = ()
    """The parameters that the kernel takes only by position."""
    construction: str = ""
    """For a model: the lines of a script that build it from the `names` that its files define."""
    is_searched: bool = True
    """False for a definition whose every case is too large, and which is judged on its workloads alone."""
    promises: tuple[str, ...] = ()
    has_own_shape: bool = False
    """It is a whole model, which is also judged at one large shape. Its sweep is cut short if it is slow."""

    @property
    def kernel(self) -> str:
        """The name that it shares with its gradient."""
        return self.name.removesuffix(BACKWARD)

    @property
    def settings(self) -> tuple[str, ...]:
        """Those that it may be called in. Only PyTorch and CuPy have a current stream."""
        lacking = {
            UNREAD: "nan" in self.without,
            MASKED: "nan" in self.without and not self.is_held_to_bits(MASKED),
            EARLIER_RESULT: self.arrays == "jax" or set(self.op.signature.outputs) <= set(self.parameters),
            SIDE_STREAM: self.arrays not in WITH_STREAMS,
            FRESH_COMPILE: self.arrays != "torch",
        }
        usual = (x for x, each in SETTINGS.items() if not lacking.get(x, each.promise and not self.is_held_to_bits(x)))
        return CLEAN, *usual

    def is_held_to_bits(self, setting: str) -> bool:
        return setting in SETTINGS and SETTINGS[setting].promise in self.promises

    @property
    def blas(self) -> bool:
        return "lda" in self.parameters

    @property
    def batched(self) -> bool:
        return bool(self.op.signature.batch_dims)

    def formats_for(self, entry: object) -> tuple[str, Mapping[str, str]]:
        """The label and formats of the audit that `--dtype` asks for."""
        asked, names = format_entry(entry), self.op.signature.inputs
        inputs = {asked.name} if isinstance(asked, Format) else {asked[x].name for x in names if x in asked}
        for label, formats in self.dtypes.items():
            if isinstance(asked, Format) and inputs == {formats[name] for name in names}:
                return label, formats
        label, formats = resolve_formats(self.op, entry, self.outputs)
        if label not in self.dtypes and not inputs <= set(self.other_dtypes):
            declared = ", ".join(dict.fromkeys([*self.dtypes, *self.other_dtypes]))
            raise UsageError(f"{self.name} does not take {label}: it declares {declared}")
        return label, formats

    def require_size(self, dim: str, size: int) -> None:
        if dim not in self.dims:
            raise UsageError(f"{self.name} has no dimension {dim}; it has {', '.join(self.dims)}")
        if size not in self.dims[dim]:
            raise UsageError(f"{self.name} does not take {dim} = {size}; the nearest is {self.dims[dim].fit(size)}")

    def contract_for(self, formats: Mapping[str, str]) -> Contract:
        return self.contracts.get(formats[self.op.signature.inputs[0]], Contract())

    def space(
        self, formats: Mapping[str, str], contract: Contract, huge_offsets: bool = False, fences: bool = False
    ) -> Space:
        """Every case that this target accepts in these formats. With `fences`, also against unreadable pages."""
        signature, slots = self.op.signature, {}
        for name, tensor in signature.tensors.items():
            if (tensor.argument or name) in self.parameters:
                fmt = STORAGE[signature.dtype(name, formats)]
                slots[name] = Slot(tensor, fmt, self._freedom(name, fmt, huge_offsets, fences))
        accumulator = self.op.accumulator(formats)
        if contract.accumulate and not (accumulator.part or accumulator.integer):
            accumulator = min(accumulator, FORMATS[contract.accumulate], key=lambda fmt: fmt.precision)
        params = signature.params | self._ways_to_call()
        out, dims = FORMATS[formats["out"]], dict(self.dims)
        if any(self.packs(name, slot.fmt) for name, slot in slots.items()):
            dims["k"] = replace(dims["k"], multiple=math.lcm(dims["k"].multiple, 2))
        return Space(
            signature,
            dims,
            slots,
            params,
            out,
            accumulator,
            self.op.cost,
            own_shapes=self.shapes,
            configs=tuple(self.configs),
        )

    def packs(self, name: str, fmt: Format) -> bool:
        return self.packed and fmt.bits == 4 and name in self.op.signature.inputs

    def declared(self) -> dict[str, Any]:
        """What limits the search, for reports."""
        limits = {
            name: [sizes.least, sizes.most]
            for name, sizes in self.dims.items()
            if Sizes(sizes.least, sizes.most) != Sizes()
        }
        return (
            {
                "parameters": list(self.parameters),
                "arrays": self.arrays,
                "layouts": dict(self.layouts),
                "align": self.align,
                "batched": self.batched,
                "ranks": self.ranks and list(self.ranks),
                "limits": limits,
                "multiple_of": {name: sizes.multiple for name, sizes in self.dims.items() if sizes.multiple > 1},
                "scalars": self.scalars,
                "validates": self.validates,
                "concurrent": self.concurrent,
            }
            | ({"untraced": reason} if (reason := getattr(self.op, "untraced", None)) else {})
            | {
                name: value
                for name in ("overwrites", "shapes", "configs", "options", "without", "magnitudes", "promises")
                if (value := getattr(self, name))
            }
        )

    def _ways_to_call(self) -> dict[str, Param]:
        signature, ways = self.op.signature, {name: Param(values) for name, values in self.configs.items()}
        if any(param.kind == "scalar" for param in signature.params.values()):
            ways[SCALARS] = Param(
                ("host", "device") if self.scalars == "both" else (self.scalars,), at_every_size=False
            )
        if self.validates:
            buffers = [
                name
                for name, tensor in signature.tensors.items()
                if tensor.role != "scale" and (tensor.strided or not tensor.optional)
            ]
            invalid = [x for x in self.parameters if x in (*blas_form.INVALID, *blas_form.LEADING_DIMENSIONS, *buffers)]
            ways[INVALID] = Param(("",) * (99 - len(invalid)) + tuple(invalid), at_every_size=False)
        if self.concurrent:
            ways[ALONGSIDE] = Param(("",) * 17 + ("another layout", "other values", "another size"))
        return ways | {SETTING: Param(self.settings)}

    def _freedom(self, name: str, fmt: Format, huge_offsets: bool, fences: bool) -> Freedom:
        signature, size = self.op.signature, fmt.dtype.itemsize
        tensor, family = signature.tensors[name], self.layouts.get(name, "contiguous")
        order = self.order if self.blas else COLUMN_MAJOR if family == "column-major" else ROW_MAJOR
        allowed = blas_form.allowed_layouts(family, name, self.parameters) if self.blas else set(FAMILIES[family])
        if not self.blas and (self.arrays in _NO_NEGATIVE_STRIDES or (self.align or 1) > size):
            allowed.add("forward")  # the first element of a reversed view would not be aligned
        if tensor.use != "in" or tensor.made or tensor.distinct or tensor.divides or name in self.overwrites:
            allowed -= {"broadcast", "shared"}
        if family == "contiguous" and tensor.strided and (self.align or BOUNDARY) < BOUNDARY:
            allowed.add("offset")
        base = max(self.align or 1, size) if "offset" in allowed else BOUNDARY
        return freedom(
            frozenset(allowed | ({"far"} if huge_offsets else set())),
            order=order,
            rank=len(tensor.axes),
            batch_axes=len(set(tensor.axes) & set(signature.batch_dims)),
            align=max((self.align or 1) // size, 1),
            fence=base if fences and self.arrays != "jax" else 0,
        )
