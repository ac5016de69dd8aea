"""Running a reference's own code on real arrays: its `make` functions, and the reference itself for comparison."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from auditor.errors import UsageError
from auditor.ops.arguments import GENERATORS
from auditor.ops.case import Case
from auditor.ops.functions import parameters_of
from auditor.ops.op import Op
from auditor.ops.reference import Reference
from auditor.ops.running import grouped, outputs_among, side_effects_undone
from auditor.ops.tracing.source import origin_of_function
from auditor.ops.tracing.trace import explained, pointing_at
from auditor.targets.arrays import library_named, to_host
from oracles.arrays import Array
from oracles.formats.rounding import decode, encode
from strategies.buffers import lay_out
from strategies.indices import fullest
from strategies.layouts import Layout
from strategies.ordinary import NORMAL
from strategies.space import Recipe, Space


def made_tensors(reference: Reference, case: Case) -> dict[str, Array]:
    """The tensors that are derived from the others. Raises Unsupported if a `make` function fails on this case."""
    rng, made = np.random.default_rng([case.seed, 2]), dict[str, Array]()
    for name, make in ((name, x.make) for name, x in reference.tensors.items() if x.make):
        taken = parameters_of(make)
        everything = any(x.kind is x.VAR_KEYWORD for x in taken.values())
        arrays = {x: values for x, values in (dict(case.operands) | made).items() if x in taken or everything}
        offered = {**case.dims, **reference.with_choices(case.params), **dict.fromkeys(GENERATORS, rng)}
        offered |= _in_library(reference.library, arrays, gpu=False) if arrays else {}
        with explained(reference.name), np.errstate(all="ignore"):
            returned = make(**{x: value for x, value in offered.items() if x in taken or everything})
            values = np.asarray(returned) if isinstance(returned, list | tuple | int | float) else to_host(returned)
        if values.shape != case.shape(name):
            raise UsageError(
                f"the make= of {name} gives shape {values.shape}, where {reference.name} declares {case.shape(name)}"
                + pointing_at(origin_of_function(make))
            )
        fmt = case.format_of(name)
        made[name] = np.array(values if values.dtype == fmt.dtype else encode(decode(values)[0], fmt))
    return made


def ordinary_inputs(
    reference: Reference, op: Op, space: Space, dims: Mapping[str, int], params: Mapping[str, Any]
) -> dict[str, Array]:
    """Normal values for the reference's own tensors. Indices and lengths leave nothing to chance, so traces compare."""
    case = op.build(Recipe(dict(dims), NORMAL, choices=dict(params), sample=True), space)
    referring = {name: x for name, x in case.operands.items() if case.signature.tensors[name].below}
    full = {x: fullest(case.signature.tensors[x], y.shape, case.sizes).astype(y.dtype) for x, y in referring.items()}
    case = case.with_operands(**full).mended()
    return {name: case.operands[name] for name in reference.tensors} | made_tensors(reference, case)


def reference_outputs(reference: Reference, case: Case, gpu: bool) -> dict[str, Array] | None:
    """What the reference gives as its own library runs it. None if that cannot be had."""
    try:
        results = _run(reference, case, gpu)
    except Exception:  # a library may lack this format on this device, or have no autograd
        return None
    alike = all((x.shape, x.dtype) == (case.shape(name), case.format_of(name).dtype) for name, x in results.items())
    return results if alike else None


def refusal(reference: Reference, case: Case, raised: str) -> str | None:
    """Why the reference refuses a case that it traced, if it does. `raised` names any exception of the kernel's.

    A trace sees no index that is out of range, and none of the checks that a library's own functions make.
    """
    try:
        _run(reference, case, gpu=False)
    except Exception as error:  # any other may only mean that the library lacks this format on the CPU
        if isinstance(error, IndexError) or "out of bounds" in str(error):
            return "the reference raises on an index that is out of range: declare indices with below="
        if type(error).__name__ == raised and "not implemented" not in str(error):
            return f"the reference raises {raised} too"
    return None


def _run(reference: Reference, case: Case, gpu: bool) -> dict[str, Array]:
    inputs = {name: values for name, values in case.operands.items() if case.signature.tensors[name].use != "out"}
    arrays = _in_library(reference.library, inputs, gpu)
    with side_effects_undone(reference.function):
        returned = reference.function(**grouped(arrays), **reference.with_choices(case.params))
        return {x: np.array(to_host(y)) for x, y in outputs_among(case.signature.outputs, arrays, returned).items()}


def _in_library(library: str, arrays: Mapping[str, Array], gpu: bool) -> dict[str, Any]:
    adapter, arena = (
        library_named(library, gpu),
        lay_out({name: (np.asarray(x), Layout()) for name, x in arrays.items()}),
    )
    adapter.reserve(arena.size)
    adapter.write(0, arena.image)
    return {name: adapter.view(view) for name, view in arena.views.items()}
