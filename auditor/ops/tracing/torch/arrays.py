"""PyTorch's operators that make, join and rearrange tensors."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from auditor.ops.tracing.builder import Builder, Value
from auditor.ops.tracing.operations import elementwise as ew
from auditor.ops.tracing.operations import moves
from auditor.ops.tracing.torch.table import (
    RULES,
    as_dtype,
    format_of,
    format_of_number,
    held_in,
    promoted,
    rule,
)


@rule("full", factory=True)
def full(builder: Builder, shape: Sequence[int], number: Any, dtype: Any = None) -> Value:
    fmt = format_of_number(number) if dtype is None else format_of(dtype)
    return moves.broadcast(held_in(builder, number, fmt), shape)


def _full_like(x: Value, shape: Sequence[int] | None, number: Any, dtype: Any = None) -> Value:
    return moves.broadcast(held_in(x.builder, number, as_dtype(x, dtype).fmt), x.shape if shape is None else shape)


for _name, _number in (("zeros", 0.0), ("empty", 0.0), ("ones", 1.0)):
    rule(_name, factory=True)(lambda builder, shape, dtype=None, number=_number: full(builder, shape, number, dtype))
    RULES[f"new_{_name}"] = partial(_full_like, number=_number)
    RULES[f"{_name}_like"] = partial(_full_like, shape=None, number=_number)
rule("scalar_tensor", factory=True)(lambda builder, number, dtype=None: full(builder, (), float(number), dtype))
rule("empty_strided", "empty_permuted", factory=True)(
    lambda builder, shape, _, dtype=None: full(builder, shape, 0.0, dtype)
)
RULES.update(new_full=_full_like, zero=moves.zeros_like)
RULES["full_like"] = lambda x, number, dtype=None: _full_like(x, None, number, dtype)


@rule("arange", factory=True)
def arange(builder: Builder, *ends: Any, dtype: Any = None) -> Value:
    start, stop, step = (0, ends[0], 1) if len(ends) == 1 else (*ends, 1)[:3]
    fmt = format_of_number(start + stop + step) if dtype is None else format_of(dtype)
    places = builder.arange(math.ceil((stop - start) / step))
    places = (
        places if start % 1 == step % 1 == 0 else places.to((format_of_number(0.0) if fmt.integer else fmt).accumulator)
    )
    return (places if (start, step) == (0, 1) else places * step + start).to(fmt)


@rule("cat")
def cat(parts: Sequence[Value], dim: int = 0) -> Value:
    return moves.concatenate([x for x in promoted(*parts) if x.shape != (0,)] or promoted(*parts)[:1], dim)


@rule("stack")
def stack(parts: Sequence[Value], dim: int = 0) -> Value:
    return moves.stack(promoted(*parts), dim)


@rule("constant_pad_nd")
def pad(x: Value, widths: Sequence[int], value: float = 0) -> Value:
    return moves.pad(x, list(zip(widths[::2], widths[1::2], strict=True))[::-1], held_in(x.builder, value, x.fmt))


def _above_diagonal(x: Value) -> Value:
    return moves.places(x.builder, x.shape, -1) - moves.places(x.builder, x.shape, -2)


RULES["repeat"] = moves.tile
RULES["flip"] = RULES["rev"] = moves.flip
RULES["tril"] = lambda x, diagonal=0: ew.where(_above_diagonal(x) <= diagonal, x, 0)
RULES["triu"] = lambda x, diagonal=0: ew.where(_above_diagonal(x) >= diagonal, x, 0)
