"""Telling when two findings are one bug that shows in two ways.

A kernel that reads the next row is wrong if that row holds a NaN, and also if it holds a huge value. The search keeps
such findings apart, so that each accounts only for its own failures and neither can hide a third. Reports join them.
"""

from collections.abc import Iterable

from auditor.engine.causes.features import FEW
from auditor.model.saved import Saved
from auditor.ops import OPS
from strategies.space import work

_SIZES = {"size", "ragged", "work", "room", "one"}
_ODD_VALUES = {"nan", "inf", "range"}


def grouped(findings: Iterable[Saved]) -> list[list[Saved]]:
    """Each finding joins the first earlier one that is its twin."""
    groups: list[list[Saved]] = []
    for saved in findings:
        if group := next((group for group in groups if are_twins(group[0], saved)), None):
            group.append(saved)
        else:
            groups.append([saved])
    return groups


def are_twins(one: Saved, other: Saved) -> bool:
    causes = one.cause, other.cause
    if one.finding.state != other.finding.state or one.cause.family != other.cause.family:
        return False
    if any(cause.relaxation or cause.rate is not None for cause in causes):
        return False
    return _same_place(one, other) or _same_trigger(one, other) or _grown(one, other) or _grown(other, one)


def _same_place(one: Saved, other: Saved) -> bool:
    """Both begin at the same sizes. A few rows say less than a threshold does, so then only odd values may differ."""
    if _threshold(one) or _threshold(other):
        return _threshold(one) == _threshold(other)
    rest = _triggers(one) - _ODD_VALUES
    reduction = OPS[one.case.op].reduction_of(one.case.options)
    moved = {dim for dim, size in one.case.dims.items() if size != other.case.dims[dim]}
    if moved - {reduction} or rest != _triggers(other) - _ODD_VALUES:
        return False
    several_outputs = any(need.size > 1 for need in one.cause.needs if need.subjects not in [(reduction,), ("nnz",)])
    return bool(rest) or (several_outputs and bool(_triggers(one)) and bool(_triggers(other)))


def _same_trigger(one: Saved, other: Saved) -> bool:
    """Both need the same things. A slight error grows with its values, so large ones only make it show sooner."""
    sizes = (sorted((size, other.case.dims[dim])) for dim, size in one.case.dims.items())
    near = all(larger <= 2 * smaller for smaller, larger in sizes)
    long, other_long = ({dim for dim, *_ in _threshold(saved)} for saved in (one, other))
    along = bool(long) and long == other_long
    if one.cause.slight and other.cause.slight:
        return (near or along) and _triggers(one) - {"range"} == _triggers(other) - {"range"}
    return near and _triggers(one) == _triggers(other) and len(_triggers(one)) + along >= 2


def _grown(small: Saved, large: Saved) -> bool:
    """A slight error builds up to a gross one, with no size at which it jumps."""
    unexplained = not any(need.defining for need in large.cause.needs)
    return small.cause.slight and unexplained and work(large.case.dims) > max(work(small.case.dims), FEW)


def _threshold(saved: Saved) -> set[tuple[tuple[str, ...], int, int]]:
    return {(need.subjects, need.size, need.tile) for need in saved.cause.needs if need.size > FEW or need.tile}


def _triggers(saved: Saved) -> set[str]:
    return {need.code for need in saved.cause.needs if need.defining and need.feature not in _SIZES}
