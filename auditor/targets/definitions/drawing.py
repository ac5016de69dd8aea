"""The inputs of one workload, at its own size and on the device."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from auditor.ops.arguments import Tensor
from auditor.targets.definitions import inputs
from auditor.targets.definitions.declaring import Submission
from auditor.targets.definitions.files import Origin, Workload
from strategies import axes


def drawn(submission: Submission, workload: Workload, seed: int, device: str) -> dict[str, Any]:
    problem, scalars = submission.problem, submission.problem.scalars(workload)
    sizes, given = problem.axes.at(workload.axes), dict[str, Any]()
    dims = {dim: sizes[name] for name, dim in problem.dims.items()}
    made = problem.made(workload.axes, scalars, seed, device) if problem.custom else {}
    scalars |= {name: sizes[axis] for name, axis in inputs.sized_scalars(problem).items()}
    torch.manual_seed(seed)
    for name, entry in submission.entries.items():
        if not isinstance(entry, Tensor):
            given[name] = scalars.get(name, made[name] if name in problem.custom else entry[0])
            continue
        value = made[name] if name in problem.custom else _stored(problem.path, workload.inputs.get(name))
        if value is None:
            with torch.device(device):
                value = _random(name, entry, problem.shape(problem.inputs[name].shape, sizes), dims)
            value = value.to(getattr(torch, entry.dtype))
        given[name] = value.to(device)
    return inputs.unpacked(problem, given)


def buffers(submission: Submission, workload: Workload, device: str) -> tuple[Any, ...]:
    """Outputs with every bit set, which in a float is NaN."""
    problem = submission.problem
    sizes, outputs = problem.axes.at(workload.axes), problem.definition.outputs.values()
    found = [torch.empty(problem.shape(x.shape, sizes), dtype=getattr(torch, x.dtype), device=device) for x in outputs]
    for each in found:
        each.untyped_storage().fill_(1 if each.dtype == torch.bool else 255)
    return tuple(found)


def _stored(definition: Path, origin: Origin | None) -> Any:
    """A recorded tensor, if it can be read. Its path starts from some folder above the definition."""
    if origin and origin.type == "safetensors":
        parts = Path(origin.path).parts
        for path in (root.joinpath(*parts[at:]) for at in range(len(parts)) for root in definition.absolute().parents):
            with suppress(Exception):  # a clone often has only pointers to these files
                from safetensors.torch import load_file

                return load_file(path)[origin.tensor_key]
    return None


def _random(name: str, entry: Tensor, shape: Any, dims: Mapping[str, int]) -> Any:
    if entry.referred:
        end = axes.length(str(*entry.referred.values()), dims)
        if entry.offsets is not None:
            inner = torch.randint(end + 1, (shape[0] - 2,)).sort().values
            return torch.cat([torch.tensor([0]), inner, torch.tensor([end])])
        if entry.distinct:
            rows = shape[:-1] if entry.distinct == "row" else ()
            return torch.rand(*rows, end).argsort()[..., : shape[-1] if rows else shape.numel()].reshape(shape)
        return torch.randint(end, shape) + (entry.lengths is not None)
    if "float" not in entry.dtype:
        return torch.randint(
            *{"bool": (0, 2), "int8": (-128, 128), "uint8": (0, 256)}.get(entry.dtype, (-1024, 1024)), shape
        )
    if entry.between:
        return torch.empty(shape).uniform_(entry.between[0], min(entry.between[1], 2))
    if entry.make:
        return torch.randn(shape).softmax(-1)
    return torch.randn(shape) / (shape[-1] ** 0.5 if len(shape) > 1 and re.search("weight|proj", name) else 1)
