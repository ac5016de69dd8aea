"""Finding targets: a built-in name or glob, `file.py[::name]`, `module`, `module:name`, or a scheme."""

import importlib
import importlib.util
import re
import sys
import traceback
from difflib import get_close_matches
from pathlib import Path
from types import ModuleType
from typing import Any

from auditor.errors import Unavailable, UsageError
from auditor.ops.case import Case
from auditor.targets import builtin, definitions, pickling
from auditor.targets.arrays import LIBRARIES
from auditor.targets.builtin import shared_blas
from auditor.targets.declare import Declaration, declaration_of
from auditor.targets.invoke import describe
from auditor.targets.schemes import benchmark_of
from auditor.targets.target import BACKWARD
from auditor.targets.undeclared import RecordedCall, from_saved_case

_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")
_PACKAGES = LIBRARIES | {"triton": "triton"}
_loading: list[Path] = []


class _ScriptBeginsAuditing(BaseException):
    """Ends the import of a script at the point where it calls the auditor. Its targets exist by then."""


def stop_if_loading() -> None:
    if _loading:
        raise _ScriptBeginsAuditing


def load(source: str, saved: Case | None = None) -> list[Declaration]:
    """Import the targets that `source` names, each with its own name and source, and with any gradient's.

    A function that has no declaration is taken only to replay a `saved` case that holds its own program.
    """
    forward = source.removesuffix(BACKWARD)
    found = [each for declaration in _load(forward, saved) for each in declaration.with_backward()]
    if forward != source and not saved and not (found := [x for x in found if x.name.endswith(BACKWARD)]):
        raise UsageError(f"{forward} is not declared with backward=True")
    return found


def _load(source: str, saved: Case | None) -> list[Declaration]:
    if source.startswith(shared_blas.SCHEME):
        return shared_blas.load(source)
    if benchmark := benchmark_of(source):
        return [_of_benchmark(benchmark, benchmark.files_of(source))]
    if source.endswith(".json"):
        raise UsageError(f"{source} is no Python file: if it is a definition, give it as {definitions.SCHEME}{source}")
    if re.search(r"\.(so[.\d]*|dylib)$", source) and "/" in source:
        raise UsageError(f"{source} is a shared library: if it is a BLAS, give it as {shared_blas.SCHEME}{source}")
    if found := builtin.matching(source):
        return [declaration.named(name, name) for name, declaration in found.items()]
    place, _, name = source.rpartition("::") if "::" in source else (source, "", "")
    if re.search(r"\.py:\w+$", source):
        raise UsageError(f"a file and a name are joined by two colons: {source.replace('.py:', '.py::')}")
    if place.endswith(pickling.SUFFIX) and name:
        return [_unpickled(place, name, saved)]
    if place.endswith(".py") or name or "/" in place:
        path = Path(place).expanduser().resolve()
        module, prefixes = _import_file(path, place), (f"{project_path(path)}::", f"{path}::")
    else:
        place, _, name = source.partition(":")
        module, prefixes = _import_module(place, source), (f"{place}:",) * 2
    found = {key: declaration for key, value in vars(module).items() if (declaration := declaration_of(value))}
    if name and name not in found and saved and saved.op.program and callable(plain := getattr(module, name, None)):
        found[name] = from_saved_case(plain, saved)
    if name and name not in found:
        problem = "is not decorated with @auditor.target" if hasattr(module, name) else "does not exist"
        raise UsageError(f"{name} in {place} {problem}; the targets there are {', '.join(found) or 'none'}")
    if not found:
        raise UsageError(f"{place} has no function decorated with @auditor.target")
    own = [key for key, declaration in found.items() if declaration.home is vars(module)]
    return [found[key].named(*(prefix + key for prefix in prefixes)) for key in ([name] if name else own or found)]


def locate(function: Any) -> tuple[str, str] | None:
    """The name of a function at the top level of a file, and the source from which another process can load it."""
    declaration = declaration_of(function)
    home = (declaration and declaration.home) or vars(sys.modules.get(getattr(function, "__module__", ""), sys))
    file, key = home.get("__file__"), next((key for key, value in home.items() if value is function), None)
    if not (key and file and Path(file).is_file()):
        return None
    path = Path(file).resolve()
    return f"{project_path(path)}::{key}", f"{path}::{key}"


def project_path(path: Path) -> str:
    """A file's path from the root of its project, or else from the working folder, or else its bare name."""
    marked = (folder for folder in path.parents if any((folder / mark).exists() for mark in _PROJECT_MARKS))
    root = next(marked, Path.cwd() if path.is_relative_to(Path.cwd()) else path.parent)
    return path.relative_to(root).as_posix()


def _of_benchmark(benchmark: ModuleType, files: list[Path]) -> Declaration:
    try:
        declare = importlib.import_module(f"{benchmark.__name__}.declaring").declare
    except ModuleNotFoundError as error:
        raise _import_failure(benchmark.source_of(files), error, Path.cwd()) from None
    paths = [file.resolve() for file in files]
    return declare(*files).named(benchmark.source_of(map(project_path, paths)), benchmark.source_of(paths))


def _unpickled(place: str, name: str, saved: Case | None) -> Declaration:
    if not (path := Path(place).resolve()).is_file():
        raise UsageError(f"there is no file {place}")
    _extend_path(Path.cwd())
    try:
        value = pickling.read(place)
    except Exception as error:
        raise UsageError(f"{name} does not load in another process: {describe(error)}. Pass isolate=False") from None
    if isinstance(value, RecordedCall):
        declaration = adopted(value.kernel, saved) if saved else value.declaration()
        return declaration.named(f"{project_path(path)}::{name}", f"{path}::{name}")
    declaration = value if isinstance(value, Declaration) else adopted(value, saved)
    return declaration.named(name.replace("|", "::"), f"{place}::{name}")


def adopted(function: Any, saved: Case | None) -> Declaration:
    """The declaration of a function that has none, from the case that it is to replay."""
    if not (saved and saved.op.program):
        raise UsageError(f"{getattr(function, '__name__', function)!r} is not decorated with @auditor.target")
    return from_saved_case(function, saved)


def _import_file(path: Path, shown: str) -> ModuleType:
    if not path.is_file():
        raise UsageError(
            f"{shown} is a folder: name a .py file in it" if path.is_dir() else f"there is no file {shown}"
        )
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists() or folder == folder.parent)
    _extend_path(root)
    _loading.append(path)
    try:
        _import_package(path, root, shown)
        return _execute(path, root, shown)
    finally:
        _loading.pop()


def _import_package(path: Path, root: Path, shown: str) -> None:
    """Import the file's package first. If that fails outside the file, the file may yet load alone."""
    try:
        if package := path.parent.relative_to(root).parts:
            importlib.import_module(".".join(package))
    except _ScriptBeginsAuditing:
        pass
    except (Exception, SystemExit) as error:
        if any(Path(frame.filename) == path for frame in traceback.extract_tb(error.__traceback__)):
            raise _import_failure(shown, error, root) from None


def _execute(path: Path, root: Path, shown: str) -> ModuleType:
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    if (loaded := sys.modules.get(name)) is not None:
        if Path(getattr(loaded, "__file__", None) or "").resolve() == path:
            return loaded
        name = f"{name}_under_audit"
    if not (spec := importlib.util.spec_from_file_location(name, path)) or not spec.loader:
        raise UsageError(f"{shown} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except _ScriptBeginsAuditing:
        pass
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise _import_failure(shown, error, root) from None
    return module


def _import_module(name: str, source: str) -> ModuleType:
    _extend_path(Path.cwd())
    unknown = f"unknown target {source!r}: give a built-in name (see `auditor list`), file.py[::name] or module:name"
    globs = [f"'{library}.*'" for library in builtin.libraries() if library == source]
    close = globs or get_close_matches(source, builtin.matching("*"), n=1)
    unknown += f". Did you mean {close[0]}?" if close else ""
    if not all(part.isidentifier() for part in name.split(".")) or (source == name and builtin.claims(name)):
        raise UsageError(unknown)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(unknown) from None
        raise _import_failure(name, error, Path.cwd()) from None


def _extend_path(folder: Path) -> None:
    sys.path[:0] = [entry for entry in dict.fromkeys([str(folder), str(Path.cwd())]) if entry not in sys.path]


def _import_failure(shown: str, error: BaseException, folder: Path) -> Exception:
    if isinstance(error, UsageError | Unavailable):
        return type(error)(f"{shown}: {error}")
    for package in ("oracles", "strategies"):
        rival = next((path for path in (folder / f"{package}.py", folder / package) if path.exists()), None)
        if rival and f"'{package}" in str(error):
            return UsageError(f"{rival} has the name of one of the auditor's own packages, which hides it: rename it")
    if isinstance(error, ModuleNotFoundError) and (wheel := _PACKAGES.get(error.name or "")):
        return Unavailable(f"{shown} needs {error.name}, which is not installed: pip install {wheel}")
    return UsageError(f"{shown} does not import: {describe(error)}")
