"""The `@auditor.target` decorator."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

from auditor.errors import UsageError
from auditor.ops.autograd import DIFFERENTIATING, gradients_by
from auditor.ops.functions import by_name, in_order, name_of, parameters_of, taking
from auditor.ops.inference import draft_op, inferred_op
from auditor.ops.library import op_named, reference_named, resolved
from auditor.ops.op import Op
from auditor.ops.options import for_kernel
from auditor.ops.reference import Reference, reference_of
from auditor.ops.running import GRAD_OUTPUT, OUT
from auditor.ops.traced import Calling, TracedOp
from auditor.targets import keywords
from auditor.targets.arrays import LIBRARIES
from auditor.targets.choices import contract_of, known_format, listed, resolve_formats
from auditor.targets.compiled import original_of
from auditor.targets.keywords import by_format, one_of
from auditor.targets.references import ordinary_inputs
from auditor.targets.target import BACKWARD, Target
from auditor.targets.triton.autotuning import Autotuners
from oracles.contract import Contract
from oracles.formats import FORMATS
from strategies.layouts import COLUMN_MAJOR, ROW_MAJOR
from strategies.signature import LEADING

F = TypeVar("F", bound=Callable[..., Any])

"""What the name of a target's gradient adds to its own."""

_ATTRIBUTE = "__auditor_declaration__"


@dataclass(frozen=True)
class Declaration:
    function: Callable[..., Any]
    describe: Callable[[], Target]
    """For a reference this traces it, which is put off until the target is needed."""
    name: str
    source: str = ""
    home: Mapping[str, Any] | None = None
    """The globals of the module that declared it."""
    reference: Reference | None = None
    backward: "Declaration | None" = None
    labels: tuple[str, ...] = ()
    """The formats of a plain run, which are known without tracing."""
    own_shape: tuple[Any, Any, Any] | None = None
    """For a KernelBench solution: the problem at its own shape, and the solution's class and `Confinement`."""
    draft: Target | None = None
    """For a reference: the target as it is before that has been traced."""
    workloads: Any = None
    """For a definition's solution, which is judged on each of its workloads too: the `Submission`."""

    @cached_property
    def target(self) -> Target:
        declared, tuned = self.describe(), self.autotuners().configs
        parameters, configs = tuple(dict.fromkeys([*declared.parameters, *tuned])), {**declared.configs, **tuned}
        declared = replace(
            declared, parameters=parameters, configs=configs, has_own_shape=bool(self.own_shape or self.workloads)
        )
        return replace(declared, name=self.name, source=self.source)

    def autotuners(self) -> Autotuners:
        return Autotuners(self.function, backward=self.name.endswith(BACKWARD))

    def named(self, name: str, source: str) -> "Declaration":
        backward = self.backward and self.backward.named(name + BACKWARD, source + BACKWARD)
        return replace(self, name=name, source=source, backward=backward)

    def with_backward(self) -> list["Declaration"]:
        return [self, self.backward] if self.backward else [self]


def declaration_of(value: object) -> Declaration | None:
    declaration = getattr(value, _ATTRIBUTE, None) if inspect.isfunction(value) else None
    if declaration and original_of(value):
        raise UsageError(
            f"{declaration.name} is compiled after it is declared: put @auditor.target above @torch.compile"
        )
    return declaration


def target(
    op: str | Op | Callable[..., Any],
    *,
    dtypes: Iterable[Any] | str | None = None,
    other_dtypes: Iterable[Any] | str = (),
    out_dtype: Any = None,
    arrays: str | None = None,
    layouts: str | Mapping[str, str] | None = None,
    order: str = "column",
    align: int | None = None,
    batched: bool | None = None,
    ranks: tuple[int, int] | None = None,
    limits: Mapping[str, tuple[int, int | None]] | None = None,
    multiple_of: Mapping[str, int] | None = None,
    scales: str | Mapping[str, str] = "tensor",
    scalars: str = "host",
    validates: bool = False,
    concurrent: bool = False,
    promises: Iterable[str] | str = (),
    contract: Contract | str | Mapping[Any, Contract | str] = "ieee",
    backward: bool | Iterable[str] = False,
    overwrites: Iterable[str] | str = (),
    without: Iterable[str] | str = (),
    magnitudes: tuple[float, float | None] | None = None,
    shapes: Iterable[Mapping[str, int]] = (),
    configs: Mapping[str, Iterable[Any]] | None = None,
    bfloat16: str = "bits",
    options: Mapping[str, Any] | None = None,
    packed: bool | None = None,
) -> Callable[[F], F]:
    """Declare a function as a kernel to audit. It stays callable, and its parameter names say what it supports.

    Args:
        op: A built-in op's name, or a reference from `auditor.op` or `auditor.grad`.
        dtypes: The input formats, each of which gets an audit. An entry may be a mapping by operand.
        other_dtypes: Further formats, which are audited only when a run asks for them.
        out_dtype: The output's format, or a mapping by input format. The default is the input's.
        arrays: The library whose arrays the kernel takes: "numpy", "torch", "jax", "cupy" or "numba".
        layouts: The memory layouts that it takes: "contiguous", "row-major", "column-major", "blas" or "any", or a
            mapping by operand.
        order: "column" or "row", for a kernel in BLAS form.
        align: The bytes that its pointers and outer strides must be multiples of.
        batched: Whether its operands have a leading batch axis.
        ranks: The least and the most axes of its first input.
        limits: The least and the most size of each dimension, as in {"n": (1, 8192)}.
        multiple_of: What each dimension must be a multiple of, as in {"k": 32}.
        scales: What shares a scale in a quantised product, such as "tensor" or "row".
        scalars: Whether alpha and beta are on the "host", on the "device", or "both".
        validates: Also make invalid calls, which must raise `InvalidArgument`.
        concurrent: Also call it from two threads at once.
        promises: When it gives the same bits: any of "deterministic", "batch-invariant", "cuda-graph" and
            "ignores-masked".
        contract: The arithmetic that it may use: a `Contract`, a preset's name, or a mapping by format.
        backward: Also audit the gradients that autograd or `jax.vjp` gives. A list names the tensors.
        overwrites: Inputs that it may use as scratch space.
        without: Special values that it need not take: any of "nan", "inf" and "subnormal".
        magnitudes: The least size of a nonzero value that it takes, and the size that all finite ones are below.
        shapes: Sizes that are always tried, as in [{"rows": 16, "hidden": 14336}].
        configs: Values for its own tuning parameters, which must not change the result.
        bfloat16: Whether Numba's arrays hold bfloat16 as "bits" or in their "native" type.
        options: Other values, axes or sizes for the op's arguments, as in {"causal": True}.
        packed: Whether 4-bit operands come two to a byte.
    """
    given, home, reference = dict(locals()), sys._getframe(1).f_globals, reference_of(resolved(op))
    if callable(op) and not reference:
        raise UsageError(
            'say which op the function computes, as in @auditor.target("gemm"), or give a reference that is decorated '
            "with @auditor.op"
        )
    whole = reference or op_named(op)
    if not isinstance(options, Mapping | None):
        raise UsageError(f'options go by argument, as in {{"eps": 1e-5}}, not {options!r}')
    given["arrays"] = arrays or (reference.library if reference and reference.library in LIBRARIES else "numpy")
    for each in (
        "dtypes",
        "other_dtypes",
        "overwrites",
        "without",
        "shapes",
        "promises",
    ):  # they are read more than once
        given[each] = given[each] if given[each] is None else listed(given[each])

    def declare(function: F) -> F:
        name = getattr(function, "__name__", None) or name_of(function)
        try:
            called = in_order(function, list(reference.entries) if reference else keywords.offered(whole)[0])  # type: ignore[arg-type]
            chosen = for_kernel(reference, parameters_of(called), options or {}) if reference else whole
            declaration = _declaration(name, called, chosen, given)
            if backward:
                declaration = replace(declaration, backward=_of_gradient(declaration, chosen, given))
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

        # A wrapper of its own lets one function be declared several times, and lets a built-in be declared at all.
        @functools.wraps(function, updated=("__dict__",) * inspect.isroutine(function))
        def kernel(*args: Any, **kwargs: Any) -> Any:
            return function(*args, **kwargs)

        setattr(kernel, _ATTRIBUTE, replace(declaration, home=home).named(name, ""))
        return cast(F, kernel)

    return declare


def _declaration(name: str, function: Callable[..., Any], op: Op | Reference, given: dict[str, Any]) -> Declaration:
    """Check the keywords and build the declaration. A reference's are checked again once it has been traced."""
    if not isinstance(op, Reference):
        declared = _target(function, op, given)
        return Declaration(function, lambda: declared, name, labels=tuple(declared.dtypes))
    given = _with_usual_rank(op, given)
    draft = _target(function, draft_op(op), given)

    def describe() -> Target:
        assert isinstance(draft.op, TracedOp)
        formats = next(iter(draft.dtypes.values()))
        ordinary = functools.partial(ordinary_inputs, op, draft.op, draft.space(formats, Contract()))
        try:
            inferred = inferred_op(op, draft.op, draft.dims, formats, draft.shapes, ordinary)
        except UsageError as error:
            raise type(error)(f"{error}{_library_hint(op.forward or op)}") from None
        if inferred.untraced:
            inferred = replace(inferred, untraced=f"{inferred.untraced}{_library_hint(op.forward or op)}")
        try:
            declared = _target(function, inferred, given)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
        calling = Calling(
            declared.arrays, tuple(op.entries), op.positional, "by_autograd" in given, declared.overwrites
        )
        return replace(declared, op=replace(declared.op, calling=calling))  # type: ignore[call-arg]

    return Declaration(function, describe, name, reference=op, labels=tuple(draft.dtypes), draft=draft)


def _with_usual_rank(reference: Reference, given: dict[str, Any]) -> dict[str, Any]:
    """Fix the rank of a ready-made op's kernel, unless it asks for leading axes."""
    stacked = [x.axes for x in draft_op(reference).signature.tensors.values() if LEADING in x.axes]
    if reference.ready_made and stacked and given["ranks"] is None and not given["batched"]:
        return given | {"ranks": (len(stacked[0]) - 1,) * 2}
    return given


def _library_hint(reference: Reference) -> str:
    """Give a hint if a reference that was traced as PyTorch, the default, seems to be in another library."""
    function = inspect.unwrap(reference.function)
    if reference.library != "torch" or not inspect.isfunction(function):
        return ""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    used = {each.__name__.partition(".")[0] for each in named if inspect.ismodule(each)}
    other = None if "torch" in used else min(used & {"jax", "numpy"}, default=None)
    return f'. It was traced as PyTorch: if it is {other}, declare it with auditor.op("{other}", ...)' * bool(other)


def _of_gradient(forward: Declaration, op: Op | Reference, given: dict[str, Any]) -> Declaration:
    """The target whose kernel is the library's autograd over this one. Autograd may hand it any `grad_output`."""
    if given["arrays"] not in DIFFERENTIATING:
        raise UsageError(
            f'backward=True needs arrays="torch" or "jax". Declare another kernel\'s gradient as a target of '
            f"auditor.grad({op.name if isinstance(op, Reference) else repr(op.name)})"
        )
    declared = _target(forward.function, draft_op(op) if isinstance(op, Reference) else op, given)
    reference = op if isinstance(op, Reference) else reference_named(op)
    signature, parameters = declared.op.signature, declared.parameters
    if not isinstance(op, Reference):
        reference = for_kernel(reference, parameters, given["options"] or {})
    if odd := next(
        (
            x
            for x in parameters
            if x == OUT or (x not in reference.entries and x in {**signature.tensors, **signature.params})
        ),
        None,
    ):
        raise UsageError(f"with backward=True it must return its result, and cannot take {odd}")
    gradient = reference.gradient(None if given["backward"] is True else given["backward"])
    kernel = gradients_by(given["arrays"], by_name(forward.function), gradient.wanted)
    layouts = {x: family for x, family in declared.layouts.items() if x in reference.entries}
    own: dict[str, Any] = {"layouts": layouts, "out_dtype": None, "validates": False}
    if isinstance(given["layouts"], Mapping) and GRAD_OUTPUT in given["layouts"]:
        layouts[GRAD_OUTPUT] = given["layouts"][GRAD_OUTPUT]
    if not isinstance(op, Reference):
        named = len(next(x.axes for x in draft_op(reference).signature.tensors.values() if LEADING in x.axes)) - 1
        most, optional = len(signature.batch_dims), len(set(signature.optional_dims) & set(signature.batch_dims))
        own |= {"batched": None, "ranks": (named + most - optional, named + most)}
    function = taking(forward.name, [*parameters, GRAD_OUTPUT], kernel)
    return _declaration(
        forward.name + BACKWARD, function, gradient, given | own | {"backward": False, "by_autograd": True}
    )


def _target(function: Callable[..., Any], op: Op, given: Mapping[str, Any]) -> Target:
    op = keywords.with_options(op, function, given)
    configs = keywords.knobs(given["configs"] or {}, op)
    parameters, arrays = keywords.parameters_taken(function, op, configs), given["arrays"]
    keywords.check_call(op, parameters, arrays)
    if given["validates"] and op.signature.traced:
        raise UsageError("validates=True goes with the built-in ops only")
    stacked = "batch_count" in parameters if given["batched"] is None else bool(given["batched"])
    ranks = given["ranks"]
    # A reference that has been traced has had its leading axes spelt out already.
    settled = isinstance(op, TracedOp) and bool(op.work)
    own = op.variant(parameters, None if settled else keywords.leading_axes(op, parameters, stacked, ranks))
    outputs = {fmt: known_format(out).name for fmt, out in by_format(given["out_dtype"]).items()}
    if not (entries := ["float32"] if given["dtypes"] is None else given["dtypes"]):
        raise UsageError("dtypes is empty")
    others = FORMATS if given["dtypes"] is None else [known_format(fmt).name for fmt in given["other_dtypes"] or ()]
    dims = keywords.dimension_sizes(own, given["limits"] or {}, given["multiple_of"] or {})
    own = replace(own, signature=own.signature.with_empty_sequences({x: sizes.least for x, sizes in dims.items()}))
    layouts, overwrites = given["layouts"], given["overwrites"] or ()
    if given["backward"]:  # what is said of grad_output is for the gradient's target
        overwrites = [name for name in overwrites if name != GRAD_OUTPUT]
        layouts = {k: v for k, v in layouts.items() if k != GRAD_OUTPUT} if isinstance(layouts, Mapping) else layouts
    return Target(
        name="",
        source="",
        op=own,
        parameters=parameters,
        dtypes=dict(resolve_formats(own, entry, outputs) for entry in entries),
        other_dtypes=tuple(others),
        outputs=outputs,
        arrays=keywords.array_library(arrays, function),
        layouts=keywords.layout_families(op, layouts, "lda" in parameters, arrays),
        order=COLUMN_MAJOR if one_of("order", given["order"], ("column", "row")) == "column" else ROW_MAJOR,
        align=keywords.alignment(given["align"]),
        ranks=ranks and (ranks[0], ranks[1]),
        dims=dims,
        scalars=one_of("scalars", given["scalars"], ("host", "device", "both")),
        validates=bool(given["validates"]),
        concurrent=bool(given["concurrent"]),
        promises=keywords.promises(given["promises"] or (), arrays),
        contracts={fmt: contract_of(each) for fmt, each in by_format(given["contract"]).items()},
        overwrites=keywords.scratch_inputs(overwrites, op),
        without=tuple(one_of("a value in without", x, ("nan", "inf", "subnormal")) for x in given["without"] or ()),
        magnitudes=keywords.magnitudes(given["magnitudes"]),
        shapes=keywords.own_shapes(given["shapes"], dims),
        configs=configs,
        bfloat16=one_of("bfloat16", given["bfloat16"], ("bits", "native")),
        packed=keywords.packing(given["packed"], op, parameters, arrays),
        positional=tuple(name for name, x in parameters_of(function).items() if x.kind is x.POSITIONAL_ONLY),
        options={name: repr(each) for name, each in (given["options"] or {}).items()},
    )
