"""One concrete call of an op."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Complex
from typing import TYPE_CHECKING, Any

import numpy as np

from oracles.arrays import Array, Floats
from oracles.formats import STORAGE, Format, format_of
from oracles.formats.rounding import decode, encode, join
from oracles.programs.program import Program
from strategies.domains import within_range
from strategies.indices import flaws, mended
from strategies.layouts import Layout
from strategies.repeating import Repeating
from strategies.settings import CLEAN, DIRTY, SETTING
from strategies.signature import Signature

if TYPE_CHECKING:
    from auditor.ops.op import Op


@dataclass(frozen=True, eq=False)
class Case:
    op: "Op"
    dims: Mapping[str, int]
    """Those that are not derived."""
    operands: Mapping[str, Array]
    """Logical values in their own formats. An output is here, as it is before the call, if the kernel takes it."""
    out: str
    """The format of the outputs that have none of their own."""
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    params: Mapping[str, Any] = field(default_factory=dict)
    """The op's parameters, and any choice of how the kernel is called."""
    seed: int = 0
    """For the generator that a reference's `make` functions are given."""

    def __post_init__(self) -> None:
        layouts = {name: layout.at_rank(self.operands[name].ndim) for name, layout in self.layouts.items()}
        object.__setattr__(self, "layouts", layouts)
        # Memory holds one value along a broadcast axis, so the operand must too.
        for name, layout in layouts.items():
            if layout.broadcast and isinstance(values := self.operands[name], np.ndarray) and values.size:
                first = tuple(slice(1 if axis in layout.broadcast else None) for axis in range(-values.ndim, 0))
                same = np.broadcast_to(values[first], values.shape).copy()
                object.__setattr__(self, "operands", {**self.operands, name: same})

    @property
    def signature(self) -> Signature:
        return self.op.signature

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The dimensions, and then the derived ones."""
        sizes = dict(self.dims)
        for name, values in self.operands.items():
            axes = zip(self.signature.tensors[name].axes[::-1], values.shape[::-1], strict=False)
            sizes |= {axis: size for axis, size in axes if axis not in sizes and self._derived(axis)}
        return sizes

    @cached_property
    def program(self) -> Program | None:
        """What it is judged by, unless it is a case of a built-in op that has an oracle of its own."""
        return self.op.program or self.op.program_of(self)

    @cached_property
    def cost(self) -> int:
        return self.op.cost(self.dims)

    @property
    def setting(self) -> str:
        return self.params.get(SETTING, CLEAN)

    @cached_property
    def repeating(self) -> dict[str, Repeating]:
        """The operands that are only a recipe."""
        operands: Mapping[str, object] = self.operands
        return {name: x for name, x in operands.items() if isinstance(x, Repeating)}

    @property
    def is_large(self) -> bool:
        return bool(self.repeating)

    def in_setting(self, setting: str) -> "Case":
        return self.with_params(**{SETTING: setting})

    @property
    def reduced(self) -> tuple[str, ...]:
        return self.signature.reduced(self.dims, self.params)

    @property
    def formats(self) -> dict[str, str]:
        """Those of the inputs and of "out", which an audit chooses."""
        tensors = self.signature.tensors
        chosen = {x: self.out if tensors[x].dtype else self.operands[x].dtype.name for x in self.signature.inputs}
        return chosen | {"out": self.out}

    @property
    def numeric(self) -> list[str]:
        """The operands that hold numbers, the outputs first."""
        tensors = self.signature.tensors
        return sorted((name for name in self.operands if tensors[name].numeric), key=lambda x: tensors[x].use == "in")

    def axes(self, name: str) -> tuple[str, ...]:
        return self.signature.axes(name, self.dims)

    def shape(self, name: str) -> tuple[int, ...]:
        return self.signature.shape(name, self.sizes)

    def format_of(self, name: str) -> Format:
        if name in self.operands:
            return format_of(self.operands[name].dtype)
        return STORAGE[self.signature.dtype(name, self.formats)]

    def overwritten(self, name: str) -> bool:
        """Whether this is an output whose old values must not matter."""
        use = self.signature.tensors[name].use
        scalars = (x for x, param in self.signature.params.items() if param.kind == "scalar" and name in param.tensors)
        return use == "out" or (use == "inout" and any(self.params.get(scalar) == 0 for scalar in scalars))

    def with_operands(self, **changed: Array) -> "Case":
        return replace(self, operands={**self.operands, **changed})

    def with_values(self, name: str, values: Floats | float, where: Any = True) -> "Case":
        """The case with entries of a numeric operand replaced, as nearly as its format and its range allow.

        `values` and `where` broadcast to the decoded operand. Other entries keep their bits, NaN payloads included.
        A `Repeating` operand has no entries of its own, and stays as it is.
        """
        stored, fmt = self.operands[name], self.format_of(name)
        if isinstance(stored, Repeating):
            return self
        parts = within_range(np.where(where, values, decode(stored)), self.signature.tensors[name], fmt)
        changed = np.broadcast_to(where, parts.shape).any(axis=0)
        return self.with_operands(**{name: np.where(changed, encode(join(parts), fmt), stored)})

    def mended(self) -> "Case":
        """This very case if its indices, lengths and offsets are valid, and otherwise one that is as near as can be."""
        if not any(flaws(self.operands, self.signature, self.sizes)):
            return self
        return self.with_operands(**mended(self.operands, self.signature, self.sizes))

    def without_extras(self) -> "Case":
        """The case with its optional inputs made to do nothing: scales of one, and a bias and zero points of zero."""
        tensors = self.signature.tensors
        extras = (name for name in self.operands if tensors[name].optional and tensors[name].use == "in")
        return self.with_operands(**{x: np.full_like(self.operands[x], tensors[x].role == "scale") for x in extras})

    def with_layouts(self, **changed: Layout) -> "Case":
        return replace(self, layouts={**self.layouts, **changed})

    def with_params(self, **changed: Any) -> "Case":
        return replace(self, params={**self.params, **changed})

    @cached_property
    def digest(self) -> str:
        """Equal for equal cases, bit for bit."""
        params = {name: complex(x) + 0j if isinstance(x, Complex) else x for name, x in self.params.items()}
        params = {name: x for name, x in params.items() if (name, x) != (SETTING, DIRTY)}  # which a case may not name
        layouts = {name: sorted(layout.differences(Layout()).items()) for name, layout in self.layouts.items()}
        settings = [sorted(each.items()) for each in (self.dims, layouts, params)]
        digest = hashlib.sha256(repr((self.op.name, self.out, settings)).encode())
        for _, values in sorted(self.operands.items()):
            digest.update(values.dtype.name.encode() + values.tobytes())
        return digest.hexdigest()[:12]

    def _derived(self, axis: str) -> bool:
        return axis in self.signature.dims and self.signature.dims[axis].derived
