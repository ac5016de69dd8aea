"""Declaring a library's functions of one value, each as a target of the ready-made op of the same name."""

import importlib
from collections.abc import Mapping
from typing import Any

from auditor.ops.functions import taking
from auditor.targets.declare import target

ELEMENTARY = ("exp", "exp2", "expm1", "log", "log2", "log1p", "sqrt", "sin", "cos", "tanh")
"""Every array library has these, under these names."""


def function_targets(paths: Mapping[str, str], **keywords: Any) -> dict[str, Any]:
    """`paths` gives each op's function by its dotted name. Its module is imported at the first call."""

    def kernel(name: str, module: str, function: str) -> Any:
        return taking(name, ["x"], lambda x: getattr(importlib.import_module(module), function)(x))

    return {name: target(name, **keywords)(kernel(name, *path.rsplit(".", 1))) for name, path in paths.items()}
