"""Cutting a wrong assertion's kernel and reference out of their test, as two functions of the same tensors."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch

from auditor.observing.asserts.entries import Entry
from auditor.observing.asserts.references import RecordedReference
from auditor.observing.asserts.replaying import replayed, viewed
from auditor.observing.asserts.versions import View
from auditor.observing.judging import Judged, Unjudged, gradients_of, judged, traced
from auditor.observing.observer import mapped
from auditor.ops.examples import named_arguments
from auditor.ops.functions import name_of, taking
from auditor.ops.running import results_in
from auditor.targets.undeclared import RecordedCall
from oracles.contract import Contract


@dataclass(frozen=True)
class _Slot:
    name: str
    dtype: Any


@dataclass(frozen=True)
class _Call:
    func: Any
    arguments: Any
    parameters: dict[str, _Slot]
    """Of a module."""
    count: int | None = None
    """How many of its results it gives."""

    def __call__(self, **tensors: Any) -> dict[str, Any]:
        def filled(slot: _Slot) -> Any:
            return tensors[slot.name].to(slot.dtype, copy=True)

        (args, kwargs), state = mapped((self.arguments, self.parameters), _Slot, filled)
        result = torch.func.functional_call(self.func, state, args, kwargs) if state else self.func(*args, **kwargs)
        results = list(results_in(args[:1] if result is None else result).values())  # it may work in place
        return {f"result{at or ''}": x for at, x in enumerate(results[: self.count])}


def isolated(
    reference: RecordedReference, frame: Entry | None, contract: Contract, fail_on: Any
) -> tuple[RecordedCall, Judged | None, list[Any]]:
    """The call, its verdict, and what it calls. Raises Unjudged if there is none. `frame` is that of the assertion.

    A reference that is too long to trace gets no verdict here, and so can be searched but not replayed.
    """
    launches = [each.entry for x in reference.kernel_side for each in x.launches]
    calls = [x.call.entry for x in reference.kernel_side if x.call and x.call.operands]
    if not (ours := _only_call(launches, frame) or _only_call(calls, frame)):
        raise Unjudged("the result does not come from one call of a Python function or a module")
    example, kernel = _of_kernel(*ours)
    theirs = _only_call([x.entry for x in reference.calls if x.operands], frame)
    is_gradient, trusted = any(call.backward for call in reference.calls), theirs and _of_reference(example, *theirs)
    if not (trusted or is_gradient):  # the recorded calls serve, at their own sizes
        trusted = _of_reference(example, reference.alone().function(traced=False), (), reference.tensors)
    if not trusted:
        raise Unjudged("the reference is not one call on the same tensors as the kernel's")
    with torch.no_grad():
        count = min(len(kernel(**example)), len(trusted(**example)))
    pair = [_function(x, count, example) for x in (kernel, trusted)]
    wanted = tuple(name for name, x in example.items() if x.is_floating_point()) if is_gradient else ()
    owners = [type(x.func) if isinstance(x.func, torch.nn.Module) else x.func for x in (kernel, trusted)]
    call = RecordedCall(pair[0], pair[1], example, contract, wanted)
    if reference.is_long:
        return call, None, owners
    with torch.no_grad():
        got, seeds = gradients_of(pair[0], example, wanted) if wanted else (list(pair[0](**example).values()), [])
        found = judged(traced(pair[1], example, got, contract, wanted, seeds), got, contract, frugal=True)
    if found.severity not in fail_on:
        raise Unjudged(f"{name_of(kernel.func)} is right when it is called again outside its test")
    return call, found, owners


def _only_call(entries: Iterable[Entry | None], frame: Entry | None) -> Any:
    """The one call that these were made in, with its tensors as they were then."""
    found = {own for entry in set(entries) if entry and (own := entry.within(frame))}
    calls = [call for x in found if x.code.co_name not in ("backward", "grad") and (call := x.called())]
    if len(calls) != 1:
        return None
    return mapped(calls[0], View, lambda x: viewed(replayed({}, [x.version])[x.version], x))


def _parameters(function: Any) -> dict[str, Any]:
    return (
        {name: x.detach() for name, x in function.named_parameters()} if isinstance(function, torch.nn.Module) else {}
    )


def _of_kernel(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[dict[str, Any], _Call]:
    example: dict[str, Any] = {}

    def slot(name: str, tensor: Any) -> _Slot:
        name = re.sub(r"\W", "_", name)
        name = next(x for x in (name, *(f"{name}{at}" for at in range(2, 3 + len(example)))) if x not in example)
        example[name] = tensor
        return _Slot(name, tensor.dtype)

    named = named_arguments(function, args, kwargs)
    slots = [mapped(x, torch.Tensor, lambda each, name=name: slot(name, each)) for name, x in named.items()]  # type: ignore[misc]
    arguments = tuple(slots[: len(args)]), dict(zip(kwargs, slots[len(args) :], strict=True))
    return example, _Call(function, arguments, {name: slot(name, x) for name, x in _parameters(function).items()})


def _of_reference(example: dict[str, Any], function: Any, args: Any, kwargs: dict[str, Any]) -> _Call | None:
    """Its tensors are matched with the kernel's by their values, and each of the kernel's must have a match."""
    left = dict(example)

    def slot(tensor: Any) -> _Slot:
        same = (
            name for name, x in (*left.items(), *example.items()) if x.shape == tensor.shape and x.equal(tensor.to(x))
        )
        left.pop(name := next(same), None)
        return _Slot(name, tensor.dtype)

    try:
        arguments, parameters = mapped(((args, kwargs), _parameters(function)), torch.Tensor, slot)
    except StopIteration:
        return None
    return None if left else _Call(function, arguments, parameters)


def _function(call: _Call, count: int, example: dict[str, Any]) -> Any:
    own = replace(call, count=count)
    return taking(name_of(call.func).replace(" ", "_"), example, lambda **tensors: own(**tensors))
