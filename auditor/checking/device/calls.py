"""A call of `check` whose arrays stay where they are, and from which the host can take a part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from auditor.ops.case import Case
from auditor.ops.library.programs import program_of_call
from auditor.ops.op import Op
from auditor.ops.traced import fixed_case
from auditor.targets.arrays import on_gpu, to_host
from auditor.targets.results import case_of, case_of_reference, require_size
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import STORAGE
from oracles.programs.program import Program
from oracles.programs.slicing import Box, index_of, sliced, whole
from strategies.signature import LEADING


@dataclass(frozen=True)
class Call:
    case: Case
    """It has stand-ins for the arrays that are on the device."""
    program: Program
    inputs: Mapping[str, Any]
    results: Mapping[str, Any]
    part: Callable[[str, Box], tuple[Case, dict[str, Array]]]
    """A box of one output as a case of its own, on the host."""
    uncut: Sequence[int] = ()
    """The axes of the output that a part must have whole."""
    matrix_rank: int | None = None
    """How many last axes make one matrix of a built-in op's output."""


@dataclass
class _StandIns:
    """Gives an array on the device a NumPy array of its shape and format, which takes no memory."""

    _originals: dict[int, tuple[Array, Any]] = field(default_factory=dict)

    def __call__(self, array: Any) -> Array:
        if not (on_gpu(array) and (fmt := STORAGE.get(str(array.dtype).removeprefix("torch.")))):
            return to_host(array)
        stand_in = np.broadcast_to(np.zeros((), fmt.dtype), tuple(array.shape))
        self._originals[id(stand_in)] = stand_in, array
        return stand_in

    def originals(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        return {name: self._originals.get(id(x), (x, x))[1] for name, x in arrays.items()}


def of_reference(
    function: Callable[..., Any], result: Any, args: Sequence[Any], kwargs: Mapping[str, Any], contract: Contract
) -> Call:
    stand_ins = _StandIns()
    case, got = case_of_reference(function, result, args, kwargs, stand_ins, contract)
    assert case.op.program
    results = dict(zip(got, result if isinstance(result, tuple | list) else [result], strict=True))
    results = {name: x if on_gpu(x) else got[name] for name, x in results.items()}
    return of_program(case, case.op.program, stand_ins.originals(case.operands), results)


def of_program(case: Case, program: Program, inputs: Mapping[str, Any], results: Mapping[str, Any]) -> Call:
    def part(output: str, box: Box) -> tuple[Case, dict[str, Array]]:
        piece = sliced(program, output, box)
        require_size(piece.program)
        arrays = {name: np.zeros(0, x.dtype) for name, x in case.operands.items()}
        arrays |= {name: _fetched(inputs[name], own) for name, own in piece.inputs.items()}
        values = {x: np.zeros(0, STORAGE[program.output(x).fmt].dtype) for x in results}
        own = fixed_case(case.op.name, piece.program, arrays, case.out)
        return own, values | {output: _fetched(results[output], box)}

    return Call(case, program, inputs, results, part)


def of_built_in(op: Op, result: Any, given: Mapping[str, Any]) -> Call | None:
    """None if the call has no program."""
    stand_ins, tensors = _StandIns(), op.signature.tensors
    numeric = (name for name, x in tensors.items() if x.numeric and x.strided and x.use != "out")
    inputs = {name: given[name] for name in numeric if hasattr(given.get(name), "shape")}
    case, _ = case_of(op, stand_ins(result), {**given, **{name: stand_ins(x) for name, x in inputs.items()}})
    program, output = program_of_call(case, {x: tuple(y.shape) for x, y in inputs.items()}), op.signature.outputs[0]
    if not program or program.output(output).shape != tuple(result.shape):
        return None
    if case.program:
        return of_program(case, program, {**case.operands, **inputs}, {output: result})
    axes, separable = case.axes(output)[-result.ndim :], case.signature.separable(case.dims, case.params)

    def part(output: str, box: Box) -> tuple[Case, dict[str, Array]]:
        places, arrays = dict(zip(axes, box, strict=True)), {}
        for name, x in ({**case.operands, **inputs}).items():
            own = zip(case.axes(name)[-x.ndim :], whole(x.shape), strict=False)
            arrays[name] = _fetched(x, tuple(places.get(axis, each) if len(each) > 1 else each for axis, each in own))
        return case_of(op, _fetched(result, box), {**given, **arrays})

    uncut = [at for at, axis in enumerate(axes) if axis not in separable]
    rank = min(len(set(tensors[output].axes) - {LEADING}), result.ndim)
    return Call(case, program, inputs, {output: result}, part, uncut, rank)


def _fetched(array: Any, box: Box) -> Array:
    return np.asarray(to_host(array[index_of(box)]))
