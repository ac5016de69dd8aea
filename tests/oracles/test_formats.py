"""Decoding, rounding and ULP distance, for every code of every format up to 16 bits."""

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest

from oracles.arithmetic import exact
from oracles.formats import FORMATS
from oracles.formats.rounding import NO_GRAIN, decode, encode, grain, round_to, ulp

FLOATS = [fmt for fmt in FORMATS.values() if fmt.stored and not fmt.integer]
NARROW = [fmt for fmt in FLOATS if fmt.bits <= 16]
GFLOAT = {
    "float16": gfloat.formats.format_info_binary16,
    "bfloat16": gfloat.formats.format_info_bfloat16,
    "float8_e4m3fn": gfloat.formats.format_info_ocp_e4m3,
    "float8_e5m2": gfloat.formats.format_info_ocp_e5m2,
    "float8_e8m0fnu": gfloat.formats.format_info_ocp_e8m0,
    "float6_e2m3fn": gfloat.formats.format_info_ocp_e2m3,
    "float6_e3m2fn": gfloat.formats.format_info_ocp_e3m2,
    "float4_e2m1fn": gfloat.formats.format_info_ocp_e2m1,
}


def codes(fmt):
    return np.arange(1 << fmt.bits, dtype=f"u{fmt.dtype.itemsize}")


def members(fmt):
    """The finite values from zero up, which is the order of their codes."""
    values = decode(codes(fmt).view(fmt.dtype))[0]
    return np.unique(np.abs(values[np.isfinite(values)]))


def awkward(fmt):
    """Each member, each tie, and a float32 on either side of each tie, up to the first that overflows."""
    points = members(fmt)
    points = np.append(points, fmt.largest + ulp(points[-1:], fmt))
    ties = (points[:-1] + points[1:]) / 2
    values = np.concatenate([points[:-1], ties, *(np.nextafter(ties.astype(np.float32), to) for to in (0, np.inf))])
    return np.concatenate([values, -values])


@pytest.mark.parametrize("fmt", FLOATS, ids=str)
def test_the_table_agrees_with_finfo(fmt):
    info = ml_dtypes.finfo(fmt.real.dtype)
    assert (fmt.real.bits, fmt.precision, fmt.emin) == (info.bits, info.nmant + 1, info.minexp)
    assert (fmt.largest, fmt.lowest, fmt.least) == (float(info.max), float(info.min), float(info.smallest_subnormal))


@pytest.mark.parametrize("fmt", NARROW, ids=str)
def test_the_table_knows_which_specials_a_format_has(fmt):
    values = decode(codes(fmt).view(fmt.dtype))
    found = [test.any() for test in (np.isinf(values), np.isnan(values), values == 0, values < 0)]
    assert found == [fmt.has_inf, fmt.has_nan, fmt.has_zero, fmt.signed]


@pytest.mark.parametrize("name", GFLOAT)
def test_every_code_decodes_as_in_gfloat(name):
    fmt = FORMATS[name]
    theirs = gfloat.decode_ndarray(GFLOAT[name], codes(fmt).astype(np.int64))
    np.testing.assert_array_equal(decode(codes(fmt).view(fmt.dtype))[0], theirs)


@pytest.mark.parametrize("fmt", NARROW, ids=str)
def test_every_value_encodes_to_itself(fmt):
    values = decode(codes(fmt).view(fmt.dtype))[0]
    np.testing.assert_array_equal(decode(encode(values, fmt))[0], values)


@pytest.mark.parametrize("fmt", [fmt for fmt in NARROW if fmt.signed], ids=str)
def test_ties_and_overflow_round_as_in_ml_dtypes(fmt):
    values = awkward(fmt)
    with np.errstate(over="ignore"):
        theirs = decode(values.astype(np.float32).astype(fmt.dtype))[0]  # from float32, so that it rounds only once
    ours = round_to(values, fmt)
    overflow = np.copysign(np.inf if fmt.has_inf else np.nan if fmt.has_nan else fmt.largest, values)
    assert np.isinf(ours).any()
    np.testing.assert_array_equal(np.where(np.isinf(ours), overflow, ours), theirs)


@pytest.mark.parametrize("fmt", NARROW, ids=str)
def test_rounding_goes_to_the_right_neighbour_from_just_beside_a_tie(fmt):
    below, above = members(fmt)[:-1], members(fmt)[1:]
    ties = (below + above) / 2
    np.testing.assert_array_equal(round_to(np.nextafter(ties, 0), fmt), below)
    np.testing.assert_array_equal(round_to(np.nextafter(ties, np.inf), fmt), above)
    np.testing.assert_array_equal(round_to(ties, fmt, np.floor), below)
    np.testing.assert_array_equal(round_to(ties, fmt, np.ceil), above)


@pytest.mark.parametrize("fmt", NARROW, ids=str)
def test_neighbours_are_one_ulp_apart(fmt):
    points = members(fmt)
    np.testing.assert_array_equal(np.diff(points), ulp(points[:-1], fmt))
    np.testing.assert_array_equal(np.diff(points), ulp(-np.nextafter(points[1:], 0), fmt))


@pytest.mark.parametrize("fmt", NARROW, ids=str)
def test_mpmath_rounds_as_the_arrays_do(fmt):
    values = np.sort(awkward(fmt))
    values = np.concatenate([values[:8], values[:: 1 + len(values) // 150], values[-8:]])
    for direction, function in (("nint", np.rint), ("floor", np.floor), ("ceil", np.ceil)):
        theirs = [exact.round_to(exact.mp.mpf(value), fmt, direction) for value in values.tolist()]
        np.testing.assert_array_equal(round_to(values, fmt, function), theirs)


def test_integers_are_one_ulp_apart_and_round_to_integers():
    fmt, values = FORMATS["int8"], np.arange(-128.0, 128)
    assert (ulp(values, fmt) == 1).all()
    np.testing.assert_array_equal(encode(values - 0.4, fmt), values)


def test_the_grain_is_the_lowest_bit():
    values = np.array([1, -6, 0.75, 5e-324, 1 + 2.0**-52, 2.0**1023, 0])
    assert grain(values).tolist() == [0, 1, -2, -1074, -52, 1023, NO_GRAIN]
