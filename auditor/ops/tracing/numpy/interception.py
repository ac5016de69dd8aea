"""Putting stand-ins in the place of functions such as np.zeros, for the reference's own code and while it is traced."""

import dis
import importlib
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from types import FrameType, FunctionType, ModuleType
from typing import Any

from auditor.ops.state import Reach, names_in
from auditor.ops.tracing.numpy.array import call
from auditor.ops.tracing.numpy.table import STAND_INS, THREAD
from auditor.ops.tracing.source import is_users

_LOOKUPS = {dis.opmap.get(name) for name in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")}
_LOCK = threading.Lock()
_traces = Counter[ModuleType]()


@cache
def _stand_in(module: str, name: str) -> Callable[..., Any]:
    real = vars(sys.modules[module])[name]
    rule = partial(STAND_INS[module][name], real)

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        return real(*args, **kwargs) if THREAD.builder is None else call(name, real, rule, args, kwargs)

    return stand_in


class _Watched(ModuleType):
    """A module that gives a stand-in when the user's code looks one of its functions up.

    Compiled code has no frame, so it seems to be its caller. It must get real arrays, and is known by the instruction
    that is running: a call, not a look-up.
    """

    def __getattribute__(self, name: str) -> Any:
        if THREAD.builder and not THREAD.in_rule and name in STAND_INS[module := super().__getattribute__("__name__")]:
            frame = sys._getframe(1)
            code = frame.f_code
            if is_users(code.co_filename) and code.co_name != "<module>" and _running(frame) in _LOOKUPS:
                return _stand_in(module, name)
        return super().__getattribute__(name)


def _running(frame: FrameType) -> int:
    """The instruction that a frame is at. Once Python 3.12 has specialised one, the frame points into its cache."""
    code, at = frame.f_code.co_code, frame.f_lasti
    while code[at] == dis.opmap["CACHE"]:
        at -= 2
    return code[at]


@contextmanager
def _watching(module: ModuleType) -> Iterator[None]:
    with _LOCK:
        _traces[module] += 1
        module.__class__ = _Watched
    try:
        yield
    finally:
        with _LOCK:
            _traces[module] -= 1
            module.__class__ = _Watched if _traces[module] else ModuleType


@contextmanager
def intercepting(reference: Callable[..., Any]) -> Iterator[None]:
    """Give stand-ins for `np.zeros`, and for a plain `zeros` that was imported into the reference's module."""
    own = (x for x in Reach(reference).objects if type(x) is FunctionType and is_users(x.__code__.co_filename))
    names = [(each.__globals__, name) for each in own for name in names_in(each.__code__)]
    if any(name in ("special", "scipy.special") for _, name in names):
        importlib.import_module("scipy.special")
    modules = [sys.modules[name] for name in STAND_INS if name in sys.modules]
    places = {id(vars(each)[name]): (each.__name__, name) for each in modules for name in STAND_INS[each.__name__]}
    with ExitStack() as stack:
        for module in modules:
            stack.enter_context(_watching(module))
        for namespace, name in names:
            if place := places.get(id(real := namespace.get(name))):
                stack.callback(namespace.__setitem__, name, real)
                namespace[name] = _stand_in(*place)
        yield
