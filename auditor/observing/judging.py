"""Judging results that were recorded, against a function of the tensors that they came from."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from auditor.checking import messages
from auditor.engine.causes.relaxation import Relaxation
from auditor.engine.judge.verdict import Judgement, judge
from auditor.errors import Unsupported, UsageError
from auditor.model.verdict import Verdict
from auditor.ops.case import Case
from auditor.ops.examples import at_fixed_sizes, shapes_of, usual_format
from auditor.ops.running import GRAD_OUTPUT, numbered
from auditor.ops.traced import Calling, fixed_case
from auditor.ops.tracing.builder import Builder, Call, Value
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.torch.real import values_of
from auditor.ops.tracing.torch.table import dtype_of, format_of
from auditor.targets.invoke import describe
from oracles.backends.choice import backend_for
from oracles.backends.host import Backend
from oracles.contract import Contract
from oracles.programs.program import Program

_MOST_ON_HOST, _AMPLE = 1 << 20, 1 << 32
_SEED = 0x5EED_5EED
"""Not one that a test would choose, or a seed could equal an input, and a norm's gradient vanish."""
_ONLY_FOR_CHECK = ("can shrink it", "statistical=False", "severity: ")


class Unjudged(Exception):
    """Why something gets no verdict, as a clause that can follow "since"."""


def reason_of(error: BaseException) -> str:
    """Whatever goes wrong in judging is a reason, and never the observed program's failure."""
    if isinstance(error, Refusal):
        return f"the reference {error}"
    if isinstance(error, Unsupported):
        return str(error).replace("the reference raises", "the reference cannot be traced, or run in float64:")
    return str(error) if isinstance(error, Unjudged | UsageError) else f"judging raised {describe(error)}"


def usual_contract(on_gpu: bool, by_triton: bool = False) -> Contract:
    """What the libraries do by default or were told to do, such as tf32 in `tl.dot`."""
    if not on_gpu:
        return Contract()
    inputs = "tf32" if torch.backends.cuda.matmul.fp32_precision == "tf32" else None
    return Contract(library="triton" if by_triton else "pytorch", inputs=inputs)


@dataclass(frozen=True)
class Judged:
    judgement: Judgement
    got: Mapping[str, Any]
    backend: Backend
    is_slight: bool = False
    """Whether the caller has found it minor, whatever its grade."""

    @cached_property
    def severity(self) -> Any:
        return "minor" if self.is_slight else self.judgement.severity(lambda: self._arithmetic)

    @property
    def input_roundings(self) -> float | None:
        return self.judgement.first.input_roundings if self.judgement.first else None

    @cached_property
    def verdict(self) -> Verdict:
        return self.judgement.verdict(is_explained=lambda: self._arithmetic)

    def require_evidence(self) -> None:
        if not self.severity and self.judgement.least_slack >= 1:
            raise Unjudged("rounding or a tie could give almost any result for these inputs")

    def message(self) -> str:
        cause = messages.cause(self.judgement, self._arithmetic, "torch", self._passes)
        text = messages.failure(self.judgement, self.verdict, cause)
        return "\n".join(line for line in text.split("\n") if not any(x in line for x in _ONLY_FOR_CHECK))

    @cached_property
    def _arithmetic(self) -> Relaxation | None:
        return None if self.judgement.ok else messages.arithmetic_of(self.judgement, self._passes)

    def _passes(self, contract: Contract) -> bool:
        return judge(self.judgement.case, self.got, contract, backend=self.backend).ok


def traced(
    function: Callable[..., Any],
    tensors: Mapping[str, Any],
    results: Sequence[Any],
    contract: Contract,
    wanted: Sequence[str] = (),
    seeds: Sequence[Any] = (),
    measurable: bool = True,
) -> Case:
    """The case of a function of these tensors, or of its gradients for the `wanted` ones, which should give `results`.

    An output is rounded to its result's format if an input has that too.
    """
    arrays = {name: values_of(x) for name, x in tensors.items()}
    reference = at_fixed_sizes(function, "torch", tensors, arrays, 0)
    reference = reference.gradient(wanted) if wanted else reference
    originals = {**tensors, **dict(zip(numbered(GRAD_OUTPUT, len(seeds)), seeds, strict=True))}
    arrays = {name: values_of(x) for name, x in originals.items()}
    formats = {format_of(x.dtype) for x in originals.values()}

    def casts(outputs: Mapping[str, Value]) -> dict[str, str]:
        if [x.shape for x in outputs.values()] != [tuple(x.shape) for x in results]:
            raise Unjudged("the kernel and the reference give results of different shapes")
        pairs = zip(outputs.items(), (format_of(x.dtype) for x in results), strict=True)
        alike = ((name, x.fmt, own) for (name, x), own in pairs if x.fmt.integer == own.integer)
        return {name: own.name for name, fmt, own in alike if own in formats or own.bits > fmt.bits}

    is_small = sum(x.numel() for x in (*originals.values(), *results)) <= _MOST_ON_HOST
    builder = Builder(Call(originals, arrays, contract, measurable=measurable and is_small), reference.wanted)
    with warnings.catch_warnings(action="ignore"):
        program = reference.written(builder, shapes_of(arrays), {}, casts)
    return case_of(reference.name, program, originals, by_autograd=bool(wanted))


def case_of(name: str, program: Program, tensors: Mapping[str, Any], by_autograd: bool = False) -> Case:
    arrays = {name: values_of(x) for name, x in tensors.items()}
    case = fixed_case(name, program, arrays, usual_format(arrays))
    return replace(case, op=replace(case.op, calling=Calling("torch", tuple(tensors), 0, by_autograd)))  # type: ignore[call-arg]


def results_of(case: Case, results: Sequence[Any]) -> dict[str, Any]:
    """By output, and in its format."""
    held = dict(zip(case.signature.outputs, results, strict=True))
    return {name: values_of(x.detach().to(dtype_of(case.format_of(name)))) for name, x in held.items()}


def judged(case: Case, results: Sequence[Any], contract: Contract, frugal: bool = False) -> Judged:
    """If `frugal`, it takes smaller tiles in a process that has used little of its GPU."""
    got, backend = results_of(case, results), backend_for(results[0])
    if frugal and backend.is_gpu and torch.cuda.max_memory_allocated() < _AMPLE:
        backend = backend.frugal
    return Judged(judge(case, got, contract, backend=backend), got, backend)


def gradients_of(
    function: Callable[..., Any], tensors: Mapping[str, Any], wanted: Sequence[str]
) -> tuple[list[Any], list[Any]]:
    """The gradients that autograd gives, and the seeds that they are of. A loss has 1, and the rest normal values."""
    with torch.inference_mode(False), torch.enable_grad():
        leaves = {name: torch.nn.Parameter(tensors[name].detach()) for name in wanted}
        outputs = [x for x in function(**{**tensors, **leaves}).values() if x.is_floating_point()]
        generator = torch.Generator(outputs[0].device).manual_seed(_SEED)
        drawn = (torch.randn(x.shape, generator=generator, device=generator.device) for x in outputs)
        seeds = [seed.to(x) if x.ndim else torch.ones_like(x) for x, seed in zip(outputs, drawn, strict=True)]
        pairs = [(x, seed.clone()) for x, seed in zip(outputs, seeds, strict=True) if x.requires_grad]
        outputs, given = [x for x, _ in pairs], [x for _, x in pairs]
        found = torch.autograd.grad(outputs, [*leaves.values()], given, allow_unused=True) if pairs else ()
    grads = dict(zip(wanted, found, strict=False))
    return [torch.zeros_like(tensors[x]) if grads.get(x) is None else grads[x] for x in wanted], seeds
