"""Measuring a reference that cannot be traced. docs/measured.md gives the method and its limits."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from auditor.ops.tracing.builder import Builder, Value, format_for
from auditor.ops.tracing.refusal import Refusal
from oracles.arrays import Array, Floats
from oracles.backends.host import HOST, Backend, Tensor
from oracles.contract import default_accumulator
from oracles.formats import FORMATS, Format, format_of
from oracles.programs.noise.runs import DEVIATION
from oracles.programs.noise.variance import TINY, in_lines, pooled_variance

Run = Callable[[Mapping[str, Array], bool], dict[str, Array]]
"""It runs the reference on some inputs, in float64 if told, and gives its outputs by name."""

_RUNS, _LOUDER, _JUMP = 4, 8.0, 40.0
"""Two more runs are louder. A change of `_JUMP` deviations there is a step that a kernel's roundings may cross too."""
_ORDINARY, _REPEATABLE, _UNDERFLOW, _ROUNDINGS = 2.0**32, 2.0**-20, 2.0**16, 16
_FLOAT64 = FORMATS["float64"]


@np.errstate(all="ignore")
def estimates(builder: Builder, run: Run, inputs: Mapping[str, Array], reason: str) -> dict[str, Value]:
    """Each output as its value in float64, with the spread that rounding gives it."""
    own, floats = run(inputs, False), {x: fmt for x in inputs if not (fmt := format_of(inputs[x].dtype)).integer}
    inputs = {name: np.asarray(x) for name, x in inputs.items()}
    wide = {name: x.astype(np.float64) if name in floats and floats[name].bits > 8 else x for name, x in inputs.items()}
    true, again = run(wide, True), run(wide, True)
    if not all(_alike(x, again.get(name)) for name, x in true.items()):
        raise Refusal.random("two calls gave different values")
    accumulator = default_accumulator(*floats.values() or [FORMATS["float32"]])
    unit = unit_of_sums(accumulator, inputs.values())
    rng = np.random.default_rng(0)
    units = {name: max(fmt.unit, unit) for name, fmt in floats.items() if fmt.bits > 8}
    noises = [{x: rng.uniform(-1, 1, wide[x].shape) * each for x, each in units.items()} for _ in range(_RUNS)]
    noises += [{x: np.copysign(units[x], each) * side for x, each in noises[0].items()} for side in (_LOUDER, -_LOUDER)]
    runs = [_moved(run, wide, noise) for noise in noises]
    # Where a NaN or a huge value goes depends on the algorithm. A negative one is taken for a mask.
    ordinary = all((inputs[name].astype(float) <= _ORDINARY).all() for name in floats)
    found = {}
    for name, result in own.items():
        if name not in true or true[name].shape != result.shape:
            raise ValueError(f"in float64 it gives another {name}, or none")
        fmt, value = format_for(result.dtype.name), true[name].astype(float)
        others = [each.get(name, value) for each in (*runs, own)]
        gaps = np.stack([x.astype(float) - value if x.shape == value.shape else value * np.nan for x in others])
        spread = np.where(gaps.any(axis=0), np.nan, 0) if fmt.integer else _spread(value, gaps, unit, accumulator)
        limit = _constant(builder, spread if ordinary else spread * np.nan)
        centre = _constant(builder, np.nan_to_num(value, posinf=0, neginf=0))
        found[name] = centre.apply("estimate", limit, fmt=fmt, options=(reason,))
    return found


def unit_of_sums(accumulator: Format, inputs: Iterable[Array]) -> float:
    """About what a sum along the longest axis loses."""
    return accumulator.unit * math.sqrt(max((size for x in inputs for size in x.shape), default=1) + _ROUNDINGS)


def spread_of(backend: Backend, true: Tensor, gaps: Tensor, own_gap: Tensor, unit: float) -> Tensor:
    """Each element's standard deviation, from how far off some noisy runs are, and the reference's own result."""
    xp, own = backend.xp, (gaps**2).mean(axis=0) + own_gap**2 + (DEVIATION * unit * true) ** 2
    squares, own = in_lines(xp.stack([true * true + TINY, own]))
    return xp.sqrt(xp.fmax(pooled_variance(backend, squares, own), own)).reshape(true.shape)


def _moved(run: Run, inputs: Mapping[str, Array], noise: Mapping[str, Floats]) -> dict[str, Array]:
    """The outputs on slightly other inputs. A reference may refuse those, as if a matrix must be symmetric."""
    try:
        return run({**inputs, **{name: np.asarray(inputs[name] * (1 + x)) for name, x in noise.items()}}, True)
    except Exception:
        return {}


def _spread(true: Floats, gaps: Floats, unit: float, accumulator: Format) -> Floats:
    """From how far off each run is, of which the last is the reference's own. It is NaN where any is not finite."""
    if not true.size:
        return true
    known, gaps, true = np.isfinite(gaps).all(axis=0), HOST.finite(gaps), HOST.finite(true)
    spread = spread_of(HOST, true, gaps[:_RUNS], gaps[-1], unit)
    loud = np.abs(gaps[_RUNS:-1]).max(axis=0)
    spread = np.where(loud > _JUMP * spread, loud, spread) + _UNDERFLOW * accumulator.least_normal
    return np.where(known & (np.abs(true) <= _ORDINARY**2), spread, np.nan)


def _alike(first: Array, second: Array | None) -> bool:
    if second is None or first.shape != second.shape:
        return False
    ours, theirs = first.astype(float), second.astype(float)
    scale = np.abs(ours).max(initial=0, where=np.isfinite(ours))
    return bool(np.allclose(ours, theirs, 0, _REPEATABLE * scale, equal_nan=True))


def _constant(builder: Builder, values: Any) -> Value:
    return builder.constant(np.reshape(values, -1), _FLOAT64).reshape(np.shape(values))
