"""Preparing a library as it is imported, so that targets without it never pay for loading it."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class _Hook(importlib.abc.MetaPathFinder):
    name: str
    prepare: Callable[[Any], None]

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

            def execute_and_prepare(module: Any) -> None:
                execute(module)
                self.prepare(module)

            spec.loader.exec_module = execute_and_prepare
        return spec


def on_import(name: str, prepare: Callable[[Any], None]) -> None:
    """Call `prepare` with a module as soon as it has been imported, which may be now."""
    if module := sys.modules.get(name):
        prepare(module)
    elif (hook := _Hook(name, prepare)) not in sys.meta_path:
        sys.meta_path.insert(0, hook)
