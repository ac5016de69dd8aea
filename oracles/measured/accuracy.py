"""The results of a function of one value: their ULP errors, and which of them need no proof."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf

from oracles.backends.host import Backend, Tensor
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.measured.evaluation import Noise, evaluated
from oracles.measured.survey import Tile
from oracles.programs.freedom import input_formats
from oracles.programs.noise.runs import runs_of
from oracles.programs.program import Program

_RUNS = 2
_MOST_DOUBT = 0.01
"""An error is measured only if it is known to this share of a ULP, or of itself."""
_FLOAT64_ERROR = 2.0**-52
"""About what float64 itself loses, for each rounding that the runs stand for."""


@dataclass(frozen=True)
class Errors:
    ulps: Tensor
    """Each result's distance from its true value, or −1 where that was not measured."""
    nonfinite: Tensor
    """Where the result is NaN or Inf, and the true value is within the format's range."""
    accepted: Tensor
    """Where it errs no more than the noisy runs do, whose noise lies within the proved bound."""


def errors_of(
    backend: Backend, program: Program, output: str, inputs: Mapping[str, Tensor], got: Tensor, contract: Contract
) -> Errors:
    """Compare a vector of results with a pointwise program. The inputs are in float64 already."""
    xp, out, found = backend.xp, STORAGE[program.output(output).fmt], []
    own = _FLOAT64_ERROR / min(fmt.accumulator.unit for fmt in input_formats(program))
    for name, box, formulas in evaluated(backend, program, inputs, Noise(_RUNS, contract, huge=inf)):
        if name == output:
            tile = Tile(runs_of(backend, _RUNS), formulas, got[box[0].start : box[0].stop], out, contract)
            sizes, errors, spread = abs(tile.true), abs(tile.error), backend.finite(xp.sqrt(tile.own))
            # The spread also shows how far float64's own rounding has moved a true value, as where 1 + erf(x) cancels.
            known = (sizes <= out.largest) & (spread * own <= xp.fmax(tile.spacing, errors) * _MOST_DOUBT)
            finite, within = xp.isfinite(tile.got), abs(tile.excess) <= backend.finite(sizes) * tile.drift + spread
            ulps = xp.where(known & finite, errors / tile.spacing, -1.0)
            found.append((ulps[0], (known & ~finite)[0], (within | tile.same_special())[0]))
    return Errors(*map(xp.concatenate, zip(*found, strict=True)))
