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
from oracles.formats.rounding import decode, join, round_to
from strategies.layouts import COLUMN_MAJOR, ROW_MAJOR
from strategies.space import Space

_SHOWN = 6
_MOST_RUNS = 9
_LAYOUT_WORDS = {
    "order": "with axis {} innermost",
    "pad": "padded by {}",
    "step": "with a step of {}",
    "gap": "with a gap of {} between matrices",
    "offset": "offset by {}",
    "reversed": "reversed on axis {}",
    "broadcast": "broadcast on axis {}",
    "conjugated": "conjugate-transposed",
    "far": "reaching past 2^{}",
    "fence_after": "just before an unreadable page",
    "fence_before": "just after an unreadable page",
}


def number(value: complex, fmt: Format) -> str:
    """Exact where that is short, and otherwise the fewest digits that name this member of the format."""
    if value.imag:
        return f"{number(value.real, fmt)}{'-' if value.imag < 0 else '+'}{number(abs(value.imag), fmt)}j"
    x = float(value.real)
    if not math.isfinite(x) or (x == round(x) and abs(x) < 1e10):
        return f"{x:.0f}" if x else "0"
    fraction, exponent = math.frexp(x)
    if abs(fraction) == 0.5 and abs(exponent) > 6:
        return f"{'-' * (x < 0)}2^{exponent - 1}"
    if len(repr(x)) <= 13:
        return repr(x)
    texts = (f"{x:.{digits}g}" for digits in range(4, 18))
    return next(text for text in texts if round_to(np.array(float(text)), fmt) == x or float(text) == x)


def layout_words(differences: Mapping[str, Any]) -> str:
    """The fields of a layout that are not plain, as what follows an operand's name."""
    words = []
    for name, value in differences.items():
        if name == "order" and value in (ROW_MAJOR, COLUMN_MAJOR):
            words.append(f"in {'column' if value else 'row'}-major order")
        elif name in _LAYOUT_WORDS:
            joint = " then " if name == "order" else " and "
            words.append(_LAYOUT_WORDS[name].format(joint.join(map(str, value)) if isinstance(value, tuple) else value))
    return ", ".join(words)


def observation(witness: Witness, case: Case, typical: bool = False) -> str:
    """One output: what it is, what it should be, and what the contract allows or else what rounding explains."""
    fmt = case.format_of(witness.output).real
    which = max(range(len(witness.parts)), key=lambda i: (not witness.parts[i].passes, abs(witness.parts[i].ulps)))
    part, suffix = witness.parts[which], (".real", ".imag")[which] if len(witness.parts) == 2 else witness.part
    exact = number(part.true, FORMATS["float64"])
    true = exact if len(exact) <= max(len(part.digits), 13) and float(part.digits) == part.true else part.digits
    place = witness.output + f"[{','.join(map(str, witness.index))}]" * bool(witness.index) + suffix
    start = f"{place}   got {number(part.got, fmt)}   true {true}"
    start += "" if part.confirmed else " (too large for mpmath)"
    allows = "typical rounding explains" if typical else "the contract allows"
    tie = not part.passes and abs(part.ulps) <= part.allowed_ulps  # as near as the right neighbour, but the wrong one
    if math.isfinite(part.ulps) and math.isfinite(part.allowed_ulps) and abs(part.ulps) < 1e6 and not tie:
        return f"{start}   off by {abs(part.ulps):.4g} ULP, where {allows} {part.allowed_ulps:.4g}"
    if (part.low, part.high) == (-math.inf, math.inf) and not part.passes:
        return f"{start}   {allows} anything but NaN"
    ends = dict.fromkeys(number(end, fmt) for end in (part.low, part.high))
    return f"{start}   {allows} {'only ' * (len(ends) == 1)}{' to '.join(ends)}"


def exhibit(case: Case, space: Space, seen: str, wrong: Measurement | None, earlier: Sequence[Case]) -> Exhibit:
    """`wrong` is the judgement of its values, if those are what is wrong."""
    calls = [
        [_sizes(x), *(f"{each.name} = {each.line}" for each in _operands(x)), *_settings(x, space)] for x in earlier
    ]
    got = true = None
    if wrong and wrong.worst:
        output, index = wrong.worst
        got = _matrix("got", _numbers(wrong.got[output]), case.format_of(output), index)
        true = _matrix("true", wrong.truth(output), FORMATS["float64"], index)
    return Exhibit(_operands(case), _settings(case, space), seen, list(map("   ".join, calls)), got, true)


def _sizes(case: Case) -> str:
    return ", ".join(f"{dim} = {size}" for dim, size in case.dims.items())


def _operands(case: Case) -> list[Matrix]:
    return [_matrix(name, _numbers(case.operands[name]), case.format_of(name)) for name in _shown(case)]


def _shown(case: Case) -> list[str]:
    """An output that arrives as zeros and is not read says nothing."""
    return [name for name, values in case.operands.items() if not case.overwritten(name) or decode(values).any()]


def _numbers(stored: Array) -> Array:
    return np.asarray(join(decode(stored)))


def _settings(case: Case, space: Space) -> list[str]:
    """The parameters and layouts that are not plain, and any zero that keeps an output's old values from counting.

    A reference's own parameters are always shown, since a reader cannot know which value is the plain one.
    """
    settings = []
    for name, param in space.params.items():
        value, scalar = case.params[name], param.kind == "scalar"
        own = case.signature.traced and name in case.signature.params
        if own or value != param.plain or (scalar and not value and set(param.tensors) & set(_shown(case))):
            settings.append(f"{name} = {number(complex(value), space.accumulator) if scalar else value}")
    for name, layout in case.layouts.items():
        if words := layout_words(layout.differences(space.slots[name].freedom.plain)):
            strides = layout.strides(case.operands[name].shape)
            settings.append(f"{name} {words}" + f": strides {strides}" * (not layout.far))
    return settings


def _matrix(name: str, values: Array, fmt: Format, focus: tuple[int, ...] | None = None) -> Matrix:
    """`focus` is the entry to keep in view; by default, the last that is not zero."""
    line, note = _line(values, fmt), " × ".join(map(str, values.shape)) or "one number"
    if not values.size:
        return Matrix(name, f"[] ({note})", [], note)
    nonzero = np.flatnonzero(values != 0)
    at = (
        focus
        if focus is not None
        else tuple(map(int, np.unravel_index(nonzero[-1] if len(nonzero) else 0, values.shape)))
    )
    if values.ndim > 2:
        values, note = values[at[:-2]], f"{note}, at [{', '.join(map(str, at[:-2]))}]"
    grid, (i, j) = np.atleast_2d(values), (0, 0, *at)[-2:]
    rows, columns = _window(len(grid), i), _window(grid.shape[1], j)
    cells = [["…" if r is None or c is None else number(grid.item(r, c), fmt) for c in columns] for r in rows]
    return Matrix(name, line, cells, note, (rows.index(i), columns.index(j)) if focus is not None else None)


def _window(size: int, focus: int) -> list[int | None]:
    """The places to show, with None for each stretch that is left out."""
    kept = range(size) if size <= _SHOWN else sorted({0, 1, max(focus - 1, 0), focus, size - 1})
    places: list[int | None] = []
    for before, place in pairwise([-1, *kept]):
        places += [place] if place == before + 1 else [None, place]
    return places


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
