import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from oracles.formats import FORMATS
from oracles.formats.rounding import decode
from strategies.buffers import PAGE, lay_out, poison
from strategies.layouts import FAMILIES, ROW_MAJOR, Layout, freedom
from strategies.recipes import layouts

ANY = freedom(FAMILIES["any"] - {"broadcast"}, order=ROW_MAJOR, rank=3, batch_axes=1)


@seed(0)
@settings(max_examples=200, deadline=None, database=None)
@given(layouts(ANY), st.tuples(*[st.integers(0, 5)] * 3))
def test_a_view_holds_its_values_and_every_other_element_is_poison(layout, shape):
    values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    arena = lay_out({"a": (values, layout)})
    assert np.array_equal(arena.views["a"].of(arena.image), values)
    assert np.count_nonzero(~np.isnan(arena.image.view(np.float32))) == values.size
    flat = arena.views["a"].flat()
    assert flat.start >= 1024 and flat.start + 4 * flat.shape[0] + 1024 <= arena.size
    assert flat.start % 256 == 4 * layout.offset


def test_alignment_holds_for_the_base_and_the_outer_strides():
    aligned = freedom(FAMILIES["blas"], order=ROW_MAJOR, rank=3, batch_axes=1, align=8)
    for layout in [aligned.plain, *aligned.variants()]:
        view = lay_out({"a": (np.zeros((2, 3, 5), np.float16), layout)}).views["a"]
        assert view.start % 16 == 0
        assert sorted(stride % 8 for stride in view.strides) == [0, 0, 1]


@pytest.mark.parametrize("fmt", [fmt for fmt in FORMATS.values() if fmt.stored], ids=str)
def test_poison_is_nan_or_else_the_largest_value(fmt):
    value = decode(poison(fmt, variant=3))
    assert np.isnan(value).all() if fmt.has_nan else (value == fmt.largest).all()


def test_computing_with_poison_changes_its_bits():
    with np.errstate(invalid="ignore"):
        assert (poison(FORMATS["float32"]) * 1).tobytes() != poison(FORMATS["float32"]).tobytes()


def test_a_far_layout_reaches_past_2_to_the_31_with_a_small_image():
    arena = lay_out({"a": (np.ones((5, 3), np.float32), Layout(far=31))})
    stride = arena.views["a"].strides[0]
    assert stride < 2**31 < 4 * stride
    assert arena.image.nbytes < 20_000
    assert sum(length for _, _, length in arena.windows) == arena.image.nbytes


@seed(0)
@settings(max_examples=200, deadline=None, database=None)
@given(st.data(), st.lists(st.integers(1, 3), max_size=7))
def test_no_two_elements_share_an_address_at_any_rank(data, shape):
    layout = data.draw(layouts(freedom(FAMILIES["any"] - {"broadcast"}, order=ROW_MAJOR, rank=7)))
    values = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    arena = lay_out({"a": (values, layout.at_rank(len(shape)))})
    assert np.array_equal(arena.views["a"].of(arena.image), values)


@pytest.mark.parametrize("base", [4, 16, 256])
def test_a_fence_comes_as_close_as_the_alignment_allows_and_no_window_touches_it(base):
    values = np.ones((3, 5), np.float32)
    arena = lay_out({"a": (values, Layout(fence_after=base)), "b": (values, Layout(fence_before=True))})
    after, before = arena.fences
    assert arena.views["a"].start % base == 0 <= after - arena.views["a"].start - values.nbytes < base
    assert (after % PAGE, before % PAGE, arena.views["b"].start) == (0, 0, before + PAGE)
    assert not any(
        start < fence + PAGE and fence < start + n for _, start, n in arena.windows for fence in arena.fences
    )
