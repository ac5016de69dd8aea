"""Making recorded calls again: on real tensors, on wider ones, or on the tracer's stand-ins."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

import torch

from auditor.observing.asserts.versions import Call, Layout, Version, View, ancestors
from auditor.observing.observer import mapped, origin_at
from auditor.ops.tracing.source import REPLAYED
from auditor.ops.tracing.torch.widening import WIDER
from oracles.programs.program import Origin


def calls_between(inputs: Collection[Version], outputs: Iterable[Version]) -> dict[Call, list[Version]]:
    """In their order, each with those of its results that are needed."""
    made = defaultdict(list)
    for version in ancestors(outputs, _Stops(inputs)):
        if version.call and version not in inputs:
            made[version.call].append(version)
    return dict(sorted(made.items(), key=lambda item: item[0].number))


class _Stops:
    def __init__(self, inputs: Collection[Version]) -> None:
        self._inputs = inputs

    def __contains__(self, version: Version) -> bool:
        return version.call is None or version in self._inputs


def replayed(
    inputs: Mapping[Version, Any],
    outputs: Collection[Version],
    calls: dict[Call, list[Version]] | None = None,
    wide: bool = False,
    traced: bool = False,
) -> dict[Version, Any]:
    """The values of some versions. Each is let go after its last use, and the `inputs` are left as they are."""
    calls = calls_between(inputs, outputs) if calls is None else calls
    values, dtype_of = dict(inputs), (lambda x: WIDER.get(x, x)) if wide else (lambda x: x)
    uses = Counter([*outputs, *(x for call in calls for x in call.operands)])

    def value_of(version: Version) -> Any:
        if version not in values:
            layout, device = version.layout, version.device
            blank = partial(torch.zeros, layout.shape, dtype=dtype_of(layout.dtype), device=device)
            values[version] = blank() if version.kind == "blank" else version.values.to(dtype_of(layout.dtype))
        return values[version]

    def read(view: View) -> Any:
        return viewed(value_of(view.version), view, dtype_of(view.layout.dtype))

    for call, versions in calls.items():
        uses.subtract(call.operands)
        changed: dict[Version, Any] = {}

        def writable(view: View, changed: dict[Version, Any] = changed) -> Any:
            if (old := view.version) not in changed:
                flat = _in_memory_order(value_of(old), old.layout)
                is_ours = old.call and old not in inputs and uses[old] <= 0
                changed[old] = flat if is_ours else flat.clone()
            return _within(changed[old], view.layout, dtype_of(view.layout.dtype))

        given = {
            x: mapped(each, View, writable if x in call.operator.written else read)
            for x, each in call.arguments.items()
        }
        if wide:
            given = {name: dtype_of(x) if isinstance(x, torch.dtype) else x for name, x in given.items()}
        token = REPLAYED.set(_origin_of(call)) if traced else None
        try:
            result = call.func(**given)
        finally:
            if token:
                REPLAYED.reset(token)
        results = list(result) if isinstance(result, list | tuple) else [result]
        for version in versions:
            if version.before in changed:
                values[version] = _within(changed[version.before], version.layout, dtype_of(version.layout.dtype))
            else:
                values[version] = _placed(version, results, dtype_of(version.layout.dtype), call.func.is_view)
        for version in call.operands:
            if uses[version] <= 0:
                values.pop(version, None)
    return {version: value_of(version) for version in outputs}


def _origin_of(call: Call) -> Origin:
    return origin_at(call.operator.name.strip("_").removesuffix("_backward") + "_backward" * call.backward, call.line)


def viewed(value: Any, view: View, dtype: Any = None) -> Any:
    """A tensor, from the value of its version."""
    if view.layout != view.version.layout:
        value = _within(_in_memory_order(value, view.version.layout), view.layout, dtype or view.layout.dtype)
    return value.conj() if view.is_conjugate else value


def _in_memory_order(value: Any, layout: Layout) -> Any:
    return value.permute(layout.order).contiguous().view(-1)


def _within(flat: Any, layout: Layout, dtype: Any) -> Any:
    flat = flat if flat.dtype == dtype else flat.view(dtype)
    return flat.as_strided(layout.shape, layout.strides, flat.storage_offset() + layout.offset)


def _placed(version: Version, results: list[Any], dtype: Any, may_alias: bool) -> Any:
    """A result that the tracer gives no value, such as an attention's logsumexp, is zeros."""
    (at, layout), *others = version.places
    if not others and layout == version.layout and results[at] is not None and results[at].shape == layout.shape:
        return results[at].to(dtype, copy=may_alias)
    flat = torch.zeros(torch.Size(version.layout.shape).numel(), dtype=dtype, device=version.device)
    for at, layout in version.places:
        if results[at] is not None and results[at].shape == layout.shape:
            _within(flat, layout, dtype).copy_(results[at])
    return _within(flat, version.layout, dtype)
