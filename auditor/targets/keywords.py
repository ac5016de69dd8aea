"""Checking the keywords of `@auditor.target`, and the parameters of the function that it decorates."""

import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from auditor.errors import UsageError
from auditor.numba_support import MLIR_KERNELS
from auditor.ops.arguments import entries_of
from auditor.ops.functions import parameters_of, required_names, signature_of
from auditor.ops.op import Op
from auditor.targets import blas_form
from auditor.targets.arrays import LIBRARIES
from auditor.targets.choices import known_format, listed
from auditor.targets.reachable import reachable
from auditor.targets.target import WITH_STREAMS
from oracles.formats import FORMATS
from strategies.buffers import BOUNDARY
from strategies.layouts import FAMILIES
from strategies.settings import GRAPH, PROMISES, SETTINGS
from strategies.signature import LEADING
from strategies.space import MOST_ELEMENTS, Sizes

_MOST_RANK = 8


def one_of(keyword: str, value: Any, choices: Iterable[str]) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{keyword} must be one of {', '.join(choices)}, not {value!r}")
    return value


def by_format(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {known_format(fmt).name: each for fmt, each in value.items()}
    return {} if value is None else dict.fromkeys(FORMATS, value)


def offered(op: Op) -> tuple[list[str], list[str]]:
    """The arguments that a kernel of this op must take, and those that it may."""
    signature = op.signature
    arguments = {tensor.argument or name: tensor for name, tensor in signature.tensors.items()}
    required = [name for name, tensor in arguments.items() if not tensor.optional and tensor.use != "out"]
    optional = sorted((name for name in arguments if name not in required), key=lambda x: arguments[x].use == "in")
    return required, [*optional, *signature.params, *signature.dims]


def with_options(op: Op, function: Callable[..., Any], given: Mapping[str, Any]) -> Op:
    """The op as `scales` and `options` describe it. In column-major BLAS form, a bias lies along m, as hipBLASLt's."""
    needed, options = set(required_names(function)) - set(given["configs"] or ()), dict(given["options"] or {})
    if op.name == "gemm" and {"lda", "bias"} <= needed and given["order"] == "column":
        options.setdefault("bias", "m")
    if odd := next((x for x in options if x in op.signature.tensors and x not in parameters_of(function)), None):
        raise UsageError(f"options describes {odd}, so it must take that")
    return op.offering(needed, given["scales"], options)


def array_library(arrays: Any, function: Callable[..., Any]) -> str:
    """Check `arrays`. "numba" stands for numba-cuda-mlir if the function's kernels are that library's."""
    mlir = sys.modules.get(MLIR_KERNELS) if arrays == "numba" else None
    if mlir and ("numba.cuda" not in sys.modules or reachable(function, mlir.MLIRDispatcher)):
        return "numba_cuda_mlir"
    return one_of("arrays", arrays, LIBRARIES)


def packing(packed: bool | None, op: Op, parameters: tuple[str, ...], arrays: str) -> bool:
    """Whether 4-bit factors come two to a byte. By default they do for PyTorch, which has no other form."""
    possible = op.name == "gemm" and not op.signature.traced and "lda" not in parameters
    if packed and not possible:
        raise UsageError("packed=True goes with gemm only, and not with its BLAS form")
    return possible and (arrays == "torch" if packed is None else bool(packed))


def parameters_taken(function: Callable[..., Any], op: Op, configs: Collection[str]) -> tuple[str, ...]:
    required, optional = offered(op)
    try:
        given = signature_of(function).parameters.values()
    except (TypeError, ValueError):
        raise UsageError(f"its parameters cannot be read; wrap it in a function of {', '.join(required)}") from None
    named = [p for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    blas = () if op.signature.traced else blas_form.PARAMETERS.get(op.name, ())
    known = (*required, *optional, *(blas if "lda" in (p.name for p in named) else ()), *configs, "formats")
    for parameter in named:
        if parameter.name not in known and parameter.default is parameter.empty:
            hint = "; it belongs to the BLAS form, which a function chooses by naming lda" * (parameter.name in blas)
            raise UsageError(f"{op.name} has no parameter {parameter.name!r}{hint}. It offers {', '.join(known)}")
    parameters = tuple(p.name for p in named if p.name in known)
    if missing := [name for name in required if name not in parameters]:
        raise UsageError(f"a {op.name} target must take {', '.join(required)}, and it lacks {', '.join(missing)}")
    if not any(p.kind is p.VAR_KEYWORD for p in given) and (missing := [x for x in configs if x not in parameters]):
        raise UsageError(f"configs has {missing[0]}, so it must take that")
    return tuple(dict.fromkeys([*parameters, *configs]))


def check_call(op: Op, parameters: tuple[str, ...], arrays: str) -> None:
    signature = op.signature
    for output in (signature.tensors[name].argument or name for name in signature.outputs):
        askers = [*(name for name, param in signature.params.items() if output in param.tensors), "lda"]
        if output not in parameters and (asker := next((x for x in askers if x in parameters), None)):
            raise UsageError(f"it takes {asker}, so it must also take the output {output}")
        if arrays == "jax" and output in parameters:
            raise UsageError(f"JAX arrays cannot be written to: drop {output} and return the result")


def leading_axes(op: Op, parameters: tuple[str, ...], batched: bool, ranks: Any) -> tuple[int, int] | None:
    """The least and the most leading axes, if the target says."""
    axes = next((tensor.axes for tensor in op.signature.tensors.values() if LEADING in tensor.axes), ())
    if (batched or ranks) and LEADING not in axes:
        raise UsageError(f"{op.name} has no batched form")
    if batched and "lda" in parameters and "batch_count" not in parameters:
        raise UsageError("a batched function in BLAS form must take batch_count")
    if ranks is None:
        return (1, 1) if batched else None
    if batched or "lda" in parameters:
        raise UsageError("ranks goes with neither batched nor the BLAS form, which fix the rank")
    named = len(axes) - 1
    least = op.least_rank(named)
    reach = least if op.signature.traced else named
    pair = isinstance(ranks, tuple | list) and len(ranks) == 2 and all(isinstance(rank, int) for rank in ranks)
    if not (pair and least <= ranks[0] <= ranks[1] and reach <= ranks[1] <= _MOST_RANK):
        raise UsageError(
            f"ranks must be (least, most), from {least} to {_MOST_RANK} and reaching {reach}, not {ranks!r}"
        )
    if ranks[0] < named and (sized := op.signature.first_named) in parameters:
        raise UsageError(f"it takes {sized}, so its ranks must begin at {named}")
    return ranks[0] - named, ranks[1] - named


def layout_families(op: Op, layouts: str | Mapping[str, str] | None, blas: bool, arrays: str) -> dict[str, str]:
    arguments = {name: tensor.argument or name for name, tensor in op.signature.tensors.items()}
    names = [name for name, tensor in op.signature.tensors.items() if tensor.strided]
    given = (
        layouts if isinstance(layouts, Mapping) else {} if layouts is None else {arguments[x]: layouts for x in names}
    )
    for name, family in given.items():
        one_of("an operand in layouts", name, dict.fromkeys(arguments.values()))
        one_of("layouts", family, FAMILIES)
    if arrays == "jax":  # its arrays have no strides
        return dict.fromkeys(names, "contiguous")
    return {name: given.get(arguments[name], "blas" if blas else "any") for name in names}


def alignment(align: Any) -> int | None:
    if align is not None and align not in [2**power for power in range(BOUNDARY.bit_length())]:
        raise UsageError(f"align must be a power of two up to {BOUNDARY}, not {align!r}")
    return align and int(align)


def dimension_sizes(op: Op, limits: Mapping[str, Any], multiples: Mapping[str, Any]) -> dict[str, Sizes]:
    if not (isinstance(limits, Mapping) and isinstance(multiples, Mapping)):
        raise UsageError('limits and multiple_of go by dimension, as in {"n": (1, 256)} and {"k": 8}')
    names = [name for name, dim in op.signature.dims.items() if not dim.derived]
    for name in (*limits, *multiples):
        one_of("a dimension", name, names)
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


def own_shapes(shapes: Any, dims: Mapping[str, Sizes]) -> tuple[Mapping[str, int], ...]:
    for shape in (given := listed(shapes)):
        if not (isinstance(shape, Mapping) and all(isinstance(size, int) for size in shape.values())):
            raise UsageError(f'each of shapes gives sizes by dimension, as in {{"rows": 16}}, not {shape!r}')
        for name, size in shape.items():
            if size not in dims[one_of("a dimension in shapes", name, dims)]:
                raise UsageError(f"shapes has {name} = {size}, which its limits or multiple_of rule out")
    return tuple(map(dict, given))


def knobs(configs: Any, op: Op) -> dict[str, tuple[Any, ...]]:
    if not isinstance(configs, Mapping) or not all(isinstance(each, list | tuple | range) for each in configs.values()):
        raise UsageError(f'configs lists the values of each parameter, as in {{"BLOCK": [64, 128]}}, not {configs!r}')
    if taken := next((name for name in configs if any(name in names for names in offered(op))), None):
        raise UsageError(f"configs has {taken}, which is already an argument of {op.name}")
    return {name: tuple(values) for name, values in entries_of(configs).items()}  # type: ignore[arg-type]


def magnitudes(given: Any) -> tuple[float, float] | None:
    """The least size of a nonzero value, and the size that every finite one is below."""
    match given:
        case None:
            return None
        case [int() | float() as least, int() | float() | None as most] if 0 <= least <= 1 and (
            most is None or most >= 2
        ):
            return float(least), float(most or math.inf)
    raise UsageError(
        f"magnitudes takes a least size of up to 1 and a limit of 2 or more, as in (0, 2**16), not {given!r}"
    )


def promises(given: Iterable[str], arrays: str) -> tuple[str, ...]:
    made = tuple(one_of("a promise", each, PROMISES) for each in given)
    if SETTINGS[GRAPH].promise in made and arrays not in WITH_STREAMS:
        raise UsageError(
            f'the promise "cuda-graph" needs arrays="torch" or "cupy", since {arrays} has no current stream'
        )
    return made


def scratch_inputs(overwrites: Any, op: Op) -> tuple[str, ...]:
    """The tensors that the kernel may write over."""
    inputs = {name: tensor.argument or name for name, tensor in op.signature.tensors.items() if tensor.use == "in"}
    named = [one_of("an input in overwrites", name, dict.fromkeys(inputs.values())) for name in listed(overwrites)]
    return tuple(name for name, argument in inputs.items() if argument in named)
