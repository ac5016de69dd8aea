"""A table's figures, as they add up over runs of codes."""

from dataclasses import dataclass, field

from auditor.model.table import region_length
from oracles.backends.host import Backend, Tensor
from oracles.formats import Format
from oracles.measured.accuracy import Errors
from strategies.codes import runs


@dataclass
class Figures:
    """Of one output. The counts are those of a `Table`."""

    covered: int = 0
    measured: int = 0
    correctly_rounded: int = 0
    nonfinite: int = 0
    wrong: int = 0
    unsettled: int = 0
    worst: tuple[float, int, float] = (-1.0, 0, 0.0)
    """The greatest ULP error, with its code and its result."""
    errors: dict[int, float] = field(default_factory=dict)
    """The greatest in each region."""
    failures: dict[int, tuple[int, float]] = field(default_factory=dict)
    """The code and the result of one wrong value in each region that has any."""

    def merge(self, other: "Figures") -> None:
        for name in ("covered", "measured", "correctly_rounded", "nonfinite", "wrong", "unsettled"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.worst = max(self.worst, other.worst, key=lambda worst: worst[0])
        self.errors |= {region: max(ulps, self.errors.get(region, 0.0)) for region, ulps in other.errors.items()}
        self.failures = other.failures | self.failures


def figures_of(backend: Backend, errors: Errors, got: Tensor, codes: range, fmt: Format) -> Figures:
    """The figures of the results for a run of codes. They leave the device in one copy."""
    ulps, length = errors.ulps, region_length(fmt.bits)
    parts, place = list(runs([codes], length)), ulps.argmax()
    whole = [place, *(x.sum() for x in (ulps < 0, ulps <= 0.5, errors.nonfinite))]
    peaks = [ulps[part.start - codes.start : part.stop - codes.start].max() for part in parts]
    fetched = backend.fetch(backend.xp.stack([*(backend.cast(x, "float64") for x in whole), got[place], *peaks]))
    (at, unmeasured, close, nonfinite), (result, *most) = map(int, fetched[:4]), fetched[4:].tolist()
    return Figures(
        covered=len(codes),
        measured=len(codes) - unmeasured + nonfinite,
        correctly_rounded=close - unmeasured,
        nonfinite=nonfinite,
        worst=(max(most), codes[at], result),
        errors={part.start // length: peak for part, peak in zip(parts, most, strict=True) if peak >= 0},
    )
