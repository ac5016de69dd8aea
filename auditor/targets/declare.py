"""The `@auditor.target` decorator."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from auditor.errors import UsageError
from auditor.ops.library import op_named
from auditor.ops.op import Op
from auditor.targets import blas_form
from auditor.targets.arrays import LIBRARIES
from auditor.targets.choices import contract_of, known_format, listed, resolve_formats
from auditor.targets.target import Target
from oracles.contract import Contract
from oracles.formats import FORMATS
from strategies.buffers import BOUNDARY
from strategies.layouts import COLUMN_MAJOR, FAMILIES, ROW_MAJOR
from strategies.signature import LEADING
from strategies.space import MOST_ELEMENTS, Sizes

F = TypeVar("F", bound=Callable[..., Any])

_ATTRIBUTE = "__auditor_declaration__"
_MOST_RANK = 8


@dataclass(frozen=True)
class Declaration:
    target: Target
    function: Callable[..., Any]
    home: dict[str, Any]
    """The globals of the module that declared it."""


def declaration_of(value: object) -> Declaration | None:
    return getattr(value, _ATTRIBUTE, None) if inspect.isfunction(value) else None


def target(
    op: str | Op,
    *,
    dtypes: Iterable[Any] | str | None = None,
    other_dtypes: Iterable[Any] | str = (),
    out_dtype: Any = None,
    arrays: str = "numpy",
    layouts: str | Mapping[str, str] | None = None,
    order: str = "column",
    align: int | None = None,
    batched: bool | None = None,
    ranks: tuple[int, int] | None = None,
    limits: Mapping[str, tuple[int, int | None]] | None = None,
    multiple_of: Mapping[str, int] | None = None,
    scales: str = "tensor",
    scalars: str = "host",
    validates: bool = False,
    concurrent: bool = False,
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
            _check_call(chosen, parameters, arrays)
            by_row = parameters if _one_of("scales", scales, ("tensor", "row")) == "row" else ()
            own = chosen.variant(parameters, _leading(chosen, parameters, stacked, ranks), by_row=by_row)
            outputs = {fmt: known_format(out).name for fmt, out in _by_format(out_dtype).items()}
            entries = ["float32"] if dtypes is None else listed(dtypes)
            others = FORMATS if dtypes is None else [known_format(fmt).name for fmt in listed(other_dtypes)]
            declared = Target(
                name=name,
                source="",
                op=own,
                parameters=parameters,
                dtypes=dict(resolve_formats(own, entry, outputs) for entry in entries),
                other_dtypes=tuple(others),
                outputs=outputs,
                arrays=_one_of("arrays", arrays, LIBRARIES),
                layouts=_layouts(chosen, layouts, "lda" in parameters, arrays),
                order=COLUMN_MAJOR if _one_of("order", order, ("column", "row")) == "column" else ROW_MAJOR,
                align=_alignment(align),
                ranks=ranks and (ranks[0], ranks[1]),
                dims=_dims(own, limits or {}, multiple_of or {}),
                scalars=_one_of("scalars", scalars, ("host", "device", "both")),
                validates=bool(validates),
                concurrent=bool(concurrent),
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


def offered(op: Op) -> tuple[list[str], list[str]]:
    """The arguments that a kernel of this op must take, and those that it may."""
    signature = op.signature
    required = [name for name, tensor in signature.tensors.items() if not tensor.optional and tensor.use != "out"]
    optional = sorted(
        (name for name in signature.tensors if name not in required), key=lambda x: x not in signature.outputs
    )
    return required, [*optional, *signature.params, *signature.dims]


def _parameters(function: Callable[..., Any], op: Op) -> tuple[str, ...]:
    required, optional = offered(op)
    try:
        given = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        raise UsageError(f"its parameters cannot be read; wrap it in a function of {', '.join(required)}") from None
    named = [p for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    blas = blas_form.PARAMETERS.get(op.name, ())
    known = (*required, *optional, *(blas if "lda" in (p.name for p in named) else ()), "formats")
    for parameter in named:
        if parameter.name not in known and parameter.default is parameter.empty:
            hint = "; it belongs to the BLAS form, which a function chooses by naming lda" * (parameter.name in blas)
            raise UsageError(f"{op.name} has no parameter {parameter.name!r}{hint}. It offers {', '.join(known)}")
    parameters = tuple(p.name for p in named if p.name in known)
    if missing := [name for name in required if name not in parameters]:
        raise UsageError(f"a {op.name} target must take {', '.join(required)}, and it lacks {', '.join(missing)}")
    return parameters


def _check_call(op: Op, parameters: tuple[str, ...], arrays: str) -> None:
    signature = op.signature
    for output in signature.outputs:
        askers = [*(name for name, param in signature.params.items() if output in param.tensors), "lda"]
        if output not in parameters and (asker := next((x for x in askers if x in parameters), None)):
            raise UsageError(f"it takes {asker}, so it must also take the output {output}")
        if arrays == "jax" and output in parameters:
            raise UsageError(f"JAX arrays cannot be written to: drop {output} and return the result")


def _leading(op: Op, parameters: tuple[str, ...], batched: bool, ranks: Any) -> tuple[int, int] | None:
    """The least and the most leading axes, if the target says."""
    axes = op.signature.tensors[op.signature.inputs[0]].axes
    if (batched or ranks) and LEADING not in axes:
        raise UsageError(f"{op.name} has no batched form")
    if batched and "lda" in parameters and "batch_count" not in parameters:
        raise UsageError("a batched function in BLAS form must take batch_count")
    if ranks is None:
        return (1, 1) if batched else None
    if batched or "lda" in parameters:
        raise UsageError("ranks goes with neither batched nor the BLAS form, which fix the rank")
    named = len(axes) - 1
    least = named if op.least_rank is None else op.least_rank
    pair = isinstance(ranks, tuple | list) and len(ranks) == 2 and all(isinstance(rank, int) for rank in ranks)
    if not (pair and least <= ranks[0] <= ranks[1] and named <= ranks[1] <= _MOST_RANK):
        raise UsageError(
            f"ranks must be (least, most), from {least} to {_MOST_RANK} and reaching {named}, not {ranks!r}"
        )
    if sized := next((name for name in parameters if name in op.signature.dims and ranks[0] < named), None):
        raise UsageError(f"it takes {sized}, so its ranks must begin at {named}")
    return ranks[0] - named, ranks[1] - named


def _layouts(op: Op, layouts: str | Mapping[str, str] | None, blas: bool, arrays: str) -> dict[str, str]:
    names = [name for name, tensor in op.signature.tensors.items() if tensor.strided]
    given = layouts if isinstance(layouts, Mapping) else {} if layouts is None else dict.fromkeys(names, layouts)
    for name, family in given.items():
        _one_of("an operand in layouts", name, op.signature.tensors)
        _one_of("layouts", family, FAMILIES)
    if arrays == "jax":  # its arrays have no strides
        return dict.fromkeys(names, "contiguous")
    return {name: given.get(name, "blas" if blas else "any") for name in names}


def _alignment(align: Any) -> int | None:
    if align is not None and align not in [2**power for power in range(BOUNDARY.bit_length())]:
        raise UsageError(f"align must be a power of two up to {BOUNDARY}, not {align!r}")
    return align and int(align)


def _dims(op: Op, limits: Mapping[str, Any], multiples: Mapping[str, Any]) -> dict[str, Sizes]:
    if not (isinstance(limits, Mapping) and isinstance(multiples, Mapping)):
        raise UsageError('limits and multiple_of go by dimension, as in {"n": (1, 256)} and {"k": 8}')
    names = [name for name, dim in op.signature.dims.items() if not dim.derived]
    for name in (*limits, *multiples):
        _one_of("a dimension", name, names)
    dims = {}
    for name in names:
        key = "batch" if name in op.signature.batch_dims and name not in limits else name  # its limits hold for all
        pair, multiple = limits.get(key, (op.signature.dims[name].least, None)), multiples.get(name, 1)
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(x, int | None) for x in pair)):
            raise UsageError(f"the limits of {name} must be two integers, (least, most), not {pair!r}")
        if not isinstance(multiple, int) or multiple < 1:
            raise UsageError(f"multiple_of {name} must be a positive integer, not {multiple!r}")
        sizes = Sizes(pair[0] or 0, MOST_ELEMENTS if pair[1] is None else min(pair[1], MOST_ELEMENTS), multiple)
        if not 0 <= sizes.least <= sizes.fit(0):
            raise UsageError(f"no size of {name} up to {MOST_ELEMENTS:,} is within {pair} and a multiple of {multiple}")
        dims[name] = sizes
    return dims
