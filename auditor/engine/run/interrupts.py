"""Holding back Ctrl-C until the run is at a point where it can stop and report."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_requested = _allowed = False


def requested() -> bool:
    return _requested


@contextmanager
def deferred() -> Iterator[None]:
    """A signal that would raise KeyboardInterrupt sets `requested` instead. Other handlers are left as they are."""
    global _requested
    taken = [each for each in _SIGNALS if _in_main_thread() and signal.getsignal(each) is signal.default_int_handler]
    for each in taken:
        signal.signal(each, _note)
    try:
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.default_int_handler)
        _requested = _requested and not taken


@contextmanager
def allowed() -> Iterator[None]:
    """Within `deferred`: a long wait that KeyboardInterrupt may end, because it leaves nothing half done."""
    global _allowed
    _allowed = _in_main_thread()
    try:
        if _requested:
            raise KeyboardInterrupt
        yield
    finally:
        _allowed = False


def _note(*_: object) -> None:
    global _requested, _allowed
    _requested = True
    if _allowed:
        _allowed = False
        raise KeyboardInterrupt


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
