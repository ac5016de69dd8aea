"""The functions that compare two values, and what can be learnt of a tolerance by calling one again."""

import inspect
import logging
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any
from unittest.mock import patch

import numpy as np
import pytest
import torch

from auditor.errors import UsageError
from auditor.observing.observer import is_plain

USUAL = ("torch.testing.assert_close", "numpy.testing.assert_allclose", "numpy.allclose")
_EXPECTED = re.compile(r"ref|expect|desired|want|gold|true|baseline")
_TOO_LARGE = 1.05


@dataclass(frozen=True)
class Comparison:
    """Of two arrays. The first is the actual one, as far as the function's arguments tell."""

    sides: tuple[Any, Any]
    holds: Callable[[Any, Any], bool]
    """The same comparison, of other values."""
    is_ordered: bool


def replace_everywhere(names: list[str], compared: Callable[..., Any], stack: ExitStack) -> None:
    """Until the stack closes, a call of each function, under any name in any module, goes to `compared`."""
    wrappers = {}
    for name in names:
        try:
            function = pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UsageError(f"audit_assert_helpers names {name}, which does not import: {error}") from None
        if not (inspect.isfunction(function) or name in USUAL):
            raise UsageError(f"audit_assert_helpers names {name}, which is no function")
        wrappers[id(function)] = _wrapped(function, name in USUAL, compared)
    for module in list(sys.modules.values()):
        own = {key: wrappers[id(x)] for key, x in list(getattr(module, "__dict__", {}).items()) if id(x) in wrappers}
        for key, wrapper in own.items():
            stack.enter_context(patch.object(module, key, wrapper))


def _wrapped(function: Any, is_ordered: bool, compared: Callable[..., Any]) -> Any:
    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return compared(partial(function, *args, **kwargs), partial(comparisons, function, args, kwargs, is_ordered))

    return wrapper


def comparisons(function: Any, args: Any, kwargs: dict[str, Any], is_ordered: bool) -> Iterator[Comparison]:
    """A function compares its first two arguments that hold arrays, which may be lists or dictionaries of them."""
    bound = inspect.signature(function).bind(*args, **kwargs)
    names = (
        list(bound.arguments)[:2] if is_ordered else [x for x, value in bound.arguments.items() if _arrays(value)][:2]
    )
    if len(names) < 2:
        return
    hints = [bool(_EXPECTED.search(name)) for name in names]
    names = names[::-1] if hints == [True, False] else names

    def holds(actual: Any, expected: Any) -> bool:
        bound.arguments.update(zip(names, (actual, expected), strict=True))
        before = logging.root.manager.disable
        logging.disable()
        try:
            with warnings.catch_warnings(action="ignore"):
                return has_held(function(*bound.args, **bound.kwargs))
        except (Exception, pytest.fail.Exception):
            return False
        finally:
            logging.disable(before)

    first, second = (bound.arguments[name] for name in names)
    actuals, expecteds = _arrays(first), _arrays(second)
    for path in actuals | expecteds or [()]:
        yield Comparison(
            (actuals.get(path, first), expecteds.get(path, second)), holds, is_ordered or hints[0] != hints[1]
        )


def has_held(returned: Any) -> bool:
    """A comparison fails by raising, or by returning False."""
    return not isinstance(returned, bool | np.bool_) or bool(returned)


def _arrays(value: Any, path: tuple[Any, ...] = ()) -> dict[Any, Any]:
    if isinstance(value, torch.Tensor | np.ndarray):
        return {path: value}
    items = value.items() if isinstance(value, Mapping) else enumerate(value) if isinstance(value, list | tuple) else ()
    return {inner: x for key, child in items for inner, x in _arrays(child, (*path, key)).items()}


def as_tensor(value: Any) -> Any:
    """The tensor that a value is, or that a NumPy array is a view of. Otherwise None."""
    base = value
    while isinstance(base, np.ndarray):
        base = base.base
    if base is value or not is_plain(base):
        return value if is_plain(value) else None
    if value.dtype != base.numpy().dtype or min(value.strides, default=0) < 0:
        return None
    offset = (value.ctypes.data - base.untyped_storage().data_ptr()) // value.itemsize
    return base.as_strided(value.shape, [x // value.itemsize for x in value.strides], offset)


def tolerance_figures(comparison: Comparison, sides: tuple[Any, Any], at: int, dtype: Any) -> dict[str, Any]:
    """What the tolerance would pass in place of the side `at`, which was made in `dtype`, and the tightest one."""
    actual, expected = sides[at].detach(), sides[1 - at].detach()
    if not (
        actual.is_floating_point() and actual.shape == expected.shape and actual.dtype.itemsize > 1 and actual.numel()
    ):
        return {}
    expected = expected.to(actual.device)

    def passes(values: Any) -> bool:
        given = list(comparison.sides)
        given[at] = (
            values
            if torch.is_tensor(given[at])
            else values.cpu().numpy()
            if isinstance(given[at], np.ndarray)
            else values.item()
        )
        return comparison.holds(*given)

    rtol, atol, squares = torch.finfo(dtype).eps, 0.0, np.zeros(2)
    for got, wanted in zip(*(x.reshape(-1).split(1 << 22) for x in (actual, expected)), strict=True):
        gaps, sizes = (x.nan_to_num(0, 0, 0).abs() for x in (got.double() - wanted.double(), wanted.double()))
        most, *sums = torch.stack([(gaps - rtol * sizes).max(), gaps.square().sum(), sizes.square().sum()]).tolist()
        atol, squares = max(atol, most), squares + sums
    if not squares[1]:
        return {}
    return {
        "passes_zeros": passes(torch.zeros_like(actual)),
        "passes_5_percent": passes((expected * _TOO_LARGE).to(actual.dtype)),
        "rtol": rtol,
        "atol": atol,
        "relative_error": float(np.sqrt(squares[0] / squares[1])),
    }
