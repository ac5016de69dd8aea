"""Operands at one shape on which a check tells most."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from auditor.engine.judge.programs import LocalReference, Programs
from auditor.engine.judge.verdict import judge
from auditor.errors import Unavailable, Unsupported, UsageError
from auditor.float_mode import default_float_mode
from auditor.ops.case import Case
from auditor.ops.examples import flattened, named_arguments
from auditor.ops.functions import name_of
from auditor.ops.inference import draft_op
from auditor.ops.library import op_named, resolved
from auditor.ops.nesting import with_leaves
from auditor.ops.reference import reference_of
from auditor.ops.running import grouped
from auditor.targets.arrays import library_named, on_gpu
from auditor.targets.declare import Declaration
from auditor.targets.keywords import offered
from auditor.targets.machine import uses_gpu
from auditor.targets.results import scalar_of
from auditor.targets.undeclared import by_example, call_in, without_kernel
from oracles.backends.host import HOST
from oracles.contract import Contract
from oracles.formats.rounding import decode, encode
from oracles.measured.evaluation import true_values
from strategies.space import Recipe, Space
from strategies.sweep import strongest

_MOST_ELEMENTS = 1 << 30
_STRONG = 0.9
_THIN = 4
"""A reference's fills are tried at this size, along the dimensions that are not summed over."""


def inputs(
    op: str | Callable[..., Any],
    /,
    *,
    example: Any = None,
    dtype: Any = None,
    arrays: str | None = None,
    device: str | None = None,
    **given: Any,
) -> Iterator[dict[str, Any]]:
    """Give a few sets of arguments, at one shape, whose values make a small fault easy to see.

    Args:
        op: A built-in op's name, or a reference.
        example: The arguments of one call, for a reference that has no declaration. It gives the sizes, the
            parameters, the format, the library and the device.
        dtype: The format of the floating-point arrays. The default is float32.
        arrays: Their library, such as "torch". The default is the reference's, or NumPy for a built-in op.
        device: "cpu" or "cuda". By default the arrays are on the GPU if there is one.
        **given: The size of each dimension, and any parameters. `weight=True` asks for an optional tensor.

    Returns:
        An iterator of dictionaries, each with the op's arguments by name. They are the same on every run.
    """
    keywords: dict[str, Any] = {"layouts": "contiguous"} | ({"arrays": arrays} if arrays else {})
    keywords |= {} if dtype is None else {"dtypes": [dtype]}
    with default_float_mode():
        if example is None:
            declaration, shown = _by_sizes(resolved(op), given, keywords), dict[str, Any]()
            given = {x: value for x, value in given.items() if x not in declaration.target.op.signature.tensors}
        else:
            declaration, shown = _by_example(op, example, given, keywords)
            leaves = flattened(shown, modules=True)
            given = {**declaration.target.shapes[0], **{x: leaves[x] for x in declaration.target.op.signature.params}}
            device = device or ("cuda" if any(map(on_gpu, leaves.values())) else "cpu")
        target = declaration.target
        space = target.space(next(iter(target.dtypes.values())), Contract())
        dims, params = _sizes(declaration, space, given), _parameters(space, given)
        programs = Programs(LocalReference(declaration.reference), target)

        def case_of(recipe: Recipe) -> Case:
            try:
                return programs.completed(target.op.build(recipe, space).with_params(**params))
            except Unsupported as error:
                raise UsageError(str(error)) from None

        recipes = list(strongest(space, dims))
        if space.signature.traced:
            thin = {x: size if x in space.long_dims(dims, params) else min(size, _THIN) for x, size in dims.items()}
            shares = [_constrained(case_of(replace(recipe, dims=thin))) for recipe in recipes]
            recipes = [x for x, share in zip(recipes, shares, strict=True) if share >= min(_STRONG, max(shares))]
        try:
            library = library_named(target.arrays, uses_gpu(device or "auto"))
        except Unavailable as error:
            raise UsageError(str(error)) from None

    def arguments(case: Case) -> dict[str, Any]:
        values = grouped({name: library.copy_of(each) for name, each in case.operands.items()})
        values |= {name: case.params[name] for name in target.parameters if name in case.params}
        return {name: with_leaves(x, name, values) for name, x in shown.items()} or values

    return (arguments(case_of(recipe)) for recipe in recipes)


def _constrained(case: Case) -> float:
    """The share of a case's outputs that a check would constrain. It is 0 if any true result overflows."""
    assert case.op.program
    with np.errstate(all="ignore"):
        true = true_values(HOST, case.op.program, case.operands)
        got = {name: np.asarray(encode(each, case.format_of(name))) for name, each in true.items()}
    if not all(np.isfinite(decode(each)).all() for each in got.values()):
        return 0.0
    return min(judge(case, got, Contract()).constrained().values(), default=0.0)


def _by_sizes(op: Any, given: Mapping[str, Any], keywords: dict[str, Any]) -> Declaration:
    reference = reference_of(op)
    if callable(op) and not reference:
        raise UsageError(f"{name_of(op)} has no declaration, so give example=, the arguments of one call of it")
    signature = (draft := draft_op(reference) if reference else op_named(op)).signature
    params = [name for name in signature.params if name in given or (reference and not reference.ready_made)]
    needed = [x for name in params if signature.params[name].kind == "scalar" for x in signature.params[name].tensors]
    asked = [name for name in (*signature.tensors, *signature.dims) if name in given and name not in offered(draft)[0]]
    if odd := next((name for name in asked if name in signature.tensors and given[name] is not True), None):
        raise UsageError(f"{odd} is a tensor, which is made for you: ask for it with {odd}=True, or leave it out")
    if "batch" not in signature.dims or signature.batch_dims:
        keywords = keywords | {"batched": "batch" in given}
    if reference and reference.ready_made:  # a parameter may decide what the outputs are
        keywords = keywords | {"options": {name: [given[name]] for name in params}}
    return without_kernel(op, [*offered(draft)[0], *needed, *asked, *params], keywords)


def _by_example(
    op: Any, example: Any, given: Mapping[str, Any], keywords: dict[str, Any]
) -> tuple[Declaration, dict[str, Any]]:
    if not callable(op) or reference_of(op):
        raise UsageError("example= is for a reference that has no declaration: give this op's sizes by name instead")
    if given:
        raise UsageError(f"the example gives every size and parameter, so leave out {next(iter(given))}=")
    return by_example(partial(op), op, example, keywords)[0], named_arguments(op, *call_in(example))


def _sizes(declaration: Declaration, space: Space, given: Mapping[str, Any]) -> dict[str, int]:
    name, known = declaration.name, [*space.usual_dims, *space.signature.params]
    if unknown := [each for each in given if each not in (*space.dims, *known)]:
        raise UsageError(f"{name} has no size or parameter {unknown[0]}; it has {', '.join(known)}")
    if missing := [dim for dim in space.usual_dims if dim not in given]:
        raise UsageError(f"give the sizes of {name}: {', '.join(f'{dim}=' for dim in missing)}")
    for dim in space.dims.keys() & given.keys():
        if not hasattr(given[dim], "__index__") or given[dim] < 1:
            raise UsageError(f"{dim} must be a positive integer, not {given[dim]!r}")
    dims = {dim: int(given[dim]) for dim in space.dims if dim in given}
    if (largest := space.signature.largest_tensor(dims)) > _MOST_ELEMENTS:
        raise UsageError(f"a tensor of {largest:,} elements is past the limit of {_MOST_ELEMENTS:,}")
    return dims


def _parameters(space: Space, given: Mapping[str, Any]) -> dict[str, Any]:
    params = {name: given[name] for name in space.signature.params if name in given}
    return params | {x: scalar_of(x, params[x], space.scalars[x].plain) for x in params.keys() & space.scalars.keys()}
