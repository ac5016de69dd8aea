"""The second call that some cases need. It follows from the case, so that it replays."""

from dataclasses import replace
from typing import Any

import numpy as np

from auditor.ops.case import Case
from auditor.targets.call import invalid_argument
from auditor.targets.target import ALONGSIDE, BACKWARD, Target
from auditor.targets.values import taken
from oracles.formats.rounding import decode
from oracles.programs.liveness import unused_entries
from strategies import axes
from strategies.layouts import Layout
from strategies.repeating import Repeating
from strategies.settings import (
    CLEAN,
    EARLIER_RESULT,
    GRAPH,
    LONE_ROW,
    MASKED,
    OF_ONE_CALL,
    SIDE_STREAM,
    UNREAD,
)
from strategies.space import Space

NEEDING_ONE = (UNREAD, MASKED, LONE_ROW)
"""The settings that are only a plain call for a case that has no companion."""


def companion(case: Case, target: Target, space: Space) -> Case | None:
    """The other call of a case's setting, which must have its program."""
    if case.setting in OF_ONE_CALL:
        return None
    plain = case.in_setting(CLEAN)
    if case.setting in (UNREAD, MASKED):
        return _with_nans(plain, case.setting == MASKED, is_gradient=target.name.endswith(BACKWARD))
    if case.setting == LONE_ROW:
        return _last_rows(plain, space)
    return taken(_with_other_values(plain), target) if case.setting in (EARLIER_RESULT, SIDE_STREAM, GRAPH) else None


def other_caller(case: Case, space: Space) -> Case | None:
    """What a second thread calls meanwhile, if the case asks for one."""
    if not (kind := case.params.get(ALONGSIDE)) or invalid_argument(case):
        return None
    other = _with_other_values(case)
    if kind == "another layout":
        turned = {name: next(slot.freedom.variants(), slot.freedom.plain) for name, slot in space.slots.items()}
        plain = {name: slot.freedom.plain for name, slot in space.slots.items()}
        other = other.with_layouts(**{x: plain[x] if case.layouts[x] == turned[x] else turned[x] for x in turned})
    for dim, size in case.dims.items() if kind == "another size" else ():
        other = case.op.resized(other, dim, space.dims[dim].fit(size // 2 + 2))
    return other


@np.errstate(over="ignore")
def _with_other_values(case: Case) -> Case:
    for name in case.numeric:
        if isinstance(values := case.operands[name], Repeating):
            case = case.with_operands(**{name: values.shifted()})
        else:
            case = case.with_values(name, 1 - 2 * decode(values))
    return case


def without_unused_specials(case: Case, masked: bool) -> Case | None:
    """The case with finite values in the entries that are never read and, if `masked`, in those that are masked out."""
    if not case.op.program or case.is_large or all(np.isfinite(decode(case.operands[x])).all() for x in case.numeric):
        return None
    finite = case
    for kind in {False, masked}:
        for name, unused in unused_entries(case.op.program, case.operands, kind).items():
            if name in case.numeric and (odd := unused & ~np.isfinite(decode(case.operands[name]))).any():
                finite = finite.with_values(name, 1.0, odd)
    return None if finite is case else finite


def _with_nans(case: Case, masked: bool, is_gradient: bool) -> Case | None:
    """An operand that is broadcast is left alone, since its entries share their memory.

    So is one that a gradient does not need at all, such as a bias, since the forward pass reads it.
    """
    program, poisoned = case.op.program, case
    for name, unused in unused_entries(program, case.operands, masked).items() if program and not case.is_large else ():
        takes_nan = case.format_of(name).has_nan and not case.signature.tensors[name].between
        if name in case.numeric and takes_nan and not (case.layouts[name].broadcast or (is_gradient and unused.all())):
            values = case.operands[name]
            poisoned = poisoned.with_operands(**{name: np.where(unused, np.array(np.nan, values.dtype), values)})
    return None if poisoned is case else poisoned


def _last_rows(case: Case, space: Space) -> Case | None:
    """As few rows as the kernel takes, if the first axis of its first output is one that indices do not refer to."""
    signature = case.signature
    dim = next(iter(case.axes(signature.outputs[0])), "")
    coupled = any(x.made or (x.below and dim in axes.names(x.below)) for x in signature.tensors.values())
    if dim not in case.dims or coupled or (signature.axis_param and dim in case.reduced):
        return None
    if (count := space.dims[dim].fit(1)) >= (size := case.dims[dim]):
        return None
    if not case.is_large:
        return case.op.take(case, dim, np.arange(size - count, size))
    rows = dict[str, Any]()
    for name in (name for name in case.operands if dim in case.axes(name)):
        if dim in case.axes(name)[1:] or case.layouts[name] != Layout():  # its last rows are not the end of its memory
            return None
        if x := case.repeating.get(name):
            rows[name] = replace(x, shape=(count, *x.shape[1:]), start=x.start + (size - count) * (x.size // size))
        else:
            rows[name] = case.operands[name][-count:]
    return replace(case, dims={**case.dims, dim: count}).with_operands(**rows)
