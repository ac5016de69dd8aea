"""What a kernel says that it supports, and the space of cases that follows from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from auditor.errors import UsageError
from auditor.ops import OPS
from auditor.ops.op import Op
from auditor.targets.choices import format_entry, resolve_formats
from oracles.contract import Contract, default_accumulator
from oracles.formats import FORMATS, Format
from strategies.buffers import BOUNDARY
from strategies.layouts import FAMILIES, Freedom, Layout, Order, freedom
from strategies.space import Sizes, Slot, Space

_NO_NEGATIVE_STRIDES = ("torch",)
INVALID = dict.fromkeys(("m", "n", "k", "nnz", "batch_count"), -1) | {"incx": 0, "incy": 0}
"""Values that no call may have. A leading dimension may also be one too short, and a buffer None."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """Plain data, so that the searching process needs no import of the kernel."""

    name: str
    """How the command line names it, with any path relative to the project."""
    source: str
    """How a process on this machine loads it."""
    op_name: str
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
    batched: bool
    dims: Mapping[str, Sizes]
    scales: str
    scalars: str
    validates: bool
    contracts: Mapping[str, Contract]
    """By input format."""

    @property
    def op(self) -> Op:
        return OPS[self.op_name]

    @property
    def blas(self) -> bool:
        return "lda" in self.parameters

    def formats_for(self, entry: object) -> tuple[str, Mapping[str, str]]:
        """The label and formats of the audit that `--dtype` asks for."""
        asked = format_entry(entry)
        inputs = {asked.name} if isinstance(asked, Format) else {asked[x].name for x in self.op.inputs if x in asked}
        for label, formats in self.dtypes.items():
            if isinstance(asked, Format) and inputs == {formats[name] for name in self.op.inputs}:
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
        return self.contracts.get(formats[self.op.inputs[0]], Contract())

    def space(self, formats: Mapping[str, str], contract: Contract, huge_offsets: bool = False) -> Space:
        op, options = self.op, self._options()
        plain = {name: values[0] for name, values in options.items()}
        slots = {}
        for name, operand in op.operands.items():
            if operand.role and name in self.parameters:
                fmt = FORMATS["float32" if operand.role == "scale" else formats["out" if name == op.output else name]]
                role = "output" if name == op.output and "beta" not in self.parameters else operand.role
                free = self._freedom(name, fmt, huge_offsets) if operand.strided else Freedom(Layout())
                slots[name] = Slot(op.axes(name, self.dims, plain), fmt, role, free)  # type: ignore[arg-type]
        accumulator = default_accumulator(*(FORMATS[formats[name]] for name in op.inputs))
        if contract.accumulate and not (accumulator.part or accumulator.integer):
            accumulator = min(accumulator, FORMATS[contract.accumulate], key=lambda fmt: fmt.precision)
        return Space(
            dims=self.dims,
            reduction=op.reduction,
            slots=slots,
            out=FORMATS[formats["out"]],
            accumulator=accumulator,
            scalars=tuple(name for name in ("alpha", "beta") if name in self.parameters),
            options=options,
            sparse=any(operand.role is None for operand in op.operands.values()),
        )

    def declared(self) -> dict[str, Any]:
        """What limits the search, for reports."""
        limits = {
            name: [sizes.least, sizes.most]
            for name, sizes in self.dims.items()
            if Sizes(sizes.least, sizes.most) != Sizes()
        }
        return {
            "parameters": list(self.parameters),
            "arrays": self.arrays,
            "layouts": dict(self.layouts),
            "align": self.align,
            "batched": self.batched,
            "limits": limits,
            "multiple_of": {name: sizes.multiple for name, sizes in self.dims.items() if sizes.multiple > 1},
            "scalars": self.scalars,
            "validates": self.validates,
        }

    def _options(self) -> dict[str, tuple[Any, ...]]:
        options = {name: values for name, values in self.op.options.items() if name in self.parameters}
        options |= {name: (self.scales,) for name in ("scale_a", "scale_b") if name in self.parameters}
        if {"alpha", "beta"} & set(self.parameters):
            options["scalars"] = ("host", "device") if self.scalars == "both" else (self.scalars,)
        if self.validates:
            breakable = (*INVALID, "lda", "ldb", "ldc", *self.op.required, self.op.output)
            invalid = [name for name in self.parameters if name in breakable]
            options["invalid"] = ("",) * (99 - len(invalid)) + tuple(invalid)
        return options

    def _freedom(self, name: str, fmt: Format, huge_offsets: bool) -> Freedom:
        family, size = self.layouts[name], fmt.dtype.itemsize
        allowed = set(FAMILIES[family]) | ({"far"} if huge_offsets else set())
        order: Order = "column" if family == "column-major" else "row"
        if self.blas:
            order = self.order
            needs = {"order": "trans", "pad": "ld", "increment": "inc", "gap": "stride_"}
            allowed &= {
                "offset",
                "far",
                *(aspect for aspect, prefix in needs.items() if prefix + name in self.parameters),
            }
            allowed |= {more for more, given in (("conjugated", "order"), ("shared", "gap")) if given in allowed}
        elif self.arrays in _NO_NEGATIVE_STRIDES or (self.align or 1) > size:
            allowed.add("forward")  # the first element of a reversed view would not be aligned
        if name == self.op.output:
            allowed -= {"broadcast", "shared"}
        if family == "contiguous" and (self.align or BOUNDARY) < BOUNDARY:
            allowed.add("offset")
        rank, align = len(self.op.operands[name].axes), max((self.align or 1) // size, 1)
        return freedom(frozenset(allowed), order=order, rank=rank, batched=self.batched, align=align)
