"""Judging modules against trusted ones, and compiled ones against their own source."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import ref

import torch

from auditor.observing.judging import Judged, Unjudged, gradients_of, judged, reason_of, traced
from auditor.observing.observer import Line, Observer, is_plain, users_line
from auditor.observing.watching.log import Log, Place
from auditor.observing.watching.own_code import OwnCode, copied, run
from auditor.observing.watching.pairing import Pair, Record, paired
from auditor.ops.functions import taking
from auditor.ops.tracing.refusal import Refusal
from auditor.targets.undeclared import RecordedCall

_LEAST_GAP, _GAP_IN_ULPS = 0.01, 16
_MOST_WORK = {False: 1 << 31, True: 1 << 37}
"""By whether it is on a GPU."""


class Modules:
    def __init__(self, observer: Observer, log: Log, reference: Any) -> None:
        self._observer, self._log, self._counts = observer, log, log.result.modules
        self._reference = getattr(reference, "_orig_mod", reference)
        self._trusted: dict[Any, Any] = {}
        self._tied: dict[int, Any] = {}
        self._open: list[Record | None] = []
        """The calls that are running. Those that will not be judged have no record."""
        self._seen: set[Any] = set()
        self._is_repeat = False
        self._compiled: set[Any] = set()
        self._running: list[Any] = []
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._for_gradients: list[tuple[Record, Pair, bool]] = []
        self.has_gradients = False
        """Whether a backward pass has run since the last call that was judged."""

    def take(self, model: Any) -> None:
        """Tensors that are equal now are the same from now on, so that the trusted model follows an optimizer."""
        if self._reference is None:
            return
        theirs = {_uncompiled(name): x for name, x in self._reference.named_modules()}
        self._trusted |= {
            x: theirs[_uncompiled(name)] for name, x in model.named_modules() if _uncompiled(name) in theirs
        }
        for module, trusted in self._trusted.items():
            own = module._parameters | module._buffers
            for name, tensor in (trusted._parameters | trusted._buffers).items():
                if is_plain(tensor) and is_plain(x := own.get(name)) and x.shape == tensor.shape:
                    is_table = name in trusted._non_persistent_buffers_set  # a cast of it is a loss of the model's own
                    if (x.dtype == tensor.dtype or not is_table) and x.equal(tensor.to(x)):
                        self._tied[id(tensor)] = x

    def note_kernel(self, place: Place) -> None:
        if self._open and (record := self._open[-1]):
            record.by_triton |= self._observer.has_seen_triton
        elif self._reference is None and self._observer.has_seen_triton:
            self._log.result.unjudged.setdefault(
                f"the kernels of {place.module or 'the model'}", "they are Triton's, and need reference="
            )

    def note_compiled(self, place: Place) -> None:
        if self._open and (record := self._open[-1]):
            record.is_compiled = True
        elif not place.backward and not (self._running and self._is_compiled(self._running[-1])):
            self._compiled.update(self._running[-1:])
            reason = "they are judged from its next call" if self._running else "no module of the model calls them"
            self._log.result.unjudged.setdefault(f"the compiled functions of {place.module or 'the block'}", reason)

    def call(self, module: Any, name: str, args: Any, kwargs: dict[str, Any], usual: Callable[..., Any]) -> Any:
        caller, record = self._open[-1] if self._open else None, None
        if (
            caller
            or (self._is_compiled(module) and self._reference is None)
            or (not self._open and module in self._trusted)
        ):
            is_new = caller or self._is_new(module, args, kwargs)
            record = self._begun(module, name, (args, kwargs)) if is_new else None
            self._counts.skipped += not is_new
        self._open.append(record)
        self._running.append(module)
        try:
            result = usual(module, *args, **kwargs)
        finally:
            self._open.pop()
            self._running.pop()
        if record:
            with self._judging(record, is_repeat=False):
                record.result, record.tick = self._copy(result), self._log.clock + 0.1 + 0.1 / (len(self._open) + 1)
                if caller:
                    caller.children.append(record)
                else:
                    self._judge_root(record)
        return result

    def judge_gradients(self) -> None:
        """Run each module's own code again, forward and backward, if the model has had a backward pass."""
        waiting, self._for_gradients = self._for_gradients, []
        for record, pair, is_repeat in sorted(waiting, key=lambda x: -x[0].tick) if self.has_gradients else ():
            with self._judging(record, is_repeat):
                self._judge_gradient(record, pair)
        self.has_gradients, self._copies = False, {}

    def _is_compiled(self, module: Any) -> bool:
        wraps = hasattr(module, "_orig_mod") or hasattr(module.forward, "_torchdynamo_orig_callable")
        return wraps or module._compiled_call_impl is not None or module in self._compiled

    def _is_new(self, module: Any, args: Any, kwargs: dict[str, Any]) -> bool:
        """Whether a call is to be judged: the first with its first tensor's shape, and others while there is time."""
        first = next((x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)), torch.empty(0))
        key = module, first.shape, torch.is_grad_enabled()
        self._is_repeat = key in self._seen
        self._seen.add(key)
        if self.has_gradients:
            self.judge_gradients()
        return not self._is_repeat or self._log.has_time(first.is_cuda)

    def _begun(self, module: Any, name: str, arguments: Any) -> Record | None:
        devices = [x for x in ("cuda", "cpu") if torch.is_autocast_enabled(x)]
        autocast = (devices[0], torch.get_autocast_dtype(devices[0])) if devices else None
        record = Record(module, name, users_line(), None, autocast)
        with self._judging(record, is_repeat=False):
            record.arguments = self._copy(arguments)
            return record
        return None

    def _copy(self, value: Any) -> Any:
        """A tensor that is passed on unchanged has one copy. A copy keeps only whether it needs a gradient."""

        def copy_of(tensor: Any) -> Any:
            if not is_plain(tensor):
                raise Unjudged("it takes or gives a nested, sparse or distributed tensor")
            original, known = self._copies.get(id(tensor), (lambda: None, None))
            if original() is not tensor or not known.equal(tensor):
                known = tensor.detach().clone().requires_grad_(tensor.requires_grad)
                self._copies[id(tensor)] = ref(tensor), known
            return known

        return copied(value, copy_of)

    @contextmanager
    def _judging(self, record: Record, is_repeat: bool) -> Iterator[None]:
        with self._log.timed(is_repeat), self._observer.aside(), self._leaving(record):
            yield

    @contextmanager
    def _leaving(self, record: Record) -> Iterator[None]:
        try:
            yield
        except (Exception, Refusal) as error:
            self._counts.unjudged += 1
            self._log.result.unjudged.setdefault(record.name or "the model", reason_of(error))

    def _judge_root(self, record: Record) -> None:
        self._for_gradients = [x for x in self._for_gradients if x[0].module is not record.module]
        with self._log.timed(self._is_repeat, nested=True):
            self._judge(record, self._trusted.get(record.module), record.arguments)
        self._copies = {}

    def _judge(self, record: Record, trusted: Any, arguments: Any) -> None:
        """Compiled code is held to its source, and that source, run eagerly, to the trusted module."""
        if record.is_compiled:
            source = getattr(record.module, "_orig_mod", record.module)
            own = {id(x): x for x in (*source.parameters(), *source.buffers())}
            with self._leaving(record):
                self._compare(record, _eagerly(paired)(record, source, record.arguments, own))
            record = self._run_eagerly(record, source) if trusted is not None else record
        if trusted is None:
            for child in record.children:
                self._judge(child, None, None)
            return
        with self._leaving(record):
            try:
                pair = _eagerly(paired)(record, trusted, arguments, self._tied)
            except Exception:  # the model's own modules may return what the trusted code does not expect
                pair = _eagerly(paired)(record, trusted, arguments, self._tied, whole=True)
            for child in pair.children:
                self._judge(*child)
            self._compare(record, pair)

    def _run_eagerly(self, record: Record, source: Any) -> Record:
        """A record of the same call, and of the calls within it."""
        names = {x: ".".join(filter(None, (record.name, name))) for name, x in record.module.named_modules()}
        above = [Record(None, "", None, None, None)]

        def before(module: Any, args: Any, kwargs: dict[str, Any]) -> None:
            above.append(Record(module, names[module], users_line(), self._copy((args, kwargs)), record.autocast))

        def after(module: Any, args: Any, result: Any) -> None:
            (own := above.pop()).result = self._copy(result)
            own.tick = record.tick - 0.05 / len(self._copies)
            above[-1].children.append(own)

        @contextmanager
        def hooked() -> Iterator[None]:  # `run` takes the hooks off again
            for module in source.modules():
                module.register_forward_pre_hook(before, with_kwargs=True, prepend=True)
                module.register_forward_hook(after)
            yield

        buffers, given = {name: x.clone() for name, x in source.named_buffers()}, copied(record.arguments, torch.clone)
        _eagerly(run)(source, buffers, given, source.training, record.autocast, hooked())
        return above[0].children[0]

    def _compare(self, record: Record, pair: Pair) -> None:
        """What has the trusted module's own bits needs no verdict."""
        self._counts.whole += 1
        if odd := next((x for x in pair.sinks.values() if x.got.shape != x.expected.shape), None):
            shapes = f"{tuple(odd.got.shape)}, where the trusted module gives {tuple(odd.expected.shape)}"
            self._log.add(record.tick, _place(record), _class_of(record), "wrong", f"it gives the shape {shapes}")
            return
        if differ := [name for name, x in pair.sinks.items() if not _same(x.got, x.expected)]:
            try:
                found, call = self._judged(record, pair, differ, [pair.sinks[name].got for name in differ])
            except (Exception, Refusal) as error:
                self._counts.whole -= 1
                self._note_gross(pair, differ, error)
                raise
            sink = pair.sinks[differ[_first_wrong(found)]]
            self._note(sink.maker.tick, sink.maker, _place(sink.maker, sink.line), pair, found, call)
            if found.severity in self._log.result.fail_on:
                return
        if any(x.got.requires_grad for x in pair.sinks.values()):
            self._for_gradients.append((record, pair, self._is_repeat))

    def _note_gross(self, pair: Pair, differ: list[str], error: BaseException) -> None:
        """What has no verdict is still wrong if it is far from a trusted result that is the same on every call."""
        with torch.no_grad():
            again = _eagerly(pair.reference.giving(differ))(**pair.tensors)
        for name in (name for name in differ if again[name].is_floating_point()):
            sink, size = pair.sinks[name], again[name].detach().double().norm()
            gap, own = (
                float((x.detach().double() - again[name].double()).norm() / size) for x in (sink.got, sink.expected)
            )
            if gap > max(
                _LEAST_GAP, _GAP_IN_ULPS * max(own, torch.finfo(sink.got.dtype).eps)
            ) and "is random" not in str(error):
                text = f"its {name} differs from the trusted module's by {gap:.0%} of the norm"
                self._log.add(sink.maker.tick, _place(sink.maker, sink.line), _class_of(sink.maker), "wrong", text)
                return

    def _judge_gradient(self, record: Record, pair: Pair) -> None:
        wanted = tuple(name for name, x in pair.tensors.items() if x.requires_grad)
        outputs = [name for name, x in pair.sinks.items() if x.got.is_floating_point() and x.got.requires_grad]
        if not wanted or self._log.is_red(record.name):
            return
        trees = sys.modules.get("torch._inductor.cudagraph_trees") if record.is_compiled else None
        if trees and trees.get_manager(pair.tensors[wanted[0]].get_device(), create_if_none_exists=False):
            raise Unjudged("its gradient takes another call, which would overwrite the results of its CUDA graph")
        got, seeds = gradients_of(pair.kernel.giving(outputs), pair.tensors, wanted)
        expected, _ = _eagerly(gradients_of)(pair.reference.giving(outputs), pair.tensors, wanted)
        if differ := {name: x for name, x, y in zip(wanted, got, expected, strict=True) if not _same(x, y)}:
            found, call = self._judged(record, pair, outputs, list(differ.values()), tuple(differ), seeds)
            module = pair.owners.get(list(differ)[_first_wrong(found)], record.name)
            module = module if module in self._log.result.layers else record.name
            self._log.clock += 1
            self._note(
                self._log.clock, record, _place(record)._replace(module=module, backward=True), pair, found, call
            )

    def _judged(
        self,
        record: Record,
        pair: Pair,
        outputs: list[str],
        got: list[Any],
        wanted: tuple[str, ...] = (),
        seeds: Any = (),
    ) -> tuple[Judged, RecordedCall]:
        tensors = {name: x.detach() for name, x in pair.tensors.items()}
        kernel, reference = (_function(x.giving(outputs), tensors) for x in (pair.kernel, pair.reference))
        contract = self._log.contract(on_gpu := got[0].is_cuda, record.by_triton and self._observer.has_seen_triton)
        with torch.no_grad():
            case = traced(reference, tensors, got, contract, wanted, seeds)
        assert case.op.program
        if case.op.program.work > _MOST_WORK[on_gpu]:
            raise Unjudged("it is too large to judge as one piece" + ": compile it by blocks" * record.is_compiled)
        (found := judged(case, got, contract)).require_evidence()
        return found, RecordedCall(kernel, reference, tensors, contract, wanted)

    def _note(self, tick: float, record: Record, place: Place, pair: Pair, found: Judged, call: RecordedCall) -> None:
        self._log.measured(place, found.input_roundings)
        known = any(
            (x.module, x.backward, x.severity) == (*place[::2], found.severity) for x in self._log.result.findings
        )
        if found.severity and not (known or self._log.is_red(place.module)):
            note = f"its {', '.join(pair.differing[:3])} is not the trusted module's" * bool(pair.differing)
            owners = [type(x) for each in (pair.kernel, pair.reference) for x in each.func.modules()]
            self._log.rejected(tick, place, _class_of(record), found, call, owners, note)


def _eagerly(function: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compiler.set_stance("force_eager")(function)


def _uncompiled(name: str) -> str:
    return ".".join(part for part in name.split(".") if part != "_orig_mod")


def _class_of(record: Record) -> str:
    return "compiled " * record.is_compiled + type(getattr(record.module, "_orig_mod", record.module)).__name__


def _place(record: Record, line: Line = None) -> Place:
    """A module's own line is where its `forward` begins, unless that is PyTorch's."""
    code = getattr(inspect.unwrap(getattr(record.module, "_orig_mod", record.module).forward), "__code__", None)
    is_own = code and "/torch/" not in code.co_filename
    return Place(record.name, line or ((code, -1) if code and is_own else record.line))


def _same(x: Any, y: Any) -> bool:
    return bool(x.dtype == y.dtype and (x.equal(y) or ((x == y) | (x.isnan() & y.isnan())).all()))


def _function(code: OwnCode, tensors: dict[str, Any]) -> Callable[..., Any]:
    return taking(type(getattr(code.func, "_orig_mod", code.func)).__name__, tensors, lambda **given: code(**given))


def _first_wrong(found: Judged) -> int:
    wrong = found.judgement.grade.outputs
    return next((at for at, name in enumerate(found.got) if name in wrong), 0)
