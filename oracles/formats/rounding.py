"""Rounding values to a format and reading them back. Libraries' casts differ on overflow, and some round twice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oracles.arrays import Array, Floats, Ints
from oracles.formats import Format

NO_GRAIN = 1 << 20
"""The grain of zero, which is a multiple of every power of two."""

_EXPONENT_BITS = np.int64(0x7FF << 52)


def binade(values: Floats) -> Floats:
    """2**floor(log2|x|); zero for zero and for float64's subnormals."""
    return (np.asarray(values).view(np.int64) & _EXPONENT_BITS).view(np.float64)


def ulp(values: Floats, fmt: Format) -> Floats:
    """The format's spacing at each true value. It is constant below the normal range and above the largest number."""
    return np.maximum(np.minimum(binade(values), 2.0**fmt.emax), 2.0**fmt.emin) * 2.0 ** (1 - fmt.precision)


def round_to(values: Floats, fmt: Format, direction: Callable[[Any], Any] = np.rint) -> Floats:
    """Round to the format's grid: to nearest with ties to even, or with `np.floor`, `np.ceil` or `np.trunc`.

    Past the format's ends the result is ±Inf, whether or not the format has one. NaN stays NaN.
    """
    spacing = ulp(values, fmt)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = direction(values / spacing) * spacing
        return np.where((rounded > fmt.largest) | (rounded < min(fmt.lowest, -fmt.largest)), rounded * np.inf, rounded)


def nearest_held(values: Floats, fmt: Format) -> Floats:
    """The nearest value that the format holds. Finite values stay finite; a special that it lacks becomes an end."""
    if not fmt.signed:
        values = np.abs(values)
    held = np.minimum(np.maximum(round_to(values, fmt), fmt.lowest), fmt.largest)
    if np.isfinite(values).all():
        return held
    if fmt.has_inf:
        held = np.where(np.isinf(values), values, held)
    return np.where(np.isnan(values), values if fmt.has_nan else fmt.largest, held)


def encode(values: Array, fmt: Format) -> Array:
    """Real or complex values as an array of the format's dtype, each moved to the nearest that it holds."""
    if fmt.part:
        pairs = np.stack([values.real, values.imag], axis=-1)
        return encode(pairs, fmt.real).view(fmt.dtype)[..., 0]
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return nearest_held(np.asarray(values.real, np.float64), fmt).astype(fmt.dtype)


@np.errstate(invalid="ignore")  # a signalling NaN
def decode(stored: Array) -> Floats:
    """The exact values, with a new first axis for the parts: one if real, two if complex."""
    if stored.dtype.kind == "c":
        return np.array([stored.real, stored.imag], np.float64)
    return stored.astype(np.float64, order="C")[None]


def unusual_nans(stored: Array, fmt: Format) -> Ints:
    """The bits of each NaN that has another sign or payload than Python's `nan` gets in this format."""
    parts, unsigned = np.ravel(stored).view(fmt.real.dtype), f"u{fmt.real.dtype.itemsize}"
    nans = parts.view(unsigned)[np.isnan(decode(parts)[0])]
    return nans[nans != encode(np.array(np.nan), fmt.real).view(unsigned)] if len(nans) else nans


def join(parts: Floats) -> Array:
    """The real or complex array with these parts."""
    if len(parts) == 1:
        return parts[0]
    return np.stack(list(parts), axis=-1).view(np.complex128)[..., 0]


def grain(values: Floats) -> Ints:
    """The greatest g for which each finite value is a multiple of 2**g."""
    fraction, exponent = np.frexp(values)
    digits = (fraction * 2.0**53).astype(np.int64)
    up_to_lowest_bit = np.bitwise_count(digits ^ (digits - 1))
    return np.where(digits, exponent + up_to_lowest_bit - 54, NO_GRAIN)


def narrowing_error(values: Floats, fmt: Format) -> Floats:
    """How far each finite value can move when rounded to the format in either direction; Inf if it can overflow."""
    size = np.abs(values)
    return np.maximum(size - np.minimum(round_to(size, fmt, np.floor), size), round_to(size, fmt, np.ceil) - size)


def mantissa(values: Floats) -> Floats:
    """Each value scaled by a power of two to a size from 1 to 2."""
    return 2 * np.frexp(values)[0]


def significant_bits(values: Floats) -> Ints:
    finite = np.where(np.isfinite(values), values, 0.0)
    return np.maximum(np.frexp(finite)[1] - grain(finite), 0)


def with_bits(values: Floats, bits: int) -> Floats:
    """Each value chopped to this many significant bits."""
    fraction, exponent = np.frexp(values)
    return np.ldexp(np.trunc(fraction * 2**bits), exponent - bits)
