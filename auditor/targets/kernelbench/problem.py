"""A problem at one set of sizes: its inputs, its model, and the program that those trace to."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from auditor.ops.arguments import Tensor
from auditor.ops.examples import named_arguments
from auditor.ops.reference import Reference
from auditor.targets.kernelbench.source import Sizes, Source
from oracles.programs.program import Program

SEED = 42
"""KernelBench builds both models after this seed, which is how they come to have the same weights."""

_RANDOM = ("rand", "randn", "rand_like", "randn_like")
_KEEPING = ("mul", "__mul__", "__rmul__", "to", "float", "half", "bfloat16", "contiguous")


class Casts(NamedTuple):
    """KernelBench's harness casts both models, and every input, to one precision."""

    dtype: Any = torch.float32
    integers: bool = True
    """Whether masks and integers are cast too. Some models cannot take them so."""

    def of(self, value: Any) -> Any:
        is_cast = isinstance(value, torch.Tensor) and (self.integers or value.is_floating_point())
        return value.to(self.dtype) if is_cast else value


class Problem:
    def __init__(self, source: Source, sizes: Sizes, casts: Casts, model_of: "Problem | None" = None) -> None:
        """With `model_of`, it has that problem's model, and only its inputs have these sizes."""
        self.source, self.sizes, self._model_of = source, source.own_sizes | dict(sizes), model_of
        self.names, self.casts = source.run(self.sizes), casts
        with torch.device("meta"), _Draws() as draws:
            self.inputs = named_arguments(self.names["Model"].forward.__get__(self), self.names["get_inputs"](), {})
            self.init_inputs = self.names["get_init_inputs"]()
        self.unstructured = [name for name, value in self.tensors.items() if draws.holds(value)]
        """The inputs that are just random numbers. The others, such as triangular matrices, must stay as they are."""
        self.inputs = {name: casts.of(value) for name, value in self.inputs.items()}

    def resized(self, sizes: Sizes) -> "Problem":
        """The same model, on inputs of these sizes."""
        return Problem(self.source, self.sizes | dict(sizes), self.casts, self._model_of or self)

    def in_format(self, name: str) -> "Problem":
        return Problem(self.source, self.sizes, self.casts._replace(dtype=getattr(torch, name)))

    @property
    def tensors(self) -> dict[str, Any]:
        return {name: value for name, value in self.inputs.items() if isinstance(value, torch.Tensor)}

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tuple(value.shape) for name, value in self.tensors.items()}

    def drawn_inputs(self, seed: int, device: str = "cpu") -> dict[str, Any]:
        torch.manual_seed(seed)
        with torch.device(device):
            drawn = self.names["get_inputs"]()
        return {
            x: self.casts.of(y).to(device) if x in self.tensors else y for x, y in zip(self.inputs, drawn, strict=True)
        }

    def built(self, kind: Callable[..., Any] | None = None) -> Any:
        """A new `Model`, or one of another class with the same arguments. It is left in training mode."""
        names = (self._model_of or self).names
        torch.manual_seed(SEED)
        arguments = names["get_init_inputs"]()
        torch.manual_seed(SEED)
        return (kind or names["Model"])(*arguments).to(self.casts.dtype)

    @cached_property
    def outline(self) -> Any:
        """The model, with weights that take no memory."""
        if self._model_of:
            return self._model_of.outline
        try:
            with torch.device("meta"):
                return self.built()
        except RuntimeError:  # its constructor reads a tensor's values
            return self.built()

    @property
    def weights(self) -> int:
        return sum(x.numel() for x in state_of(self.outline).values())

    @cached_property
    def program(self) -> Program:
        """Its weights are inputs too, and so need no values. Raises Unsupported if the model fails on these sizes."""
        state = state_of(self.outline)
        tensors = {f"self.{name}": x for name, x in state.items()} | self.tensors

        def call(**given: Any) -> Any:
            own = {name: given[f"self.{name}"] for name in state}
            return with_state(self.outline, own, [given.get(*each) for each in self.inputs.items()])

        reference = Reference("Model", "torch", call, dict.fromkeys(tensors, Tensor("")))
        return reference.program({name: (tuple(x.shape), format_name(x)) for name, x in tensors.items()}, {})

    @cached_property
    def activations(self) -> int:
        """How many numbers the model computes from its inputs."""
        varies: list[bool] = []
        for step in (steps := self.program.steps):
            given = "input" in step.kinds and step.options[0] in self.tensors
            varies.append(given or any(varies[arg] for arg in step.args))
        return sum(math.prod(x.shape) for x, own in zip(steps, varies, strict=True) if own and "reshape" not in x.kinds)


def state_of(model: Any) -> dict[str, Any]:
    """A model's parameters, its buffers, and any other tensors that it keeps as attributes."""
    others = (
        (f"{prefix}.{name}".removeprefix("."), value)
        for prefix, module in model.named_modules()
        for name, value in vars(module).items()
        if isinstance(value, torch.Tensor)
    )
    named = (model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False))
    return {name: value.detach() for name, value in chain(*named, others)}


def with_state(model: Any, state: Mapping[str, Any], inputs: Sequence[Any]) -> Any:
    """What the model gives with these weights. It is left as it was, since its buffers are copied."""
    fixed = dict(model.named_parameters(remove_duplicate=False))
    state = {name: x if name in fixed else x.clone() for name, x in state.items()}
    return torch.func.functional_call(model, state, tuple(inputs), tie_weights=False)


def format_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


class _Draws(TorchFunctionMode):
    """Notes which tensors come straight from a random generator, or are such a one scaled or cast."""

    def __init__(self) -> None:
        super().__init__()
        self._drawn: list[tuple[Any, int]] = []

    def holds(self, tensor: Any) -> bool:
        return any(tensor is each and tensor._version == version for each, version in self._drawn)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if (name := getattr(func, "__name__", "")) == "cuda":
            return args[0]
        result = func(*args, **kwargs or {})
        large = [x for x in args if isinstance(x, torch.Tensor) and x.ndim] if name in _KEEPING else []
        if (name in _RANDOM or (len(large) == 1 and self.holds(large[0]))) and result.is_floating_point():
            self._drawn.append((result, result._version))
        return result
