"""Writing small programs, filling their inputs, and asking what their enclosures hold."""

import numpy as np

from auditor.ops.tracing.builder import Builder
from oracles.arithmetic.exact import mp
from oracles.contract import Contract, default_accumulator
from oracles.formats import FORMATS, format_of
from oracles.formats.rounding import encode
from oracles.programs.evaluate import evaluate
from oracles.programs.exact import exact_element, from_float
from oracles.programs.freedom import input_formats
from tests.programs.kernel import PUSHES, WIDE, Kernel

F64, F32, F16, BF16 = FLOATS = [FORMATS[name] for name in ("float64", "float32", "float16", "bfloat16")]
IEEE = Contract()


def held(values, fmt=F32):
    return encode(np.asarray(values, float), fmt)


def ordinary(rng, shape, fmt):
    values = rng.normal(size=shape) * 2.0 ** rng.integers(-2, 2, shape)
    return held(np.where(rng.random(shape) < 0.25, np.rint(2 * values) / 2, values), fmt)


def extreme(rng, shape, fmt, specials=True):
    root = fmt.largest**0.5
    ends = [0, 0, fmt.least, 3 * fmt.least, fmt.least_normal, 1 / root, 0.5, 1, 1, 3, 90, root, fmt.largest]
    ends += [fmt.largest / 2, *[np.inf, np.nan] * specials]
    return held(rng.choice(ends, shape) * rng.choice([1, -1, 1, -1, 0.7, -0.9], shape), fmt)


def finite_extreme(rng, shape, fmt):
    return extreme(rng, shape, fmt, specials=False)


def written(reference, *arrays):
    """The program of a function of traced values, and its inputs."""
    builder, inputs = Builder(), {f"x{at}": np.asarray(array) for at, array in enumerate(arrays)}
    results = reference(*(builder.input(name, array.shape, format_of(array.dtype)) for name, array in inputs.items()))
    results = results if isinstance(results, list) else [results]
    return builder.program({str(at): [result] for at, result in enumerate(results)}), inputs


def enclosures(reference, *arrays, contract=IEEE):
    return [formulas[0] for formulas in evaluate(*written(reference, *arrays), contract).values()]


def enclosure(reference, *arrays, contract=IEEE):
    (only,) = enclosures(reference, *arrays, contract=contract)
    return only


def inside(x, results):
    results = np.asarray(results, WIDE)
    return np.where(np.isnan(results), x.nan, (x.low <= results) & (results <= x.high))


def assert_inside(x, results, *context):
    legal = inside(x, results)
    wrong = [np.broadcast_to(each, legal.shape)[~legal] for each in (results, x.low, x.high)]
    assert legal.all(), (*context, np.argwhere(~legal)[:1].tolist(), *wrong)


def assert_well_formed(x, shape):
    assert all(np.shape(field) == shape for field in (x.value, x.low, x.high, x.size))
    assert x.low.dtype == x.high.dtype == x.size.dtype
    nan, special = np.broadcast_to(x.nan, shape), np.isnan(x.low) | (np.isinf(x.low) & (x.low == x.high))
    assert np.all(np.isnan(x.low) == np.isnan(x.high)) and np.all(nan | ~np.isnan(x.low))
    assert not np.any(x.low > x.high) and np.all(np.isfinite(x.size))
    assert np.all(np.where(x.size == 0, special | ((x.low == 0) & (x.high == 0)), ~special))
    assert not x.finite or np.all(np.isfinite(x.low) & np.isfinite(x.high) & ~nan)
    bounded = np.isfinite(x.low) & np.isfinite(x.high)
    assert np.all((np.maximum(-x.low, x.high) <= x.size * (1 + 2.0**-40)) | ~bounded)


def assert_holds_mpmath(x, program, inputs, number, places):
    """The true value is mpmath's to a small part of the enclosure's width, and mpmath's is legal."""
    for place in places:
        true = exact_element(program, inputs, number, place)
        value, low, high = (from_float(np.ravel(field)[place]) for field in (x.value, x.low, x.high))
        nan = np.broadcast_to(x.nan, x.low.shape).ravel()[place]
        assert nan if mp.isnan(true) else low <= true <= high, (inputs, place, *map(float, (true, low, high)))
        if x.finite:
            assert abs(value - true) <= high - low, (inputs, place, float(true), float(value))


def assert_sound(reference, *arrays, contract=IEEE, pushes=PUSHES, confirmed=4):
    """Every output's enclosure is well formed, and holds mpmath's value and that of each simulated kernel."""
    program, inputs = written(reference, *arrays)
    found, formats = evaluate(program, inputs, contract), input_formats(program)
    accumulator = FORMATS[contract.accumulate] if contract.accumulate else default_accumulator(*formats)
    chops = any(fmt.precision < accumulator.precision for fmt in formats)
    for name, (x,) in found.items():
        assert_well_formed(x, program.output(name).shape)
        places = range(x.low.size)[:: max(x.low.size // confirmed, 1)]
        assert_holds_mpmath(x, program, inputs, program.outputs[name][0], places)
    for push in pushes:
        for name, results in Kernel(accumulator, push, 0, contract, chops).run(program, inputs).items():
            assert_inside(found[name][0], results, push, name, inputs)
    return program
