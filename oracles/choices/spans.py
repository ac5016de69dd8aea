"""How far rounding could move what a choice is made from."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oracles.arrays import Array
from oracles.backends.choice import backend_among
from oracles.backends.host import Backend
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.measured.evaluation import Noise, evaluated
from oracles.measured.verdict import with_room
from oracles.programs.enclosure import Enclosure
from oracles.programs.evaluate import evaluate
from oracles.programs.needs import index_of, whole
from oracles.programs.noise.variance import TINY, in_lines, pooled_variance
from oracles.programs.program import Program
from oracles.programs.slicing import sliced

_MOST_BY_INTERVALS, _MOST_PRODUCTS = 1 << 22, 2
"""Past so much work intervals are slow, and past so many products they are too wide to decide anything."""
_RUNS, _DEVIATIONS = 4, 8


def span_of(program: Program, number: int, inputs: Mapping[str, Array], contract: Contract) -> Enclosure:
    """The values that a legal kernel may have at one step. They are proved where that is quick and tight."""
    step = program.steps[number]
    piece = sliced(replace(program, outputs={"": (number,)}), inputs, {}, "", whole(step.shape))
    own = piece.program
    if own.work > _MOST_BY_INTERVALS or sum("product" in each.kinds for each in own.steps) > _MOST_PRODUCTS:
        return with_room(backend_among(inputs), lambda backend: _measured(backend, own, piece.inputs, contract))
    own = replace(own, constants=tuple(map(np.asarray, own.constants)))
    return evaluate(own, {name: np.asarray(x) for name, x in piece.inputs.items()}, contract)[""][0]


def _measured(backend: Backend, program: Program, inputs: Mapping[str, Array], contract: Contract) -> Enclosure:
    step = program.output("")
    true, reach, fmt = np.zeros(step.shape), np.zeros(step.shape), STORAGE[step.fmt]
    for _, box, (x,) in evaluated(backend, program, inputs, Noise(_RUNS, contract)):
        true[index_of(box)] = backend.fetch(x.rows[0])
        if not x.exact:
            lines = in_lines(x.rows)
            sizes, own = abs(backend.finite(lines[0])), (backend.finite(lines - lines[:1]) ** 2).sum(axis=0) / _RUNS
            spread = backend.xp.sqrt(own if fmt.integer else pooled_variance(backend, sizes**2 + TINY, own))
            last = 0.0 if fmt.integer else 2 * x.drift + fmt.unit  # an output's own rounding is not in its runs
            reach[index_of(box)] = backend.fetch((_DEVIATIONS * spread + last * sizes).reshape(x.rows.shape[1:]))
    return Enclosure.between(true, true - reach, true + reach)
