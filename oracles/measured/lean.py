"""Whether the errors of a result lean one way, as those of a biased rounding do."""

import math

import numpy as np

from oracles.formats import FORMATS
from oracles.measured.evaluation import Noise, evaluated
from oracles.measured.verdict import Result
from oracles.programs.freedom import input_formats
from oracles.programs.noise.variance import TINY
from oracles.programs.slicing import box_of

_LEAST_CORRELATION, _LEAST_ROUNDINGS, _SIGNIFICANT, _LEAST_LINES = 0.25, 1 / 8, 5.0, 8
_RUN = 32
WAYS = ("away from zero", "towards zero", "up", "down")


def lean_of(result: Result) -> str | None:
    """One of `WAYS`, if the errors of some output are correlated with that direction.

    Chopping gives a correlation of about 0.75. A line may share one rounding, as of its norm, so each different line
    counts once, and a few lines show nothing. A lean of less than an eighth of a rounding of the inputs does not count.
    """
    backend, program, found = result.backend, result.program, dict[str, list[np.ndarray]]()
    shares = any("reduction" in step.kinds for step in program.steps)
    with backend.scope():
        for name, box, (x, *_) in evaluated(backend, program, result.inputs, Noise()):
            got = backend.load(box_of(result.got[name], box))
            length = got.shape[-1] if shares and got.ndim > 1 else min(_RUN, math.prod(got.shape))
            count, values = math.prod(got.shape) // length, (got - x.rows[0], x.rows[0])
            error, true = (backend.finite(each).reshape(-1)[: count * length].reshape(count, length) for each in values)
            pairs = (error, true), (error, abs(true)), (error, error), (true, true)
            sums = backend.fetch(backend.xp.stack([backend.dots(*pair) for pair in pairs]))
            found.setdefault(name, []).append(sums)
    unit = min(max(fmt.unit for fmt in input_formats(program)), FORMATS["bfloat16"].unit)
    return next(filter(None, (_way(np.concatenate(tiles, axis=1), unit) for tiles in found.values())), None)


@np.errstate(all="ignore")
def _way(sums: np.ndarray, unit: float) -> str | None:
    *products, errors, truths = np.unique(
        sums[:, np.isfinite(sums).all(axis=0) & (sums[2:] > TINY).all(axis=0)], axis=1
    )
    if len(errors) < _LEAST_LINES:
        return None
    correlations = np.array(products) / np.sqrt(errors) / np.sqrt(truths)
    at = int(np.abs(correlations.mean(axis=1)).argmax())
    mean, doubt = correlations[at].mean(), correlations[at].std(ddof=1) / math.sqrt(len(errors))
    large = abs(np.median(products[at] / truths)) > _LEAST_ROUNDINGS * unit
    return WAYS[2 * at + (mean < 0)] if large and abs(mean) > max(_LEAST_CORRELATION, _SIGNIFICANT * doubt) else None
