"""Putting a minimal case into words, once, for every kind of report."""

import math
from itertools import groupby, pairwise

import numpy as np

from auditor.engine.judge.values import Measurement, Witness
from auditor.model.case import Case
from auditor.model.finding import Exhibit, Matrix
from auditor.ops import OPS
from auditor.ops.op import with_batch
from oracles.arrays import Array
from oracles.formats import FORMATS, Format
from oracles.formats.rounding import decode, join, round_to
from strategies.layouts import Layout
from strategies.space import Space

_SHOWN = 6
_MOST_RUNS = 9
_LAYOUT_WORDS = {
    "order": "in {}-major order",
    "pad": "padded by {}",
    "step": "with a step of {}",
    "gap": "with a gap of {} between batches",
    "offset": "offset by {}",
    "reversed": "reversed on axis {}",
    "broadcast": "broadcast on axis {}",
    "interleaved": "with its batches interleaved",
    "conjugated": "conjugate-transposed",
    "far": "reaching past 2^{}",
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


def layout_words(layout: Layout, plain: Layout) -> str:
    differences = layout.differences(plain)
    shown = {k: " and ".join(map(str, v)) if isinstance(v, tuple) else v for k, v in differences.items()}
    return ", ".join(_LAYOUT_WORDS[k].format(v) for k, v in shown.items() if k in _LAYOUT_WORDS)


def observation(witness: Witness, case: Case) -> str:
    """One output: what it is, what it should be, and what the contract allows."""
    fmt = FORMATS[case.out].real
    which = max(range(len(witness.parts)), key=lambda i: (not witness.parts[i].passes, abs(witness.parts[i].ulps)))
    part, suffix = witness.parts[which], (".real", ".imag")[which] if len(witness.parts) == 2 else ""
    exact = number(part.true, FORMATS["float64"])
    true = exact if len(exact) <= max(len(part.digits), 13) and float(part.digits) == part.true else part.digits
    place = f"{OPS[case.op].output}[{','.join(map(str, witness.index))}]{suffix}"
    start = f"{place}   got {number(part.got, fmt)}   true {true}"
    tie = not part.passes and abs(part.ulps) <= part.allowed_ulps  # as near as the right neighbour, but the wrong one
    if math.isfinite(part.ulps) and math.isfinite(part.allowed_ulps) and abs(part.ulps) < 1e6 and not tie:
        return f"{start}   off by {abs(part.ulps):.4g} ULP, where the contract allows {part.allowed_ulps:.4g}"
    ends = dict.fromkeys(number(end, fmt) for end in (part.low, part.high))
    return f"{start}   the contract allows {'only ' * (len(ends) == 1)}{' to '.join(ends)}"


def exhibit(case: Case, space: Space, seen: str, measurement: Measurement | None) -> Exhibit:
    op = OPS[case.op]
    # An output that arrives as zeros and is not read says nothing.
    names = [
        x for x in op.operands if x in case.operands and (x != op.output or case.beta or decode(case.operands[x]).any())
    ]
    operands = [_matrix(name, join(decode(case.operands[name])), case.format_of(name)) for name in names]
    plain = {"alpha": 1, "beta": 0 if op.output not in names else None}
    settings = [
        f"{name} = {number(complex(getattr(case, name)), space.accumulator)}"
        for name in space.scalars
        if getattr(case, name) != plain[name]
    ]
    settings += [f"{name} = {value}" for name, value in case.options.items() if value != space.options[name][0]]
    for name, layout in case.layouts.items():
        if words := layout_words(layout, space.slots[name].freedom.plain):
            strides = layout.strides(case.operands[name].shape, case.batched and op.operands[name].strided)
            settings.append(f"{name} {words}" + f": strides {strides}" * (not layout.far))
    if not (measurement and measurement.kind and (index := measurement.index)):
        return Exhibit(operands, settings, seen)
    out = FORMATS[case.out]
    got = _matrix("got", join(decode(measurement.got)), out, index)
    return Exhibit(operands, settings, seen, got, _matrix("true", _truth(measurement), FORMATS["float64"], index))


@np.errstate(all="ignore")
def _truth(measurement: Measurement) -> Array:
    case, got = measurement.case, with_batch(measurement.got, measurement.case)
    parts = np.zeros((len(decode(got[:0])), got.size))
    for block in OPS[case.op].blocks(case):
        expected = block.oracle.expect(measurement.contract)
        true = np.where(expected.special != 0, expected.special, np.ldexp(expected.value, expected.scale))
        parts[:, block.of(np.arange(got.size).reshape(got.shape))] = true
    return join(parts).reshape(measurement.got.shape)


def _matrix(name: str, values: Array, fmt: Format, focus: tuple[int, ...] | None = None) -> Matrix:
    """`focus` is the entry to keep in view; by default, the last that is not zero."""
    line, note = _line(values, fmt), " × ".join(map(str, values.shape))
    if not values.size:
        return Matrix(name, f"[] ({note})", [], note)
    nonzero = np.flatnonzero(values != 0)
    at = focus or tuple(map(int, np.unravel_index(nonzero[-1] if len(nonzero) else 0, values.shape)))
    if values.ndim == 3:
        values, note = values[at[0]], f"{note}, batch {at[0]}"
    i, j = (0, *at)[-2:]
    rows, columns = _window(len(grid := np.atleast_2d(values)), i), _window(values.shape[-1], j)
    cells = [["…" if r is None or c is None else number(grid.item(r, c), fmt) for c in columns] for r in rows]
    return Matrix(name, line, cells, note, (rows.index(i), columns.index(j)) if focus else None)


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
