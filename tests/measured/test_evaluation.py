"""The noisy runs have the proved rules' true values, in any library and any tiles, and accuse no legal kernel."""

import numpy as np
import pytest

from auditor.ops.tracing.builder import INDEX
from auditor.ops.tracing.operations import attention, indexing, moves, products, reductions
from oracles.backends.host import HOST
from oracles.contract import default_accumulator
from oracles.formats import FORMATS, STORAGE
from oracles.formats.rounding import round_to
from oracles.measured.evaluation import Noise, evaluated, true_values
from oracles.measured.verdict import Result, carefully, quickly
from oracles.programs.evaluate import evaluate
from oracles.programs.freedom import input_formats
from oracles.programs.needs import index_of
from oracles.programs.tiling import stages_of
from tests.programs.cases import CASES, CONTRACTS, SEED, SHAPE, blurred, composition
from tests.programs.judging import BF16, F16, F32, IEEE, extreme, finite_extreme, held, ordinary, written
from tests.programs.kernel import Kernel


def stacks(backend, program, inputs, noise):
    found = {name: np.zeros((noise.runs + 1, *program.output(name).shape)) for name in program.outputs}
    with backend.scope():
        for name, box, (x,) in evaluated(backend, program, inputs, noise):
            found[name][:, *index_of(box)] = backend.fetch(x.rows)
    return found


def assert_true_values_agree(values, program, inputs):
    for name, (proved,) in evaluate(program, inputs, IEEE).items():
        width = proved.high - proved.low
        narrow = np.isfinite(width) & (width <= np.abs(proved.value) / 16)  # elsewhere its value may be a stand-in
        assert (np.abs(values[name] - proved.value) <= width * 1e-3 + 1e-30)[narrow].all(), (name, inputs)


def assert_passes(program, inputs, contract):
    accumulator = FORMATS[contract.accumulate] if contract.accumulate else default_accumulator(*input_formats(program))
    results = Kernel(accumulator, "nearest", 0, contract, False).run(program, inputs)
    formats = {name: STORAGE[program.output(name).fmt] for name in results}
    got = {name: round_to(np.asarray(x, float), formats[name]) for name, x in results.items()}
    found = carefully(result := Result(program, inputs, got, contract), quickly(result))
    assert not found.rejects, (found.output, found.worst, inputs)


@pytest.mark.parametrize("name", CASES)
def test_a_primitive_has_its_true_value_and_passes_a_legal_kernel(name):
    rng = np.random.default_rng([SEED, *name.encode()])
    for fmt, fill in [(F32, ordinary), (BF16, ordinary), (F16, extreme), (F32, extreme), (F32, finite_extreme)]:
        x, y, shift = fill(rng, SHAPE, fmt), fill(rng, SHAPE, fmt), held(16 * ordinary(rng, SHAPE, fmt), fmt)
        for program, inputs in (written(CASES[name], x, y), written(blurred(CASES[name]), x, y, shift)):
            assert_true_values_agree(true_values(HOST, program, inputs), program, inputs)
            assert_passes(program, inputs, IEEE)


@pytest.mark.parametrize("seed", range(60))
def test_a_random_composition_passes_a_legal_kernel(seed):
    rng = np.random.default_rng([SEED, seed])
    fmt, fill = [F32, BF16, F16][seed % 3], [ordinary, ordinary, finite_extreme, extreme][seed % 4]
    program, inputs = written(composition(rng, fmt), *(fill(rng, SHAPE, fmt) for _ in range(3)))
    assert_passes(program, inputs, CONTRACTS[seed % len(CONTRACTS)])


def test_each_library_gives_every_primitive_s_value_and_noise(placed, resident):
    rng, noise = np.random.default_rng(SEED), Noise(4, IEEE, careful=True)
    for name, case in CASES.items():
        program, inputs = written(blurred(case), *(ordinary(rng, SHAPE, F32) for _ in "xyz"))
        theirs, ours = stacks(placed[1], program, resident(inputs), noise), stacks(HOST, program, inputs, noise)
        assert_true_values_agree({output: x[0] for output, x in theirs.items()}, program, inputs)
        for output, x in ours.items():
            finite = np.isfinite(x)  # libraries differ at a pole
            np.testing.assert_allclose(theirs[output][finite], x[finite], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_each_library_keeps_subnormals_and_specials(name, placed, resident):
    fmt, backend = FORMATS[name], placed[1]
    if fmt.bits == 8 and backend.xp.__name__ == "cupy":
        pytest.skip("CuPy has no 8-bit floats")
    values = held([fmt.least, -3 * fmt.least, fmt.least_normal, -fmt.largest, np.inf, np.nan, 0, 1.5], fmt)
    with backend.scope():
        np.testing.assert_array_equal(backend.fetch(backend.load(resident({"x": values})["x"])), values.astype(float))


def loss(x, y):
    labels = reductions.argmax(y, -1, keep=True)
    return reductions.mean(indexing.take_along(reductions.log_softmax(x), labels, -1))


def network(x, y):
    for _ in range(3):
        x = x + attention.attention(products.matmul(x, y), x, x, None, 0.1)
        x = x * (reductions.mean(x * x, -1, True) + 1e-6).apply("rsqrt")
    return x


def convolution(x, y):
    weight = moves.sliced(y.reshape([-1]), 0, 0, 4 * 4 * 9).reshape([4, 4, 3, 3])
    return products.convolution(x.reshape([2, 4, 12, 24]), weight, None, [1, 1], [(1, 1)] * 2, [1, 1])


TILED = {
    "loss": loss,
    "network": network,
    "convolution": convolution,
    "largest": lambda x, y: x / reductions.greatest(abs(x * y)),
    "column sums": lambda x, y: [reductions.total(x * y, 0), reductions.softmax(x * y)],
    "lookup": lambda x, y: indexing.gather(x * y, [reductions.argmax(y, -1)]),
    "scatter": lambda x, y: indexing.scatter(x, [(abs(y) * 9).to(INDEX)], x.like(1), "scatter_add", drop=True),
    "joined": lambda x, y: moves.pad(moves.concatenate([x, -y], 0), [(2, 3), (1, 0)], 7),
}


@pytest.mark.parametrize("name", TILED)
@pytest.mark.parametrize("tile", [64, 512])
def test_tiles_give_the_values_and_the_spread_of_the_whole(name, tile, in_tiles):
    rng = np.random.default_rng(SEED)
    program, inputs = written(TILED[name], *held(rng.standard_normal((2, 48, 48))))
    assert any(stage.count > 1 or stage.terms for stage in stages_of(program, tile, 8 * tile))
    tiled, whole = (stacks(x, program, inputs, Noise(2, IEEE)) for x in (in_tiles(HOST, tile, 8 * tile), HOST))
    for output, x in whole.items():
        np.testing.assert_allclose(tiled[output][0], x[0], rtol=1e-11, atol=1e-13)
        assert np.linalg.norm(tiled[output][1:] - x[0]) == pytest.approx(np.linalg.norm(x[1:] - x[0]), 0.7, 1e-11)


def test_a_few_tokens_against_large_weights_are_surveyed_in_whole_lines():
    x, weight = np.zeros((2, 14336), np.float32), np.broadcast_to(np.float32(0), (14336, 4096))
    *earlier, last = stages_of(written(products.matmul, x, weight)[0], HOST.tile, HOST.kept)
    assert last.tile == (2, 4096) and earlier[-1].count > 1


def test_no_stage_loads_every_expert_s_weights():
    def mixture(x, weights):
        experts = (moves.sliced(weights, 0, at, at + 1).reshape([64, 64]) for at in range(32))
        return sum((products.matmul(x, each) for each in experts), x)

    program, _ = written(mixture, np.zeros((8, 64), np.float32), np.zeros((32, 64, 64), np.float32))
    for stage in stages_of(program, 4096, 4 * 4096):
        assert max(part.step.size for part in next(stage.parts(next(stage.boxes()))).values()) <= 4096


@pytest.mark.parametrize("name", ["loss", "largest", "column sums", "convolution"])
def test_no_large_step_is_kept_whole_where_tiles_can_do_without(name):
    shape = (48, 48) if name == "convolution" else (1 << 12, 1 << 14)
    program, _ = written(TILED[name], *np.broadcast_to(np.float32(0), (2, *shape)))
    tile = 64 if name == "convolution" else HOST.tile
    for stage in stages_of(program, tile, 64 * tile):
        assert stage.output or program.steps[stage.targets[0]].size <= 64 * tile
        parts = next(stage.parts(next(stage.boxes())))
        assert max(part.step.size for part in parts.values()) <= 64 * tile
