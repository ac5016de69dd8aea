"""Running a reference on variants of its example, to learn what it takes."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from auditor.errors import Unsupported, UsageError
from auditor.ops.arguments import Tensor, declared_parts
from auditor.ops.examples import program_of, shapes_of
from auditor.ops.reference import Reference
from auditor.ops.running import real_results
from auditor.ops.traced import refitted
from auditor.ops.tracing.builder import Call
from oracles.arrays import Array
from oracles.backends.host import HOST
from oracles.formats import STORAGE
from oracles.measured.evaluation import true_values
from strategies import axes, signature
from strategies.domains import discrete_values
from strategies.indices import ends, flaws, mended
from strategies.space import Recipe

Results = dict[str, Array]

_MOST_RUN = 1 << 24


class Example:
    """One call of a reference. Tensors are described at fixed sizes, with numbers for their axes."""

    def __init__(self, reference: Reference, arrays: Mapping[str, Array]) -> None:
        self.reference, self.program = reference, program_of(reference, arrays, call=Call({}, dict(arrays)))
        self.arrays = {name: _varied(values) for name, values in arrays.items()}
        self.sizes = {size for values in arrays.values() for size in values.shape if size > 1}
        self.numbers = {name: x for name, x in reference.with_choices({}).items() if type(x) is int}
        self.is_small = self.program.elements <= _MOST_RUN
        self._really: bool | None = None
        self._own: Results | None = None

    @property
    def own(self) -> Results:
        """The example's own results."""
        if self._own is None:
            # An index that is out of range would wreck a GPU's context, so there the traced program stands in.
            real = self._real(self.arrays) or {}
            self._really = bool(real) and all(isinstance(x, np.ndarray) for x in real.values())
            self._own = self._run(self.arrays) or {}
        return self._own

    def results(self, changed: Mapping[str, Array]) -> Results | None:
        """What it gives with these arguments changed. None if it raises, or makes a NaN where the example has none."""
        results = self._run({**self.arrays, **changed}) if self.own else None
        return None if results and _has_nan(results) and not _has_nan(self.own) else results

    def resized(self, sizes: Mapping[int, int]) -> dict[str, Array]:
        """The arguments, with the axes that have these sizes cut or repeated to others."""
        shapes = {name: tuple(sizes.get(size, size) for size in x.shape) for name, x in self.arrays.items()}
        return {name: refitted(x, shapes[name], STORAGE[x.dtype.name]) for name, x in self.arrays.items()}

    def takes(self, tensors: Mapping[str, Tensor]) -> bool:
        """Whether it runs at these tensors' sizes, with indices and lengths that reach as far as they may."""
        drawn, valid = self.drawn(tensors, 0, furthest=True)
        if (self.program.untraced or any(tensor.referred for tensor in tensors.values())) and self.own:
            return bool(self._run(drawn)) or not valid
        with suppress(Unsupported, UsageError):
            return bool(self.reference.program(shapes_of(drawn), {}, None, drawn))
        return False

    def drawn(self, tensors: Mapping[str, Tensor], seed: int, furthest: bool = False) -> tuple[dict[str, Array], bool]:
        """Ordinary indices, lengths and offsets with the example's other values, and whether any could be valid."""
        declared, rng, arrays = declared_parts(tensors)[1], np.random.default_rng(seed), {}
        for name, tensor in declared.items():
            shape, own = tuple(axes.length(axis, {}) for axis in tensor.axes), self.arrays[name]
            if tensor.below:
                arrays[name] = discrete_values(tensor, STORAGE[own.dtype.name], shape, Recipe({}, sample=True), rng)
                if furthest and not tensor.divides:
                    arrays[name].flat[:1] = min(ends(tensor, {})[1], np.iinfo(own.dtype).max)
            else:
                arrays[name] = own if own.shape == shape else np.resize(own, shape)
        first = next(iter(declared))
        whole = signature.Signature("", {}, declared | {first: replace(declared[first], use="inout")})
        arrays = mended(arrays, whole, {})
        return arrays, not any(flaws(arrays, whole, {}))

    def _real(self, arrays: Mapping[str, Array]) -> Results | None:
        reference, names = self.reference, list(self.program.outputs)
        with suppress(Exception):
            choices = reference.with_choices({})
            return real_results(reference.library, reference.function, choices, Call(), arrays, names=names) or None
        return None

    def _run(self, arrays: Mapping[str, Array]) -> Results | None:
        if self._really:
            return self._real(arrays)
        with suppress(Unsupported, UsageError, IndexError), np.errstate(all="ignore"):
            return true_values(HOST, self.reference.program(shapes_of(arrays), {}, None, arrays), arrays)
        return None


def same(one: Results | None, other: Results | None) -> bool:
    """Whether two runs gave the same bits. Integers, which may only echo an argument, count if there is no other."""
    if not (one and other):
        return False
    names = [name for name, values in one.items() if values.dtype.kind not in "iu"] or one
    return all((one[x].shape, one[x].tobytes()) == (other[x].shape, other[x].tobytes()) for x in names)


def _varied(values: Array) -> Array:
    """Numbers that are all alike would hide which of them are read."""
    if STORAGE[values.dtype.name].integer or values.size < 2 or (values != values.flat[0]).any():
        return values
    return np.random.default_rng(0).uniform(0.25, 1, values.shape).astype(values.dtype)


def _has_nan(results: Results) -> bool:
    return any((values != values).any() for values in results.values())
