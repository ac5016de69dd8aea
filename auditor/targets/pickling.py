"""Handing a closure, a lambda, a module or a notebook's function to another process."""

import io
import marshal
import pickle
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import CodeType
from typing import Any

from auditor.errors import UsageError
from auditor.targets.compiled import reduced

SUFFIX = ".pickle"


def write(value: Any, name: str, owners: Iterable[Any], folder: Path) -> str:
    """Save a declaration or a function, and give the source that loads it."""
    try:
        content = dumps(value, owners)
    except Exception as error:
        raise UsageError(
            f"{name} cannot be sent to another process ({error}): "
            "move it to the top level of a file, or pass isolate=False"
        ) from None
    (path := folder / f"{len(list(folder.iterdir()))}{SUFFIX}").write_bytes(content)
    return f"{path}::{name.replace('::', '|')}"


def dumps(value: Any, owners: Iterable[Any]) -> bytes:
    """The modules of `owners` go along whole if they cannot be imported by name, as under some of pytest's modes."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            """cloudpickle drops the name of a function's file, which messages and findings point at."""
            return (
                (marshal.loads, (marshal.dumps(obj),))
                if type(obj) is CodeType
                else reduced(obj) or super().reducer_override(obj)
            )

    names = {getattr(each, "__module__", None) or "" for each in owners} & sys.modules.keys() - {"__main__"}
    hidden = [sys.modules[each] for each in names if not _importable(each)]
    for module in hidden:
        cloudpickle.register_pickle_by_value(module)
    try:
        Pickler(content := io.BytesIO()).dump(value)
    finally:
        for module in hidden:
            cloudpickle.unregister_pickle_by_value(module)
    return content.getvalue()


def read(path: str) -> Any:
    """It runs code, as importing a target's file does."""
    return pickle.loads(Path(path).read_bytes())


def _importable(name: str) -> bool:
    spec = sys.modules[name].__spec__
    installed = bool(spec and (spec.origin in ("built-in", "frozen") or "-packages/" in (spec.origin or "")))
    return installed or name.startswith("auditor.") or PathFinder.find_spec(name.partition(".")[0]) is not None
