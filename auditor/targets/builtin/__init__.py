"""Built-in targets. `LIBRARY_targets.py` and any other `LIBRARY_*.py` declare `LIBRARY.*`.

They import that library only when a target is called.
"""

import importlib
import importlib.util
import pkgutil
from fnmatch import fnmatchcase

from auditor.targets.declare import Declaration, declaration_of
from auditor.targets.machine import gpus

DEFAULT = ("numba.gemm", "numba.gemv", "numba.gemmi", "numba.softmax")
"""What a run audits when it is given no target."""

_SUFFIX = "_targets"


def _modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def libraries() -> list[str]:
    return [module.removesuffix(_SUFFIX) for module in _modules() if module.endswith(_SUFFIX)]


def claims(name: str) -> bool:
    """Whether a name is in a built-in library's namespace."""
    return name.partition(".")[0] in libraries()


def matching(pattern: str) -> dict[str, Declaration]:
    """The built-in targets whose names match a name or a glob."""
    found = {}
    for module in sorted(_modules(), key=lambda name: (name.partition("_")[0], not name.endswith(_SUFFIX))):
        if (library := module.partition("_")[0]) in libraries() and fnmatchcase(library, pattern.partition(".")[0]):
            for key, value in vars(importlib.import_module(f"{__name__}.{module}")).items():
                if (declaration := declaration_of(value)) and fnmatchcase(f"{library}.{key}", pattern):
                    found[f"{library}.{key}"] = declaration
    return found


def availability(name: str) -> str:
    """Whether a built-in target can run here, found without importing its library."""
    library = name.partition(".")[0]
    module = importlib.import_module(f"{__name__}.{library}{_SUFFIX}")
    if missing := next((package for package in module.PACKAGES if not importlib.util.find_spec(package)), None):
        return f"needs {missing}"
    return "needs a GPU" if getattr(module, "NEEDS_GPU", False) and not gpus() else "runs here"
