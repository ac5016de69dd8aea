"""A part of a program gives that part of its values, and allows whatever a legal kernel for the whole gives there."""

import numpy as np
import pytest

from auditor.ops.tracing.operations import attention, moves, products, reductions
from oracles.programs.evaluate import evaluate
from oracles.programs.needs import index_of, shape_of
from oracles.programs.slicing import parts_for, patch_shape, sliced
from oracles.programs.validation import program_flaw
from tests.programs.cases import CASES, SEED, SHAPE, composition
from tests.programs.judging import BF16, F32, IEEE, assert_inside, held, ordinary, written
from tests.programs.kernel import Kernel


def random_box(rng, shape):
    return tuple(range(*np.sort(rng.choice(size + 1, 2, replace=False)).tolist()) for size in shape)


def assert_parts_agree(rng, program, inputs):
    everything, legal = evaluate(program, inputs, IEEE), Kernel(F32, "random", 0, IEEE, False).run(program, inputs)
    for name in list(program.outputs) * 2:
        box = random_box(rng, program.output(name).shape)
        part = sliced(program, inputs, {}, name, box)
        given = part.inputs
        assert not program_flaw(part.program, given, program.outputs)
        (found,) = evaluate(part.program, given, IEEE)[name]
        assert found.value.shape == shape_of(box)
        (all_of_it,) = everything[name]
        narrow = all_of_it.high - all_of_it.low <= np.abs(all_of_it.value) / 16  # elsewhere it may be a mere stand-in
        true, known = all_of_it.value[index_of(box)], narrow[index_of(box)]
        np.testing.assert_allclose(found.value[known], true[known], rtol=1e-9, atol=1e-12)
        assert_inside(found, np.asarray(legal[name])[index_of(box)])


@pytest.mark.parametrize("name", CASES)
def test_a_part_of_a_primitive(name):
    rng = np.random.default_rng([SEED, *name.encode()])
    assert_parts_agree(rng, *written(CASES[name], ordinary(rng, SHAPE, F32), ordinary(rng, SHAPE, F32)))


@pytest.mark.parametrize("seed", range(30))
def test_a_part_of_a_random_composition(seed):
    rng = np.random.default_rng([SEED, seed])
    assert_parts_agree(rng, *written(composition(rng, F32), *(ordinary(rng, SHAPE, F32) for _ in range(3))))


def test_a_part_of_any_chain_of_views():
    rng = np.random.default_rng(SEED)

    def moved(x):
        for _ in range(3):
            axis, choice = int(rng.integers(x.ndim)), rng.integers(6)
            factors = [size for size in range(1, x.size + 1) if x.size % size == 0]
            x = [
                lambda x, axis, factors: moves.transpose(x, rng.permutation(x.ndim).tolist()),
                lambda x, axis, factors: moves.flip(x, [axis]),
                lambda x, axis, factors: moves.sliced(x, axis, int(rng.integers(x.shape[axis])), None, 2),
                lambda x, axis, factors: x.reshape([int(rng.choice(factors)), -1]),
                lambda x, axis, factors: moves.broadcast(x, [2, *x.shape]),
                lambda x, axis, factors: moves.windows(x, [min(2, x.shape[-1])], [1], [1]),
            ][choice](x, axis, factors)
        return x

    for _ in range(150):
        assert_parts_agree(rng, *written(moved, held(np.arange(120).reshape(2, 3, 4, 5))))


def test_one_row_of_attention_needs_one_query_and_its_own_head():
    q = np.zeros((2, 4, 64, 8), BF16.dtype)
    program, _ = written(lambda q, k, v: attention.attention(q, k, v, None, 0.3), q, q, q)
    parts = parts_for(program.steps, program.outputs["0"], (range(1, 2), range(2, 3), range(9, 10), range(8)))
    inputs = {part.step.options[0]: part.box for part in parts.values() if "input" in part.step.kinds}
    assert inputs["x0"] == (range(1, 2), range(2, 3), range(9, 10), range(8))
    assert inputs["x1"] == inputs["x2"] == (range(1, 2), range(2, 3), range(64), range(8))


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        (lambda x, y: reductions.softmax(x, -1), (8, 256)),
        (lambda x, y: reductions.softmax(x, 0), (256, 8)),
        (products.matmul, (16, 32)),
        (lambda x, y: reductions.total(x * y), ()),
    ],
)
def test_patches_are_cut_only_where_that_spares_work(reference, expected):
    program, _ = written(reference, *np.zeros((2, 256, 256), np.float32))
    assert patch_shape(program, "0", 1 << 14, (), False) == expected
