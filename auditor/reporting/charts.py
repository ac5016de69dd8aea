"""The geometry of the charts. The templates turn it into SVG."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from auditor.model.profile import Profile, Ulps
from auditor.reporting.words import counted, figure
from oracles.judging.metrics import CONDITION_EDGES, ULP_EDGES

LEFT, RIGHT, TOP, BOTTOM = 42, 314, 8, 132
"""The plotting area, in the units of the SVG."""
_MOST_TICKS = 6
LEAST_ULP, _MOST_ULP = 0.1, 1e12
_BINS = {0.5: "½", 1: "1", 2: "2", 4: "4", 8: "8", 16: "16", 64: "64", 1024: "1K", math.inf: "more"}
_SHADES = 5


@dataclass(frozen=True)
class Tick:
    at: int
    label: str


@dataclass(frozen=True)
class Bar:
    x: int
    y: int
    width: int
    height: int
    note: str


@dataclass(frozen=True)
class Plot:
    across: list[Tick]
    up: list[Tick]
    lines: Mapping[str, str]
    """The points of each line, by its name."""
    bars: Sequence[Bar] = ()


def histogram(profile: Profile) -> Plot | None:
    """Well-conditioned elements by error, the correctly rounded first."""
    counts = profile.by_condition[0].histogram if profile.by_condition else []
    if not (total := sum(counts)):
        return None
    bins = [0] * len(_BINS)
    for edge, count in zip(ULP_EDGES, counts, strict=False):
        bins[bisect_left(list(_BINS), edge)] += count
    height, up = log_axis(50 * min(filter(None, bins)) / total, 100)
    across, width = _slots(list(_BINS.values())), (RIGHT - LEFT) // len(bins) - 4
    tops = ((slot, count, height(100 * count / total)) for slot, count in zip(across, bins, strict=True) if count)
    bars = [Bar(slot.at - width // 2, top, width, BOTTOM - top, counted(count, "output")) for slot, count, top in tops]
    return Plot(across, up, {}, bars)


def by_length(profile: Profile) -> Plot | None:
    lengths = {int(length).bit_length() - 1: seen for length, seen in profile.by_length.items()}
    lengths = {power: seen for power, seen in lengths.items() if seen.max_ulp or seen.allowed_ulp}
    if not lengths:
        return None
    slots = _slots([_size(1 << power) for power in range(max(lengths) + 1)])
    series = {
        "allowed": [(slots[power].at, seen.allowed_ulp) for power, seen in lengths.items()],
        "worst": [(slots[power].at, seen.max_ulp) for power, seen in lengths.items()],
    }
    return _lines(slots[:: math.ceil(len(slots) / _MOST_TICKS)], series)


def by_condition(profile: Profile) -> Plot | None:
    slots = _slots([f"≤ {_size(int(edge))}" if edge < math.inf else "more" for edge in CONDITION_EDGES])
    classes = [(slot.at, Ulps.of(errors, "")) for slot, errors in zip(slots, profile.by_condition, strict=False)]
    series = {
        "worst": [(x, ulps.max) for x, ulps in classes if ulps],
        "median": [(x, ulps.median) for x, ulps in classes if ulps],
    }
    return _lines(slots, series) if series["worst"] else None


def error_map(profile: Profile) -> list[tuple[str, str]]:
    """The shade and the figure of each region of the output."""
    return [
        ("over" if not ratio <= 1 else f"s{math.ceil(max(ratio, 0) * _SHADES)}", figure(ratio))
        for ratio in profile.error_map
    ]


def _lines(across: list[Tick], series: Mapping[str, list[tuple[int, float]]]) -> Plot:
    most = max(clamped(ulps) for points in series.values() for _, ulps in points)
    height, up = log_axis(LEAST_ULP, max(most, 10))
    lines = {name: " ".join(f"{x},{height(clamped(y))}" for x, y in points) for name, points in series.items()}
    return Plot(across, up, lines)


def clamped(ulps: float) -> float:
    return max(ulps, LEAST_ULP) if ulps < _MOST_ULP else _MOST_ULP


def log_axis(least: float, most: float) -> tuple[Callable[[float], int], list[Tick]]:
    """The height of a value, and ticks at powers of ten."""
    low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))

    def height(value: float) -> int:
        return round(BOTTOM - (BOTTOM - TOP) * (math.log10(value) - low) / (high - low))

    step = math.ceil((high - low + 1) / _MOST_TICKS)
    powers = [power for power in range(low, high + 1) if power % step == 0]
    return height, [Tick(height(10.0**p), power_of_ten(p)) for p in powers]


def power_of_ten(power: int) -> str:
    if abs(power) <= 3:
        return f"{10.0**power:g}"
    return "10" + str(power).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def _slots(labels: list[str]) -> list[Tick]:
    return [Tick(round(LEFT + (RIGHT - LEFT) * (i + 0.5) / len(labels)), label) for i, label in enumerate(labels)]


def _size(size: int) -> str:
    return f"{size >> 20}M" if size >= 1 << 20 else f"{size >> 10}K" if size >= 1 << 10 else str(size)
