"""Hypothesis strategies for your own tests, with the values and shapes that the auditor's search uses.

@given(auditor.strategies.operands("gemm", "float16", arrays="torch"))
@settings(deadline=None)
def test_my_gemm(operands):
    assert auditor.check("gemm", my_gemm(**operands), **operands).ok
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from auditor.engine.judge.programs import LocalReference, Programs
from auditor.errors import Unavailable, Unsupported, UsageError
from auditor.ops.case import Case
from auditor.ops.examples import named_arguments
from auditor.ops.functions import name_of
from auditor.ops.inference import draft_op
from auditor.ops.library import op_named, resolved
from auditor.ops.reference import reference_of
from auditor.targets.arrays import library_named, on_gpu
from auditor.targets.call import call_of
from auditor.targets.choices import known_fills, known_format, listed
from auditor.targets.declare import Declaration
from auditor.targets.invoke import Invoker
from auditor.targets.keywords import offered
from auditor.targets.machine import uses_gpu
from auditor.targets.undeclared import by_example, call_in, without_kernel
from oracles.contract import Contract
from oracles.formats.rounding import decode, encode, with_bits
from strategies import dimensions
from strategies.recipes import recipes
from strategies.space import MOST_ELEMENTS, Space
from strategies.specials import SPECIALS

__all__ = ["operands", "shapes", "special_values"]

_LIMITS = st.integers(1, MOST_ELEMENTS)
"""An upper limit, which Hypothesis shrinks for as long as the test still fails. About half are under 4,096."""


def operands(
    op: str | Callable[..., Any],
    dtype: Any = None,
    *,
    optional: Iterable[str] | str = (),
    fills: Iterable[str] | str = (),
    example: Any = None,
    device: str | None = None,
    **declared: Any,
) -> st.SearchStrategy[dict[str, Any]]:
    """Draw an op's arguments by name. A failing example shrinks to small sizes and to a few short numbers.

    Args:
        op: A built-in op's name, or a reference.
        dtype: The format of the floating-point arrays. The default is the example's, or else float32.
        optional: Arguments to draw besides the required ones, such as "alpha", "beta" and "c".
        fills: Use only these patterns of values, which `auditor list` shows. Some entries may be zeroed, more
            often in a large operand, which is how a failing example shrinks.
        example: The arguments of one call, for a reference that has no declaration.
        device: "cpu" or "cuda". The default is the example's, or else the GPU if there is one.
        **declared: Keywords of `auditor.target`, such as `arrays`, `layouts` and `limits`.
    """
    declaration, fixed = _declared(op, dtype, listed(optional), example, declared)
    space, target = replace(_space(declaration), fills=known_fills(fills)), declaration.target
    gpu = uses_gpu(device or ("cpu" if fixed and not any(map(on_gpu, fixed.values())) else "auto"))
    try:
        library_named(target.arrays, gpu)
    except Unavailable as error:
        raise UsageError(str(error)) from None
    programs, drawn = Programs(LocalReference(declaration.reference), target), recipes(space, _sizes(space))

    @st.composite
    def arguments(draw: st.DrawFn) -> dict[str, Any]:
        case = target.op.build(draw(drawn), space)
        for name in space.filled:
            case = _simplified(case, name, *draw(st.tuples(_LIMITS, _LIMITS, _LIMITS)))
        try:
            call, _ = call_of(programs.completed(case), target)
        except Unsupported:
            reject()
        invoker = Invoker(declaration, gpu)  # it has memory of its own, so that no two examples share any
        placed = invoker.place(call)
        invoker.arrays.synchronize()
        return fixed | placed

    return arguments()


def shapes(op: str | Callable[..., Any], *, example: Any = None, **declared: Any) -> st.SearchStrategy[dict[str, int]]:
    """Draw an op's dimensions by name. Most are tiny, many are just past a tile, and some are long or large.

    Args:
        op: A built-in op's name, or a reference.
        example: The arguments of one call, for a reference that has no declaration.
        **declared: Keywords of `auditor.target`, such as `limits`, `multiple_of` and `batched`.
    """
    return _sizes(_space(_declared(op, None, (), example, declared)[0]))


def special_values(dtype: Any) -> st.SearchStrategy[Any]:
    """Draw NaN, ±Inf, ±0, half-max, or an end of the subnormal or normal range, as far as the format holds them.

    Args:
        dtype: The format of the NumPy scalars that are drawn.
    """
    if not (fmt := known_format(dtype)).stored:
        raise UsageError(f"{fmt} is not a format of arrays")
    return st.sampled_from(list(encode(np.array([special(fmt.real) for special in SPECIALS.values()]), fmt)))


@st.composite
def _sizes(draw: st.DrawFn, space: Space) -> dict[str, int]:
    """The search's shapes, each size with a limit through which Hypothesis can shrink it one step at a time."""
    return space.fit({dim: min(size, draw(_LIMITS)) for dim, size in draw(dimensions.shapes(space)).items()})


def _simplified(case: Case, name: str, first: int, last: int, bits: int) -> Case:
    """Zero an operand's entries that are not among both its `first` and its `last`, and round the rest to `bits`."""
    values = decode(case.operands[name])
    places = np.arange(values[0].size).reshape(values.shape[1:])
    if bits < case.format_of(name).real.precision:
        case = case.with_values(name, with_bits(values, bits), np.isfinite(values))
    return case.with_values(name, 0.0, (places >= first) | (places < places.size - last))


def _space(declaration: Declaration) -> Space:
    return declaration.target.space(next(iter(declaration.target.dtypes.values())), Contract())


def _declared(
    op: Any, dtype: Any, optional: Iterable[str], example: Any, declared: Mapping[str, Any]
) -> tuple[Declaration, dict[str, Any]]:
    """Declare a target that takes the arguments to be drawn. Also returns the example's arguments by name."""
    keywords, reference = ({} if dtype is None else {"dtypes": [dtype]}) | dict(declared), reference_of(resolved(op))
    if example is not None:
        return by_example(op, op, example, keywords)[0], named_arguments(op, *call_in(example))
    if callable(op) and not reference:
        raise UsageError(f"{name_of(op)} has no declaration, so give example=, the arguments of one call of it")
    draft = draft_op(reference) if reference else op_named(op)
    own = draft.signature.params if reference and not reference.ready_made else ()
    return without_kernel(op, [*offered(draft)[0], *own, *optional], keywords), {}
