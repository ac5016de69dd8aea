"""Putting a minimal case into words, once, for every kind of report."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from auditor.engine.judge.values import Measurement, Witness
from auditor.model.finding import Exhibit, Matrix
from auditor.ops.case import Case
from oracles.arrays import Array
from oracles.formats import FORMATS, Format
from oracles.formats.rounding import decode, join, round_to, unusual_nans
from oracles.programs.liveness import unused_entries
from strategies.layouts import COLUMN_MAJOR, ROW_MAJOR
from strategies.repeating import Repeating
from strategies.settings import MASKED, SETTING, UNREAD
from strategies.space import Space

_SHOWN = 6
_MOST_RUNS = 9
_LAYOUT_WORDS = {
    "order": "has axis {} innermost",
    "pad": "has its lines padded by {}",
    "step": "has a step of {} between elements",
    "gap": "has a gap of {} between matrices",
    "offset": "is offset by {} from an aligned address",
    "reversed": "has a negative stride on axis {}",
    "broadcast": "is broadcast along axis {}",
    "conjugated": "is conjugate-transposed",
    "far": "reaches past 2^{} elements",
    "fence_after": "ends just before an unreadable page",
    "fence_before": "starts just after an unreadable page",
}


def number(value: complex, fmt: Format) -> str:
    """Write a number: exactly if that is short, and otherwise with the fewest digits that identify it in its format."""
    if value.imag:
        return f"{number(value.real, fmt)}{'-' if value.imag < 0 else '+'}{number(abs(value.imag), fmt)}j"
    x = float(value.real)
    if not math.isfinite(x) or (x == round(x) and abs(x) < 1e10):
        return f"{x:.0f}"
    fraction, exponent = math.frexp(x)
    if abs(fraction) == 0.5 and abs(exponent) > 6:
        return f"{'-' * (x < 0)}2^{exponent - 1}"
    if len(repr(x)) <= 13:
        return repr(x)
    texts = (f"{x:.{digits}g}" for digits in range(4, 18))
    return next(text for text in texts if round_to(np.array(float(text)), fmt) == x or float(text) == x)


def layout_words(differences: Mapping[str, Any]) -> str:
    """Describe some fields of a layout, in words that follow an operand's name, such as "is in column-major order"."""
    words = []
    for name, value in differences.items():
        if name == "order" and value in (ROW_MAJOR, COLUMN_MAJOR):
            words.append(f"is in {'column' if value else 'row'}-major order")
        elif name in _LAYOUT_WORDS:
            joint = " then " if name == "order" else " and "
            words.append(_LAYOUT_WORDS[name].format(joint.join(map(str, value)) if isinstance(value, tuple) else value))
    return " and ".join(words)


def observation(witness: Witness, case: Case, typical: bool = False) -> str:
    """One output: what it is, what it should be, and what the contract allows or else what rounding explains.

    The oracle does not follow the sign of a zero, so adding 0.0 drops it from what should be.
    """
    fmt = case.format_of(witness.output).real
    which = max(range(len(witness.parts)), key=lambda i: (not witness.parts[i].passes, abs(witness.parts[i].ulps)))
    part, suffix = witness.parts[which], (".real", ".imag")[which] if len(witness.parts) == 2 else witness.part
    typical = typical or bool(case.op.program and case.op.program.untraced)
    exact = number(part.true + 0.0, FORMATS["float64"])
    true = exact if len(exact) <= max(len(part.digits), 13) and float(part.digits) == part.true else part.digits
    place = witness.output + f"[{','.join(map(str, witness.index))}]" * bool(witness.index) + suffix
    start = f"{place}   got {number(part.got, fmt)}   true {true}"
    start += (
        "" if part.confirmed or part.passes or typical else " (not confirmed by mpmath, since the case is too large)"
    )
    allows = "typical rounding explains" if typical else "the contract allows"
    tie = not part.passes and abs(part.ulps) <= part.allowed_ulps  # as near as the right neighbour, but the wrong one
    if math.isfinite(part.ulps) and math.isfinite(part.allowed_ulps) and abs(part.ulps) < 1e6 and not tie:
        return f"{start}   off by {abs(part.ulps):.4g} ULP, where {allows} {part.allowed_ulps:.4g}"
    if (part.low, part.high) == (-math.inf, math.inf) and not part.passes:
        return f"{start}   {allows} anything but NaN"
    ends = dict.fromkeys(number(end + 0.0, fmt) for end in (part.low, part.high))
    if part.digits in ("inf", "-inf"):
        return f"{start}   {allows} {part.digits} or nan"
    if part.passes and not part.low <= part.got <= part.high and not math.isnan(part.true):
        return f"{start}   {allows} that here"
    return f"{start}   {allows} {'only ' * (len(ends) == 1)}{' to '.join(ends)}"


def exhibit(case: Case, space: Space, seen: str, wrong: Measurement | None, earlier: Sequence[Case]) -> Exhibit:
    """Turn a case into text for the reports. `wrong` is the judgement of its values, if those are what is wrong."""
    if case.is_large:
        drawn = [_drawn(name, x) for name, x in case.repeating.items() if not case.overwritten(name)]
        return Exhibit([], [_sizes(case), *drawn, *_settings(case, space)], seen)
    calls = [
        [_sizes(x), *(f"{each.name} = {each.line}" for each in _operands(x)), *_settings(x, space)] for x in earlier
    ]
    got = true = None
    weights = _weights(case, wrong)
    if wrong and wrong.worst:
        output, index = wrong.worst
        along = [weights.get(axis) for axis in case.axes(output)]
        got = _matrix("got", _numbers(wrong.got[output]), case.format_of(output), along, index)
        true = _matrix("true", wrong.truth(output) + 0.0, FORMATS["float64"], along, index)
    return Exhibit(_operands(case, weights), _settings(case, space), seen, list(map("   ".join, calls)), got, true)


def _drawn(name: str, values: Repeating) -> str:
    if values.between:
        return "{} is uniform from {:g} to {:g}".format(name, *values.between)
    return f"{name} is standard normal" + f" times {values.scale:g}" * (values.scale != 1)


def _weights(case: Case, wrong: Measurement | None) -> dict[str, Array]:
    """For each dimension, how much each place along it matters: to the wrong element, or else by the sizes there.

    All the matrices share them, so that the entries that are shown of one meet those that are shown of another.
    """
    weights, index = {dim: np.zeros(size) for dim, size in case.dims.items()}, {}
    for name in _shown(case):
        odd = np.nan_to_num(np.abs(_numbers(case.operands[name])), nan=np.inf)
        scaled = np.where(np.isinf(odd), 2.0, odd / (odd[np.isfinite(odd)].max(initial=0) or 1))
        for at, dim in ((at, dim) for at, dim in enumerate(case.axes(name)) if dim in weights and odd.size):
            weights[dim] += np.moveaxis(scaled, at, 0).reshape(len(weights[dim]), -1).max(axis=1)
    if wrong and wrong.worst:
        index = dict(zip(case.axes(wrong.worst[0]), wrong.worst[1], strict=True))
        for dim in (dim for dim in case.reduced if dim in weights and len(weights[dim]) and dim not in index):
            if len(terms := case.op.importance(case, dim, index)) == len(weights[dim]):
                weights[dim] += 8 * np.unique(terms, return_inverse=True)[1] / len(terms) + 8 * (terms > terms.min())
    for dim in index.keys() & weights.keys():
        weights[dim][index[dim]] = np.inf
    return weights


def _sizes(case: Case) -> str:
    return ", ".join(f"{dim} = {size}" for dim, size in case.dims.items())


def _operands(case: Case, weights: Mapping[str, Array] = {}) -> list[Matrix]:
    return [
        _matrix(name, _numbers(case.operands[name]), case.format_of(name), list(map(weights.get, case.axes(name))))
        for name in _shown(case)
    ]


def _shown(case: Case) -> list[str]:
    """List the operands to show: all but an output that arrives as zeros and is not read."""
    held = (name for name in case.operands if name not in case.repeating)
    return [name for name in held if not case.overwritten(name) or decode(case.operands[name]).any()]


def _numbers(stored: Array) -> Array:
    return np.asarray(join(decode(stored)))


def _settings(case: Case, space: Space) -> list[str]:
    """The parameters, layouts and NaNs that are not plain, and any zero that discards an output's old values.

    A reference's own parameters are always shown, since a reader cannot know which value is the plain one.
    """
    settings = []
    for name, param in ((name, param) for name, param in space.params.items() if name != SETTING):
        value, scalar = case.params[name], param.kind == "scalar"
        own = case.signature.traced and name in case.signature.params
        if own or value != param.plain or (scalar and not value and set(param.tensors) & set(_shown(case))):
            settings.append(f"{name} = {number(complex(value), space.accumulator) if scalar else value}")
    for name, layout in case.layouts.items():
        if words := layout_words(layout.differences(space.slots[name].freedom.plain)):
            strides = layout.strides(case.operands[name].shape)
            settings.append(f"{name} {words}" + f": strides {strides}" * (not layout.far))
    if case.setting in (UNREAD, MASKED) and case.op.program:
        for name, unused in unused_entries(case.op.program, case.operands, case.setting == MASKED).items():
            more = f" and {unused.sum() - 1:,} more" * int(unused.sum() > 1)
            settings.append(f"NaN is put in {name}[{','.join(map(str, np.argwhere(unused)[0]))}]{more}")
    for name in _shown(case):
        for bits in unusual_nans(case.operands[name], case.format_of(name))[:1]:
            settings.append(f"{name} holds a NaN with the bits {bits:#x}")
    return settings


def _matrix(
    name: str, values: Array, fmt: Format, weights: Sequence[Array | None], marked: tuple[int, ...] | None = None
) -> Matrix:
    """Abridge an array, keeping the places with most weight. An axis with no weights keeps its nonzero entries."""
    line, note = _line(values, fmt), " × ".join(map(str, values.shape)) or "one number"
    if not values.size:
        return Matrix(name, f"[] ({note})", [], note)
    along = []
    for at, (size, given) in enumerate(zip(values.shape, weights, strict=True)):
        own = np.moveaxis(values != 0, at, 0).reshape(size, -1).any(axis=1) if given is None else given
        along.append(np.where(np.arange(size) == (marked[at] if marked else -1), np.inf, own))
    if values.ndim > 2:
        stack = tuple(int(each.argmax()) for each in along[:-2])
        values, note = values[stack], f"{note}, at [{', '.join(map(str, stack))}]"
    grid, (rows, columns) = np.atleast_2d(values), map(_window, [np.zeros(1), np.zeros(1), *along][-2:])
    cells = [["…" if r is None or c is None else number(grid.item(r, c), fmt) for c in columns] for r in rows]
    for what, places in (("rows", rows), ("columns", columns)):
        note += f"; {what} {', '.join(str(x) for x in places if x is not None)}" * (None in places)
    i, j = (0, 0, *(marked or ()))[-2:]
    return Matrix(name, line, cells, note, None if marked is None else (rows.index(i), columns.index(j)))


def _window(weights: Array) -> list[int | None]:
    """The weightiest places, with None for each stretch that is left out. Among equals, the ends come first."""
    size = len(weights)
    inward = np.minimum(np.arange(size), np.arange(size)[::-1])
    kept = range(size) if size <= _SHOWN else sorted(np.lexsort((inward, -weights))[: _SHOWN - 1].tolist())
    places: list[int | None] = []
    for before, place in pairwise([-1, *kept]):
        places += [place] if place == before + 1 else [None, place]
    return places + [None] * (kept[-1] < size - 1)


def _line(values: Array, fmt: Format) -> str:
    """Nested lists, where "0 ×32" is a run of equal entries."""
    if not values.ndim:
        return number(values.item(), fmt)
    flat = np.ascontiguousarray(values).reshape(len(values), values[0].size if len(values) else 0).view(np.uint64)
    starts = np.flatnonzero(np.r_[True, (flat[1:] != flat[:-1]).any(axis=1)][: len(values)])
    runs = list(zip(starts.tolist(), np.diff(np.r_[starts, len(values)]).tolist(), strict=True))
    most = _MOST_RUNS if values.ndim == 1 or values[:1].size == 1 else 4
    shown = runs if len(runs) <= most else [*runs[: most // 2], None, *runs[-(most // 2) :]]
    texts = [("…", 1) if run is None else (_line(np.asarray(values[run[0]]), fmt), run[1]) for run in shown]
    merged = [(text, sum(count for _, count in same)) for text, same in groupby(texts, key=lambda pair: pair[0])]
    return (
        "[" + ", ".join(f"{text} ×{count}" if count > 3 else ", ".join([text] * count) for text, count in merged) + "]"
    )
