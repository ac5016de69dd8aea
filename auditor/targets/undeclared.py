"""Kernels that have no `@auditor.target`: given with a reference and an example, or with a saved case."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from auditor.errors import UsageError
from auditor.ops.autograd import gradients_by
from auditor.ops.case import Case
from auditor.ops.examples import at_fixed_sizes, flattened, named_arguments, usual_format
from auditor.ops.functions import by_name, name_of, taking, with_fixed
from auditor.ops.generalising import declaration_text, generalised
from auditor.ops.library import resolved
from auditor.ops.nesting import arrays_in, assembled, root_of, with_leaves
from auditor.ops.options import for_call
from auditor.ops.reference import Reference, as_function, reference_of
from auditor.ops.traced import TracedOp
from auditor.targets.arrays import library_of, to_host
from auditor.targets.declare import Declaration, declaration_of, target
from auditor.targets.target import Target
from oracles.arrays import Array
from oracles.contract import Contract
from strategies.layouts import COLUMN_MAJOR
from strategies.settings import SETTING
from strategies.space import Sizes

_MOST_VARIED = 1 << 16
"""A module with more parameters keeps its own, unless their gradients are audited."""


@dataclass(frozen=True, eq=False)
class RecordedCall:
    """A call that a test or a model made, cut out of it. Both functions take the example's arrays by name."""

    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    example: Mapping[str, Any]
    contract: Contract
    wanted: tuple[str, ...] = ()
    """The arrays whose gradients are judged."""

    def declaration(self) -> Declaration:
        keywords = {"contract": self.contract, "layouts": "contiguous", "backward": list(self.wanted) or False}
        return by_example(self.kernel, self.reference, self.example, keywords)[0]


def fixed_reference(
    function: Callable[..., Any],
    args: Any,
    kwargs: Mapping[str, Any],
    read: Callable[[Any], Array] = to_host,
    modules: bool = False,
    results: Iterable[Any] = (),
) -> tuple[Reference, dict[str, Array], dict[str, Any]]:
    """The op of one call of a reference, the call's arrays as `read` gives them, and all its arguments by path.

    If no argument is an array, as for a table or a mask, its library is that of the `results`.
    """
    declared, arguments = reference_of(function), named_arguments(function, args, kwargs)
    leaves = arguments if declared else flattened(arguments, modules)
    libraries = {name: library for name, value in leaves.items() if (library := library_of(value))}
    if not (used := list(filter(None, libraries.values() or map(library_of, results)))):
        raise UsageError(f"none of the arguments of {name_of(function)} is an array")
    arrays = {name: read(leaves[name]) for name in libraries}
    library = declared.library if declared else next((x for x in used if x in ("torch", "jax")), "numpy")
    if declared:
        return for_call(declared, arrays, arguments)
    return at_fixed_sizes(function, library, arguments, arrays, len(args), modules), arrays, leaves


def _taking_its_parameters(module: Any) -> Callable[..., Any]:
    """A function of the module's arguments and of `module`, a copy that holds other parameters."""

    def call(*args: Any, module: Any, **kwargs: Any) -> Any:
        return module(*args, **kwargs)

    call.__signature__, call.__name__ = inspect.signature(module.forward), name_of(module)  # type: ignore[attr-defined]
    return call


def _varies_parameters(kernel: Any, reference: Any, backward: Any) -> bool:
    """Whether both are modules, with parameters of the same names and shapes."""
    ours, theirs = ({k: x.shape for k, x in arrays_in(each, "", True).items()} for each in (kernel, reference))
    return bool(ours and ours == theirs and (backward or sum(map(math.prod, ours.values())) <= _MOST_VARIED))


def by_example(
    kernel: Callable[..., Any], function: Any, example: Any, keywords: dict[str, Any]
) -> tuple[Declaration, str]:
    """A kernel's declaration, and its op's as text if that was inferred. It is called as the reference is."""
    if not (callable(kernel) and callable(function := resolved(function))):
        raise UsageError("with reference=, the kernel and the reference must both be functions or modules")
    if example is None:
        if not reference_of(function):
            raise UsageError("give example=, the arguments of one call, or declare the reference with @auditor.op")
        return _declared(target(function, **keywords)(kernel)), ""
    args, kwargs = call_in(example)
    name, module, own = name_of(kernel), function, dict(kwargs)
    if _varies_parameters(kernel, function, keywords.get("backward")):
        kwargs, own = {**kwargs, "module": function}, {**kwargs, "module": kernel}
        kernel, function = map(_taking_its_parameters, (kernel, function))
    reference, arrays, arguments = fixed_reference(function, args, kwargs, modules=True)
    defaults: dict[str, Any] = {"dtypes": [usual_format(arrays)], "arrays": library_of(arguments[next(iter(arrays))])}
    text, names = "", [name for name in arguments if name in reference.entries or reference.forward]
    if not reference_of(function):
        reference, dims = generalised(reference, arrays, module)
        text = declaration_text(reference)
        if keywords.get("backward") and module is function and arrays_in(module, "", True):
            text += "\n  The module's parameters are held fixed, since the kernel is no module that has the same ones."
        if not {"limits", "multiple_of"} & keywords.keys():
            defaults["shapes"] = [dims]
    given = named_arguments(function, args, own)
    call = with_fixed(kernel, list(given)[: len(args)], {x: value for x, value in given.items() if x not in names})
    wrapped = taking(name, [*names, *keywords.get("configs", ())], call)
    declaration = _declared(target(as_function(reference, function), **defaults | keywords)(wrapped))
    return declaration, text


def call_in(example: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """The arguments by position and by name. An example is a tuple, a mapping or one array."""
    if isinstance(example, Mapping):
        return (), example
    return example if isinstance(example, tuple | list) else [example], {}


def without_kernel(op: Any, parameters: Iterable[str], keywords: Mapping[str, Any]) -> Declaration:
    """A target that takes these arguments and is never called, for building cases."""
    name = op if isinstance(op, str) else name_of(op)
    return _declared(target(op, **keywords)(taking(name, dict.fromkeys(parameters), lambda **arguments: None)))


def from_saved_case(kernel: Callable[..., Any], case: Case) -> Declaration:
    """The target that a function must be if it is to replay this case. The case's own program is the oracle."""
    op, signature = case.op, case.signature
    assert isinstance(op, TracedOp)
    leading = dict.fromkeys(map(root_of, (calling := op.calling).arguments[: calling.positional]))

    def call(**leaves: Any) -> Any:
        own = {path: leaves.pop(path) for path in list(leaves) if root_of(path) == "module" != path}
        return by_name(with_leaves(kernel, "module", own), leading)(**assembled(leaves))

    if calling.by_autograd:
        call = gradients_by(calling.arrays, call, [name.removeprefix("grad_") for name in signature.outputs])
    arguments = dict.fromkeys(signature.tensors[name].argument or name for name in case.operands)
    params = {name: value for name, value in case.params.items() if name != SETTING}
    configs = {name: (value,) for name, value in params.items() if name not in signature.params}
    declared = Target(
        name="",
        source="",
        op=op,
        parameters=(*arguments, *params),
        dtypes={"": case.formats},
        other_dtypes=(),
        outputs={},
        arrays=calling.arrays,
        layouts=dict.fromkeys(case.operands, "any"),
        order=COLUMN_MAJOR,
        align=None,
        ranks=None,
        dims=dict.fromkeys(signature.dims, Sizes()),
        scalars="host",
        validates=False,
        concurrent=False,
        contracts={},
        overwrites=calling.overwrites,
        configs=configs,
    )
    return Declaration(call, lambda: declared, name_of(kernel))


def _declared(function: Callable[..., Any]) -> Declaration:
    declaration = declaration_of(function)
    assert declaration
    return replace(declaration, home=None)
