"""Judging operators' calls: the first of each kind whole, and a patch of later ones while there is time."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import torch

from auditor.engine.judge.measured import result_of
from auditor.observing.judging import Unjudged, case_of, judged, reason_of, results_of, traced
from auditor.observing.observer import Observer, Operator, mapped, operator_of, tensors_among, unseen
from auditor.observing.watching.log import Log, Place
from auditor.ops.case import Case
from auditor.ops.functions import taking
from auditor.ops.running import GRAD_OUTPUT
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.torch.kernels import ATTENTIONS
from auditor.targets.undeclared import RecordedCall
from oracles.backends.choice import backend_for
from oracles.backends.host import HOST
from oracles.contract import Contract
from oracles.measured.verdict import Measured, quickly
from oracles.programs.program import Program

_PATCH, _MOST_ON_HOST = 1 << 14, 1 << 19
_MOST_KINDS = 4096
_OPTIONS = {int, bool, str, torch.dtype}
_FIRST_RESULT_ONLY = (*ATTENTIONS, "native_batch_norm", "cudnn_batch_norm", "_native_batch_norm_legit_no_training")
"""Their other results serve only their own backward pass, and differ from one device to another."""


@dataclass(frozen=True)
class _Slot:
    name: str


@dataclass(frozen=True)
class _Call:
    """An operator with all its arguments but the tensors. It leaves those as they are."""

    operator: str
    arguments: dict[str, Any]
    written: tuple[str, ...]
    kept: tuple[int, ...] = ()
    """Which of its results are judged."""

    def __call__(self, **tensors: Any) -> Any:
        given = mapped(self.arguments, _Slot, lambda slot: tensors[slot.name])
        given |= {name: mapped(given.get(name), torch.Tensor, torch.clone) for name in self.written}
        name, overload = self.operator.split(".")
        results = _results(getattr(getattr(torch.ops.aten, name), overload)(**given), given, self.written)
        return tuple(results[at] for at in self.kept)


def _results(returned: Any, arguments: dict[str, Any], written: tuple[str, ...]) -> list[Any]:
    if returned is None:
        return tensors_among([arguments[name] for name in written])
    return list(returned) if isinstance(returned, list | tuple) else [returned]


@dataclass
class _Kind:
    """The calls of an operator that have the same shapes, formats and options."""

    program: Program | None = None
    arguments: Any = None
    """Those of the latest call that was traced, with a shape for each tensor."""
    reason: str | None = None
    is_minor: bool = False


class Operators:
    def __init__(self, observer: Observer, log: Log) -> None:
        self._observer, self._log, self._counts = observer, log, log.result.operators
        self._kinds: dict[Any, _Kind] = {}
        self._samples: Counter[Any] = Counter()
        """By site. None is sampled again before all have had their turn."""
        self._due: set[Any] = set()
        self._round = 0
        self._wrong: set[Any] = set()
        self._random = random.Random(0)

    def leave(self, operator: Operator, reason: str) -> None:
        self._counts.unjudged += 1
        self._log.result.unjudged.setdefault(operator.name, reason)

    def call(
        self, func: Any, operator: Operator, args: Any, kwargs: dict[str, Any], given: list[Any], place: Place
    ) -> Any:
        if operator.takes_only_shapes or not any(x.is_floating_point() and x.numel() for x in given):
            return func(*args, **kwargs)
        if operator.name in ("_local_scalar_dense", "item", "equal", "allclose", "is_nonzero"):
            return func(*args, **kwargs)
        key = func, *[(x.shape, x.dtype) for x in given], _options(args), _options(kwargs.values())
        site = place, func
        kind, on_gpu = self._kinds.get(key), given[0].is_cuda or given[-1].is_cuda
        if operator.is_foreign or operator.is_random:
            self.leave(operator, "it is random" if operator.is_random else "nothing says what it should compute")
        elif kind and kind.reason:
            self._counts.unjudged += 1
        elif site in self._wrong or (kind and not (self._is_due(site) and self._log.has_time(on_gpu))):
            self._counts.skipped += 1
        else:
            return self._judged(func, operator, args, kwargs, key, place)
        return func(*args, **kwargs)

    def _is_due(self, site: Any) -> bool:
        if self._samples[site] > self._round and not self._due:
            self._round += 1
        if self._samples[site] <= self._round:
            self._due.add(site)
        return site in self._due

    def _judged(self, func: Any, operator: Operator, args: Any, kwargs: dict[str, Any], key: Any, place: Place) -> Any:
        given, kind, site = operator.named(args, kwargs), self._kinds.get(key), (place, func)
        own, named = self._one_of(func, given)
        written = {x.untyped_storage() for x in tensors_among([named.get(x) for x in operator_of(own).written])}
        with unseen():
            before = mapped(named, torch.Tensor, lambda x: x.clone() if x.untyped_storage() in written else x)
        returned = func(*args, **kwargs)
        if own is not func:
            at = next(at for at, x in enumerate(given["self"]) if x is named["self"])
            results = [(given["self"] if returned is None else returned)[at]]
        else:
            results = _results(returned, given, operator.written)
        self._samples[site] = self._round + 1
        self._due.discard(site)
        if len(self._kinds) > _MOST_KINDS:
            self._kinds.clear()
        self._kinds[key] = kind or _Kind()
        with self._log.timed(is_repeat=bool(kind)), self._observer.aside():
            try:
                self._judge(own, before, results, self._kinds[key], site, is_repeat=bool(kind))
            except (Exception, Refusal) as error:
                self._kinds[key].reason = reason_of(error).replace("the reference", "it")
                self.leave(operator, self._kinds[key].reason or "")
        return returned

    def _one_of(self, func: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """An operator on lists of tensors, as optimizers use, is judged on one entry of them."""
        name = operator_of(func).name
        if not (name.startswith("_foreach_") and given.get("self") and hasattr(torch.ops.aten, name[9:])):
            return func, given
        at, packet = self._random.randrange(len(given["self"])), getattr(torch.ops.aten, name[9:])
        values = [x[at] if isinstance(x, list | tuple) else x for x in given.values()]
        for overload in (getattr(packet, each) for each in packet.overloads()):
            arguments = [x for x in overload._schema.arguments if not x.is_out]
            pairs = list(zip(arguments, values, strict=False))
            fits = all(isinstance(x, torch.Tensor) == (str(own.type) == "Tensor") for own, x in pairs)
            if fits and len(pairs) == len(values) and len(arguments) == len(overload._schema.arguments):
                return overload, {own.name: x for own, x in pairs}
        return func, given

    def _judge(
        self, func: Any, given: dict[str, Any], results: list[Any], kind: _Kind, site: Any, is_repeat: bool
    ) -> None:
        place, name = site[0], operator_of(func).name
        function, tensors, wanted, seeds, results = _as_function(func, given, results)
        contract, arguments = self._log.contract(results[0].is_cuda), mapped(given, torch.Tensor, lambda x: x.shape)
        if kind.program and kind.arguments == arguments:
            case = case_of(name, kind.program, tensors | dict(zip([GRAD_OUTPUT], seeds, strict=False)), bool(wanted))
        else:
            case = traced(function, tensors, results, contract, wanted, seeds)
        program = case.op.program
        assert program
        kind.program, kind.arguments = None if program.reads or program.untraced else program, arguments
        if (is_repeat or program.work > _MOST_ON_HOST) and self._passes(
            case, results, contract, kind, place, is_repeat
        ):
            self._counts.sampled += is_repeat
            self._counts.whole += not is_repeat
            return
        found = judged(case, results, contract)
        self._counts.whole += 1
        self._log.measured(place, found.input_roundings)
        if not found.severity or (found.severity == "minor" and kind.is_minor):
            return
        kind.is_minor |= found.severity == "minor"
        if found.severity != "minor":  # the model may yet change these tensors
            self._wrong.add(site)
            tensors, seeds, results = mapped((tensors, seeds, results), torch.Tensor, lambda x: x.detach().clone())
            found = judged(traced(function, tensors, results, contract, wanted, seeds), results, contract)
        call = RecordedCall(function, function, tensors, contract, wanted)
        self._log.rejected(self._log.clock, place, name, found, call, [])

    def _passes(
        self, case: Case, results: list[Any], contract: Contract, kind: _Kind, place: Place, is_repeat: bool
    ) -> bool:
        """A first look, which spares most calls a proof and their ULP figures.

        A sample is of each output's last corner, where a tile's tail lies, and of its first corner or a random patch.
        """
        if not (result := result_of(case, results_of(case, results), contract, backend_for(results[0]))):
            return True
        if not is_repeat and not _is_clear(quickly(result)):
            return False
        for output, got in result.got.items():
            other = [self._random.randrange(size) * (self._round % 4 > 0) for size in got.shape]
            places = ([size - 1 for size in got.shape], other)[: 1 + is_repeat]
            for box in dict.fromkeys(result.patch(output, tuple(at), _PATCH) for at in places):
                patch = replace(result.part(output, box), outer=kind.is_minor)
                found = quickly(
                    replace(patch, backend=HOST) if patch.program.work <= _MOST_ON_HOST else patch, scaled=True
                )
                if is_repeat and not _is_clear(found):
                    return False
                self._log.measured(place, found.input_roundings)
        return True


def _is_clear(found: Measured) -> bool:
    return found.ratio <= 1 and not any(x.doubts for x in found.surveys.values())


def _options(values: Any) -> tuple[Any, ...]:
    """Floats are left out, since some change from step to step, as a learning rate does."""
    return tuple([_options(x) if type(x) is list else x if type(x) in _OPTIONS else None for x in values])


def _as_function(
    func: Any, given: dict[str, Any], results: list[Any]
) -> tuple[Any, dict[str, Any], tuple[str, ...], list[Any], list[Any]]:
    """A function, its tensors, those whose gradients it gives, their seeds, and the results that it should give.

    The backward pass of an attention is judged as the gradient of its forward call, whatever that saved.
    """
    name, wanted, seeds = operator_of(func).name, tuple[str, ...](), []
    if (forward := name.removesuffix("_backward")) in ATTENTIONS and name != forward:
        func, seeds, wanted = (
            getattr(torch.ops.aten, forward).default,
            [next(iter(given.values()))],
            ("query", "key", "value"),
        )
        given = {
            x: value for x, value in ({"compute_log_sumexp": True} | given).items() if x in operator_of(func).arguments
        }
        results = results[:3]
    tensors: dict[str, Any] = {}

    def slot(argument: str, tensor: Any) -> _Slot:
        own = "input" if argument == "self" else f"{argument}_" if argument in ("out", "grad_output") else argument
        own = next(x for x in (own, *(f"{own}{at}" for at in range(1, len(tensors) + 2))) if x not in tensors)
        tensors[own] = tensor.detach()
        return _Slot(own)

    arguments = {x: mapped(value, torch.Tensor, lambda each, x=x: slot(x, each)) for x, value in given.items()}  # type: ignore[misc]
    kept = tuple(at for at, x in enumerate(results) if isinstance(x, torch.Tensor) and x.numel())
    kept = kept[:1] if wanted or name in _FIRST_RESULT_ONLY else kept
    if not kept:
        raise Unjudged("it gives no tensor")
    call = _Call(func.__name__, arguments, operator_of(func).written, kept)
    function = taking(forward if wanted else name, tensors, lambda **each: call(**each))
    return function, tensors, wanted, seeds, results if wanted else [results[at] for at in kept]
