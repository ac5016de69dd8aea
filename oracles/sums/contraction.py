"""The one problem behind gemm, gemv and gemmi: a stack of alpha·scale_a·scale_b·(a @ b) + beta·c."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from oracles.arithmetic.factor import Factor
from oracles.arithmetic.products import TERMS_AT_ONCE
from oracles.arrays import Array, Index
from oracles.formats import FORMATS, Format, format_of
from oracles.formats.rounding import decode


@lru_cache(maxsize=256)
def scalar(value: complex) -> Factor:
    parts = [value.real, value.imag] if value.imag else [value.real]
    return Factor(np.array(parts, np.float64).reshape(-1, 1, 1, 1), FORMATS["float64"])


@dataclass
class Contraction:
    """a is (batch, m, k), b is (batch, k, n) and c is (batch, m, n), after the parts axis. The rest broadcast to c."""

    a: Factor
    b: Factor
    out: Format
    alpha: complex = 1.0
    beta: complex = 0.0
    c: Factor | None = None
    """None when beta is zero, so that nothing can read it."""
    scales: tuple[Factor, ...] = ()
    picked_from: "Contraction | None" = None
    """The block of which these are chosen outputs. Rules that look at all of a block's scales look there."""

    @cached_property
    def k(self) -> int:
        return self.a.parts.shape[-1]

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return (*self.a.parts.shape[1:3], self.b.parts.shape[-1])

    @cached_property
    def parts(self) -> int:
        return len(self.a.parts)

    @cached_property
    def multipliers(self) -> tuple[Factor, ...]:
        """What multiplies the product, in an order of the kernel's choosing."""
        return self.scales if self.alpha == 1 else (scalar(self.alpha), *self.scales)

    @cached_property
    def addend(self) -> tuple[Factor, ...]:
        """beta and c, or nothing."""
        return () if self.c is None else (scalar(self.beta), self.c)

    @cached_property
    def extreme(self) -> bool:
        return any(factor.extreme for factor in (self.a, self.b, *self.multipliers, *self.addend))

    @cached_property
    def ceiling(self) -> float:
        """A crude limit on every partial product and sum, which lets most blocks skip the rule for overflow."""

        def most(*factors: Factor) -> float:
            return math.prod([4 * factor.largest + 2 for factor in factors])

        return (self.k + 1) * most(self.a, self.b, *self.multipliers) + most(*self.addend)

    @property
    def dots_at_once(self) -> int:
        return max(1, TERMS_AT_ONCE // (self.k + 8))

    def without_product(self) -> "Contraction":
        """beta·c alone, which is the answer when alpha or k is zero."""
        a, b = Factor(self.a.parts[..., :0], self.a.fmt), Factor(self.b.parts[..., :0, :], self.b.fmt, axis=-2)
        return replace(self, a=a, b=b, alpha=1.0, scales=(), picked_from=None)

    def dots(self, index: Index) -> "Contraction":
        """Chosen outputs, as a stack of 1×1 problems."""
        batch, i, j = index

        def elementwise(factor: Factor) -> Factor:
            spread = np.broadcast_to(factor.parts, (len(factor.parts), *self.shape))
            return Factor(spread[:, batch, i, j, None, None], factor.fmt)

        return replace(
            self,
            a=Factor(self.a.parts[:, batch, i, None], self.a.fmt),
            b=Factor(self.b.parts.swapaxes(-1, -2)[:, batch, j, :, None], self.b.fmt, axis=-2),
            c=self.c and elementwise(self.c),
            scales=tuple(map(elementwise, self.scales)),
            picked_from=self,
        )


def factor_of(stored: Array, axis: int = -1) -> Factor:
    return Factor(decode(stored), format_of(stored.dtype), axis)
