"""An op with no declaration: a reference, and one example of its arguments."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from auditor.errors import Unsupported, UsageError
from auditor.ops.arguments import Entry, Tensor, is_choice
from auditor.ops.functions import name_of, parameters_of, with_fixed
from auditor.ops.reference import OUT, Casts, Reference, Shapes
from auditor.ops.tracing.builder import Call
from auditor.ops.vetting import vetted_program
from oracles.arrays import Array
from oracles.formats import STORAGE
from oracles.programs.program import Program

_PASSING_INDICES = {"carries", "addition"}


def named_arguments(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A call's arguments, under the function's names for them as far as it has any."""
    names = [
        name for name, x in parameters_of(function).items() if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)
    ]
    names = [*names, *(f"arg{at}" for at in range(len(names), len(args)))][: len(args)]
    if twice := [name for name in kwargs if name in names]:
        raise UsageError(f"{twice[0]} is given both by position and by name")
    return dict(zip((f"{name}_" if name == OUT else name for name in names), args, strict=True)) | dict(kwargs)


def at_fixed_sizes(
    function: Callable[..., Any],
    library: str,
    arguments: Mapping[str, Any],
    arrays: Mapping[str, Array],
    positional: int,
) -> Reference:
    """The op of just these arguments. `arrays` has those that are arrays, on the host."""
    entries: dict[str, Entry] = {
        name: Tensor(" ".join(map(str, arrays[name].shape))) if name in arrays else [value]
        for name, value in arguments.items()
        if name in arrays or is_choice(value)
    }
    for name, values in arrays.items():
        if (fmt := STORAGE.get(values.dtype.name)) is None or fmt.part:
            raise UsageError(f"{name} is {values.dtype.name}, a format that references cannot have")
        entries[name] = replace(entries[name], dtype=fmt.name) if fmt.integer else entries[name]  # type: ignore[type-var]
    fixed = {name: value for name, value in arguments.items() if name not in entries}
    leading = list(arguments)[:positional]
    call = with_fixed(function, leading, fixed)
    return Reference(name_of(function), library, call, entries, positional=len(entries.keys() & set(leading)))


def shapes_of(arrays: Mapping[str, Array]) -> Shapes:
    return {name: (values.shape, values.dtype.name) for name, values in arrays.items()}


def program_of(
    reference: Reference,
    arrays: Mapping[str, Array],
    params: Mapping[str, Any] = {},
    casts: Casts = None,
    call: Call | None = None,
) -> Program:
    try:
        return vetted_program(reference, shapes_of(arrays), params, casts, call)
    except Unsupported as error:
        raise UsageError(
            str(error).replace("the reference", f"on these arguments, the reference {reference.name}", 1)
        ) from None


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


def usual_format(arrays: Mapping[str, Array]) -> str:
    """The format of the audit: that of the first float tensor."""
    return next((x.dtype.name for x in arrays.values() if not STORAGE[x.dtype.name].integer), "float32")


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
