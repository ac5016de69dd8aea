"""What a reference's declaration leaves unsaid, learnt by tracing it at a few sizes.

That is its outputs, the dimensions that it reduces, the factors of its matrix products, and its cost. All but the
list of outputs only guide the search: each case is judged by its own trace.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import cycle

from auditor.errors import Unsupported, UsageError
from auditor.ops.arguments import declared_parts
from auditor.ops.reference import Reference
from auditor.ops.running import GRAD_OUTPUT, OUT
from auditor.ops.traced import TracedOp
from auditor.ops.tracing.builder import Call
from auditor.ops.vetting import vetted_program
from auditor.ops.work import work_of
from oracles.arrays import Array
from oracles.programs.program import Program, Step
from strategies import axes
from strategies.signature import Role, Signature, Tensor
from strategies.space import Sizes, with_room

Dims = Mapping[str, int]

_PRIMES = (3, 5, 7, 11, 13, 17, 19, 23)
_MOST_TRACED, _ROOMY = 1 << 22, 64
_MOVING = {"view", "widening", "narrowing"}


def draft_op(reference: Reference) -> TracedOp:
    """The op as it is declared, with stand-ins for the tensors that only a trace can describe."""
    dims, tensors, params = declared_parts(reference.entries)
    if taken := {OUT, GRAD_OUTPUT if reference.forward else OUT} & reference.entries.keys():
        raise UsageError(
            f"{reference.name}: the name {min(taken)} is the auditor's own, so call that argument otherwise"
        )
    tensors |= (
        {GRAD_OUTPUT: Tensor((), dtype="out", argument=GRAD_OUTPUT)} if reference.forward and reference.seeded else {}
    )
    tensors[OUT] = Tensor((), "out", optional=True, argument=OUT)
    signature = Signature(reference.name, dims, tensors, params, traced=True)
    return TracedOp(signature)


def inferred_op(
    reference: Reference,
    draft: TracedOp,
    limits: Mapping[str, Sizes],
    formats: Mapping[str, str],
    hints: tuple[Dims, ...],
    ordinary: Callable[[Dims, Mapping[str, object]], Mapping[str, Array]],
) -> TracedOp:
    """Complete a draft op by tracing its reference. Raises UsageError if the reference fails at every size.

    `hints` are sizes that the kernel is known to take. `ordinary` gives inputs for some sizes and parameters.
    """
    signature, least = draft.signature, {name: sizes.fit(1) for name, sizes in limits.items()}
    if signature.largest_tensor(least) > _MOST_TRACED:  # the reference seldom needs sizes as large as its kernel does
        limits, hints = {name: replace(x, least=min(x.least, _ROOMY)) for name, x in limits.items()}, (*hints, least)

    def traced(dims: Dims, params: Mapping[str, object] = {}, vetted: bool = False) -> Program:
        along = signature.along(dims, params)
        shapes = {name: (along.shape(name, dims), signature.dtype(name, formats)) for name in reference.tensors}
        if vetted:
            return vetted_program(reference, shapes, params, None, Call({}, ordinary(dims, params)))
        return reference.program(shapes, params, None, ordinary(dims, params))

    roomy = (_with_room_to_grow(x, signature, limits) for x in _sizes_to_try(signature, limits, hints))
    dims, program = _first_that_works(reference, roomy, limits, traced)
    params: Mapping[str, object] = {}
    plain = {name: param for name, param in signature.params.items() if param.kind != "axis"}
    for other in ({name: value} for name, param in plain.items() for value in param.choices[1:]):
        with suppress(Unsupported):
            require_outputs(reference.name, list(program.outputs), variant := traced(dims, other, vetted=True))
            if sum(
                len(variant.output(x).shape) - len(program.output(x).shape) for x in program.outputs
            ) > 0 or _seed_rank(variant) > _seed_rank(program):
                program, params = variant, other
    grown = {}
    for dim, size in dims.items():
        with suppress(Unsupported):
            if (larger := limits[dim].fit(2 * size)) != size or (larger := limits[dim].fit(size // 2)) != size:
                grown[dim] = larger, traced({**dims, dim: larger}, params)

    tensors = _with_outputs(signature, dims, program, grown, formats["out"])
    tensors |= {
        name: replace(tensors[name], role=role) for name, role in _factors(program).items() if tensors[name].numeric
    }
    reduced = [dim for dim, (_, other) in grown.items() if _reduced_lengths(other) != _reduced_lengths(program)]
    roles = {
        x: replace(dim, role="reduced") if x in reduced and dim.role != "batch" else dim
        for x, dim in signature.dims.items()
    }
    signature = replace(signature, dims=roles, tensors=tensors)
    return replace(draft, signature=signature, work=work_of(dims, program, grown), untraced=program.untraced)


def require_outputs(name: str, outputs: list[str], program: Program) -> None:
    if set(program.outputs) != set(outputs):
        raise UsageError(
            f"the reference {name} gives {', '.join(outputs)} for some arguments, and {', '.join(program.outputs)} "
            "for others: declare an op for each"
        )


def _seed_rank(program: Program) -> int:
    return sum(len(step.shape) for name, step in program.inputs.items() if name.startswith(GRAD_OUTPUT))


def _sizes_to_try(signature: Signature, limits: Mapping[str, Sizes], hints: tuple[Dims, ...]) -> Iterator[Dims]:
    """Yield sizes to trace at. Those that differ come first, since they show a mix-up of axes."""
    names = [name for name in signature.dims if name not in set(signature.optional_dims) & {*signature.batch_dims[1:]}]
    for scale in (1, 2, 8):
        for order in (names, names[::-1]):
            yield {name: limits[name].fit(size * scale) for name, size in zip(order, cycle(_PRIMES))}
    for sizes in (*hints, *(dict.fromkeys(names, size) for size in (8, 64, 128, 256))):
        yield {name: limits[name].fit(sizes.get(name, 1)) for name in names}


def _with_room_to_grow(dims: Dims, signature: Signature, limits: Mapping[str, Sizes]) -> Dims:
    """Sizes at which any one dimension can double, with places left for all distinct indices and all sequences."""
    dims = with_room(dims, signature, limits)
    for dim in list(dims):
        grown = with_room({**dims, dim: limits[dim].fit(2 * dims[dim])}, signature, limits)
        dims = {x: size if x == dim else max(size, grown[x]) for x, size in dims.items()}
    return dims


def _first_that_works(
    reference: Reference, sizes: Iterator[Dims], limits: Mapping[str, Sizes], traced: Callable[..., Program]
) -> tuple[Dims, Program]:
    failures: list[tuple[Dims, Unsupported]] = []
    for dims in sizes:
        try:
            program = traced(dims, vetted=True)
            # A reference that works only while its sizes are equal has its axes mixed up.
            if failures and len(set(dims.values())) == 1 < len(dims):
                for dim, size in dims.items():
                    traced({**dims, dim: limits[dim].fit(2 * size)})
        except Unsupported as error:
            failures.append((dims, error))
        else:
            return dims, program
    (dims, failure), name = failures[0], (reference.forward or reference).name
    shown = ", ".join(f"{dim} = {size}" for dim, size in dims.items())
    raise UsageError(
        f"the reference {name} fails on the arguments that it declares. {f'With {shown}, ' if dims else ''}"
        f"{str(failure).replace('the reference', 'it' if dims else 'It', 1)}"
    )


def _with_outputs(
    signature: Signature, dims: Dims, program: Program, grown: Mapping[str, tuple[int, Program]], out: str
) -> dict[str, Tensor]:
    tensors = {name: tensor for name, tensor in signature.tensors.items() if not tensor.argument}
    known = [*dims, *(axis for tensor in tensors.values() for axis in tensor.axes if axis not in signature.dims)]

    def described(name: str, use: str, argument: str) -> Tensor:
        step, names = _step(program, name), list[str]()
        others = {
            dim: (size, shape)
            for dim, (size, x) in grown.items()
            if len(shape := _step(x, name).shape) == len(step.shape)
        }
        for at, length in enumerate(step.shape):
            seen = [(dims, length), *(({**dims, dim: size}, shape[at]) for dim, (size, shape) in others.items())]
            fitting = (axis for axis in known if all(axes.length(axis, sizes) == found for sizes, found in seen))
            rising = (dim for dim, (size, shape) in others.items() if (shape[at] - length) * (size - dims[dim]) > 0)
            axis = next(fitting, None) or next(rising, str(length))
            names += signature.batch_dims[::-1] if axis in signature.batch_dims else [axis]
        dtype = "out" if step.fmt == out else step.fmt
        return Tensor(tuple(names), use, dtype=dtype, optional=use == "out", argument=argument)  # type: ignore[arg-type]

    for name in program.inputs:
        tensors[name] = tensors.get(name) or described(name, "in", GRAD_OUTPUT)
    for name in program.outputs:
        tensors[name] = replace(tensors[name], use="inout") if name in tensors else described(name, "out", OUT)
    return tensors


def _step(program: Program, name: str) -> Step:
    return program.output(name) if name in program.outputs else program.inputs[name]


def _factors(program: Program) -> dict[str, Role]:
    """The inputs that meet in the first matrix product of two inputs."""

    def source(number: int) -> str | None:
        while (step := program.steps[number]).kinds & _MOVING:
            number = step.args[0]
        return step.options[0] if "input" in step.kinds else None

    pairs = ([source(arg) for arg in step.args] for step in program.steps if "product" in step.kinds)
    return next(({a: "left", b: "right"} for a, b in pairs if a and b and a != b), {})


def _reduced_lengths(program: Program) -> list[int]:
    """The length of each reduction, and then the count of steps, which shows a loop in Python."""
    lengths = [program.steps[step.args[0]].shape[-1] for step in program.steps if "reduction" in step.kinds]
    return [*lengths, len(program.steps)]
