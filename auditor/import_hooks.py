"""Preparing a library as it is imported, so that a process that does not use it never pays for loading it."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Execute = Callable[[Any], None]
"""What runs a module's code."""


@dataclass
class _Hook:
    name: str
    around: Callable[[Execute, Any], None]

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != self.name:
            return None
        sys.meta_path.remove(self)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:  # a library may only be asking whether this one is installed
            sys.meta_path.insert(0, self)
        if spec:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self.around(execute, module)
        return spec


@dataclass
class _Afterwards:
    prepare: Callable[[Any], None]

    def __call__(self, execute: Execute, module: Any) -> None:
        execute(module)
        self.prepare(module)


def around_import(name: str, around: Callable[[Execute, Any], None]) -> None:
    """When a module is imported, call `around` with the function that runs its code, and with the module."""
    if (hook := _Hook(name, around)) not in sys.meta_path:
        sys.meta_path.insert(0, hook)


def on_import(name: str, prepare: Callable[[Any], None]) -> None:
    """Call `prepare` with a module as soon as it has been imported, which may be now."""
    if module := sys.modules.get(name):
        prepare(module)
    else:
        around_import(name, _Afterwards(prepare))
