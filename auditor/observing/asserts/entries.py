"""The Python calls that a test makes, so that its kernel and its reference can be called again on other tensors."""

import gc
import inspect
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType
from typing import Any

import torch

from auditor.observing.asserts.versions import View
from auditor.observing.observer import is_plain, mapped

_OBSERVING = re.compile(r"/auditor/observing/|/torch/_compile.py")


@dataclass(eq=False)
class Entry:
    """A call that was made from the test's own file."""

    caller: "Entry | None"
    code: CodeType
    variables: dict[str, Any]
    """Its arguments, with a View for each tensor, and the variables of its closure."""

    def within(self, frame: "Entry | None") -> "Entry | None":
        """The call that this one is a part of, among those made by that frame or by one of its callers."""
        above, entry = set[Entry | None]([None]), self
        while frame:
            above.add(frame)
            frame = frame.caller
        while entry.caller not in above:
            entry = entry.caller  # type: ignore[assignment]
        return None if entry in above else entry

    def called(self) -> tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]] | None:
        """What was called, and its arguments by position and by name."""
        own, names = self.variables, inspect.getargs(self.code)
        positional = names.args[: self.code.co_argcount]
        args = (*(own[name] for name in positional), *own.get(names.varargs or "", ()))
        kwargs = {name: own[name] for name in names.args[len(positional) :]} | own.get(names.varkw or "", {})
        if self.code.co_name in ("_wrapped_call_impl", "apply") and "/torch/" in self.code.co_filename:
            return args[0] if self.code.co_name != "apply" else args[0].apply, args[1:], kwargs
        for function in gc.get_referrers(self.code):
            if isinstance(function, FunctionType):
                cells = zip(self.code.co_freevars, function.__closure__ or (), strict=True)
                if all(cell.cell_contents is own.get(name) for name, cell in cells if callable(own.get(name))):
                    return function, args, kwargs
        return None


class Entries:
    def __init__(self, file: str, view: Callable[[Any, bool], View]) -> None:
        self._file, self._view = file, view
        self._open: list[tuple[FrameType, Entry]] = []

    def close(self) -> None:
        self._open = []

    def current(self) -> Entry | None:
        return self.of(sys._getframe(1))

    def of(self, frame: FrameType) -> Entry | None:
        """The innermost. A call's arguments are read at its first operator, before which few are rebound."""
        frames, known = list[FrameType](), self._open[-1][0] if self._open else None
        while (caller := frame.f_back) and frame.f_code.co_name != "pytest_pyfunc_call":
            if frame is known and not frames:
                return self._open[-1][1]
            if caller.f_code.co_filename == self._file and not _OBSERVING.search(frame.f_code.co_filename):
                frames.append(frame)
            frame = caller
        for at, frame in enumerate(reversed(frames)):
            if at >= len(self._open) or self._open[at][0] is not frame:
                self._open[at:] = [(frame, self._entry(frame, self._open[at - 1][1] if at else None))]
        del self._open[len(frames) :]
        return self._open[-1][1] if self._open else None

    def _entry(self, frame: FrameType, caller: Entry | None) -> Entry:
        code, variables = frame.f_code, frame.f_locals
        names = inspect.getargs(code)
        given = {name: variables.get(name) for name in (*names.args, names.varargs, names.varkw) if name}
        given = mapped(given, torch.Tensor, lambda x: self._view(x, False) if is_plain(x) else x)
        return Entry(caller, code, {name: variables.get(name) for name in code.co_freevars} | given)
