"""From one example of a reference's arguments to its op at every size."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from auditor.ops.arguments import Tensor
from auditor.ops.examples import usual_format
from auditor.ops.experiments import Example
from auditor.ops.integers import with_integers
from auditor.ops.nesting import is_nested
from auditor.ops.reference import Reference
from auditor.ops.relating import related
from oracles.arrays import Array


def generalised(reference: Reference, arrays: Mapping[str, Array], module: Any) -> tuple[Reference, dict[str, int]]:
    """The op at every size that the example suggests, and the example's own sizes.

    Axes of equal size are one dimension. A size stays fixed if it is 1, if a parameter of the module has it, if an
    integer argument repeats it, or if the reference takes no other.
    """
    example, usual = Example(reference, arrays), usual_format(arrays)
    tensors = {
        name: Tensor(" ".join(map(str, x.shape)), None if x.dtype.name == usual else x.dtype.name)
        for name, x in arrays.items()
    }
    tensors, fixed = with_integers(example, tensors)
    for held in ("parameters", "buffers") if hasattr(module, "forward") else ():
        fixed |= {size for tensor in getattr(module, held, list)() for size in tensor.shape}
    fixed |= {x for name, x in example.numbers.items() if not re.fullmatch(r"(dim|axis)\d?", name)}
    tensors, dims = related(example, tensors, fixed)
    return replace(reference, entries={**reference.entries, **tensors}), dims


def declaration_text(reference: Reference) -> str:
    """The decorator that declares this op. Paths are no keywords, so with those it is the options that describe it."""
    if any(map(is_nested, reference.entries)):
        shown = {name: entry for name, entry in reference.entries.items() if entry != [None]}
        return "options={" + ", ".join(f'"{name}": {entry!r}' for name, entry in shown.items()) + "}"
    entries = (f"{name}={entry!r}".replace("'", '"') for name, entry in reference.entries.items())
    library = [f'"{reference.library}"'] * (reference.library != "torch")
    return f"@auditor.op({', '.join([*library, *entries])})"
