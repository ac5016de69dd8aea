"""From one example of a reference's arguments to its op at every size."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from auditor.errors import Unsupported
from auditor.ops.arguments import Tensor
from auditor.ops.examples import program_of, shapes_of, usual_format
from auditor.ops.reference import Reference
from oracles.arrays import Array
from oracles.programs.program import Program

_PASSING_INDICES = {"carries", "addition"}


def generalised(reference: Reference, arrays: Mapping[str, Array], module: Any) -> Reference:
    """The op at every size that the example suggests.

    Axes of equal size are one dimension. A size stays fixed if it is 1, if a parameter of the module has it, or if the
    reference fails at twice that size. Otherwise it moves in the least step that the reference takes.
    """
    program = program_of(reference, arrays)
    held = (
        [*getattr(module, "parameters", list)(), *getattr(module, "buffers", list)()]
        if hasattr(module, "forward")
        else []
    )
    sizes = {
        size: f"{name}_{at}"
        for name, x in list(arrays.items())[::-1]
        for at, size in reversed(list(enumerate(x.shape)))
    }
    free = sorted(sizes.keys() - {0, 1, *(size for tensor in held for size in tensor.shape)})

    def works(base: int, group: list[int], size: int) -> bool:
        """Whether the reference takes this size for the base, with the base's multiples in the group to match."""
        shapes = {
            x: (tuple(old // base * size if old in group else old for old in shape), fmt)
            for x, (shape, fmt) in shapes_of(arrays).items()
        }
        try:
            return bool(reference.program(shapes, {}))
        except Unsupported:
            return False

    groups = {size: [size] for size in free if works(size, [size], 2 * size)}
    for size in free:  # it may grow if its multiples do
        multiples = [x for x in free if x % size == 0 and not any(x in group for group in groups.values())]
        if size in multiples and len(multiples) > 1 and works(size, multiples, 2 * size):
            groups[size] = multiples
    names: dict[int, str] = {}
    for base, group in groups.items():
        steps = (x for x in range(1, base) if base % x == 0 and works(base, group, 2 * base + x))
        step = next(steps, base)
        names |= {size: f"{size // base * step}*{sizes[base]}".removeprefix("1*") for size in group}
    entries, usual = dict(reference.entries), usual_format(arrays)
    for name, values in arrays.items():
        axes, fmt = " ".join(names.get(size, str(size)) for size in values.shape), values.dtype.name
        entries[name] = Tensor(axes, None if fmt == usual else fmt)
        if (
            values.dtype.kind in "iu"
            and values.size
            and not (fmt.endswith("int8") and np.ptp(values.astype(int)) > 127)
        ):
            entries[name] = _integers(axes, values, program, name, names)
    return replace(reference, entries=entries)


def declaration_text(reference: Reference) -> str:
    """The decorator that declares this op."""
    entries = (f"{name}={entry!r}".replace("'", '"') for name, entry in reference.entries.items())
    library = [f'"{reference.library}"'] * (reference.library != "torch")
    return f"@auditor.op({', '.join([*library, *entries])})"


def _integers(axes: str, values: Array, program: Program, name: str, names: Mapping[int, str]) -> Tensor:
    """Indices stay under the axis that they index. Other integers stay within the example's range."""
    reached = {number for number, step in enumerate(program.steps) if "input" in step.kinds and step.options == (name,)}
    for number, step in enumerate(program.steps):
        reached.update([number] if step.kinds & _PASSING_INDICES and reached.intersection(step.args) else [])
    dtype = values.dtype.name
    if (length := min(_indexed_lengths(program, reached), default=None)) is None:
        return Tensor(axes, dtype, between=(int(values.min()), int(values.max())))
    compared = (
        program.steps[arg]
        for x in program.steps
        if "equality" in x.kinds and reached.intersection(x.args)
        for arg in x.args
    )
    special = [int(program.constants[x.options[0]]) for x in compared if "constant" in x.kinds and not x.shape]
    also = sorted(
        each
        for each in {*special, *np.unique(values).tolist()}
        if each < -length or (each in special and not 0 <= each < length)
    )
    return Tensor(axes, None if dtype == "int64" else dtype, below=names.get(length, length), also=also or ())


def _indexed_lengths(program: Program, reached: set[int]) -> Iterator[int]:
    for step in program.steps:
        if step.kinds & {"lookup", "scatter"}:
            indices = step.args[1 if "lookup" in step.kinds else 2 :]
            yield from (
                size
                for size, index in zip(program.steps[step.args[0]].shape, indices, strict=False)
                if index in reached
            )
        elif "equality" in step.kinds and reached.intersection(step.args):
            yield from (program.steps[arg].shape[0] for arg in step.args if "range" in program.steps[arg].kinds)
