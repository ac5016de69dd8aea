"""Audit numerical kernels against proved error bounds, with no tolerance to choose."""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

from auditor.errors import InvalidArgument, Unsupported, UsageError
from auditor.float_mode import default_float_mode
from auditor.numba_support import adapt_to_numpy

if TYPE_CHECKING:
    from auditor.api import audit, replay
    from auditor.checking import Verdict, assert_accurate, check
    from auditor.checking.strong_inputs import inputs
    from auditor.engine.replay import Replay
    from auditor.model.finding import Finding
    from auditor.model.result import Audit, Result
    from auditor.observing.watching import watch
    from auditor.ops.arguments import Axis, Tensor
    from auditor.ops.decorators import grad, op
    from auditor.targets.declare import target
    from oracles.contract import Contract

adapt_to_numpy()

__version__ = "0.1.0"
__all__ = [
    "Audit",
    "Axis",
    "Contract",
    "Finding",
    "InvalidArgument",
    "Replay",
    "Result",
    "Tensor",
    "Unsupported",
    "UsageError",
    "Verdict",
    "assert_accurate",
    "audit",
    "check",
    "grad",
    "inputs",
    "op",
    "replay",
    "target",
    "watch",
]

# Names are imported at first use, so that `auditor --help` and the pytest plugin load almost nothing.
_HOMES = {
    "auditor.api": ("audit", "replay"),
    "auditor.checking": ("Verdict", "assert_accurate", "check"),
    "auditor.checking.strong_inputs": ("inputs",),
    "auditor.engine.replay": ("Replay",),
    "auditor.model.finding": ("Finding",),
    "auditor.model.result": ("Audit", "Result"),
    "auditor.observing.watching": ("watch",),
    "auditor.ops.arguments": ("Axis", "Tensor"),
    "auditor.ops.decorators": ("grad", "op"),
    "auditor.targets.declare": ("target",),
    "oracles.contract": ("Contract",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            _refuse_shadows()
            with default_float_mode():  # the formats' constants are computed as they load
                globals()[name] = value = getattr(importlib.import_module(home), name)
            return value
    if name == "strategies":
        return importlib.import_module("auditor.strategies")
    raise AttributeError(f"module 'auditor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _refuse_shadows() -> None:
    """Raise if a user's module hides our top-level package `oracles` or `strategies`."""
    for package in ("oracles", "strategies"):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and Path(spec.origin).resolve().parents[1] != Path(__file__).resolve().parents[1]:
            raise UsageError(f"{spec.origin} hides the auditor's own package {package!r}: rename it")
