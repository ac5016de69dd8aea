"""Running a reference for real, with its side effects undone."""

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from auditor.ops.reference import Reference, grouped, reach_of, twins_among
from auditor.ops.state import undone
from auditor.ops.tracing.builder import Call
from auditor.ops.tracing.trace import front_end
from oracles.arrays import Array


@contextmanager
def side_effects_undone(function: Callable[..., Any], call: Call | None = None) -> Iterator[None]:
    """For a block that calls this function on real arrays."""
    reach, torch = reach_of(function, call or Call()), sys.modules.get("torch")
    tensors = [x for x in reach.objects if torch and issubclass(type(x), torch.Tensor)]
    kept = front_end("torch").kept(tensors) if tensors else nullcontext()
    with (
        undone(reach, real=True, lock=False),
        kept,
        np.errstate(all="ignore"),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def outputs_among(names: Sequence[str], arrays: Mapping[str, Any], returned: Any) -> dict[str, Any]:
    """These outputs of a call, from its arguments afterwards and from what it returned."""
    results = iter(returned if isinstance(returned, tuple | list) else [returned])
    return {name: arrays[name] if name in arrays else next(results) for name in names}


def own_results(
    reference: Reference, names: Sequence[str], inputs: Mapping[str, Array], params: Mapping[str, Any], call: Call
) -> dict[str, Array]:
    """What the reference gives on copies of these inputs, by output. It is empty if its library cannot say."""
    library, twins = front_end(reference.library), twins_among(call, inputs)
    try:
        own = {name: x for name, x in call.originals.items() if isinstance(x, library.ARRAY)}
        arrays = {name: library.copy_of(own[name] if name in own else np.asarray(x)) for name, x in inputs.items()}
        arrays |= {name: arrays[first] for name, first in twins.items()}
        with side_effects_undone(reference.function, call):
            returned = reference.function(**grouped(arrays), **reference.with_choices(params))
            outputs = outputs_among(names, arrays, returned)
            held = {name: x for name, x in outputs.items() if not getattr(x, "is_meta", False)}  # those have no values
            return {name: library.values_of(library.copy_of(x)) for name, x in held.items()}
    except Exception:  # a library may lack this format on this device
        return {}
