"""Telling a comparison's reference from its kernel, and from the making of the inputs that they share."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from types import CodeType
from typing import Any

from auditor.observing.asserts.replaying import calls_between, replayed, viewed
from auditor.observing.asserts.versions import Call, Version, View, ancestors, views_among
from auditor.observing.judging import Unjudged
from auditor.observing.observer import Line, mapped, origin_at
from auditor.ops.functions import taking

_MOST_TRACED = 400
_COPIES = ("_to_copy", "clone", "copy_", "to", "contiguous", "reshape", "lift_fresh_copy", "type_as")
_CASTS = ("_to_copy", "to", "type_as")


@dataclass(frozen=True)
class RecordedReference:
    """The calls that led to the expected value and not to the actual one."""

    calls: dict[Call, list[Version]]
    expected: View
    inputs: dict[Version, Any]
    """With the format in which the kernel was given each."""
    kernel_side: set[Version]

    @property
    def is_long(self) -> bool:
        """Whether it makes too many calls to trace, as a loop over tokens does."""
        return len(self.calls) > _MOST_TRACED

    @cached_property
    def tensors(self) -> dict[str, Any]:
        values = replayed({}, self.inputs)
        return {f"x{at}": values[version].to(dtype) for at, (version, dtype) in enumerate(self.inputs.items())}

    def alone(self) -> "RecordedReference":
        """A copy that holds nothing else of its test."""
        new = {x: Version("given", x.layout, x.device) for x in self.inputs}

        def moved(old: Version) -> Version:
            return new.get(old) or new.setdefault(old, Version("blank", old.layout, old.device))

        calls = {}
        for old, versions in self.calls.items():
            arguments = mapped(old.arguments, View, lambda x: x._replace(version=moved(x.version)))
            call = replace(old, arguments=arguments, operands=list(map(moved, old.operands)), line=None, entry=None)
            new |= {x: replace(x, call=call, before=x.before and moved(x.before)) for x in versions}
            calls[call] = [new[x] for x in versions]
        inputs = {new[x]: dtype for x, dtype in self.inputs.items()}
        return RecordedReference(calls, self.expected._replace(version=new[self.expected.version]), inputs, set())

    def function(self, traced: bool = True) -> Any:
        def expected(**tensors: Any) -> Any:
            if any(tensors[f"x{at}"].shape != x.layout.shape for at, x in enumerate(self.inputs)):
                raise ValueError("it was recorded at other sizes")
            given = {x: tensors[f"x{at}"].to(x.layout.dtype) for at, x in enumerate(self.inputs)}
            values = replayed(given, [self.expected.version], self.calls, traced=traced)
            return viewed(values[self.expected.version], self.expected)

        return taking("the result" if traced else "reference", [f"x{at}" for at in range(len(self.inputs))], expected)


def has_own_kernel(side: View, other: View) -> bool:
    """Whether a kernel that the other side does not depend on has a part in it."""
    shared = ancestors([other.version])
    return any(x.kind == "kernel" for x in (_source(side.version), *(ancestors([side.version], shared) - shared)))


def reference_of(actual: View, expected: View, testing: set[CodeType]) -> RecordedReference:
    """Raises Unjudged if there is none. `testing` is the code that makes the comparison, with its callers."""
    shared, source = ancestors([actual.version]), _source(expected.version)
    own = sorted(ancestors([expected.version], shared) - shared, key=lambda x: x.number)
    if has_own_kernel(expected, actual):
        both = has_own_kernel(actual, expected)
        raise Unjudged("both sides come from kernels" if both else "the expected value comes from a kernel")
    if source in shared:
        raise Unjudged("the expected value is only a copy of something that the result was made from")
    if source.kind == "given":
        raise Unjudged("the expected value was not computed by PyTorch's operators during this test")
    if any(x.kind == "random" for x in own):
        raise Unjudged("the reference is random")
    cut = shared | set(_prepared(own)) - {expected.version, source}
    calls = calls_between(cut, [expected.version])
    taken = {x for call in calls for x in call.operands if x.kind != "blank" and (x in cut or not x.call)}
    read = (x for call in calls for x in views_among(call.arguments) if x.version in taken and not x.is_apart(actual))
    if (result := _source(actual.version)).kind == "kernel" and any(_source(x.version) is result for x in read):
        raise Unjudged("the expected value is made from the kernel's own result")
    if not taken and all(
        not call.operands or call.operator.name in _COPIES or call.operator.takes_only_shapes for call in calls
    ):
        raise Unjudged("the expected value is a constant")
    kernel_side = ancestors([actual.version], taken) - taken
    if any(map(_is_quantised, kernel_side)) and not any(map(_is_quantised, (*own, *taken))):
        raise Unjudged("the result is quantised on its way, and the reference is not")
    narrowed = dict(_narrowings(kernel_side, actual, testing | {call.line[0] for call in calls if call.line}))
    inputs = {x: narrowed.get(_source(x, casts=False), x.layout.dtype) for x in sorted(taken, key=lambda x: x.number)}
    return RecordedReference(calls, expected, inputs, kernel_side)


def _source(version: Version, casts: bool = True) -> Version:
    """What it is a copy of."""
    while (call := version.call) and call.operator.name in _COPIES:
        operands = [x for x in call.operands if x.kind != "blank"]
        if len(operands) != 1 or not (casts or operands[0].layout.dtype == version.layout.dtype):
            break
        version = operands[0]
    return version


def _prepared(own: list[Version]) -> Iterator[Version]:
    """Inputs that only the reference is known to take: a draw, with the rest of its line and any cast to 16 bits."""
    lines: dict[Version, Any] = {}
    for version in own:
        if version.kind == "given":
            lines[version] = version.line
        elif (call := version.call) and call.operands and all(x in lines for x in call.operands):
            narrows = 2 <= version.layout.dtype.itemsize <= call.operands[0].layout.dtype.itemsize
            if (call.line and _number(call.line) == _number(lines[call.operands[0]])) or (
                call.operator.name in _COPIES and narrows
            ):
                lines[version] = lines[call.operands[0]]
                yield version


def _number(line: Line) -> tuple[str, int]:
    return (origin := origin_at("", line)).file, origin.line


def _narrowings(kernel_side: set[Version], actual: View, testing: set[CodeType]) -> Iterator[tuple[Version, Any]]:
    """The inputs that are narrowed for the kernel alone, each with that format. One that it narrows itself is not.

    The test does that, as in `kernel(x.half())`, or autocast does, within the very call that takes the input.
    """
    within_calls = {
        x for each in kernel_side if each.call for x in each.call.operands if x.call and x.call.line == each.call.line
    }
    for version in kernel_side:
        if (call := version.call) and call.operator.name in _CASTS and not call.backward:
            source, dtype = call.operands[0], version.layout.dtype
            is_meant = (
                dtype == actual.layout.dtype or version in within_calls or (call.line and call.line[0] in testing)
            )
            if is_meant and dtype.is_floating_point and 2 <= dtype.itemsize < source.layout.dtype.itemsize:
                yield _source(source, casts=False), dtype


def _is_quantised(version: Version) -> bool:
    """Whether the test's own operators made it of 8 bits or fewer, from floats."""
    dtype, call = version.layout.dtype, version.call
    is_narrow = dtype.itemsize == 1 and str(dtype) != "torch.bool"
    if not (is_narrow and call):
        return is_narrow and (dtype.is_floating_point or version.kind == "given")
    return any(x.layout.dtype.is_floating_point for x in call.operands if x.kind != "blank")
