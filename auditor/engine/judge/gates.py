"""The gradient of a gate that is given as a logarithm, as fused recurrences compute it.

A gate scales the other inputs, so its gradient is a running sum of their products with their own gradients, as in
q·dq − k·dk. Those products cancel, and their roundings stay.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from oracles.arrays import Floats
from oracles.programs.freedom import coarsest_input
from oracles.programs.program import Program, cached_by_form
from oracles.programs.roles import roles_of

_ROUNDINGS, _MOST_OF_ONE, _CHANCE = 2, 32, 4
"""The limit on the errors' norm, in roundings of the products. Then, in root mean squares of that, the limits on one
error and on their part along the true values."""
_LINEAR = {"carries", "addition", "sum"}


@cached_by_form
def gates_of(program: Program) -> list[str]:
    """The inputs with a gradient that are only moved and added up on their way to an exponential.

    A bias that goes straight into a softmax is none.
    """
    sources, gates, others = list[set[tuple[str, bool]]](), set[str](), set[str]()
    for step, role in zip(program.steps, roles_of(program), strict=True):
        reached = set[tuple[str, bool]]().union(*(sources[arg] for arg in step.args))
        if "exponential" in step.kinds:
            gates.update(name for name, summed in reached if summed or not role.summed)
        if not (linear := step.kinds & _LINEAR and "product" not in step.kinds) and "exponential" not in step.kinds:
            others.update(name for name, _ in reached if not role.backward)
        own = {(name, summed or "sum" in step.kinds) for name, summed in reached if linear}
        sources.append({(step.options[0], False)} if "input" in step.kinds else own)
    return sorted(name for name in gates - others if f"grad_{name}" in program.outputs)


def explained_gradients(
    program: Program, inputs: Mapping[str, Floats], got: Mapping[str, Floats], truths: Mapping[str, Floats]
) -> Iterator[str]:
    """The gates' gradients whose errors are those roundings, or running sums of them along some axis."""
    gates, unit = gates_of(program), fmt.unit if (fmt := coarsest_input(program)) else 0.0
    terms = (x * got[f"grad_{name}"] for name, x in inputs.items() if f"grad_{name}" in got and name not in gates)
    limit = _ROUNDINGS * unit * math.hypot(*(np.linalg.norm(x[np.isfinite(x)]) for x in terms))
    for name in (f"grad_{gate}" for gate in gates):
        pair = np.where(np.isfinite(truths[name]), [got[name] - truths[name], truths[name]], 0)
        for error, true in (pair, *(np.diff(pair, axis=axis, append=0) for axis in range(1, pair.ndim))):
            usual, size = limit / math.sqrt(max(int(np.count_nonzero(error)), 1)), np.linalg.norm(true)
            unbiased = abs(np.vdot(error, true)) <= size * (_CHANCE * usual + unit * size)
            if unbiased and np.linalg.norm(error) <= limit and np.abs(error).max(initial=0) <= _MOST_OF_ONE * usual:
                yield name
                break
