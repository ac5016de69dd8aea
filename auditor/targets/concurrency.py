"""Calling a kernel while another thread calls it too."""

import sys
import threading
import time
from collections.abc import Callable

from auditor.targets.call import Call, Reply

_MOST_CALLS, _MOST_SECONDS = 24, 0.25
_SWITCH_SECONDS = 1e-5
"""So short that two threads of Python meet inside even a small kernel."""


def call_concurrently(ours: Callable[[Call], Reply], theirs: Callable[[Call], Reply], call: Call, other: Call) -> Reply:
    """The first reply that differs from that of a lone call, or else the last. `theirs` has an arena of its own.

    A race needs luck, so the call is made many times. A difference is no finding: the judge decides that, as ever.
    """
    alone = reply = ours(call)
    if alone.status != "returned" or theirs(other).status != "returned":
        return alone
    done, interval = threading.Event(), sys.getswitchinterval()

    def keep_calling() -> None:
        while not done.is_set():
            theirs(other)

    thread = threading.Thread(target=keep_calling, daemon=True)
    sys.setswitchinterval(_SWITCH_SECONDS)
    thread.start()
    try:
        deadline = time.monotonic() + _MOST_SECONDS
        for _ in range(_MOST_CALLS):
            if _bits(reply := ours(call)) != _bits(alone) or time.monotonic() > deadline:
                break
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)
    return reply


def _bits(reply: Reply) -> list[bytes]:
    return [array.tobytes() for array in (reply.image, *reply.results.values()) if array is not None]
