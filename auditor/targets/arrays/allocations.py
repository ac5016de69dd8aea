"""What a kernel allocates during one call: filled with one byte, and with a guard on either side."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from oracles.arrays import Array

NAN_BYTE = 0xFF
"""Repeated, it is a NaN in every IEEE format and -1 in every signed integer."""
BEFORE, AFTER = 512, 4096
"""The bytes of the guards. The first keeps the alignment that PyTorch gives on a GPU."""
_MOST_KEPT, _MOST_BYTES = 64, 1 << 31
"""A block is kept until the call ends. Past these limits, only the first ones and the latest are."""


class Allocations:
    """A subclass hooks one library's allocator. This one has none."""

    guards = True

    def __init__(self) -> None:
        self.byte: int | None = None
        """None outside a call."""
        self._blocks: list[tuple[Any, int]] = []

    @contextmanager
    def watched(self, byte: int) -> Iterator[None]:
        self._blocks = []
        with self.hooked():
            self.byte = byte
            try:
                yield
            finally:
                self.byte = None

    def hooked(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def unhook(self) -> None:
        """Undo whatever stays in place between calls."""

    def allocate(self, size: int, raw: Callable[[int], Any]) -> tuple[Any, int]:
        """A block from `raw`, and where in it the kernel's bytes begin."""
        assert self.byte is not None
        if not self.guards:
            self.fill(block := raw(size), 0, size, self.byte)
            return block, 0
        self.fill(block := raw(BEFORE + size + AFTER), 0, BEFORE + size + AFTER, NAN_BYTE)
        if self.byte != NAN_BYTE:
            self.fill(block, BEFORE, BEFORE + size, self.byte)
        self._blocks.append((block, size))
        while len(self._blocks) > _MOST_KEPT or sum(each for _, each in self._blocks[1:]) > _MOST_BYTES:
            del self._blocks[len(self._blocks) // 2]
        return block, BEFORE

    def fill(self, block: Any, start: int, stop: int, byte: int) -> None:
        block[start:stop] = byte

    def read(self, parts: Sequence[tuple[Any, int, int]]) -> Array:
        """Some bytes of several blocks, end to end. Each transfer waits its turn on a GPU that is shared."""
        raise NotImplementedError

    def overrun(self) -> str | None:
        """Say where the last call wrote into a guard, and let its blocks go."""
        blocks, self._blocks = self._blocks, []
        parts = [
            x for block, size in blocks for x in ((block, BEFORE + size, BEFORE + size + AFTER), (block, 0, BEFORE))
        ]
        for guards, (_, size) in zip(self.read(parts).reshape(len(blocks), -1) if blocks else (), blocks, strict=True):
            if len(changed := np.flatnonzero(guards != NAN_BYTE)):
                past = changed[changed < AFTER]
                where = (
                    f"{past[-1] + 1:,} bytes past the end of"
                    if len(past)
                    else f"{AFTER + BEFORE - changed[0]} bytes before"
                )
                return f"wrote up to {where} an array of {size:,} bytes that it allocated"
        return None
