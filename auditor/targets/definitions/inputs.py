"""What each input of a definition may hold. The files seldom say, so most follows from the names that they use."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import torch

from auditor.errors import UsageError
from auditor.ops.arguments import Entry, Tensor, is_choice
from auditor.ops.functions import parameters_of, taking
from auditor.targets.definitions.problem import Problem

_PACKED = ("float4_e2m1", "float4_e2m1fn_x2")
"""These are searched as bytes."""
_POSITIONS = 4096
_RANGES = {
    r"(.*_)?(r?std|var|variance)\d*": (2.0**-10, 2.0**10),
    r"(rope_)?(cos|sin)(_cached?)?|cos_sin_cache": (-1.0, 1.0),
    r"A|g|A_cumsum": (-5.0, 0.0),
    r"A_log": (-5.0, 2.0),
    r"(top|min)_p": (0.0, 1.0),
    r"temperature|.*(scales?|scale_inv)": (2.0**-6, 4.0),
}
_GUESSES = {r".*eps(ilon)?": 1e-6, r".*theta": 1e4, r".*(dropout|drop_path).*": 0.0, r".*cap(ping)?": 30.0}
_PROBABILITIES = r"(.*_)?probs|(attn|attention|routing)_weights"
_OFFSETS = r"(.*_)?indptr|cu_seqlens.*"


def entries_of(problem: Problem) -> Iterator[tuple[str, Entry]]:
    """Each input, by its name in the definition."""
    maker = _maker(problem)
    for name, operand in problem.inputs.items():
        if operand.shape is None:
            yield name, _choices(problem, name)
            continue
        tensor = Tensor(" ".join(_axes(problem, name)), _format(problem, name))
        if name in problem.custom:
            yield name, replace(tensor, make=maker(name))
        elif tensor.dtype in ("int16", "int32", "int64", "uint32"):
            yield name, replace(tensor, **_of_integers(problem, name))
        elif re.fullmatch(_PROBABILITIES, name):
            yield name, replace(tensor, make=_probabilities(problem, name))
        elif "float" in tensor.dtype and not (name == "A" and "B" in problem.inputs and "dt" not in problem.inputs):
            yield (
                name,
                replace(tensor, between=next((x for key, x in _RANGES.items() if re.fullmatch(key, name)), None)),
            )
        else:
            yield name, tensor


def sized_scalars(problem: Problem) -> dict[str, str]:
    """The integer arguments that only repeat an axis, with that axis."""
    found, known = (
        {},
        [
            *(axis for x in problem.inputs.values() for axis in x.shape or () if axis in problem.axes.values),
            *problem.fixed,
        ],
    )
    for name in (x for x, operand in problem.inputs.items() if operand.shape is None and "int" in operand.dtype):
        seen = [(problem.scalars(x).get(name), problem.axes.at(x.axes)) for x in problem.workloads]
        values = {value for value, _ in seen} - {None}
        equal = (x for x in known if len(values) > 1 and all(y == sizes[str(x)] for y, sizes in seen))
        named = name.removesuffix("_scalar")
        if axis := next(equal, named if named in known and not values else None):
            found[name] = str(axis)
    return found


def unpacked(problem: Problem, given: dict[str, Any]) -> dict[str, Any]:
    """The inputs, with bytes that hold 4-bit floats as those."""
    packed = [name for name, x in problem.inputs.items() if x.dtype in _PACKED]
    return given | {name: given[name].view(torch.float4_e2m1fn_x2) for name in packed}


def _axes(problem: Problem, name: str) -> list[str]:
    return [problem.axes.text(axis, problem.dims) for axis in problem.inputs[name].shape or ()]


def _format(problem: Problem, name: str) -> str:
    if (dtype := problem.inputs[name].dtype) == "unknown":  # FlashInfer did not see it
        return "int32" if re.fullmatch(rf"{_OFFSETS}|.*(indices|lens?)", name) else "float32"
    return "uint8" if dtype in _PACKED else dtype


def _choices(problem: Problem, name: str) -> list[Any]:
    """A scalar's values in the workloads. With none, it has its default or a usual value."""
    if given := [x[name] for x in map(problem.scalars, problem.workloads) if name in x]:
        return list(dict.fromkeys(given))
    if name in problem.custom:
        if torch.is_tensor(value := problem.custom[name]):
            value = problem.made(problem.smallest.axes, {}, 0, "cpu")[name].item()
        return [value]
    parameter, dtype = parameters_of(problem.run).get(name), problem.inputs[name].dtype
    if parameter and is_choice(parameter.default):
        return [parameter.default]
    if dtype == "bool" or "int" in dtype:
        return [False, True] if dtype == "bool" else [0 if re.search("offset|idx", name) else 1]
    return [next((value for key, value in _GUESSES.items() if re.fullmatch(key, name)), 0.125)]


def _of_integers(problem: Problem, name: str) -> dict[str, Any]:
    """The keywords of `auditor.Tensor` that keep offsets, lengths and indices valid."""

    def axis(pattern: str) -> str | None:
        found = (x for x in problem.axes.values if re.fullmatch(pattern, x))
        return next((problem.axes.text(problem.fixed.get(x, x), problem.dims) for x in found), None)

    def rows(*patterns: str) -> str | None:
        others = (x for pattern in patterns for x in problem.inputs if x != name and re.fullmatch(pattern, x))
        return next((axes[0] for axes in (_axes(problem, x) for x in others) if axes), None)

    if re.fullmatch(_OFFSETS, name):
        stated = re.search(rf"(\w+) *== *{name}\[-1\]", ";".join(problem.definition.constraints or ()))
        keys = ["kv_indices", "k|key"] * bool(re.search("kv|_k$", name))
        return {"offsets": (stated and axis(stated[1])) or rows(*keys, "q|query", ".*")}
    if name.endswith("last_page_len") and (page := axis("page_size")):
        return {"lengths": page}
    if re.fullmatch(r"(.*_)?(seq_?lens|lengths|lens)(_.*)?", name):
        pages, page = axis("max_(pages|blocks).*"), axis("(page|block)_size")
        if longest := f"{page}*{pages}" if page and pages else axis("(max_|kv_)?seq_?len.*"):
            return {"lengths": longest}
    if re.fullmatch(r"(.*_)?(position|pos)(s|_ids)|offsets", name):
        return {"below": rows("cos.*") or _POSITIONS}
    if re.fullmatch(r".*(topk|expert|router).*", name) and (experts := axis("(num|n)_(routed_|local_)?experts|E")):
        return {"below": experts, "distinct": "row" if len(problem.inputs[name].shape or ()) > 1 else False}
    if re.fullmatch(r".*(token|input)_ids|labels|top_k", name) and (words := axis("vocab.*")):
        return {"lengths" if name == "top_k" else "below": words}
    if re.fullmatch(r".*(indices|_tables?|slot_mapping)", name) and (slots := rows(".*(cache|state|pool).*")):
        return {"below": slots, "distinct": bool(re.search("state|slot", name))}
    if any(name in x.inputs and x.inputs[name].type == "random" for x in problem.workloads):
        return {"between": (-1024, 1023)}
    raise UsageError(f"it does not say which integers {name} may hold: give it a custom_inputs_entrypoint")


def _probabilities(problem: Problem, name: str) -> Callable[..., Any]:
    def make(rng: Any, **dims: int) -> Any:
        shape = problem.shape(problem.inputs[name].shape, problem.axes.at(_sizes(problem, dims)))
        return torch.from_numpy(rng.standard_normal(shape)).softmax(-1)

    return taking("make", [*problem.dims.values(), "rng"], make)


def _maker(problem: Problem) -> Callable[[str], Callable[..., Any]]:
    """The definition's own function makes all of a case's inputs at once, from one seed."""

    @lru_cache(1)
    def made(seed: int, **dims: int) -> dict[str, Any]:
        return problem.made(_sizes(problem, dims), problem.scalars(problem.smallest), seed, "cpu")

    def maker(name: str) -> Callable[..., Any]:
        def make(rng: Any, **dims: int) -> Any:
            value = made(int(rng.bit_generator.seed_seq.generate_state(1)[0]), **dims)[name]
            return value.view(torch.uint8) if problem.inputs[name].dtype in _PACKED else value

        return taking("make", [*problem.dims.values(), "rng"], make)

    return maker


def _sizes(problem: Problem, dims: Mapping[str, int]) -> dict[str, int]:
    return problem.fixed | {name: dims[dim] for name, dim in problem.dims.items()}
