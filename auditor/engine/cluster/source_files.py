"""The files that another machine needs in order to load a target: its own, and the local modules that it imports."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from auditor.targets import definitions, pickling
from auditor.targets.loading import project_path
from auditor.targets.schemes import benchmark_of

_INSTALLED = ("auditor", "oracles", "strategies")


@dataclass(frozen=True)
class SourceFiles:
    files: dict[Path, bytes]
    """By absolute path. The copy has the same tree under another root, so imports and names come out the same."""
    cwd: Path

    @staticmethod
    def of(sources: Iterable[str]) -> "SourceFiles":
        """Collect the files of some targets. Imports are found by reading, since a target may not load here."""
        files: dict[Path, bytes] = {}
        for source in (each for whole in sources for each in _parts(whole)):
            if (path := _file_of(source)) is None:
                roots, pending = [Path.cwd()], list(_module_files(Path.cwd(), source.partition(":")[0]))
            elif path.suffix == pickling.SUFFIX:
                files[path] = path.read_bytes()
                continue
            elif path.is_file():
                top = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
                roots, pending = (
                    [top, Path.cwd()],
                    [path, *_module_files(top, ".".join(path.parent.relative_to(top).parts))],
                )
                pending += filter(None, [definitions.workloads_of(path) if path.suffix == ".json" else None])
                # A target is named from its project's root, which this marks.
                files[path.parents[project_path(path).count("/")] / "pyproject.toml"] = b""
            else:
                continue
            while pending:
                if (path := pending.pop()) not in files:
                    files[path] = path.read_bytes()
                    pending += _imported(path, files[path], roots)
        return SourceFiles(files, Path.cwd())

    def unpack(self, root: Path) -> Path:
        """Write the copy, and give the folder that stands for the working one."""
        for path, content in self.files.items():
            (copy := Path(f"{root}{path}")).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        (cwd := Path(f"{root}{self.cwd}")).mkdir(parents=True, exist_ok=True)
        return cwd


def absolute(source: str) -> str:
    """The same source, with any path in it made absolute."""
    if benchmark := benchmark_of(source):
        return benchmark.source_of(map(absolute, _parts(source)))
    place = source.rpartition("::")[0] or source
    return f"{path}{source.removeprefix(place)}" if (path := _file_of(source)) else source


def relocated(source: str, root: str) -> str:
    """Where an absolute source is in the copy."""
    if benchmark := benchmark_of(source):
        return benchmark.source_of(root + part for part in _parts(source))
    return root + source if source.startswith("/") else source


def _parts(source: str) -> list[str]:
    return list(map(str, benchmark.files_of(source))) if (benchmark := benchmark_of(source)) else [source]


def _file_of(source: str) -> Path | None:
    place = source.rpartition("::")[0] or source
    return Path(place).expanduser().resolve() if place.endswith((".py", ".json", pickling.SUFFIX)) else None


def _imported(path: Path, content: bytes, roots: list[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):  # loading the target reports it
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (file for root in roots for name in node.names for file in _module_files(root, name.name))
        elif isinstance(node, ast.ImportFrom):
            for root in path.parents[node.level - 1 : node.level] if node.level else roots:
                for name in node.names:
                    yield from _module_files(root, f"{node.module or ''}.{name.name}")


def _module_files(root: Path, name: str) -> Iterator[Path]:
    """The files under `root` that importing this name would run."""
    if name.partition(".")[0] in _INSTALLED:
        return
    for part in filter(str.isidentifier, name.split(".")):
        root /= part
        yield from (file for file in (root / "__init__.py", root.with_suffix(".py")) if file.is_file())
