"""Watching a kernel's process grow, so that a leak is named before it crashes an innocent case."""

_NOTABLE = (16, 1 << 27)
_TOO_MUCH = (512, 1 << 31)
"""In open files and in bytes. Linux usually allows a process 1,024 files."""


class Growth:
    def __init__(self) -> None:
        self._first: tuple[int, int] | None = None
        self._next, self._notable = _NOTABLE, False

    def restart(self) -> None:
        self._first = None

    def too_much(self, held: tuple[int, int]) -> bool:
        """Note what the process holds after a small call. Returns whether it had better be replaced."""
        self._first = self._first or held
        files, size = (now - then for now, then in zip(held, self._first, strict=True))
        if files > self._next[0] or size > self._next[1]:
            self._notable, self._next = True, (max(self._next[0], 2 * files), max(self._next[1], 2 * size))
        return files > _TOO_MUCH[0] or size > _TOO_MUCH[1]

    def notable(self) -> bool:
        """True once for each doubling of the growth."""
        notable, self._notable = self._notable, False
        return notable
