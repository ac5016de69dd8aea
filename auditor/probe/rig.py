"""Making a gemm or a gemv compute chosen dot products, many to a call."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from auditor.engine.judge.runner import CaseRunner
from auditor.engine.judge.trial import Trial
from auditor.errors import UsageError
from auditor.model.cause import VALUES
from oracles.arrays import Array, Floats
from oracles.contract import Contract
from oracles.formats.rounding import decode, encode, nearest_held
from strategies.space import Recipe

Term = tuple[float, float]
Dot = Mapping[int, Term]
"""The two factors at each place of a sum. Every other product is zero."""

_MOST_KEPT = 64


class Rig:
    """Every call has the same shape, since a library chooses its kernel by shape."""

    def __init__(self, runner: CaseRunner, dims: Mapping[str, int]) -> None:
        space, self._runner = runner.space, runner
        (summed,) = space.long_dims()
        roles = {slot.tensor.role: name for name, slot in space.slots.items()}
        self.names = roles["left"], roles["right"]
        self.formats = tuple(space.slots[name].fmt for name in self.names)
        self.out, self.length = space.out, dims[summed]
        self._blank = runner.op.build(Recipe(dims, "zero"), space).without_extras()
        self.rows, self.columns = (
            math.prod(dims[axis] for axis in space.signature.axes(name, dims) if axis not in ("batch", summed))
            for name in self.names
        )
        self._beyond_ieee: list[Trial] = []

    def term(self, exponent: int, left: float = 1.0, right: float = 1.0) -> Term:
        """Factors whose product is left·right·2**exponent, both normal and as near 1 as they can be."""
        a, b = self.formats
        # Steps of 8 let many sums share one right operand, which a gemv needs to take them in one call.
        share = min(max(8 * int(exponent / 16), b.emin, exponent - a.emax), b.emax, exponent - a.emin)
        return math.ldexp(left, exponent - share), math.ldexp(right, share)

    def sums(self, dots: Sequence[Dot]) -> Floats:
        """What the kernel makes of each sum. NaN where its formats do not hold the factors."""
        left, right = np.zeros((len(dots), self.length)), np.ones((len(dots), self.length))
        for i, dot in enumerate(dots):
            left[i, list(dot)], right[i, list(dot)] = zip(*dot.values(), strict=True)
        a, b = self.formats
        held = ((nearest_held(left, a) == left) & (nearest_held(right, b) == right)).all(axis=1)
        sharing: dict[bytes, list[int]] = {}
        for i in np.flatnonzero(held).tolist():
            sharing.setdefault(right[i].tobytes(), []).append(i)

        results = np.full(len(dots), np.nan)
        groups = list(sharing.values())
        for first in range(0, len(groups), self.columns):
            taken = groups[first : first + self.columns]
            places = [(i, j) for turn in zip_longest(*taken) for j, i in enumerate(turn) if i is not None]
            for start in range(0, len(places), self.rows):
                chosen, columns = np.array(places[start : start + self.rows]).T
                product = self.product(left[chosen], right[[group[0] for group in taken]].T)
                results[chosen] = product[np.arange(len(chosen)), columns]
        return results

    def product(self, left: Floats, right: Floats) -> Floats:
        """One call. The operands are padded with zeros to the rig's shape."""
        padded = (
            np.pad(left, [(0, self.rows - len(left)), (0, 0)]),
            np.pad(right, [(0, 0), (0, self.columns - right.shape[1])]),
        )
        operands = {name: self._stored(name, values) for name, values in zip(self.names, padded, strict=True)}
        trial = self._runner.run(replace(self._blank, operands={**self._blank.operands, **operands}), Contract())
        if not trial.measurement:
            fault = next(iter(trial.faults.values()), None)
            reason = f"{fault.kind}: {fault.message}" if fault else f"it declined the call: {trial.declined}"
            shape = ",".join(f"{dim}={size}" for dim, size in trial.case.dims.items())
            raise UsageError(f"{self._runner.target.name} cannot be probed with --shape {shape}: {reason}")
        if VALUES in trial.faults and len(self._beyond_ieee) < _MOST_KEPT:
            self._beyond_ieee.append(trial)
        return decode(*trial.measurement.got.values()).reshape(-1, self.rows, self.columns)[0]

    def explained_by(self, contract: Contract) -> bool:
        """Whether the oracle passes, under this contract, the calls that broke "ieee"."""
        return not any(VALUES in trial.under(contract).faults for trial in self._beyond_ieee)

    def _stored(self, name: str, values: Floats) -> Array:
        blank = self._blank.operands[name]
        one = encode(values, self._blank.format_of(name)).reshape(blank.shape["batch" in self._blank.dims :])
        return np.broadcast_to(one, blank.shape).copy()
