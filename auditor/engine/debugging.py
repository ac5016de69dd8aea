"""Stopping in the debugger at the first line of a kernel."""

import pdb
from collections.abc import Callable
from typing import Any

_PASSED_THROUGH = [
    *("auditor.ops.*", "auditor.targets.declare", "auditor.targets.invoke", "auditor.targets.kernelbench.*"),
    "auditor.targets.definitions.*",
    *("auditor.targets.triton.*", "auditor.hostcuda*", "contextlib", "functools", "torch", "torch.*", "jax", "jax.*"),
]


class Quit(BaseException):
    """The user has left the debugger. It is no Exception, since that would be taken for the kernel's."""


class _Debugger(pdb.Pdb):
    def set_quit(self) -> None:
        super().set_quit()
        raise Quit


def stepping(launch: Callable[..., Any]) -> Callable[..., Any]:
    """The function, stopping at its first line that is not a library's, and again wherever it raises."""

    def stepped(*args: Any) -> Any:
        debugger = _Debugger(skip=_PASSED_THROUGH, nosigint=True)
        try:
            return debugger.runcall(launch, *args)
        except Exception as error:
            debugger.message(f"The kernel raised {error!r}")
            debugger.reset()
            debugger.interaction(None, error.__traceback__)
            raise

    return stepped
