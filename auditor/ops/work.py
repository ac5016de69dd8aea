"""The cost of a reference's cases, worked out from a few traces."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import product

from auditor.ops.traced import Term
from oracles.programs.program import Program

Dims = Mapping[str, int]
Powers = tuple[tuple[str, int], ...]

_ELEMENTS_A_UNIT, _PRODUCTS_A_UNIT, _UNITS_A_STEP = 2, 64, 2000
"""A unit of cost is what one product is to a gemm, so that the costliest cases take about as long."""
_MOST_FIXED = 1 << 18


def work_of(dims: Dims, program: Program, grown: Mapping[str, tuple[int, Program]]) -> tuple[Term, ...]:
    """The cost as a polynomial in the dimensions. `grown` has a trace at another size of each."""
    base, others = _loops(program), {dim: _loops(other) for dim, (_, other) in grown.items()}
    totals = {dim: sum(map(math.prod, loops)) for dim, loops in {"": base, **others}.items()}

    def power(dim: str, before: float, after: float) -> int:
        growth = math.log(max(after, 1e-9) / before) / math.log(grown[dim][0] / dims[dim])
        return max(round(growth), 1) if growth > 0.02 else 0

    def monomial(value: float, powers: Mapping[str, int]) -> Term:
        return value / math.prod(dims[x] ** each for x, each in powers.items()), powers

    def of_axis(length: float, lengths: Mapping[str, float]) -> list[Term]:
        """An axis such as `new+past` is a sum of terms, and any other is one."""
        slopes = {x: (each - length) / (grown[x][0] - dims[x]) for x, each in lengths.items() if each != length}
        if (
            len(slopes) > 1
            and min(slopes.values()) > 0
            and sum(dims[x] * each for x, each in slopes.items()) <= length + 2
        ):
            return [(slope, {x: 1}) for x, slope in slopes.items()]
        return [monomial(length, {x: power(x, length, each) for x, each in lengths.items()})]

    def of_step(at: int) -> Iterator[Term]:
        alike = {
            x: other[at] for x, other in others.items() if len(other) == len(base) and len(other[at]) == len(base[at])
        }
        axes = [of_axis(length, {x: each[axis] for x, each in alike.items()}) for axis, length in enumerate(base[at])]
        rest = monomial(1, {x: power(x, totals[""], totals[x]) for x in others if x not in alike})
        for factors in product([rest], *axes):
            yield math.prod(factor for factor, _ in factors), sum((Counter(x) for _, x in factors), Counter[str]())

    terms: dict[Powers, float] = defaultdict(float)
    for factor, powers in (term for at, loops in enumerate(base) if all(loops) for term in of_step(at)):
        terms[tuple(sorted(powers.items()))] += factor
    terms[()] = min(terms[()], _MOST_FIXED)  # no smaller case saves the work on a model's weights
    count, counts = max(len(base), program.effort), {x: max(len(others[x]), y.effort) for x, (_, y) in grown.items()}
    if looped := [x for x in grown if counts[x] > 1.25 * count]:
        terms[tuple((x, 1) for x in sorted(looped))] += count * _UNITS_A_STEP / math.prod(dims[x] for x in looped)
    for dim, (size, other) in grown.items():
        if dim not in looped and (turns := (other.effort - program.effort) / (size - dims[dim])) >= 1:
            terms[((dim, 1),)] += turns * _UNITS_A_STEP
    return tuple((factor, dict(powers)) for powers, factor in terms.items())


def _loops(program: Program) -> list[tuple[float, ...]]:
    """For each step, and again for each matrix product: numbers whose product is its cost."""
    steps = program.steps
    own = [(("reshape" not in step.kinds) / _ELEMENTS_A_UNIT, *step.shape) for step in steps]
    return [
        *own,
        *((1 / _PRODUCTS_A_UNIT, *x.shape, steps[x.args[0]].shape[-1]) for x in steps if "product" in x.kinds),
    ]
