"""Running a reference for real, with its side effects undone."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from auditor.ops.nesting import arrays_in, matched
from auditor.ops.state import Reach, undone
from auditor.ops.tracing.builder import Call
from auditor.ops.tracing.trace import front_end
from oracles.arrays import Array

OUT, GRAD_OUTPUT = "out", "grad_output"


def numbered(argument: str, count: int) -> list[str]:
    """The names of the tensors that one argument holds, alone or as a tuple."""
    return [argument] if count == 1 else [f"{argument}[{at}]" for at in range(count)]


def grouped(values: Mapping[str, Any]) -> dict[str, Any]:
    """Values by argument, with out[0], out[1] and so on as the tuple out, and those of `grad_output` likewise."""
    arguments: dict[str, Any] = {}
    for name, value in values.items():
        argument, bracket, _ = name.partition("[")
        is_part = bracket and argument in (OUT, GRAD_OUTPUT)
        arguments |= {argument: (*arguments.get(argument, ()), value)} if is_part else {name: value}
    return arguments


def results_in(returned: Any) -> dict[str, Any]:
    """The arrays that a call returned, by the names that outputs have."""
    return arrays_in(returned[0] if isinstance(returned, tuple | list) and len(returned) == 1 else returned, OUT)


def twins_among(call: Call, names: Iterable[str]) -> dict[str, str]:
    """The arguments that are the very same array as an earlier one, with that one's name."""
    given = {name: id(call.originals[name]) for name in names if name in call.originals}
    firsts = {identity: name for name, identity in reversed(given.items())}
    return {name: firsts[identity] for name, identity in given.items() if firsts[identity] != name}


def reach_of(function: Callable[..., Any], call: Call) -> Reach:
    return Reach(function, *(getattr(x, "__dict__", None) for x in call.originals.values()))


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
    results = matched([name for name in names if name not in arrays], results_in(returned)) or {}
    return {name: arrays[name] if name in arrays else results[name] for name in names}


def real_results(
    library: str,
    function: Callable[..., Any],
    params: Mapping[str, Any],
    call: Call,
    inputs: Mapping[str, Array],
    in_float64: bool = False,
    names: Sequence[str] | None = None,
) -> dict[str, Any]:
    """What a function gives on copies of these inputs, which are like the call's own arrays and on their devices.

    Without `names`, the outputs are what it returns, and then the arguments that it changes.
    """
    front, twins = front_end(library), twins_among(call, inputs)
    with side_effects_undone(function, call), front.in_float64() if in_float64 else nullcontext():
        own = {name: x for name, x in call.originals.items() if isinstance(x, front.ARRAY)}
        arrays = {
            name: front.copy_of(own[name])
            if name in own and x is call.inputs.get(name)
            else front.copy_of(np.asarray(x), own.get(name))
            for name, x in inputs.items()
        }
        arrays |= {name: arrays[first] for name, first in twins.items()}
        returned = function(**grouped(arrays), **params)
        if names is None:
            after = {name: np.asarray(front.values_of(x)) for name, x in arrays.items() if name not in twins}
            changed = [x for x in after if x in call.changes or after[x].tobytes() != np.asarray(inputs[x]).tobytes()]
            outputs = with_changed(results_in(returned), {x: arrays[x] for x in changed})
        else:
            outputs = outputs_among(names, arrays, returned)
        held = {name: x for name, x in outputs.items() if not getattr(x, "is_meta", False)}  # those have no values
        return {name: front.values_of(front.copy_of(x)) for name, x in held.items()}


def with_changed(results: Mapping[str, Any], changed: Mapping[str, Any]) -> dict[str, Any]:
    """A call's outputs. One that returns only the arguments that it has changed is taken to return nothing."""
    in_place = all(any(result is x for x in changed.values()) for result in results.values())
    return dict(changed) if in_place else {**results, **changed}
