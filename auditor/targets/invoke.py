"""Making a call in this process."""

import re
import sysconfig
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from auditor.errors import InvalidArgument, Unavailable, Unsupported, UsageError
from auditor.model.cause import OVERRUN
from auditor.ops.functions import parameters_of
from auditor.ops.nesting import matched
from auditor.ops.running import OUT, results_in
from auditor.targets.arrays import library_named
from auditor.targets.arrays.allocations import NAN_BYTE
from auditor.targets.call import MOST_OUTPUT, Call, Reply
from auditor.targets.compiled import always_compiled
from auditor.targets.declare import Declaration
from auditor.targets.triton import interpreter
from oracles.arrays import Array
from oracles.formats import FORMATS, STORAGE
from strategies.buffers import View
from strategies.settings import WITH_DIRTY_MEMORY

_OURS = str(Path(__file__).parents[1])
_LIBRARIES = _OURS, sysconfig.get_path("stdlib"), "site-packages", "dist-packages", "<frozen"
_MOST_FRAMES, _MOST_TEXT = 12, 400
_OUT_OF_MEMORY = re.compile("MemoryError|out.of.memory|cudaErrorMemoryAllocation|RESOURCE_EXHAUSTED|ALLOC_FAILED", re.I)
_ASKED = re.compile(r"allocat\w+ (?:more than )?(\d+\.?\d*) ?([KMGTPE]?)(?:i?B|bytes)")
_MOST_MEMORY, _SMALL_CALL = 1 << 40, 1 << 20
_NO_GPU = (
    "not compiled with CUDA",
    "Found no NVIDIA driver",
    "No CUDA GPUs are available",
    "0 active drivers",
    "CUDA_HOME",
    "Error at driver init",
)


Manner = Callable[[Call, Callable[[], Any]], dict[str, Array]]
"""From a call that is in place, and a function that launches it, it gives the results."""


class _Malformed(Exception):
    """What is wrong with the form of a result, then a colon and what to do if that is meant."""


class Invoker:
    def __init__(self, declaration: Declaration, gpu: bool) -> None:
        self.function, self.target = declaration.function, declaration.target
        self.arrays = library_named(self.target.arrays, gpu)
        self.arrays.native_bfloat16 = self.target.bfloat16 == "native"
        self.watches = True
        """Whether what the kernel allocates is filled and guarded."""
        self._autotuners = declaration.autotuners()
        parameters = parameters_of(self.function).values()
        self._positional = {p.name: p.default for p in parameters if p.kind is p.POSITIONAL_ONLY}

    def place(self, call: Call) -> dict[str, Any]:
        """Fill the arena, and give the arguments as the kernel takes them."""
        self.arrays.reserve(call.size)
        for place, address, length in call.windows:
            self.arrays.write(address, call.image[place : place + length])
        for repeat in call.repeats:
            self.arrays.repeat(*repeat)
        return {name: self._placed(argument) for name, argument in call.arguments.items()}

    def _placed(self, argument: Any) -> Any:
        if isinstance(argument, tuple):
            return tuple(map(self._placed, argument))
        return self.arrays.view(argument) if isinstance(argument, View) else argument

    def launch(self, arguments: dict[str, Any]) -> Any:
        with self._autotuners.pinned(arguments) as named:
            leading = [named.pop(name, default) for name, default in self._positional.items()]
            return self.function(*leading, **named)

    def call(self, call: Call, manner: Manner | None = None) -> Reply:
        """Raises UsageError if the audit cannot go on. What the kernel does wrong is in the reply."""
        started, allocations = time.perf_counter(), self.arrays.allocations

        def launch() -> Any:
            byte = NAN_BYTE if call.setting in WITH_DIRTY_MEMORY else 0
            with np.errstate(all="ignore"), allocations.watched(byte) if self.watches else nullcontext():
                return always_compiled(lambda: self.launch(arguments), lambda: self.place(call))

        try:
            arguments = self.place(call)
            placed = {name: _placement(x) for name, x in arguments.items() if isinstance(call.arguments[name], View)}
            started = time.perf_counter()
            results = (manner or self._directly)(call, launch)
            seconds = time.perf_counter() - started
            moved = (name for name, before in placed.items() if _placement(arguments[name]) != before)
            faults = {OVERRUN: overrun} if self.watches and (overrun := allocations.overrun()) else {}
            return Reply("returned", "", self._read(call), results, seconds, rebound=next(moved, ""), faults=faults)
        except UsageError:
            raise
        except _Malformed as error:
            return Reply("malformed", str(error))
        except Unavailable as error:
            return Reply("unavailable", str(error))
        except Unsupported as error:
            return Reply("declined", str(error) or "unsupported")
        except InvalidArgument as error:
            return Reply("refused", str(error), self._read(call))
        except (Exception, SystemExit) as error:
            message, seconds = describe(error), time.perf_counter() - started
            if "not resizable" in message and allocations.guards:  # as a storage between guards is not
                allocations.guards = False
                return self.call(call, manner)
            if lacks_memory(message) and not _asks_too_much(message, call):
                return Reply("declined", "out of memory")
            if lacks_gpu(message):
                return Reply("unavailable", f"it needs a GPU: {message}")
            missing = error.name or "a module" if isinstance(error, ModuleNotFoundError) else ""
            missing *= "." not in missing  # then its package is there, and the name is wrong
            reply = Reply("exception", message, seconds=seconds, missing=missing, output=_traceback(error))
            reply = replace(reply, interpreted=interpreter.has_run(), restarted=self.arrays.is_broken)
            return reply if reply.restarted or self._healthy() else replace(reply, status="crash")

    def _directly(self, call: Call, launch: Callable[[], Any]) -> dict[str, Array]:
        with self.arrays.fenced(call.fences):
            try:
                returned = launch()
            finally:
                self.arrays.synchronize()
        return self.results(returned, call)

    def _healthy(self) -> bool:
        """False after a sticky CUDA error, which fails every later call in this process."""
        try:
            self.arrays.synchronize()
        except Exception:
            return False
        return True

    def _read(self, call: Call) -> Array:
        pieces = [self.arrays.read(address, length) for _, address, length in call.windows]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def results(self, returned: Any, call: Call) -> dict[str, Array]:
        """Copies of the outputs that the kernel returns: one array, or several, by path or in order.

        Those of a large case stay on their device, and include the ones that it writes into.
        """
        names = list(call.returns)
        if self.target.op.signature.traced:
            values = matched(names, results_in(returned))
        else:
            listed = isinstance(returned, tuple | list) and len(returned) == len(names)
            values = matched(names, dict(enumerate(returned if listed else [returned])))  # type: ignore[arg-type]
        if values is None and len(names) > 1:
            raise _Malformed(f"returned {_kind(returned)}: return a tuple of {', '.join(names)}")
        results = {name: self._result(name, values[name] if values else returned, call) for name in names}
        written = call.written.items() if call.repeats else ()
        return results | {
            name: self.arrays.held(self.arrays.view(x), STORAGE[x.dtype], copy=True) for name, x in written
        }

    def _result(self, name: str, returned: Any, call: Call) -> Array:
        (shape, dtype), tensor = call.returns[name], self.target.op.signature.tensors[name]
        try:
            fmt = STORAGE[dtype]
            result = self.arrays.held(returned, fmt, copy=True) if call.repeats else self.arrays.to_host(returned, fmt)
        except TypeError:
            raise _Malformed(
                f"returned {_kind(returned)}: return the result, or take `{tensor.argument or name}` and write into it"
            ) from None
        which = f" for {name}" if len(self.target.op.signature.outputs) > 1 else ""
        if (got := result.dtype.name) != dtype and not (
            tensor.argument == OUT and name.startswith(OUT) and _may_stand_for(got, dtype, call)
        ):
            declarable = got in FORMATS and (not tensor.argument or (name == "out" and not STORAGE[dtype].integer))
            fix = f'declare out_dtype="{got}", or cast it' if declarable else "cast it"
            raise _Malformed(f"returned {got}{which} where {dtype} was expected: {fix}")
        if result.shape != shape:
            raise _Malformed(
                f"returned shape {result.shape}{which} where {shape} was expected: return that shape, "
                "or declare `limits` or `batched` to match what it takes"
            )
        return result


def _may_stand_for(got: str, expected: str, call: Call) -> bool:
    """Whether a result has the audit's own format where its reference gives a wider one, as references often do."""
    ours, theirs = STORAGE.get(got), STORAGE[expected]
    return bool(ours and got in call.formats and not (ours.integer or theirs.integer) and 8 < ours.bits < theirs.bits)


def _placement(array: Any) -> tuple[Any, ...]:
    """Where an array's elements lie, as far as its library lets a kernel change that in place."""
    if hasattr(array, "data_ptr"):
        return array.data_ptr(), array.shape, array.stride(), array.dtype
    return (array.shape, array.strides, array.dtype) if isinstance(array, np.ndarray) else ()


def _asks_too_much(message: str, call: Call) -> bool:
    """Whether a call that ran out of memory wanted more than any machine has, and than the square of its operands."""
    if not (asked := _ASKED.search(message)):
        return message.startswith("MemoryError") and call.size < _SMALL_CALL
    return float(asked[1]) * 1024 ** " KMGTPE".index(asked[2] or " ") > max(_MOST_MEMORY, call.size**2)


def lacks_memory(message: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(message))


def lacks_gpu(message: str) -> bool:
    return any(sign in message for sign in _NO_GPU)


def _kind(value: Any) -> str:
    return "None" if value is None else f"a {type(value).__name__}"


def _traceback(error: BaseException) -> str:
    """As Python prints it, from the first frame that is not the auditor's."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OURS + "/"):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames, limit=-_MOST_FRAMES))[-MOST_OUTPUT:]


def describe(error: BaseException) -> str:
    """An exception's type, its message, and the last line outside the libraries that led to it.

    A long message loses its middle, since a compiler gives its reason after the code that it quotes.
    """
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(part in frame.filename for part in _LIBRARIES)
    ]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    text = " ".join(str(error).split())
    text = f"{text[: _MOST_TEXT // 2]} … {text[-_MOST_TEXT // 2 :]}" if len(text) > _MOST_TEXT else text
    return f"{type(error).__name__}: {text}".removesuffix(": ") + where
