"""The calls that a kernel's process has made, for a failure that turns out to need some of them."""

from collections.abc import Callable

from auditor.ops.case import Case

_MOST_CALLS = 1000
_MOST_BYTES = 1 << 25
"""For the first calls, where caches fill, and again for the latest."""


class History:
    def __init__(self) -> None:
        self._first: list[Case] = []
        self._latest: list[Case] = []
        self._first_bytes = self._latest_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._first or self._latest)

    def add(self, case: Case, fatal: bool) -> None:
        """Record a call. After a `fatal` one, the new process has repeated only each format's first call."""
        if fatal:
            firsts = {tuple(each.formats.values()): each for each in reversed(self._first)}
            self._first, self._latest, self._first_bytes, self._latest_bytes = list(firsts.values()), [], 0, 0
        elif len(self._first) < _MOST_CALLS and self._first_bytes + _bytes(case) < _MOST_BYTES and not self._latest:
            self._first.append(case)
            self._first_bytes += _bytes(case)
        else:
            self._latest.append(case)
            self._latest_bytes += _bytes(case)
            while len(self._latest) > 2 and (len(self._latest) > 2 * _MOST_CALLS or self._latest_bytes > _MOST_BYTES):
                self._latest = self._latest[len(self._latest) // 2 :]
                self._latest_bytes = sum(map(_bytes, self._latest))

    def mark(self) -> Callable[[], tuple[Case, ...]]:
        """A way to get the calls so far, later. Most are never asked for, so they are not copied now."""
        first, latest, counts = self._first, self._latest, (len(self._first), len(self._latest))
        return lambda: (*first[: counts[0]], *latest[: counts[1]])


def _bytes(case: Case) -> int:
    return sum(values.nbytes for values in case.operands.values())
