"""The `@auditor.target` decorator."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from auditor.errors import UsageError
from auditor.ops import op_named
from auditor.ops.op import Op
from auditor.targets.arrays import LIBRARIES
from auditor.targets.choices import contract_of, known_format, listed, resolve_formats
from auditor.targets.target import Target
from oracles.contract import Contract
from oracles.formats import FORMATS
from strategies.buffers import BOUNDARY
from strategies.layouts import FAMILIES
from strategies.space import MOST_ELEMENTS, Sizes

F = TypeVar("F", bound=Callable[..., Any])

_ATTRIBUTE = "__auditor_declaration__"


@dataclass(frozen=True)
class Declaration:
    target: Target
    function: Callable[..., Any]
    home: dict[str, Any]
    """The globals of the module that declared it."""


def declaration_of(value: object) -> Declaration | None:
    return getattr(value, _ATTRIBUTE, None) if inspect.isfunction(value) else None


def target(
    op: str,
    *,
    dtypes: Iterable[Any] | str | None = None,
    other_dtypes: Iterable[Any] | str = (),
    out_dtype: Any = None,
    arrays: str = "numpy",
    layouts: str | Mapping[str, str] | None = None,
    order: str = "column",
    align: int | None = None,
    batched: bool | None = None,
    limits: Mapping[str, tuple[int, int | None]] | None = None,
    multiple_of: Mapping[str, int] | None = None,
    scales: str = "tensor",
    scalars: str = "host",
    validates: bool = False,
    contract: Contract | str | Mapping[Any, Contract | str] = "ieee",
) -> Callable[[F], F]:
    """Declare a function as a kernel to audit. Its parameter names say what it supports; see docs/targets.md."""
    if callable(op):
        raise UsageError('say which op the function computes, as in @auditor.target("gemm")')
    chosen, home = op_named(op), sys._getframe(1).f_globals

    def declare(function: F) -> F:
        name = getattr(function, "__name__", type(function).__name__)
        try:
            parameters = _parameters(function, chosen)
            stacked = "batch_count" in parameters if batched is None else bool(batched)
            _check_call(chosen, parameters, arrays, stacked)
            outputs = {fmt: known_format(out).name for fmt, out in _by_format(out_dtype).items()}
            entries = ["float32"] if dtypes is None else listed(dtypes)
            others = FORMATS if dtypes is None else [known_format(fmt).name for fmt in listed(other_dtypes)]
            declared = Target(
                name=name,
                source="",
                op_name=op,
                parameters=parameters,
                dtypes=dict(resolve_formats(chosen, entry, outputs) for entry in entries),
                other_dtypes=tuple(others),
                outputs=outputs,
                arrays=_one_of("arrays", arrays, LIBRARIES),
                layouts=_layouts(chosen, layouts, "lda" in parameters, arrays),
                order=_one_of("order", order, ("column", "row")),
                align=_alignment(align),
                batched=stacked,
                dims=_dims((*chosen.dims, *["batch"] * stacked), limits or {}, multiple_of or {}),
                scales=_one_of("scales", scales, ("tensor", "row")),
                scalars=_one_of("scalars", scalars, ("host", "device", "both")),
                validates=bool(validates),
                contracts={fmt: contract_of(each) for fmt, each in _by_format(contract).items()},
            )
            if not declared.dtypes:
                raise UsageError("dtypes is empty")
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

        # A wrapper of its own lets one function be declared several times, and lets a built-in be declared at all.
        @functools.wraps(function)
        def kernel(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        setattr(kernel, _ATTRIBUTE, Declaration(declared, function, home))
        return cast(F, kernel)

    return declare


def taking(name: str, parameters: Iterable[str], function: F) -> F:
    """Give a function of keyword arguments a name and a signature, so that it can be declared."""
    named = [inspect.Parameter(parameter, inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    function.__signature__, function.__name__ = inspect.Signature(named), name  # type: ignore[attr-defined]
    return function


def _one_of(keyword: str, value: Any, choices: Iterable[str]) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{keyword} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _by_format(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {known_format(fmt).name: each for fmt, each in value.items()}
    return {} if value is None else dict.fromkeys(FORMATS, value)


def _parameters(function: Callable[..., Any], op: Op) -> tuple[str, ...]:
    try:
        given = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise UsageError(f"its parameters cannot be read; wrap it in a function of {', '.join(op.required)}") from None
    named = [p for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    blas = op.blas if "lda" in (p.name for p in named) else ()
    known = (*op.required, *op.optional, *blas, "formats")
    for parameter in named:
        if parameter.name not in known and parameter.default is parameter.empty:
            hint = "; it belongs to the BLAS form, which a function chooses by naming lda" * (parameter.name in op.blas)
            raise UsageError(f"{op.name} has no parameter {parameter.name!r}{hint}. It offers {', '.join(known)}")
    parameters = tuple(p.name for p in named if p.name in known)
    if missing := [name for name in op.required if name not in parameters]:
        raise UsageError(f"a {op.name} target must take {', '.join(op.required)}, and it lacks {', '.join(missing)}")
    return parameters


def _check_call(op: Op, parameters: tuple[str, ...], arrays: str, batched: bool) -> None:
    if op.output not in parameters and (asker := next((x for x in ("beta", "lda") if x in parameters), None)):
        raise UsageError(f"it takes {asker}, so it must also take the output {op.output}")
    if arrays == "jax" and op.output in parameters:
        raise UsageError(f"JAX arrays cannot be written to: drop {op.output} and return the result")
    if batched and not op.batchable:
        raise UsageError(f"{op.name} has no batched form")
    if batched and "lda" in parameters and "batch_count" not in parameters:
        raise UsageError("a batched function in BLAS form must take batch_count")


def _layouts(op: Op, layouts: str | Mapping[str, str] | None, blas: bool, arrays: str) -> dict[str, str]:
    names = [name for name, operand in op.operands.items() if operand.strided]
    given = layouts if isinstance(layouts, Mapping) else {} if layouts is None else dict.fromkeys(names, layouts)
    for name, family in given.items():
        _one_of("an operand in layouts", name, op.operands)
        _one_of("layouts", family, FAMILIES)
    if arrays == "jax":  # its arrays have no strides
        return dict.fromkeys(names, "contiguous")
    return {name: given.get(name, "blas" if blas else "any") for name in names}


def _alignment(align: Any) -> int | None:
    if align is not None and align not in [2**power for power in range(BOUNDARY.bit_length())]:
        raise UsageError(f"align must be a power of two up to {BOUNDARY}, not {align!r}")
    return align and int(align)


def _dims(names: tuple[str, ...], limits: Mapping[str, Any], multiples: Mapping[str, Any]) -> dict[str, Sizes]:
    if not (isinstance(limits, Mapping) and isinstance(multiples, Mapping)):
        raise UsageError('limits and multiple_of go by dimension, as in {"n": (1, 256)} and {"k": 8}')
    for name in (*limits, *multiples):
        _one_of("a dimension", name, names)
    dims = {}
    for name in names:
        pair, multiple = limits.get(name, (0, None)), multiples.get(name, 1)
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(x, int | None) for x in pair)):
            raise UsageError(f"the limits of {name} must be two integers, (least, most), not {pair!r}")
        if not isinstance(multiple, int) or multiple < 1:
            raise UsageError(f"multiple_of {name} must be a positive integer, not {multiple!r}")
        sizes = Sizes(pair[0] or 0, MOST_ELEMENTS if pair[1] is None else min(pair[1], MOST_ELEMENTS), multiple)
        if not 0 <= sizes.least <= sizes.fit(0):
            raise UsageError(f"no size of {name} up to {MOST_ELEMENTS:,} is within {pair} and a multiple of {multiple}")
        dims[name] = sizes
    return dims
