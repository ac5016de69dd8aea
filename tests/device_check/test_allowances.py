"""The device's true values are the host's, and it allows nothing that the host proves wrong."""

import numpy as np
import pytest

from auditor.engine.judge.typical import both_verdicts
from auditor.engine.judge.values import measure
from auditor.ops.library import OPS
from auditor.ops.library.programs import program_of_call
from auditor.targets.results import case_of
from oracles.contract import PRESETS, Contract
from oracles.device.estimate import Settings
from oracles.device.evaluation import Unsure, can_screen, estimates
from oracles.device.library import Library
from oracles.device.values import VALUES
from oracles.formats import FORMATS, format_of
from oracles.programs.evaluate import evaluate
from oracles.programs.primitive import PRIMITIVES
from oracles.programs.slicing import sliced, whole
from tests.programs.cases import CASES, CONTRACTS, SEED, SHAPE, blurred, composition
from tests.programs.judging import BF16, F16, F32, IEEE, extreme, finite_extreme, held, ordinary, written


def on_device(program, output, inputs, settings, place=np.asarray, lib=None):
    """The true values, and the ends of what is allowed."""
    lib, part = lib or Library(), sliced(program, output, whole(program.output(output).shape))
    with lib.scope():
        (x,) = estimates(
            lib, part.program, output, lambda x: lib.load(place(inputs[x]), format_of(inputs[x].dtype)), settings
        )
        return [np.asarray(lib.fetch(each)) for each in (x.value, *_ends(lib, x))]


def _ends(lib, x):
    radius = 0 if x.radius is None else lib.finite(x.radius)
    return x.centre - radius, x.centre + radius


def assert_within_the_host_s(program, inputs, contract, *placed):
    for name, (host,) in evaluate(program, inputs, contract).items():
        try:
            value, *ends = on_device(program, name, inputs, Settings(contract, False, False), *placed)
        except Unsure:
            continue
        width = host.high - host.low
        narrow = np.isfinite(width) & (width <= np.abs(host.value) / 16)  # elsewhere its value may be a stand-in
        assert (np.abs(value - host.value) <= width * 1e-3 + 1e-30)[narrow].all(), (name, inputs)
        second_order = np.where(narrow, 2.0**-10, np.where(host.low * host.high == 0, 1, 1 / 16))
        doubt = 1e-14 * host.size + 1e-300 + np.nan_to_num(width * second_order, posinf=0)
        for end in ends:
            legal = np.where(np.isnan(end), host.nan, (host.low - doubt <= end) & (end <= host.high + doubt))
            assert legal.all(), (name, inputs, end[~legal], host.low[~legal], host.high[~legal])


def test_every_primitive_but_a_bit_cast_has_a_form():
    assert PRIMITIVES.keys() - VALUES.keys() == {"input", "constant", "arange", "bitcast", "rounded"}


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"bitcast"}))
def test_a_primitive_allows_no_more_than_on_the_host(name):
    rng = np.random.default_rng([SEED, *name.encode()])
    for fmt, fill in [(F32, ordinary), (BF16, ordinary), (F16, extreme), (F32, extreme), (F32, finite_extreme)]:
        x, y, shift = fill(rng, SHAPE, fmt), fill(rng, SHAPE, fmt), held(16 * ordinary(rng, SHAPE, fmt), fmt)
        for program, inputs in (written(CASES[name], x, y), written(blurred(CASES[name]), x, y, shift)):
            if can_screen(program):
                assert_within_the_host_s(program, inputs, IEEE)


def test_each_library_gives_every_primitive_s_value(placed):
    rng = np.random.default_rng(SEED)
    for name in sorted(CASES.keys() - {"bitcast", "widen"}):
        assert_within_the_host_s(*written(CASES[name], *(ordinary(rng, SHAPE, F32) for _ in "xy")), IEEE, *placed)


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_each_library_keeps_subnormals_and_specials(name, placed):
    (place, lib), fmt = placed, FORMATS[name]
    if lib.xp.__name__ == "cupy" and fmt.bits == 8:
        pytest.skip("CuPy has no float8")
    values = held([0, fmt.least, -3 * fmt.least, fmt.least_normal, -1.5, fmt.largest, np.nan], fmt)
    with lib.scope():
        np.testing.assert_array_equal(lib.fetch(lib.load(place(values), fmt)), values.astype(np.float64))


@pytest.mark.parametrize("seed", range(90))
def test_a_random_composition_allows_no_more_than_on_the_host(seed):
    rng, fmt = np.random.default_rng([SEED, seed]), (F32, F16, BF16)[seed % 3]
    fill = (ordinary, ordinary, finite_extreme, extreme)[seed % 4]
    program, inputs = written(composition(rng, fmt), *(fill(rng, SHAPE, fmt) for _ in range(3)))
    if can_screen(program):
        assert_within_the_host_s(program, inputs, CONTRACTS[rng.integers(len(CONTRACTS))])


FILLS = {
    "ordinary": lambda rng, shape: rng.standard_normal(shape),
    "integers": lambda rng, shape: rng.integers(-9, 10, shape),
    "sparse": lambda rng, shape: rng.standard_normal(shape) * (rng.random(shape) < 0.2),
    "one-signed": lambda rng, shape: rng.random(shape),
    "spread": lambda rng, shape: 30 * rng.standard_normal(shape),
    "constant": lambda rng, shape: np.full(shape, 0.3),
}
LOOSER = [*PRESETS.values(), Contract(extra_roundings=1), Contract(accumulate="float16"), Contract(inputs="bfloat16")]


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("op", ["gemm", "gemv", "softmax"])
def test_a_built_in_op_s_oracle_passes_the_ends_of_the_allowance(op, fill):
    rng = np.random.default_rng([SEED, *(op + fill).encode()])
    for contract in LOOSER * 2:
        fmt, length = (F32, F16, BF16)[rng.integers(3)], int(rng.choice([1, 2, 5, 40, 300]))
        shapes = {
            "gemm": {"a": (4, length), "b": (length, 5), "c": (4, 5)},
            "gemv": {"a": (4, length), "x": (length,), "y": (4,)},
            "softmax": {"x": (4, length)},
        }[op]
        operands = {name: held(FILLS[fill](rng, shape), fmt) for name, shape in shapes.items()}
        scalars = {} if op == "softmax" else {"alpha": rng.choice([1, 2, 0.3]), "beta": rng.choice([0, 1, 0.7])}
        result = np.zeros(list(shapes.values())[-1], np.float32)
        case, _ = case_of(OPS[op], result, operands | scalars)
        program, output = program_of_call(case, shapes), case.signature.outputs[0]
        for end in on_device(program, output, operands, Settings(contract, False, True))[1:]:
            assert not measure(case, {output: held(end)}, contract).kind, (contract, fmt, length, scalars)
        for end in on_device(program, output, operands, Settings(contract, True, True))[1:]:
            typical = both_verdicts(case, {output: held(end)}, contract)[1]
            assert not typical or typical.measurement.max_ratio < 1.2, (contract, fmt, length, scalars)
