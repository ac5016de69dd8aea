"""Special values to plant, and the classes of scalars such as alpha and beta."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from oracles.arrays import Array
from oracles.formats import Format
from oracles.formats.rounding import nearest_held

SPECIALS: dict[str, Callable[[Format], float]] = {
    "nan": lambda fmt: math.nan,
    "inf": lambda fmt: math.inf,
    "-inf": lambda fmt: -math.inf,
    "zero": lambda fmt: 0.0,
    "-zero": lambda fmt: -0.0,
    "half-max": lambda fmt: 65280.0,
    "half the largest": lambda fmt: fmt.largest / 2,
    "largest": lambda fmt: fmt.largest,
    "lowest": lambda fmt: fmt.lowest,
    "least normal": lambda fmt: fmt.least_normal,
    "largest subnormal": lambda fmt: fmt.least_normal - fmt.least,
    "least subnormal": lambda fmt: fmt.least,
}
"""A format that lacks one of these gets the nearest value that it holds."""

SCALARS: dict[str, Callable[[Format, Generator], float]] = {
    "one": lambda fmt, rng: 1.0,
    "zero": lambda fmt, rng: 0.0,
    "minus one": lambda fmt, rng: -1.0,
    "power of two": lambda fmt, rng: rng.choice([2, 0.5, -2, 4, 0.25]),
    "small integer": lambda fmt, rng: rng.choice([3, -3, 5, 1.5, -7]),
    "full mantissa": lambda fmt, rng: rng.uniform(0.1, 3) * rng.choice([-1, 1]),
    "near one": lambda fmt, rng: 1 + rng.choice([-1, 1]) * 2.0 ** -(fmt.precision - rng.choice([1, 4, 4, 8])),
    "tiny": lambda fmt, rng: 2.0 ** -rng.integers(4, max(5, min(-fmt.emin, rng.choice([16, 64, 1000])))),
    "huge": lambda fmt, rng: 2.0 ** rng.integers(4, max(5, min(fmt.emax, rng.choice([16, 64, 1000])))),
    "near underflow": lambda fmt, rng: 2.0 ** min(fmt.emin + int(rng.integers(1, 8)), -1),
    "near overflow": lambda fmt, rng: 2.0 ** (fmt.emax - int(rng.integers(2, 8))),
}
EXTREME_SCALARS = ("tiny", "huge", "near underflow", "near overflow")


def scalar(kind: str, fmt: Format, rng: Generator) -> complex:
    """A scalar of this class that the format holds."""
    value = SCALARS[kind](fmt, rng)
    if fmt.integer:
        return int(math.copysign(math.ceil(abs(value)), value))
    value = float(nearest_held(np.array(float(value)), fmt))
    if not fmt.part:
        return value
    if kind in ("one", "zero"):
        return complex(value)
    # Purely imaginary values, and those whose real part is one, catch shortcuts that look at one part only.
    other = scalar(kind, fmt.real, rng).real
    return [complex(value, other), complex(value, other), complex(0, value), complex(1, value), value][rng.integers(5)]


def plain_scalars(plain: float, fmt: Format) -> list[complex]:
    """Scalars that are easy to read and that the format holds, the plainest first."""
    values = dict.fromkeys([plain, 1.0, 2.0, -1.0, 0.5, 3.0, 1j, 0.0])
    return [value for value in values if (fmt.part or not value.imag) and not (fmt.integer and value.real % 1)]


def scramble_nans(stored: Array, fmt: Format, rng: Generator) -> None:
    """Give each NaN a random sign and payload, where the format has more than one. Many become signalling."""
    if not fmt.has_inf:
        return
    bits = stored.reshape(-1).view(f"u{fmt.real.dtype.itemsize}")
    infinity = int(np.array(np.inf, fmt.real.dtype).view(bits.dtype))
    sign = 1 << (fmt.real.bits - 1)
    nans = np.flatnonzero((bits & (sign - 1)) > infinity)
    full = (1 << (fmt.precision - 1)) - 1
    # The least payload turns into Inf when chopped, and the greatest carries into the sign when rounded.
    payloads = np.choose(rng.integers(0, 4, nans.size), [1, full, *rng.integers(1, full + 1, (2, nans.size))])
    signs = rng.integers(0, 2, nans.size).astype(bits.dtype) * bits.dtype.type(sign)
    bits[nans] = payloads.astype(bits.dtype) | infinity | signs
