"""Reading jaxprs: their nested equations, and where in the source each comes from."""

from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any


def opened(jaxpr: Any) -> Any:
    """A jaxpr without the constants that it may be closed over."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def equations_within(jaxpr: Any) -> Iterator[Any]:
    for equation in opened(jaxpr).eqns:
        yield equation
        for parameter in equation.params.values():
            for each in parameter if isinstance(parameter, tuple) else [parameter]:
                if hasattr(each, "eqns"):
                    yield from equations_within(each)


def frames_of(equation: Any) -> Iterator[tuple[CodeType, int]]:
    """The calls that led to an equation, going outwards, each with its line."""
    if (traceback := equation.source_info.traceback) is not None:
        for code, offset in zip(*traceback.raw_frames(), strict=True):
            yield code, _line_at(code.co_filename, code, offset)


@lru_cache(maxsize=4096)
def _line_at(file: str, code: CodeType, offset: int) -> int:
    """The file is part of the cache's key, since code objects compare equal without it."""
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line)
    return next(lines, code.co_firstlineno)


def is_jaxs(file: str) -> bool:
    return "/jax/_src/" in file


def name_in_jax(traced: Any) -> str | None:
    """The name of the function that a jaxpr or a derivative rule was made from, if that function is JAX's own."""
    source = getattr(getattr(opened(traced), "debug_info", None), "func_src_info", None) or ""
    name, _, file = source.partition(" at ")
    return name if is_jaxs(file) else None
