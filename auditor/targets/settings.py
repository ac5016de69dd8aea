"""Making a call in its setting, in the kernel's process."""

import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from auditor.model.cause import DIFFERS, PASSES_NAN, REUSED
from auditor.targets.arrays.host import StreamedArrays
from auditor.targets.call import Call, Reply
from auditor.targets.invoke import Invoker
from oracles.arrays import Array
from oracles.backends.choice import backend_among
from strategies.settings import EARLIER_RESULT, FRESH_COMPILE, GRAPH, LONE_ROW, MASKED, REPEATED, SIDE_STREAM, UNREAD

_REPEATS, _REPEATS_IN_DOUBT = 6, 12
_CYCLES_A_SECOND, _LEAST_DELAY, _MOST_DELAY = 2e9, 3e-3, 0.05


def call_in_setting(invoker: Invoker, second: Callable[[], Invoker], call: Call) -> Reply:
    """`second` gives an invoker of the same kernel that has an arena of its own."""
    if call.setting in (SIDE_STREAM, GRAPH) and not isinstance(invoker.arrays, StreamedArrays):
        return Reply("unavailable", f"a {call.setting} needs a GPU")
    if call.setting == EARLIER_RESULT:
        return _after_an_earlier_result(invoker, second(), call)
    if call.setting == FRESH_COMPILE:
        return _freshly_compiled(invoker, call)
    plain = invoker.call(call)
    if plain.status != "returned" or not (call.other or call.setting == REPEATED):
        return plain
    if call.setting == SIDE_STREAM:
        return _beside_the_default_stream(invoker, call, plain)
    if call.setting == REPEATED:
        difference = _unsteadiness(invoker, call, plain, _REPEATS)
        return _with_fault(
            plain, DIFFERS, difference and f"{difference[0]} was {difference[1]} and then {difference[2]}"
        )
    return _beside_the_plain_call(invoker, call, plain)


def _beside_the_plain_call(invoker: Invoker, call: Call, plain: Reply) -> Reply:
    """Bits are compared only under a promise, and only if plain calls agree among themselves."""
    assert call.other
    own = call if call.setting == GRAPH else call.other
    reply = invoker.call(own, partial(_from_a_graph, invoker) if call.setting == GRAPH else None)
    if reply.status != "returned":
        return reply
    expected, got = _outputs(plain, call), _outputs(reply, own)
    if call.setting == LONE_ROW:
        expected, reply = _last_rows(expected, got), plain
    if call.setting in (UNREAD, MASKED):  # its arena is not the case's, so only its results can stand for those
        reply = replace(plain, results=reply.results)
    difference = call.is_held_to_bits and first_difference(expected, got)
    if difference and not _unsteadiness(invoker, call, plain, _REPEATS_IN_DOUBT):
        place, before, after = difference
        place += " of the last row" * (call.setting == LONE_ROW)
        return _with_fault(plain, DIFFERS, f"{place} is {after}, and {before} in a plain call")
    if call.setting in (UNREAD, MASKED) and (leak := first_difference(expected, got, new_nans=True)):
        return _with_fault(plain, PASSES_NAN, f"{leak[0]} is nan, and {leak[1]} without those NaNs")
    return reply


def _last_rows(whole: Mapping[str, Array], alone: Mapping[str, Array]) -> dict[str, Array]:
    """Of each output that has fewer rows in the smaller call. Any other, such as a weight's gradient, sums them."""
    cut = {
        name: x for name, x in whole.items() if x.shape[1:] == alone[name].shape[1:] and x.shape != alone[name].shape
    }
    return {name: x[(slice(-alone[name].shape[0], None), *[slice(None)] * (x.ndim - 1))] for name, x in cut.items()}


def _unsteadiness(invoker: Invoker, call: Call, first: Reply, repeats: int) -> tuple[str, str, str] | None:
    replies = (reply for _ in range(repeats) if (reply := invoker.call(call)).status == "returned")
    return next(filter(None, (first_difference(_outputs(first, call), _outputs(x, call)) for x in replies)), None)


def _after_an_earlier_result(invoker: Invoker, second: Invoker, call: Call) -> Reply:
    """The earlier call has an arena of its own, since a result may be one of its arguments."""
    kept: list[Any] = []

    def keeping(earlier: Call, launch: Callable[[], Any]) -> dict[str, Array]:
        kept.append(launch())
        second.arrays.synchronize()
        return second.results(kept[-1], earlier)

    if not call.other or (earlier := second.call(call.other, keeping)).status != "returned":
        return invoker.call(call)
    if (reply := invoker.call(call)).status != "returned":
        return reply
    try:
        change = first_difference(earlier.results, second.results(kept[-1], call.other))
    except RuntimeError as error:  # as PyTorch does once a CUDA graph of its own has run again
        return _with_fault(reply, REUSED, f"the earlier result can no longer be read: {str(error)[:120]}")
    return _with_fault(reply, REUSED, change and "{} of the earlier result was {}, and is now {}".format(*change))


def _freshly_compiled(invoker: Invoker, call: Call) -> Reply:
    """Dynamo compiles for the sizes that it sees first, and for any sizes after that."""
    if dynamo := sys.modules.get("torch._dynamo"):
        dynamo.reset()
    reply, dynamo = invoker.call(call), sys.modules.get("torch._dynamo")
    return replace(reply, is_plain=not (dynamo and dynamo.utils.counters["stats"]["unique_graphs"]))


def _staged(invoker: Invoker, call: Call) -> Any:
    """Put the other call's values in the arena, and give a copy of the call's own."""
    assert call.other
    own = invoker.arrays.copied(invoker.arrays.memory[: call.size])
    invoker.place(call.other)
    invoker.arrays.synchronize()
    return own


def _beside_the_default_stream(invoker: Invoker, call: Call, plain: Reply) -> Reply:
    """Work that goes to the default stream comes too early while that is idle, and too late while it is busy."""
    assert call.other
    cycles = int(min(_LEAST_DELAY + 2 * plain.seconds, _MOST_DELAY) * _CYCLES_A_SECOND)
    for busy in (0, 3 * cycles):
        invoker.call(call.other)  # so that memory which is used again does not hold the right result
        reply = invoker.call(call, partial(_on_a_side_stream, invoker, cycles, busy))
        if reply.status != "returned" or first_difference(_outputs(plain, call), _outputs(reply, call)):
            break
    return reply


def _on_a_side_stream(
    invoker: Invoker, cycles: int, busy: int, call: Call, launch: Callable[[], Any]
) -> dict[str, Array]:
    """The operands arrive late on the side stream, and the results are read there at once."""
    arrays, own = invoker.arrays, _staged(invoker, call)
    assert isinstance(arrays, StreamedArrays)
    arrays.delay(busy)
    try:
        with arrays.side_stream():
            arrays.delay(cycles)
            arrays.memory[: call.size] = own
            returned = launch()
            own[...] = arrays.memory[: call.size]
            results = invoker.results(returned, call)
    finally:
        arrays.synchronize()
    arrays.memory[: call.size] = own
    return results


def _from_a_graph(invoker: Invoker, call: Call, launch: Callable[[], Any]) -> dict[str, Array]:
    """It is warmed up and captured on other values."""
    arrays, own = invoker.arrays, _staged(invoker, call)
    assert isinstance(arrays, StreamedArrays)
    with arrays.side_stream(), warnings.catch_warnings(action="ignore"):  # that the graph is empty shows anyway
        launch()
        arrays.synchronize()
        returned, replay = arrays.captured(launch)
        arrays.synchronize()
        replay()  # which spoils whatever was set up outside the graph
        arrays.memory[: call.size] = own
        replay()
    arrays.synchronize()
    return invoker.results(returned, call)


def _outputs(reply: Reply, call: Call) -> dict[str, Array]:
    return {
        name: view.of(reply.image) for name, view in call.written.items() if name not in reply.results
    } | reply.results


def _with_fault(reply: Reply, symptom: str, message: str | None) -> Reply:
    return replace(reply, faults=reply.faults | {symptom: message}) if message else reply


def first_difference(
    before: Mapping[str, Array], after: Mapping[str, Array], new_nans: bool = False
) -> tuple[str, str, str] | None:
    """An element and its two values, found where the arrays lie. All NaNs count as one."""
    backend = backend_among(before)
    xp = backend.xp
    for name, first in before.items():
        with backend.scope():
            x, y = (_real(each) if each.dtype.kind == "c" else backend.load(each) for each in (first, after[name]))
            x, y = x.reshape(-1), y.reshape(-1)
            differs = (
                (y != y) & (x == x) if new_nans else (x.view(xp.int64) != y.view(xp.int64)) & ((x == x) | (y == y))
            )
            if differs.any():
                at = int(backend.cast(differs, "int8").argmax())
                place = np.unravel_index(at * first.size // len(x), first.shape)
                return (
                    name + f"[{','.join(map(str, place))}]" * bool(place),
                    f"{float(x[at]):.9g}",
                    f"{float(y[at]):.9g}",
                )
    return None


def _real(values: Array) -> Array:
    return np.stack([values.real, values.imag], axis=-1).astype(np.float64)
