"""The elementwise functions that are not ufuncs: choosing, clipping and rounding."""

from typing import Any

import numpy as np

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.numpy.array import cast, lifted, new, store, traced_among
from auditor.ops.tracing.numpy.probes import operand, probed
from auditor.ops.tracing.numpy.table import RULES, format_of, rule
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.refusal import Refusal


@rule(np.where)
def where(condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    a, b = map(operand, choices)
    dtype = probed(np.where, True, a, b)
    result = ew.where(cast(condition, bool), cast(a, dtype), cast(b, dtype))
    return new(result, all(x.in_order for x in traced_among([condition, a, b])))


@rule(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Value:
    conditions, choices = [lifted(x) for x in condlist], [operand(x) for x in choicelist]
    dtype = probed(np.select, conditions, choices, operand(default))
    result = cast(default, dtype)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = ew.where(condition.value, cast(choice, dtype), result)
    return result


@rule(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Value:
    a, ends = lifted(a), [operand(min if a_min is None else a_min), operand(max if a_max is None else a_max)]
    x = cast(a, dtype := probed(np.clip, a, *ends))
    # A Python integer need not be in the dtype's range.
    return ew.clamp(x, *(end if end is None or type(end) is int else cast(end, dtype) for end in ends))


@rule(np.round, np.around)
def rounded(a: Any, decimals: int = 0) -> Value:
    x = cast(a, probed(np.round, a, decimals))
    if x.fmt.integer and decimals < 0:
        raise Refusal.no_rule("round of integers to tens")
    if x.fmt.integer or not decimals:
        return x if x.fmt.integer else x.apply("round_half_even")
    scale = 10.0 ** abs(decimals)
    return (
        (x * scale).apply("round_half_even") / scale if decimals > 0 else (x / scale).apply("round_half_even") * scale
    )


@rule(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    integer = format_of(x.dtype).integer
    if not integer and not issubclass(x.dtype.type, np.floating):
        raise Refusal(f"uses nan_to_num on {x.dtype}, which NumPy leaves as it is: cast to float32 first")
    numbers = (None if each is None else float(each) for each in (nan, posinf, neginf))
    result = x.value if integer else ew.nan_to_num(x.value, *numbers)
    return result if copy or x.is_scalar else store(x, result)


RULES[np.fix] = lambda x: np.trunc(x)
RULES[np.isposinf] = lambda x: np.isinf(x) & (x > 0)
RULES[np.isneginf] = lambda x: np.isinf(x) & (x < 0)
