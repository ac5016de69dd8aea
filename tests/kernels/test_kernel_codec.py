import numpy as np
import pytest

from auditor.kernels import halves
from auditor.kernels.codec import decoder, encoder, item_type
from auditor.kernels.device import cuda
from oracles.formats import FORMATS

NARROW = [fmt for fmt in FORMATS.values() if fmt.bits <= 16 and not fmt.integer]
WRITABLE = [fmt for fmt in NARROW if fmt.has_zero]


def mapped(function, values, result_type):
    @cuda.jit
    def apply(source, target):
        for i in range(cuda.grid(1), len(source), cuda.gridsize(1)):
            target[i] = function(source[i])

    target = cuda.device_array(len(values), result_type)
    apply[128, 32](cuda.to_device(values), target)
    return target.copy_to_host()


def every_code(fmt):
    return np.arange(2**fmt.bits).astype(item_type(fmt))


def encoded(values, fmt):
    number = values.dtype.type
    return mapped(encoder(fmt, number), values, item_type(fmt)).view(fmt.dtype).astype(np.float32)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def ladder(fmt):
    """The non-negative members, then the number that would follow the largest."""
    values = every_code(fmt).view(fmt.dtype).astype(np.float32)
    members = np.unique(np.abs(values[np.isfinite(values)])).astype(np.float64)
    return np.append(members, 2 * members[-1] - members[-2])


@pytest.mark.parametrize("fmt", NARROW, ids=str)
def test_every_code_decodes_as_in_ml_dtypes(fmt):
    codes = every_code(fmt)
    assert_same(mapped(decoder(fmt, np.float32), codes, np.float32), codes.view(fmt.dtype).astype(np.float32))


@pytest.mark.parametrize("fmt", WRITABLE, ids=str)
def test_members_ties_and_their_neighbours_round_as_in_ml_dtypes(fmt):
    steps = ladder(fmt)
    ties = ((steps[1:] + steps[:-1]) / 2).astype(np.float32)
    ends = [2.0**-149, np.finfo(np.float32).max, np.inf]
    values = np.concatenate([steps[:-1], ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), ends], dtype="f4")
    if fmt.has_nan:
        values = np.append(values, np.uint32([0x7F800001, 0x7FC00000, 0x7FFFFFFF]).view(np.float32))
    values = np.append(values, -values)
    with np.errstate(over="ignore", invalid="ignore"):
        assert_same(encoded(values, fmt), values.astype(fmt.dtype).astype(np.float32))


@pytest.mark.parametrize("fmt", WRITABLE, ids=str)
def test_float64_is_rounded_once(fmt):
    members = ladder(fmt)[:-1]
    ties = (members[1:] + members[:-1]) / 2
    values = np.concatenate([np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    assert_same(encoded(values, fmt), np.concatenate([members[:-1], members[1:]]))


@pytest.mark.parametrize("fmt", [FORMATS["float16"], FORMATS["bfloat16"]], ids=str)
def test_the_short_cuts_for_16_bits_give_the_same_numbers(fmt):
    codes, steps = every_code(fmt), ladder(fmt)
    members = mapped(halves.decoder(fmt, np.float32), codes, np.float32)
    assert_same(members, codes.view(fmt.dtype).astype(np.float32))
    ties = ((steps[1:] + steps[:-1]) / 2).astype(np.float32)
    nans = np.uint32([0x7F800001, 0xFFFFFFFF]).view(np.float32)
    values = np.concatenate([members, nans, ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    rounded = mapped(halves.encoder(fmt, np.float32), values, np.uint16)
    assert_same(rounded.view(fmt.dtype).astype(np.float32), encoded(values, fmt))
