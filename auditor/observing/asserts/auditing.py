"""Recording one test after another, and judging each comparison as the test makes it."""

import linecache
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch

from auditor.errors import Unsupported, UsageError
from auditor.model.observed import Assertion
from auditor.observing.asserts.comparisons import Comparison, as_tensor, has_held, tolerance_figures
from auditor.observing.asserts.entries import Entry
from auditor.observing.asserts.isolating import isolated
from auditor.observing.asserts.references import RecordedReference, has_own_kernel, reference_of
from auditor.observing.asserts.rerunning import CAREFUL_RUNS, RUNS, Reruns, is_slight
from auditor.observing.asserts.tape import Tape
from auditor.observing.asserts.versions import Version, ancestors
from auditor.observing.judging import Judged, Unjudged, judged, reason_of, results_of, traced, usual_contract
from auditor.observing.observer import Observer, Operator, is_plain, listening, tensors_among, unseen
from auditor.observing.saving import saved
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.source import is_users
from auditor.ops.vetting import require_fit
from oracles.contract import Contract

_BETWEEN = re.compile(rf"^{re.escape(str(Path(__file__).parents[2]))}/|/torch/(_dynamo/eval_frame|_compile).py")
"""The files whose frames lie between a comparison and its caller."""
_MOST_ISOLATED = 3


@dataclass
class Test:
    name: str
    tape: Tape
    file: str
    contract: Contract | None
    reason: str | None = None
    """Why none of its assertions can be judged."""
    assertions: list[Assertion] = field(default_factory=list)
    reruns: Reruns = field(default_factory=Reruns)
    wrong: list[tuple[Assertion, RecordedReference, Entry | None, Contract]] = field(default_factory=list)


class Auditing(Observer):
    def __init__(self, root: Path, fail_on: tuple[str, ...]) -> None:
        super().__init__()
        self._root, self._fail_on = root, fail_on
        self._saved: set[tuple[str, int]] = set()
        self.test: Test | None = None

    def begin(self, name: str, file: str, contract: Contract | None, reason: str | None) -> None:
        self.test, self.has_seen_triton = Test(name, Tape(file), file, contract, reason), False

    def end(self, out: Path) -> list[Assertion]:
        """The first wrong call of each line is saved once its test is over, since that calls its kernel again."""
        test, self.test = self.test, None
        if not test:
            return []
        for assertion, reference, frame, contract in test.wrong:
            if (assertion.file, assertion.line) in self._saved:
                break
            with self.aside():
                try:
                    call, found, owners = isolated(reference, frame, contract, self._fail_on)
                    assertion.commands = saved(call, found, call.kernel.__name__, owners, out)
                except (Exception, Refusal) as error:
                    assertion.commands = {"not saved": reason_of(error)}
            if "search" in assertion.commands:
                self._saved.add((assertion.file, assertion.line))
                break
        test.tape.close()
        return test.assertions

    def operator(self, func: Any, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        if not (test := self.test) or (test.reason and operator.name != "allclose"):
            return func(*args, **kwargs)
        if operator.name == "allclose":
            comparison = Comparison(args[:2], lambda *sides: func(*sides, *args[2:], **kwargs), is_ordered=False)
            return self._compared(test, lambda: func(*args, **kwargs), lambda: [comparison])
        finish: Any = None
        with self._recording():
            finish = test.tape.begun(func, operator, args, kwargs)
        result = func(*args, **kwargs)
        if finish:
            with self._recording():
                finish(result)
        return result

    def exposed(self, tensor: Any) -> None:
        if self.test and not self.test.reason:
            with self._recording():
                self.test.tape.exposed(tensor)

    def compiled(self, inputs: list[Any], outputs: list[Any]) -> None:
        if self.test and not self.test.reason:
            with self._recording():
                fresh = [x for x in outputs if x.untyped_storage() not in inputs]
                self.test.tape.launched(self.test.tape.of_storages(inputs), fresh)

    def compared(self, call: Callable[[], Any], comparisons: Callable[[], Iterable[Comparison]]) -> Any:
        """Make a comparison. One that another makes is a part of that."""
        __tracebackhide__ = True
        if not (self.test and self in listening()):
            return call()
        self.busy = True
        try:
            return self._compared(self.test, call, comparisons)
        finally:
            self.busy = False

    @contextmanager
    def _recording(self) -> Iterator[None]:
        """A test goes on although it cannot be recorded, as when there is no memory for a copy."""
        try:
            with unseen():
                yield
        except Exception as error:
            assert self.test
            self.test.reason = reason_of(error).replace("judging", "recording", 1)

    def _compared(self, test: Test, call: Callable[[], Any], comparisons: Callable[[], Iterable[Comparison]]) -> Any:
        __tracebackhide__ = True
        frame: Any = sys._getframe(1)
        while frame and _BETWEEN.search(frame.f_code.co_filename):
            frame = frame.f_back
        file = frame.f_code.co_filename if frame else ""
        if not (
            file == test.file or (is_users(file) and "-packages/" not in file and file.startswith(str(self._root)))
        ):
            return call()
        try:
            result = call()
        except AssertionError:
            self._judge_all(test, frame, comparisons, held=False)
            raise
        self._judge_all(test, frame, comparisons, has_held(result))
        return result

    def _judge_all(self, test: Test, frame: FrameType, found: Callable[[], Iterable[Comparison]], held: bool) -> None:
        file, line = Path(frame.f_code.co_filename), frame.f_lineno
        source = linecache.getline(str(file), line).strip()
        shown = str(file.relative_to(self._root) if file.is_relative_to(self._root) else file)
        with self.aside(), torch.no_grad():
            for comparison in list(found()):
                sides = [test.tape.item(x) if type(x) is float else as_tensor(x) for x in comparison.sides[::-1]][::-1]
                if sides[0] is None and sides[1] is None and not any(map(torch.is_tensor, comparison.sides)):
                    continue
                assertion = Assertion(test=test.name, file=shown, line=line, source=source, held=held)
                assertion.text = "its test was stopped while it was judged"
                test.assertions.append(assertion)
                try:
                    self._judge(test, frame, assertion, comparison, sides)
                except (Exception, Refusal) as error:
                    assertion.outcome, assertion.text = "unjudged", reason_of(error)

    def _judge(self, test: Test, frame: FrameType, assertion: Assertion, comparison: Comparison, sides: Any) -> None:
        tensors: Any = tuple(
            _converted(given) if x is None else x for x, given in zip(sides, comparison.sides, strict=True)
        )
        views: Any = None if test.reason or any(x is None for x in tensors) else [test.tape.view(x) for x in tensors]
        by_kernel = [has_own_kernel(*pair) for pair in (views, views[::-1])] if views else [False, False]
        at = int(by_kernel == [False, True])
        if all(x is not None for x in tensors):
            made = {x.layout.dtype for x in ancestors([views[at].version])} if views else ()
            assertion.dtype = str(dtype := _unwidened(tensors[at], made).dtype).removeprefix("torch.")
            for name, figure in tolerance_figures(comparison, tensors, at, dtype).items():
                setattr(assertion, name, figure)
        if not views:
            raise Unjudged(test.reason or "one side is a number, or no plain tensor")
        if tensors[0].shape != tensors[1].shape or not tensors[0].numel():
            raise Unjudged("the two sides have different shapes, or no elements")
        contract = test.contract or usual_contract(
            any(x.is_cuda for x in tensors) or self.has_seen_triton, self.has_seen_triton
        )
        held = _held(test.tape, frame)

        def verdict(at: int) -> tuple[RecordedReference, Judged]:
            reference = reference_of(views[at], views[1 - at], {x.f_code for x, _ in traceback.walk_stack(frame)})
            return reference, _verdict(test, reference, held, tensors[at], tensors[1 - at], contract, self._fail_on)

        reference, found = verdict(at)
        if found.severity == "precision" and not (comparison.is_ordered or any(by_kernel)):
            reference, found = min((reference, found), verdict(1), key=lambda x: x[1].severity in self._fail_on)
        program = found.judgement.case.op.program
        found.require_evidence()
        assertion.severity, assertion.input_roundings = found.severity, found.input_roundings
        assertion.measured_only, assertion.outcome, assertion.text = bool(program and program.untraced), "right", ""
        if assertion.measured_only:
            assertion.input_roundings = None
        if found.severity in self._fail_on:
            assertion.outcome, assertion.text = "wrong", found.message()
            if assertion.held and len(test.wrong) < _MOST_ISOLATED:
                test.wrong.append((assertion, reference, test.tape.entries.of(frame), contract))


def _converted(value: Any) -> Any:
    is_real = isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.dtype.isnative
    return torch.from_numpy(np.array(value)) if is_real else None


def _held(tape: Tape, frame: FrameType) -> list[Version]:
    """What the variables of a frame hold, gradients included."""
    tensors = list(filter(is_plain, tensors_among(*frame.f_locals.values())))
    tensors += [x.grad for x in tensors if x.is_leaf and is_plain(x.grad)]
    return [version for x in tensors if (version := tape.known(x))]


def _verdict(
    test: Test,
    reference: RecordedReference,
    held: list[Version],
    got: Any,
    expected: Any,
    contract: Contract,
    fail_on: Any,
) -> Judged:
    device = next((x.device for x in reference.inputs if x.device.type == "cuda"), got.device)
    got, expected = (_real(x.detach().resolve_conj().to(device)) for x in (got, expected))
    got = _unwidened(got, reference.inputs.values())
    reason = f"makes {len(reference.calls):,} calls, which are too many to trace"
    if not reference.is_long:
        try:
            case = traced(reference.function(), reference.tensors, [got], contract, measurable=False)
        except (UsageError, Unsupported, Refusal) as error:
            reason = str(error).removeprefix("the reference ").removeprefix("the result ")
        else:
            if (found := judged(case, [got], contract, frugal=True)).severity in fail_on:
                _require_faithful(case, expected)
            return found
    for runs in (RUNS, CAREFUL_RUNS):
        case = test.reruns.case(reference, held, got, expected, contract, reason, runs)
        if not (found := judged(case, [got], contract, frugal=True)).severity:
            break
        if is_slight(reference, got, expected, contract):
            return replace(found, is_slight=True)
    return found


def _real(tensor: Any) -> Any:
    return torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _unwidened(got: Any, formats: Iterable[Any]) -> Any:
    """A result in the format of an input, if that holds all its values, as after `result.float()`."""
    narrower = sorted({x for x in formats if x.is_floating_point and 1 < x.itemsize < got.dtype.itemsize}, key=str)
    for dtype in narrower if got.is_floating_point() else ():
        if ((own := got.to(dtype)) == got).logical_or_(got.isnan()).all():
            return own
    return got


def _require_faithful(case: Any, expected: Any) -> None:
    try:
        require_fit(case.op.program, case.operands, results_of(case, [expected]))
    except Refusal:
        raise Unjudged("the calls that were recorded do not give the expected value") from None
