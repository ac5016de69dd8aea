"""KernelProcesses for commands that call targets themselves, outside a search."""

from collections.abc import Iterable

from auditor.engine.processes.kernel_client import KernelProcess
from auditor.errors import Unavailable, UsageError
from auditor.targets.target import Target


class KernelProcesses:
    """A process for each target, so that one cannot change the floating-point mode under another."""

    def __init__(self, gpu: bool) -> None:
        self._gpu = 0 if gpu else None
        self._open: dict[str, KernelProcess] = {}

    def describe(self, sources: Iterable[str]) -> list[Target]:
        """A source's first target inherits the process that loaded it, since a library may take seconds to import."""
        targets: dict[str, Target] = {}
        for source in sources:
            try:
                found = self.of(source).describe(source)
            except Unavailable as error:
                raise UsageError(str(error)) from None
            if found[0].source not in self._open:
                self._open[found[0].source] = self._open.pop(source)
            targets |= {target.source: target for target in found}
        return list(targets.values())

    def of(self, source: str) -> KernelProcess:
        if source not in self._open:
            self._open[source] = KernelProcess(self._gpu)
        return self._open[source]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
