"""What the search reaches within the thousand or so cases that a default run gives each audit."""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import chain

import pytest

import auditor
from auditor.targets import builtin
from auditor.targets.declare import declaration_of
from strategies.fills import FILLS
from strategies.recipes import fill_weights, recipes
from strategies.rounds import scatter
from strategies.scales import SCALES
from strategies.space import product_of
from strategies.sparsity import PATTERNS
from strategies.specials import SCALARS, SPECIALS
from strategies.sweep import sweep

BUILT_IN = ["numba.gemm", "numba.gemv", "numba.gemmi", "numba.softmax", "torch.softmax"]


def space_of(target):
    return target.space(next(iter(target.dtypes.values())), auditor.Contract(), fences=True)


@cache
def searched(name):
    space, drawn = space_of(builtin.matching(name)[name].target), []
    for seed in (1, 2):
        scatter(recipes(space), drawn.append, seed)
    return space, sweep(space), drawn


@pytest.mark.parametrize("name", BUILT_IN)
@pytest.mark.parametrize("stage", [1, 2], ids=["sweep", "random"])
def test_each_stage_reaches_every_fill_special_scale_scalar_and_layout(name, stage):
    space, found = searched(name)[0], searched(name)[stage]
    assert {recipe.fill for recipe in found} == set(fill_weights(space))
    assert {planted.value for recipe in found for planted in recipe.planted} == set(SPECIALS)
    assert {recipe.scale for recipe in found} == {"unit", *SCALES}
    for scalar in space.scalars:
        assert {recipe.scalars.get(scalar, "one") for recipe in found} == set(SCALARS)
    if space.signature.sparse:
        assert {recipe.pattern for recipe in found} == set(PATTERNS)
    for operand, slot in space.slots.items():
        layouts = (recipe.layouts[operand] for recipe in found if operand in recipe.layouts)
        seen = set(chain.from_iterable(layout.differences(slot.freedom.plain) for layout in layouts))
        assert seen == {respect for respect, _ in slot.freedom.choices}


def test_every_fill_is_drawn_for_some_op():
    traced = auditor.target(auditor.op("numpy", x="n")(lambda x: x))(lambda x: x)
    spaces = [space_of(declaration_of(traced).target), *(searched(name)[0] for name in BUILT_IN)]
    assert {fill for space in spaces for fill in fill_weights(space)} == set(FILLS)


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_sweep_makes_each_dimension_empty_and_long(name):
    space, swept, _ = searched(name)
    for dim in space.usual_dims:
        sizes = {recipe.dims.get(dim, 1) for recipe in swept}
        assert {0, 1, 32, 33} <= sizes
        assert max(sizes) > 2**20


def test_most_random_cases_are_small_and_free_of_nan_and_a_steady_share_are_not():
    _, _, drawn = searched("numba.gemm")

    def share(condition):
        return sum(map(condition, drawn)) / len(drawn)

    assert share(lambda recipe: product_of(recipe.dims) < 10_000) > 0.6
    assert share(lambda recipe: max(recipe.dims.values()) > 65_535) > 0.005
    assert share(lambda recipe: product_of(recipe.dims) > 10**6) > 0.005
    assert share(lambda recipe: any(planted.value == "nan" for planted in recipe.planted)) < 0.15
    assert len({repr(recipe.dims) for recipe in drawn}) > 0.8 * len(drawn)


def test_limits_and_multiples_hold_in_both_stages():
    kernel = auditor.target("gemm", limits={"n": (5, 40)}, multiple_of={"k": 8})(lambda a, b: a @ b)
    space = space_of(declaration_of(kernel).target)
    found = sweep(space)
    scatter(recipes(space), found.append, 0)
    assert {min(recipe.dims["n"] for recipe in found), max(recipe.dims["n"] for recipe in found)} == {5, 40}
    assert all(recipe.dims["k"] % 8 == 0 for recipe in found)


def test_a_seed_draws_the_same_whatever_constants_local_modules_hold(tmp_path):
    (tmp_path / "kernel.py").write_text("SIZES = [" + ", ".join(map(str, range(3, 4000, 7))) + "]")
    script = """
import hashlib, sys, auditor
from auditor.targets import builtin
from strategies.recipes import recipes
from strategies.rounds import scatter
if sys.argv[1]:
    sys.path.append(sys.argv[1])
    import kernel
target, drawn = builtin.matching("numba.gemm")["numba.gemm"].target, []
scatter(recipes(target.space(target.dtypes["float32"], auditor.Contract())), drawn.append, 5)
print(len(drawn), hashlib.sha256(repr(drawn).encode()).hexdigest())
"""
    without, beside = (subprocess.check_output([sys.executable, "-c", script, place]) for place in ("", str(tmp_path)))
    assert without == beside


def test_the_sweep_begins_with_ordinary_values_of_every_class_and_soon_has_the_others():
    _, swept, _ = searched("numba.gemm")
    first, early = swept[:20], swept[: len(swept) * 2 // 5]
    assert not any(recipe.planted or recipe.scale != "unit" for recipe in swept[: len(swept) // 8])
    assert max(recipe.dims["k"] for recipe in swept[:9]) > 65_536
    assert any(recipe.planted for recipe in early) and any(recipe.layouts for recipe in first)
    assert any(0 in recipe.dims.values() for recipe in first) and any(recipe.scale != "unit" for recipe in early)


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_sweep_fits_in_the_cases_that_pytest_gives_by_default(name):
    assert len(searched(name)[1]) < 800


def test_the_sweep_does_not_depend_on_what_the_dimensions_are_called():
    space = searched("numba.softmax")[0]
    signature = replace(
        space.signature,
        dims=dict(zip(["rows", "hidden"], space.signature.dims.values(), strict=True)),
        tensors={name: replace(x, axes=("rows", "hidden")) for name, x in space.signature.tensors.items()},
    )
    dims = dict(zip(signature.dims, space.dims.values(), strict=True))
    renamed = sweep(replace(space, signature=signature, dims=dims, cost=product_of))
    assert [list(each.dims.values()) for each in renamed] == [list(each.dims.values()) for each in sweep(space)]


def test_long_shapes_are_not_all_thin():
    _, swept, _ = searched("numba.gemm")
    for dim in "mnk":
        assert any(x.dims[dim] > 32_768 and min(x.dims[each] for each in "mnk") >= 3 for x in swept)


def test_every_axis_is_swept_at_every_rank_among_axes_of_1():
    space, swept, _ = searched("torch.softmax")
    cases = [
        builtin.matching("torch.softmax")["torch.softmax"].target.op.build(x, space)
        for x in swept
        if x.choices and product_of(x.dims) == 3
    ]
    seen = {(case.operands["x"].shape, case.params["axis"]) for case in cases}
    assert {((*[1] * axis, 3, *[1] * (rank - axis - 1)), axis) for rank in range(1, 8) for axis in range(rank)} <= seen
