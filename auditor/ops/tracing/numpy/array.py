"""The array that a reference is given, and how its calls reach their rules."""

import inspect
import operator
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from auditor.ops.tracing.builder import Value
from auditor.ops.tracing.numpy.buffers import Buffer
from auditor.ops.tracing.numpy.strided import Strided
from auditor.ops.tracing.numpy.table import RULES, THREAD, active, format_of, has_format, inside_rule
from auditor.ops.tracing.refusal import Refusal

_OF_THE_TWIN = {"size", "itemsize", "nbytes", "device"}
_PROPERTIES = {"T": np.transpose, "mT": np.matrix_transpose, "real": np.real}
_AS_FUNCTIONS = {
    *("all", "any", "argmax", "argmin", "argsort", "clip", "conj", "conjugate", "cumprod", "cumsum", "diagonal"),
    *("dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum"),
    *("swapaxes", "take", "trace", "var"),
}
"""The methods that take the same arguments as the functions of their names."""


class TracedArray(Strided, NDArrayOperatorsMixin):
    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` takes the same branch as it would with a real array."""
        return self.dtype.type if self.is_scalar else np.ndarray

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if any(type(out) is TracedArray and out.is_scalar for out in kwargs.get("out", ())):
            del kwargs["out"]  # `total += x` makes a new scalar
        return call(name, getattr(ufunc, method), RULES[np.ufunc](ufunc, method), args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return call(function.__name__, function, RULES.get(function), args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return call("index", operator.getitem, RULES[operator.getitem], (self, key), {})

    def __setitem__(self, key: Any, values: Any) -> None:
        call("assign", operator.setitem, RULES[operator.setitem], (self, key, values), {})

    def __iter__(self) -> Iterator[Any]:
        if self.ndim == 1 and format_of(self.dtype).integer and not self.varies:
            return iter(self.concrete())
        return (self[at] for at in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    def __copy__(self, memo: Any = None) -> Any:
        return np.copy(self)

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_TWIN:
            return getattr(self.twin, name)
        if name in _PROPERTIES:
            return _PROPERTIES[name](self)  # type: ignore[operator]
        if name in _AS_FUNCTIONS:
            return partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")
        if not callable(method := getattr(np.ndarray, name)):
            raise Refusal.no_rule(f"an array's {name}")
        return lambda *args, **kwargs: call(name, method, RULES.get(method), (self, *args), kwargs)


def traced_among(tree: Any) -> list[TracedArray]:
    if type(tree) is TracedArray:
        return [tree]
    return [found for each in tree for found in traced_among(each)] if isinstance(tree, list | tuple) else []


def mapped(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """The tree of lists and tuples, with the function applied to each leaf of exactly this type."""
    if type(tree) in (list, tuple):
        return type(tree)(mapped(each, kind, function) for each in tree)
    return function(tree) if type(tree) is kind else tree


def new(value: Value, row_major: bool = True) -> Any:
    return TracedArray(Buffer(value, row_major))


def result_of(value: Value, row_major: bool = True) -> Any:
    """A new array or, as most of NumPy's functions give at rank 0, a scalar."""
    return TracedArray(Buffer(value, row_major), is_scalar=not value.ndim)


def lifted(x: Any) -> Any:
    """Whatever NumPy takes for an array, as a traced one."""
    if type(x) is TracedArray:
        return x
    if traced_among(x):
        return RULES[np.stack]([lifted(each) for each in x])
    if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
        raise Refusal.no_rule(f"a {type(x).__name__}")
    array = np.asarray(x)
    return new(active().constant(array, format_of(array.dtype)), array.flags.c_contiguous)


def cast(x: Any, dtype: Any) -> Value:
    """An operand in this dtype. A Python number is a constant of that format, which a kernel need not round."""
    fmt = format_of(dtype)
    if type(x) in (bool, int, float):
        return active().constant(np.array(x, dtype) if fmt.integer else x, fmt)
    return lifted(x).value.to(fmt)


def store(out: Any, values: Value) -> Any:
    """Write a result to an array that was given for it."""
    if type(out) is TracedArray:
        out.write(values)
    else:
        out[...] = np.asarray(new(values))
    return out


_signature = cache(inspect.signature)


def call(name: str, real: Any, rule: Callable[..., Any] | None, args: Any, kwargs: dict[str, Any]) -> Any:
    """Trace one call by its rule. Without one, NumPy makes the call itself, if no operand depends on an input."""
    operands = traced_among([args, *kwargs.values()])
    if THREAD.builder is None:
        return _concretely(real, args, kwargs, operands)
    with inside_rule() as outermost:
        if outermost:
            THREAD.builder.at(name)
        if rule is None or (lacking := _lacking(name, rule, args, kwargs)):
            if any(x.varies for x in operands):
                raise Refusal.no_rule(name if rule is None else lacking)
            results = _concretely(real, args, kwargs, operands)
            return mapped(results, np.ndarray, lambda x: lifted(x) if has_format(x.dtype) else x)
        return _by_rule(rule, args, dict(kwargs), operands)


def _lacking(name: str, rule: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> str:
    """The part of a call that its rule does not follow, if there is one."""
    signature = _signature(rule)
    try:
        signature.bind(*args, **{key: x for key, x in kwargs.items() if key != "out"})
    except TypeError:
        unknown = [f"{key}=" for key in kwargs if key not in (*signature.parameters, "out")]
        return f"{name} with {', '.join(unknown) or f'{len(args)} positional arguments'}"
    return ""


def _by_rule(rule: Callable[..., Any], args: Any, kwargs: dict[str, Any], operands: list[TracedArray]) -> Any:
    out = None if "out" in _signature(rule).parameters else kwargs.pop("out", None)
    result = mapped(rule(*args, **kwargs), Value, lambda x: result_of(x, all(each.in_order for each in operands)))
    if out is None:
        return result
    (out,) = out if isinstance(out, tuple) else [out]
    wider = out.dtype != result.dtype and np.can_cast(result.dtype, out.dtype)
    if (
        wider
        and "dtype" in _signature(rule).parameters
        and not _signature(rule).bind(*args, **kwargs).arguments.get("dtype")
    ):
        return _by_rule(rule, args, kwargs | {"dtype": out.dtype, "out": out}, operands)  # NumPy sums in that dtype
    if out.shape != result.shape:
        raise ValueError(f"out has the shape {out.shape}, and the result {result.shape}")
    return store(out, result.value)


def _concretely(real: Any, args: Any, kwargs: dict[str, Any], operands: list[TracedArray]) -> Any:
    copies = {id(x): x.concrete() for x in operands}
    before = {key: copy.tobytes() for key, copy in copies.items()}
    args, values = mapped([list(args), list(kwargs.values())], TracedArray, lambda x: copies[id(x)])
    result = real(*args, **dict(zip(kwargs, values, strict=True)))
    for x in operands:
        if copies[id(x)].tobytes() != before[id(x)]:
            x.write(x.value.builder.constant(copies[id(x)], format_of(x.dtype)))
    return next((x for x in operands if result is copies[id(x)] and THREAD.builder), result)
