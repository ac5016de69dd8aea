"""A problem as an op, and its solution as a target."""

import inspect
import keyword
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from auditor.errors import UsageError
from auditor.ops.arguments import GENERATORS, Entry, Tensor
from auditor.ops.functions import taking
from auditor.ops.reference import Reference, as_function
from auditor.targets.confining import Confinement
from auditor.targets.declare import Declaration, declaration_of, target
from auditor.targets.explaining import explained
from auditor.targets.kernelbench import cutting, weights
from auditor.targets.kernelbench.problem import SEED, Casts, Problem, format_name, state_of, with_state
from auditor.targets.kernelbench.source import Source
from auditor.targets.target import Target
from oracles.contract import Contract
from oracles.libraries import TRANSFORM_BITS

_PRECISIONS = ("float32", "float16", "bfloat16")
"""Those of KernelBench's harness, with its default first."""
_LARGEST_VALUE = 2.0**15
"""A problem's own inputs are ordinary numbers, so no solution is asked about NaN, Inf or the end of the range."""


def declare(problem_file: Path, solution_file: Path | None = None) -> Declaration:
    """The solution's `ModelNew` against the problem's `Model`. Without a solution, `Model` against itself."""
    if torch.cuda.is_available():  # with tf32 on, a solution in half precision would look like any other
        torch.backends.cudnn.allow_tf32 = False
    own = read(problem_file)
    with explained(problem_file):
        problem = cutting.cut(own)
        free = cutting.input_sizes(problem)
        ranges = {name: cutting.range_of(problem, name, own.sizes[name]) for name in free}
    confinement = Confinement()
    with confinement.running():
        kind = _solution(solution_file, own) if solution_file else None
    dims = {name: name + "_" * (name in (*problem.inputs, *GENERATORS) or keyword.iskeyword(name)) for name in free}
    blanks, solutions = weights.blank_weights(problem.built()), dict[Any, Any]()
    in_formats = {getattr(torch, name): problem.in_format(name) for name in _PRECISIONS}
    models = {dtype: weights.varied(each.built(), blanks) for dtype, each in in_formats.items()}
    states = {dtype: state_of(model) for dtype, model in models.items()}

    def place(given: Mapping[str, Any]) -> tuple[Any, Any]:
        """The device and the precision of a call."""
        tensors = list(given.values())
        return tensors[0].device, next((x.dtype for x in tensors if x.is_floating_point()), torch.float32)

    def inputs(given: Mapping[str, Any]) -> list[Any]:
        return [given.get(name, value) for name, value in problem.inputs.items()]

    def reference(**given: Any) -> Any:
        device, dtype = place(given)
        state = {name: x.to(device) for name, x in states[dtype].items()} if device.type != "cpu" else states[dtype]
        return with_state(models[dtype], state, inputs({name: x.clone() for name, x in given.items()}))

    @torch.no_grad()
    @confinement.running()
    def kernel(**given: Any) -> Any:
        if (key := place(given)) not in solutions:
            solutions[key] = weights.varied(in_formats[key[1]].built(kind), blanks).to(key[0])
        return solutions[key](*inputs(given))

    entries = dict(_entries(problem, free, dims))
    has_floats = any(x.is_floating_point() for x in problem.tensors.values())
    declared = target(
        as_function(Reference("Model", "torch", reference, entries, positional=len(entries)), reference),
        dtypes=_PRECISIONS[:1],
        other_dtypes=_PRECISIONS[1:] if has_floats else (),
        layouts="contiguous",
        limits={dims[name]: (x.least, x.most) for name, x in ranges.items()},
        multiple_of={dims[name]: x.multiple for name, x in ranges.items()},
        shapes=[{dims[name]: problem.sizes[name] for name in free}],
        overwrites=[name for name in problem.program.outputs if name in entries],
        contract=contract_for(problem),
    )(taking("ModelNew", entries, kernel))
    declaration = declaration_of(declared)
    assert declaration
    construction = _construction(problem, "ModelNew" if kind else "Model", blanks)

    def described(plain: Callable[[], Target] = declaration.describe) -> Target:
        return replace(plain(), construction=construction)

    return replace(declaration, describe=described, home=None, own_shape=(own, kind, confinement))


def read(path: Path) -> Problem:
    """The problem at its own sizes. Nothing of those sizes is allocated."""
    with explained(path):
        source = Source(path)
        if missing := [x for x in ("Model", "get_inputs", "get_init_inputs") if x not in source.run({})]:
            raise UsageError(f"{path} is no KernelBench problem: it does not define {' or '.join(missing)}")
        if not (plain := Problem(source, {}, Casts(integers=False))).tensors:
            raise UsageError(f"get_inputs() in {path} gives no tensor")
        has_integers = not all(x.is_floating_point() for x in plain.tensors.values())
        return problem if has_integers and cutting.runs(problem := Problem(source, {}, Casts())) else plain


def contract_for(problem: Problem) -> Contract:
    """The contract of a problem. It lets a solution leave convolutions to cuDNN, which chooses its own algorithm."""
    convolves = any(
        "conv" in problem.program.origins[x.origin].call for x in problem.program.steps if "product" in x.kinds
    )
    return Contract(transform_bits=TRANSFORM_BITS if convolves and torch.cuda.is_available() else None)


def _construction(problem: Problem, kind: str, blanks: set[tuple[int, float]]) -> str:
    arguments = [name if name in problem.tensors else repr(value) for name, value in problem.inputs.items()]
    given = ", ".join(map(repr, problem.init_inputs))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    dtype = next((f"{name}.dtype" for name, x in problem.tensors.items() if x.is_floating_point()), "torch.float32")
    varying = [
        "from collections.abc import Container\nfrom typing import Any",
        inspect.getsource(weights.varied),
        f"varied(model, {sorted(blanks)})",
    ]
    return "\n".join(
        [
            f"torch.manual_seed({SEED})",
            f'model = names["{kind}"]({given}).to("{device}").requires_grad_(False)',
            *(varying if blanks else ()),
            f"kernel = lambda {', '.join(problem.tensors)}: model.to({dtype})({', '.join(arguments)})",
        ]
    )


def _entries(problem: Problem, free: Mapping[str, Any], dims: Mapping[str, str]) -> Iterator[tuple[str, Entry]]:
    axes = {name: list(map(str, shape)) for name, shape in problem.shapes.items()}
    for size, places in free.items():
        for name, at, factor in places:
            axes[name][at] = f"{factor}*{dims[size]}".removeprefix("1*")
    usual = next((x.dtype for x in problem.tensors.values() if x.is_floating_point()), None)
    for name, value in problem.tensors.items():
        tensor = Tensor(" ".join(axes[name]), None if value.dtype == usual else format_name(value))
        if name in problem.unstructured:
            yield name, replace(tensor, between=(-_LARGEST_VALUE, _LARGEST_VALUE))
        else:
            yield name, replace(tensor, make=taking("make", [*dims.values(), "rng"], _maker(problem, name, dims)))


def _maker(problem: Problem, name: str, dims: Mapping[str, str]) -> Callable[..., Any]:
    """An input with a structure is drawn as the problem draws it. All of a case's inputs come from one seed."""

    def make(rng: Any, **sizes: int) -> Any:
        seed = int(rng.bit_generator.seed_seq.generate_state(1)[0])
        return problem.resized({size: sizes[dim] for size, dim in dims.items()}).drawn_inputs(seed)[name]

    return make


def _solution(path: Path, problem: Problem) -> Any:
    """Load `ModelNew`. As in KernelBench, the solution's file sees the names that the problem's defines."""
    module = sys.modules["kernelbench_solution"] = ModuleType("kernelbench_solution")
    vars(module).update(problem.source.run({}), __name__=module.__name__, __file__=str(path))
    sys.path.insert(0, str(path.resolve().parent))
    with explained(path):
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    if not hasattr(module, "ModelNew"):
        raise UsageError(f"{path} is no KernelBench solution: it does not define ModelNew")
    return module.ModelNew
