"""Whether the errors of a result lean one way, as those of a biased rounding do."""

import math
from collections import defaultdict

import numpy as np

from oracles.arrays import Floats
from oracles.backends.host import Backend
from oracles.formats import FORMATS
from oracles.measured.evaluation import Noise, evaluated
from oracles.measured.verdict import Result, with_room
from oracles.programs.freedom import input_formats
from oracles.programs.slicing import box_of

_LEAST_SHARE, _LEAST_ROUNDINGS, _MOST_ROUNDINGS, _SIGNIFICANT, _LEAST_LINES = 0.2, 1 / 8, 2.0, 5.0, 8
_RUN = 32
WAYS = ("away from zero", "towards zero", "up", "down")


@np.errstate(all="ignore")
def lean_of(result: Result) -> str | None:
    """One of `WAYS`, if the relative errors of some output mostly have that direction.

    Each is cut off at a few roundings, so that no element outweighs the rest, and a result that has vanished counts for
    nothing. A line may share one rounding, as of its norm, so each different line counts once, and a few lines show
    nothing. Nor does less than an eighth of a rounding.
    """
    program, shares = result.program, any("reduction" in step.kinds for step in result.program.steps)
    unit = min(max(fmt.unit for fmt in input_formats(program)), FORMATS["bfloat16"].unit)

    def means(backend: Backend) -> list[Floats]:
        found = defaultdict[str, list[Floats]](list)
        for name, box, (x, *_) in evaluated(backend, program, result.inputs, Noise()):
            got, true = backend.load(box_of(result.got[name], box)), x.rows[0]
            length = got.shape[-1] if shares and got.ndim > 1 else min(_RUN, math.prod(got.shape))
            errors = backend.finite((got - true) / abs(true) / unit)
            errors = backend.xp.where(got == 0, 0.0, errors.clip(-_MOST_ROUNDINGS, _MOST_ROUNDINGS))
            signed = backend.finite(errors * backend.xp.sign(true))
            each = backend.xp.stack([signed, errors, errors * errors, backend.finite(true)]).reshape(4, -1)
            found[name].append(
                backend.fetch(each[:, : each.shape[1] // length * length].reshape(4, -1, length).mean(axis=-1))
            )
        return [np.concatenate(tiles, axis=1) for tiles in found.values()]

    return next(filter(None, map(_way, with_room(result.backend, means))), None)


def _way(means: Floats) -> str | None:
    *leans, squares, _ = np.unique(means[:, means[2] > 0], axis=1)
    if len(squares) < _LEAST_LINES:
        return None
    at = int(abs(leans[1].mean()) > abs(leans[0].mean()))
    mean, doubt = leans[at].mean(), leans[at].std(ddof=1) / math.sqrt(len(squares))
    least = max(_LEAST_ROUNDINGS, _LEAST_SHARE * math.sqrt(squares.mean()), _SIGNIFICANT * doubt)
    return WAYS[2 * at + (mean < 0)] if abs(mean) > least else None
