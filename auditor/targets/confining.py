"""Keeping a solution's changes to PyTorch away from its reference and its judge, which share its process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

_ABSENT = object()


class Confinement:
    """A function that a solution replaces, such as `torch.relu`, stays replaced only while the solution's code runs."""

    def __init__(self) -> None:
        layers = [each for each in vars(torch.nn).values() if isinstance(each, type) and each is not torch.nn.Module]
        self._owners = [torch, torch.Tensor, torch.nn, torch.nn.functional, torch.linalg, torch.special, *layers]
        self._replaced: dict[tuple[Any, str], Any] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        before = [dict(vars(owner)) for owner in self._owners]
        for (owner, name), value in self._replaced.items():
            setattr(owner, name, value)
        try:
            yield
        finally:
            self._replaced = {}
            for owner, old in zip(self._owners, before, strict=True):
                for name, value in [pair for pair in vars(owner).items() if pair[1] is not old.get(pair[0], _ABSENT)]:
                    is_inherited = isinstance(owner, type) and hasattr(owner.__mro__[1], name)
                    if callable(value) and (name in old or is_inherited):
                        self._replaced[owner, name] = value
                        setattr(owner, name, old[name]) if name in old else delattr(owner, name)
