"""A definition with its code loaded: how its reference and its solutions are called."""

import keyword
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from auditor.errors import UsageError
from auditor.ops.arguments import GENERATORS
from auditor.ops.functions import parameters_of, required_names
from auditor.targets.definitions import building
from auditor.targets.definitions.files import Definition, Workload
from auditor.targets.definitions.sizes import Axes

Arguments = Mapping[str, Any]
_MOST_SEARCHED = 1 << 22
_TAKEN = ("out", "formats", "lda", "batch_count", *GENERATORS)


class Problem:
    def __init__(self, path: Path, definition: Definition, workloads: list[Workload]) -> None:
        self.path, self.definition = path, definition
        module = building.module_of(definition.reference, "reference.py")
        own = [name for name, x in vars(module).items() if name.endswith("_reference") and callable(x)]
        self.run = building.entry_point(module, "run" if hasattr(module, "run") or not own else own[-1])
        custom = definition.custom_inputs_entrypoint
        self._custom = building.entry_point(module, custom) if custom else None
        taken, needed = parameters_of(self.run), required_names(self.run)
        self.by_name = not hasattr(module, "run") and set(needed) <= {*definition.inputs, *definition.axes}
        """FlashInfer's own references have no `run`, and take their inputs in any order, and sizes too."""
        self.inputs = {
            name: x
            for name, x in definition.inputs.items()
            if name in needed or not (x.optional or (self.by_name and name not in taken and x.shape is None))
        }
        """All but those that the reference can do without."""
        self.axes = Axes(replace(definition, inputs=self.inputs))
        least = {name: self.axes.steps.get(name, 1) for name, x in self.axes.values.items() if x.is_Symbol}
        has_tensors = any(x.shape is not None for x in self.inputs.values())
        self.is_searched = has_tensors and self.numbers(least) <= _MOST_SEARCHED
        """False if it takes no tensor, or its constant axes leave no case small enough to be shrunk and saved."""
        own_choice = Workload({name: size * 3 for name, size in least.items()})
        self.workloads = sorted(workloads or [own_choice] * (not self.is_searched), key=lambda x: self.numbers(x.axes))
        """The smallest first."""
        self.smallest = next(iter(self.workloads), own_choice)
        self.names = {x: x + "_" * (x in _TAKEN or keyword.iskeyword(x)) for x in self.inputs}
        self.dims = {x: x + "_" * (x in (*_TAKEN, *self.inputs) or keyword.iskeyword(x)) for x in self.axes.steps}
        """What each input and each free axis is called in the audit."""

    @cached_property
    def fixed(self) -> dict[str, int]:
        """The axes that a search leaves alone. One that no input shows has its size in the smallest workload."""
        still = [name for name, x in self.axes.values.items() if not {*map(str, x.free_symbols)} & self.dims.keys()]
        return {name: size for name, size in self.axes.at(self.smallest.axes).items() if name in still}

    @cached_property
    def custom(self) -> dict[str, Any]:
        """The inputs that the definition makes itself, as they are in the smallest workload."""
        origins, made = self.smallest.inputs, {}
        for device in ("meta", "cpu") if self._custom else ():  # the first needs no memory, and not all code runs there
            try:
                made = self.made(self.smallest.axes, self.scalars(self.smallest), 0, device)
                break
            except Exception:
                if device == "cpu":
                    raise
        return {x: y for x, y in made.items() if x in self.inputs and (x not in origins or origins[x].type == "custom")}

    def made(self, sizes: Mapping[str, int], scalars: Arguments, seed: int, device: str) -> dict[str, Any]:
        assert self._custom
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            return dict(self._custom(self.axes.at(sizes) | dict(scalars), torch.device(device)))

    def scalars(self, workload: Workload) -> dict[str, Any]:
        return {name: x.value for name, x in workload.inputs.items() if x.type == "scalar" and name in self.inputs}

    def shape(self, axes: list[str | int] | None, sizes: Mapping[str, int]) -> torch.Size:
        """`sizes` has every axis."""
        return torch.Size(int(sizes.get(str(axis), axis)) for axis in axes or ())

    def numbers(self, sizes: Mapping[str, int]) -> int:
        """How many the inputs hold."""
        every = self.axes.at(sizes)
        return sum(self.shape(x.shape, every).numel() for x in self.inputs.values())

    def reference(self, given: Arguments) -> tuple[Any, ...]:
        """Its outputs, in the formats that the definition declares. `given` has the inputs that it takes."""
        if self.by_name:
            offered = self.fixed | dict(given)
            taken = parameters_of(self.run)
            returned = self.run(
                **{x: y for x, y in offered.items() if x in required_names(self.run) or x in given.keys() & taken}
            )
        else:
            returned = self.run(*(given[name] for name in self.inputs))
        outputs = self._outputs(returned)
        formats = [getattr(torch, x.dtype, None) for x in self.definition.outputs.values()]
        if self.by_name or len(formats) != len(outputs):
            return outputs
        return tuple(x if fmt in (None, x.dtype) else x.to(fmt) for x, fmt in zip(outputs, formats, strict=True))

    def solved(self, solution: Callable[..., Any], given: Arguments, buffers: tuple[Any, ...] = ()) -> tuple[Any, ...]:
        """A solution takes every input by position, and then any buffers for its outputs."""
        returned = solution(*(given.get(name) for name in self.definition.inputs), *buffers)
        return buffers or self._outputs(returned)

    def _outputs(self, returned: Any) -> tuple[Any, ...]:
        if isinstance(returned, Mapping):
            returned = [returned.get(name) for name in self.definition.outputs]
        parts = returned if isinstance(returned, tuple | list) else [returned]
        return tuple(torch.tensor(x) if isinstance(x, int | float) else x for x in parts if x is not None)

    def passes_destinations(self, solution: Callable[..., Any], said: bool | None) -> bool:
        """Whether a solution takes buffers for its outputs. Raises UsageError if it cannot be called either way."""
        inputs, outputs = list(self.definition.inputs), list(self.definition.outputs)
        taken = parameters_of(solution).values()
        most = sum(x.kind is not x.KEYWORD_ONLY and x.kind is not x.VAR_KEYWORD for x in taken)
        least = len(required_names(solution))
        passes = least > len(inputs) if said is None else said
        due = inputs + outputs * passes
        if least > len(due) or (most < len(due) and not any(x.kind is x.VAR_POSITIONAL for x in taken)):
            hint = f", since its destination_passing_style is {str(said).lower()}" * (said is not None)
            raise UsageError(f"it takes {', '.join(x.name for x in taken)}, and should take {', '.join(due)}{hint}")
        return passes
