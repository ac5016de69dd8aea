"""Fitting a saved case to the target that is to run it, which may not be the one that it was found in."""

import math
from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from auditor.errors import Unavailable, UsageError
from auditor.model.cause import Cause
from auditor.ops.case import Case
from auditor.ops.op import Op
from auditor.targets.target import ALONGSIDE, INVALID, SCALARS, Target
from oracles.arrays import Array
from oracles.formats import STORAGE
from oracles.formats.rounding import decode
from strategies.buffers import poisoned
from strategies.layouts import Layout
from strategies.ordinary import NORMAL
from strategies.repeating import Repeating
from strategies.settings import DIRTY, SETTING
from strategies.space import Recipe, Space


def adapted(case: Case, cause: Cause, target: Target, space: Space) -> Case:
    """The case as this target takes it. Raises Unavailable if that would lose something that matters."""
    if case.op.program and (unknown := case.dims.keys() - {*space.dims, *case.signature.batch_dims}):
        raise Unavailable(f"the op of {target.name} has no dimension {min(unknown)}")
    if any(size != 1 for dim, size in case.dims.items() if dim not in space.dims):
        raise Unavailable(f"the case is batched, and {target.name} is not")
    dims = {dim: case.dims.get(dim, 1) for dim in space.fit(case.dims)}
    sizes = {dim: size for dim, size in case.sizes.items() if dim not in case.dims} | dims
    needed = {x.subject for each in cause.conditions for x in each.any_of if x.kind in ("layout", "choice")}
    lacks = [f"{dim} = {size}" for dim, size in dims.items() if size not in space.dims[dim]]
    lacks += [name for name in case.operands if name not in space.slots and name not in space.signature.outputs]
    params, lost = _params(case, dims, space, needed)
    signature, operands, layouts = space.signature.along(dims, params), {}, {}
    for name, slot in space.slots.items():
        # The next trace gives a reference's outputs and grad_output their shapes.
        traced = slot.tensor.argument and name in case.operands
        shape = case.operands[name].shape if traced else signature.shape(name, sizes)
        if (values := _operand(case, name, shape, space)) is None:
            lacks.append(f"that shape of {name}")
            continue
        layout = case.layouts.get(name, Layout())
        operands[name], layouts[name] = values, slot.freedom.nearest(layout)
        if name in needed and layouts[name] != layout:
            lacks.append(f"that layout of {name}")
    if lacks or lost:
        raise Unavailable(f"{target.name} does not take {', '.join([*lacks, *lost])}")
    op = case.op if target.op.program else target.op.along(dims, params)
    fitted = Case(op, dims, operands, case.out, layouts, params, case.seed)
    if flaw := op.flaw(fitted):
        raise UsageError(f"the case is damaged: {flaw}")
    return fitted


def recast(case: Case, op: Op, space: Space) -> Iterator[Case]:
    """A case for the same kernel in another format or direction. What it lacks, such as a gradient, is drawn."""
    if case.is_large or space.fit(case.dims) != case.dims:
        return
    choices = {x: value for x, value in case.params.items() if x in space.choices and value in space.choices[x].choices}
    layouts = {x: space.slots[x].freedom.nearest(layout) for x, layout in case.layouts.items() if x in space.slots}
    scalars = {name: case.params[name] for name in space.scalars if name in case.params}
    drawn = op.build(Recipe(case.dims, NORMAL, layouts=layouts, choices=choices, sample=True), space).with_params(
        **scalars
    )
    own = drawn
    for name in (name for name in case.operands if name in drawn.operands and not drawn.overwritten(name)):
        if case.operands[name].dtype == drawn.operands[name].dtype and (
            case.signature.sparse or case.operands[name].shape == drawn.operands[name].shape
        ):
            own = own.with_operands(**{name: case.operands[name]})
        elif decode(case.operands[name]).shape == decode(drawn.operands[name]).shape:
            own = own.with_values(name, decode(case.operands[name]))
    indices = {name: own.operands[name] for name in own.operands if name not in own.numeric}
    yield from (each for each in (own, drawn.with_operands(**indices)) if not op.flaw(each))


def _operand(case: Case, name: str, shape: tuple[int, ...], space: Space) -> Array | None:
    """An operand in this shape, if it has one. An extra that the case lacks does nothing, and an output is poison."""
    values, slot = case.operands.get(name), space.slots[name]
    if values is None and slot.tensor.optional and slot.tensor.use == "in":
        return np.full(shape, slot.tensor.role == "scale", slot.fmt.dtype)
    if values is None:
        return poisoned(STORAGE[space.signature.dtype(name, case.formats)], shape)
    if values.size == math.prod(shape):
        return replace(values, shape=shape) if isinstance(values, Repeating) else values.reshape(shape)
    return np.broadcast_to(values.ravel(), shape).copy() if values.size == 1 else None


def _params(
    case: Case, dims: dict[str, int], space: Space, needed: Container[str]
) -> tuple[dict[str, object], list[str]]:
    """The case's parameters that the target takes, with the rest plain, and those that it cannot do without."""
    params, lost = {name: param.plain for name, param in space.params.items()} | {SETTING: DIRTY}, []
    for name, value in case.params.items():
        own, theirs = case.signature.params.get(name), space.params.get(name)
        if own and own.kind == "axis" and (dims.keys() != case.dims.keys() or not theirs):
            rank = len(case.axes(own.tensors[0]))
            value = value % rank - rank  # counted from the end, it is the same axis at any rank
        way_of_calling = name in (INVALID, ALONGSIDE, SETTING) or (name == SCALARS and name in needed)
        matters = value != own.plain if own else value and way_of_calling
        if theirs and value in ("inf", "-inf"):  # as JSON spells them
            value = next((choice for choice in theirs.choices if str(choice) == value), value)
        if theirs and (theirs.kind == "scalar" or value in theirs.choices):
            params[name] = value
        elif matters:
            lost.append(name if own and own.kind == "scalar" else f"{name} = {value}")
    return params, lost
