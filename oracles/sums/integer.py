"""The oracle of gemm over integers.

The result is exact. One that the output cannot hold wraps around, which is the same in every order of summation.
Under `saturate` it is clamped instead, and left open where the order in which partial sums saturate could matter.
"""

from dataclasses import dataclass

import numpy as np

from oracles.arithmetic import exact
from oracles.arithmetic.products import product
from oracles.arrays import Floats, Index
from oracles.contract import Contract
from oracles.formats import Format
from oracles.judging.expectation import Expectation
from oracles.sums.contraction import Contraction


@dataclass(frozen=True)
class IntegerSums:
    sums: Contraction

    @property
    def out(self) -> Format:
        return self.sums.out

    @property
    def terms(self) -> int:
        return self.sums.k

    @property
    def refined_at_once(self) -> int:
        return self.sums.dots_at_once

    def expect(self, contract: Contract) -> Expectation:
        sums, out = self.sums, self.out
        a, b = sums.a.parts[0], sums.b.parts[0]
        c: Floats = np.zeros(()) if sums.c is None else sums.c.parts[0]
        alpha, beta = int(sums.alpha.real), int(sums.beta.real)
        sizes = product(np.abs(a), np.abs(b))
        rounded = product(a, b)
        # int64 wraps modulo 2**64, which keeps the low bits right.
        dots = rounded.astype(np.int64) if sizes.max(initial=0) < 2**53 else a.astype(np.int64) @ b.astype(np.int64)
        value = (alpha * dots + beta * c.astype(np.int64)).astype(out.dtype).astype(np.float64)
        if not contract.saturate:
            return Expectation(value[None], 0.0, 0.0)
        true = alpha * rounded + beta * c
        magnitude = abs(alpha) * sizes + np.abs(beta * c)
        settled = magnitude <= out.accumulator.largest
        if alpha == 1 and out == out.accumulator:  # terms of one sign saturate at the same end in every order
            settled |= (np.abs(true) == magnitude) & (magnitude < 2**53)
        value = np.clip(true, out.lowest, out.largest)[None]
        return Expectation(value, 0.0, np.where(settled, 0.0, np.inf))

    def refine(self, contract: Contract, index: Index) -> Expectation:
        return IntegerSums(self.sums.dots(index)).expect(contract).map(lambda array: array[..., 0, 0])

    def exact(self, contract: Contract, index: tuple[int, ...]) -> exact.Exact:
        one, out = self.sums.dots(tuple(np.array([i]) for i in index)), self.out
        c = 0 if one.c is None else one.c.parts.item()
        true = exact.dot(one.a.parts.ravel().tolist(), one.b.parts.ravel().tolist(), [one.alpha.real], one.beta.real, c)
        if contract.saturate:
            return exact.mp.mpf(min(max(true, out.lowest), out.largest))
        return exact.mp.mpf((int(true) - int(out.lowest)) % 2**out.bits + int(out.lowest))
