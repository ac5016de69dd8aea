"""The geometry of the chart of a function's ULP error against its argument."""

import math
from dataclasses import dataclass

import numpy as np

from auditor.model.table import Table, region_length
from auditor.reporting.charts import BOTTOM, LEAST_ULP, LEFT, TOP, Tick, clamped, log_axis, power_of_ten
from oracles.arrays import Floats
from oracles.formats import STORAGE, Format
from strategies.codes import values_of

RIGHT = 954
_STRETCH = 4
"""The axis is logarithmic for about so many octaves on either side of 1, and ever more crowded beyond them."""
_LEAST_GAP = 42
_POWERS = (0, 1, -1, 2, -2, 4, -4, 10, -10, 20, -20, 30, -30)
"""The powers of ten that get a tick, as far as there is room."""


@dataclass(frozen=True)
class Chart:
    across: list[Tick]
    up: list[Tick]
    half: int
    """The height of half a ULP."""
    errors: str
    wrong: str
    """SVG paths: the worst error in each region, and the regions that hold a wrong result."""


@np.errstate(all="ignore")
def chart(table: Table) -> Chart | None:
    fmt = STORAGE.get(table.dtype)
    measured = [clamped(ulps) for ulps in table.errors if ulps is not None]
    if not (fmt and measured) or len(table.errors) * region_length(fmt.bits) != 1 << fmt.bits:
        return None
    height, up = log_axis(LEAST_ULP, max(*measured, 10))
    spans = _spans(fmt)
    errors = (
        _box(spans[at], min(height(clamped(ulps)), BOTTOM - 1))
        for at, ulps in enumerate(table.errors)
        if ulps is not None
    )
    wrong = (_box(spans[at], TOP, least=2) for at in table.wrong_regions if 0 <= at < len(spans))
    return Chart(_ticks(fmt), up, height(0.5), "".join(errors), "".join(wrong))


def _places(values: Floats, fmt: Format) -> Floats:
    """Where values lie across the chart. Zero is in the middle, and NaN and Inf are at the ends."""
    least = 1.0 if fmt.integer else fmt.least
    sizes = np.clip(np.nan_to_num(np.abs(values), nan=np.inf), least / 2, fmt.largest)
    (low, high), stretched = (np.arcsinh(np.log2(x) / _STRETCH) for x in ([least / 2, fmt.largest], sizes))
    return (LEFT + RIGHT + np.copysign((stretched - low) / (high - low), values) * (RIGHT - LEFT)) / 2


def _spans(fmt: Format) -> list[tuple[float, float]]:
    """The left and the right end of each region."""
    firsts = range(0, 1 << fmt.bits, region_length(fmt.bits))
    lasts = range(firsts.step - 1, firsts.stop, firsts.step)
    ends = [_places(values_of(codes, fmt).astype(np.float64), fmt) for codes in (firsts, lasts)]
    return list(zip(np.minimum(*ends).tolist(), np.maximum(*ends).tolist(), strict=True))


def _box(span: tuple[float, float], top: int, least: float = 1) -> str:
    width = max(span[1] - span[0] + 0.3, least)
    return f"M{(sum(span) - width) / 2:.1f} {top}h{width:.1f}V{BOTTOM}h-{width:.1f}z"


def _ticks(fmt: Format) -> list[Tick]:
    ticks = [Tick((LEFT + RIGHT) // 2, "0")]
    for power in _POWERS:
        for sign in (1, -1) if fmt.signed else (1,):
            at = round(_places(np.array(sign * 10.0**power), fmt).item())
            held = math.log10(1 if fmt.integer else fmt.least) <= power <= math.log10(fmt.largest)
            if held and all(abs(at - tick.at) >= _LEAST_GAP for tick in ticks):
                ticks.append(Tick(at, "−" * (sign < 0) + power_of_ten(power)))
    return ticks
