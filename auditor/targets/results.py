"""A result that a caller already has, and the arguments that gave it, as a case."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from auditor.errors import UsageError
from auditor.ops.case import Case
from auditor.ops.examples import program_of, usual_format
from auditor.ops.nesting import matched
from auditor.ops.op import Op
from auditor.ops.running import GRAD_OUTPUT, OUT, numbered, results_in
from auditor.ops.traced import fixed_case
from auditor.ops.tracing.builder import INDEX, Call, Value
from auditor.targets.arrays import to_host
from auditor.targets.choices import format_entry
from auditor.targets.keywords import offered
from auditor.targets.packing import PACKED_AXIS, unpacked
from auditor.targets.undeclared import fixed_reference
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import FORMATS, STORAGE, Format
from oracles.resident import Resident, broadcast
from strategies.signature import LEADING, Tensor

Reader: TypeAlias = Callable[[Any], Array]

_CORNER = 8


def case_of_reference(
    function: Callable[..., Any],
    result: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    read: Reader = to_host,
    contract: Contract | None = None,
) -> tuple[Case, dict[str, Array]]:
    """A call of a reference as a case, and the result by output. Its branches are decided under the contract."""
    results, got = results_in(result) or {OUT: result}, dict[str, Array]()
    reference, arrays, arguments = fixed_reference(function, args, kwargs, read, results=results.values())
    originals = {name: arguments[name] for name in arrays}
    if isinstance(seeds := arguments.get(GRAD_OUTPUT), tuple | list):
        originals |= dict(zip(numbered(GRAD_OUTPUT, len(seeds)), seeds, strict=True))
        arrays = {name: arrays[name] if name in arrays else read(x) for name, x in originals.items()}

    def casts(outputs: Mapping[str, Value]) -> dict[str, str]:
        # A result may leave out the arguments that the reference changes.
        if not (given := matched(list(outputs), results) or matched([x for x in outputs if x not in arrays], results)):
            listed = ", ".join(outputs)
            raise UsageError(f"{reference.name} gives exactly {listed}, but the result has {len(results)} arrays")
        for step in (step for step in next(iter(outputs.values())).builder.steps if "input" in step.kinds):
            if (name := step.options[0]) not in arrays or arrays[name].shape != step.shape:
                raise UsageError(f"{reference.name} needs {name}, of shape {step.shape}")
        _require_apart(reference.name, outputs, arrays, originals)
        got.update(got or {name: _array("the result", x, STORAGE, read) for name, x in given.items()})
        formats = {name: _judged_in(reference.name, name, outputs[name], x, arrays) for name, x in got.items()}
        return {name: fmt.name for name, fmt in formats.items() if fmt != outputs[name].fmt}

    call = Call({} if reference.ready_made else originals, arrays, contract or Contract())
    program = program_of(reference, arrays, arguments, casts, call)
    if len(got) < len(program.outputs):
        program = replace(program, outputs={name: program.outputs[name] for name in got})
    got = {name: _widened(x, STORAGE[program.output(name).fmt]) for name, x in got.items()}
    return fixed_case(reference.name, program, arrays, usual_format(arrays)), got


def _judged_in(reference: str, name: str, output: Value, got: Array, arrays: Mapping[str, Array]) -> Format:
    """The format in which a result is judged.

    A result may have an input's format where the reference's is wider, as when that computes in float64, and may
    since have been widened. Integers are compared by value, in a format that holds the result's and the reference's.
    """
    theirs, ours = STORAGE[got.dtype.name], output.fmt
    if got.shape != output.shape:
        raise UsageError(f"the result has shape {got.shape} for {name}, where {reference} gives {output.shape}")
    if theirs.integer and ours.integer:
        ends = min(ours.lowest, theirs.lowest), max(ours.largest, theirs.largest)
        return next((fmt for fmt in (ours, theirs) if (fmt.lowest, fmt.largest) == ends), INDEX)
    given = theirs.precision > ours.precision or any(x.dtype == theirs.dtype for x in arrays.values())
    if theirs != ours and (theirs.integer or ours.integer or theirs.part or not given):
        raise UsageError(f"the result is {theirs} for {name}, where {reference} gives {ours}: cast one of them")
    narrower = (fmt for fmt in (STORAGE[x.dtype.name] for x in arrays.values()) if 8 < fmt.bits < theirs.bits)
    return next((fmt for fmt in narrower if not (fmt.integer or theirs.integer) and _was_widened(got, fmt)), theirs)


@np.errstate(all="ignore")
def _was_widened(got: Array, fmt: Format) -> bool:
    """Whether a format holds every value of a result, as after `result.float()`. A corner is tried first."""
    parts = map(np.asarray, (got[(slice(_CORNER),) * got.ndim] if got.ndim else got, got))
    return all(np.array_equal(x.astype(fmt.dtype).astype(x.dtype), x, equal_nan=True) for x in parts)


def _widened(got: Any, fmt: Format) -> Any:
    if got.dtype == fmt.dtype:
        return got
    if isinstance(got, Resident):
        return Resident(got.array, fmt.dtype, lambda array: _widened(got.fetch(array), fmt))
    return (np.minimum(got, np.iinfo(np.int64).max) if got.dtype == np.uint64 else got).astype(fmt.dtype)


def _require_apart(
    reference: str, changed: Iterable[str], arrays: Mapping[str, Any], originals: Mapping[str, Any]
) -> None:
    """A program's inputs share no memory, so a write to one would not show in another."""
    on_host = {name: x for name, x in arrays.items() if isinstance(x, np.ndarray)}
    for name, other in product(on_host.keys() & changed, on_host):
        if originals[name] is not originals[other] and np.shares_memory(on_host[name], on_host[other]):
            raise UsageError(f"{reference} changes {name}, which shares memory with {other}: pass a copy of one")


def case_of(op: Op, result: Any, given: dict[str, Any], read: Reader = to_host) -> tuple[Case, dict[str, Array]]:
    """A caller's arguments as a case, and the result by output. An operand that lacks the leading axes is shared."""
    signature, given = op.signature, {name: value for name, value in given.items() if value is not None}
    if "dim" in given and signature.axis_param and signature.axis_param not in given:  # as PyTorch calls it
        given[signature.axis_param] = given.pop("dim")
    known, scales = [*signature.tensors, *signature.params], given.pop("scales", None)
    if unknown := [name for name in given if name not in known]:
        raise UsageError(f"{op.name} has no operand {unknown[0]!r}; it takes {', '.join(known)}")
    if missing := [name for name in offered(op)[0] if name not in given]:
        raise UsageError(f"{op.name} needs {', '.join(f'{name}=' for name in missing)}")
    results = result if len(signature.outputs) > 1 and isinstance(result, tuple | list) else [result]
    if len(results) != len(signature.outputs):
        raise UsageError(f"the result of {op.name} is a tuple of {', '.join(signature.outputs)}")
    got = {name: _array("the result", each, read=read) for name, each in zip(signature.outputs, results, strict=True)}
    output, first = next(iter(got.items()))
    arrays = {name: _operand(name, x, given[name], read) for name, x in signature.tensors.items() if name in given}
    params = _params(op, given, first)
    if lone := _lone_row(op, arrays, first):
        arrays[lone], got[output] = (broadcast(x, (1, *x.shape)) for x in (arrays[lone], first))
        first = got[output]

    axes = signature.tensors[output].axes
    named, lead = len(axes) - (LEADING in axes), first.ndim - len(axes) + (LEADING in axes)
    if first.ndim < op.least_rank(named):
        raise UsageError(f"the result of {op.name} has at least {op.least_rank(named)} axes, not shape {first.shape}")
    op, arrays = op.for_call(arrays, scales)
    signature, op = op.signature, op.variant([*arrays, *params], (lead, max(lead, 0)))
    arrays = {name: values for name, values in arrays.items() if op.signature.tensors[name].use != "out"}
    dims: dict[str, int] = {}
    for name, values in (*got.items(), *arrays.items()):
        found = zip(op.signature.tensors[name].axes[::-1], values.shape[::-1], strict=False)
        dims = {x: size for x, size in found if x in op.signature.dims and not op.signature.dims[x].derived} | dims
    dims = {name: dims[name] for name in op.signature.dims if name in dims}
    arrays = {name: _shared(name, signature.tensors[name], x, first.shape, named) for name, x in arrays.items()}
    case = Case(op, dims, arrays, first.dtype.name, params=params)
    if flaw := op.flaw(case):
        raise UsageError(flaw)
    if odd := next((name for name, values in got.items() if values.shape != case.shape(name)), None):
        raise UsageError(f"the result has shape {got[odd].shape}, where the operands call for {case.shape(odd)}")
    return case, got


def _lone_row(op: Op, arrays: Mapping[str, Array], result: Array) -> str | None:
    """The left factor of a product of matrices, if it and the result are vectors, as a linear layer allows."""
    tensors = op.signature.tensors
    vectors = (name for name, x in arrays.items() if tensors[name].role == "left" and x.ndim == result.ndim == 1)
    return next(vectors, None) if len(set(tensors[op.signature.outputs[0]].axes) - {LEADING}) == 2 else None


def _shared(name: str, tensor: Tensor, values: Array, shape: tuple[int, ...], named: int) -> Array:
    """An operand repeated over the leading axes of a result of this shape, whose last `named` axes are the op's own."""
    if LEADING not in tensor.axes:
        return values
    one_row = tensor.role == "addend" and values.ndim < named  # it is added to every row
    own = shape[-named:] if one_row else values.shape[1 - len(tensor.axes) :]
    try:
        return broadcast(values, shape[: max(len(shape) - named, 0)] + own)
    except ValueError:
        raise UsageError(f"{name} has shape {values.shape}, which does not suit a result of shape {shape}") from None


def _params(op: Op, given: dict[str, Any], result: Array) -> dict[str, Any]:
    """The parameters that are not plain."""
    declared, fmt = op.signature.params, FORMATS[result.dtype.name]
    scalars = {x: scalar_of(x, given.get(x), param.plain) for x, param in declared.items() if param.kind == "scalar"}
    names, values = " and ".join(scalars), scalars.values()
    if not fmt.part and any(value.imag for value in values):
        raise UsageError(f"{names} must be real where the result is")
    if fmt.integer and any(value.real % 1 or abs(value) >= 2**31 for value in values):
        raise UsageError(f"{names} must be 32-bit integers where the result is an integer")
    for name, value in scalars.items():
        if value and (lacking := next((x for x in declared[name].tensors if x not in given), None)):
            raise UsageError(f"{name} is not zero, so {lacking} is needed: its value before the call")
    choices = {name: given[name] for name in declared if name in given and name not in scalars}
    return choices | {name: value for name, value in scalars.items() if value != declared[name].plain}


def _array(name: str, value: Any, formats: Mapping[str, Any] = FORMATS, read: Reader = to_host) -> Array:
    try:
        array = read(value)
    except TypeError:
        raise UsageError(f"{name} must be an array, so that it has a format, not a {type(value).__name__}") from None
    if array.dtype.name not in formats:
        raise UsageError(f"{name} is {array.dtype.name}; the formats are {', '.join(FORMATS)}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())


def is_coefficient(tensor: Tensor) -> bool:
    """Whether it is a scale or a zero point. Only the values of those matter, so plain numbers may stand for them."""
    return tensor.use == "in" and tensor.optional and tensor.role != "addend"


def with_unpacked(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """A caller's arguments, with any factor that has two values in a byte unpacked.

    `formats` among them names the format of such a factor, where that is only an array of bytes.
    """
    arguments, tensors = dict(given), op.signature.tensors
    formats = format_entry(arguments.pop("formats", None) or {})
    if not isinstance(formats, dict) or not formats.keys() <= set(op.signature.inputs):
        raise UsageError(f'formats names the operands that are packed, as in {{"{op.signature.inputs[-1]}": "int4"}}')
    for name in (name for name in op.signature.inputs if name in given and tensors[name].role in PACKED_AXIS):
        axis, pairs = PACKED_AXIS[tensors[name].role], given[name]
        if str(getattr(pairs, "dtype", "")).endswith("_x2"):
            arguments[name] = to_host(pairs.mT).mT if axis == -2 else to_host(pairs)
        elif name in formats:
            if formats[name].bits != 4 or (pairs := _array(name, pairs)).dtype.name not in ("uint8", "int8"):
                raise UsageError(f"formats is for arrays of uint8 that hold two 4-bit values a byte, and {name} is not")
            arguments[name] = unpacked(pairs, formats[name], max(axis, -pairs.ndim))
    return arguments


def _operand(name: str, tensor: Tensor, value: Any, read: Reader) -> Array:
    if tensor.numeric and not is_coefficient(tensor):
        return _array(name, value, read=read if tensor.strided else to_host)
    plain = np.asarray(value) if isinstance(value, int | float | list | tuple) else to_host(value)
    if tensor.numeric:
        return plain.astype(np.float64)
    if plain.size and plain.dtype.kind not in "iub":
        raise UsageError(f"{name} must hold integers, not {plain.dtype.name}")
    dtype = STORAGE[tensor.dtype or "int64"].dtype
    if dtype.kind == "b":
        return plain.astype(bool)
    # An index that the format cannot hold must stay out of range, and not wrap around into it.
    return np.clip(plain.astype(np.int64), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def scalar_of(name: str, value: Any, plain: float) -> complex:
    value = plain if value is None else value
    try:
        number = complex(value if isinstance(value, int | float | complex) else to_host(value).item())
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be one number, not {value!r}") from None
    return number if number.imag else number.real
