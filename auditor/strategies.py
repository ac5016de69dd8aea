"""Hypothesis strategies for your own tests, with the values and shapes that the auditor's search uses.

@given(auditor.strategies.operands("gemm", "float16"))
def test_my_gemm(given):
    auditor.assert_accurate("gemm", my_gemm(**given), **given)
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from auditor.errors import UsageError
from auditor.ops.case import Case
from auditor.ops.inference import draft_op
from auditor.ops.library import op_named, resolved
from auditor.ops.reference import reference_of
from auditor.targets.call import call_of
from auditor.targets.choices import known_fills, known_format, listed
from auditor.targets.keywords import offered
from auditor.targets.target import Target
from auditor.targets.undeclared import without_kernel
from oracles.contract import Contract
from oracles.formats.rounding import encode
from strategies import dimensions
from strategies.buffers import View
from strategies.recipes import recipes
from strategies.specials import SPECIALS

__all__ = ["operands", "shapes", "special_values"]


def operands(
    op: str,
    dtype: Any = "float32",
    *,
    optional: Iterable[str] | str = (),
    fills: Iterable[str] | str = (),
    **declared: Any,
) -> st.SearchStrategy[dict[str, Any]]:
    """An op's arguments by name, as NumPy views into guarded buffers.

    `optional` names further arguments, such as "alpha", "beta" and "c". `fills` restricts the values. Other keywords
    are those of `auditor.target`, such as `layouts`, `limits` and `batched`.
    """
    kernel = _declared(op, [dtype], listed(optional), declared)
    space = replace(kernel.space(next(iter(kernel.dtypes.values())), Contract()), fills=known_fills(fills))

    def arguments(case: Case) -> dict[str, Any]:
        call, arena = call_of(case, kernel)
        return {name: x.of(arena.image) if isinstance(x, View) else x for name, x in call.arguments.items()}

    return recipes(space).map(lambda recipe: arguments(kernel.op.build(recipe, space)))


def shapes(op: str, **declared: Any) -> st.SearchStrategy[dict[str, int]]:
    """An op's dimensions by name: mostly tiny, often just past a tile, sometimes long or large.

    It takes `limits`, `multiple_of` and `batched`, as `auditor.target` does.
    """
    kernel = _declared(op, None, (), declared)
    return dimensions.shapes(kernel.space(next(iter(kernel.dtypes.values())), Contract()))


def special_values(dtype: Any) -> st.SearchStrategy[Any]:
    """NaN, ±Inf, ±0, half-max, the subnormals' ends and the format's ends, as far as the format holds them."""
    if not (fmt := known_format(dtype)).stored:
        raise UsageError(f"{fmt} is a narrowing, not a format of arrays")
    return st.sampled_from(list(encode(np.array([special(fmt.real) for special in SPECIALS.values()]), fmt)))


def _declared(op: str, dtypes: list[Any] | None, optional: Iterable[str], declared: Mapping[str, Any]) -> Target:
    reference = reference_of(resolved(op))
    required = offered(draft_op(reference) if reference else op_named(op))[0]
    return without_kernel(op, [*required, *optional], {"dtypes": dtypes, **declared}).target
