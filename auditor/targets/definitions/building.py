"""Loading the code that is written inside a definition or a solution."""

import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from auditor.errors import Unavailable, UsageError
from auditor.model.files import write_atomically
from auditor.targets.definitions.files import Solution, Spec

_COMPILED = (".cu", ".cpp", ".cc", ".cxx", ".c")
_FLAGS_OF_SOL = {"cuda_cflags": ["-O3", "--use_fast_math"], "ld_flags": ["-lcuda"]}
_FLAGS_OF_TVM = {"ld_flags": ["-lcuda", "-lcublas"]}


def module_of(text: str, name: str) -> ModuleType:
    return imported(_written({name: text}), name)


def imported(folder: Path, file: str) -> ModuleType:
    """A file that may import its neighbours by their bare names, or as the modules of its own package."""
    package = f"definition_{_digest(str(folder))}"
    vars(sys.modules.setdefault(package, ModuleType(package))).update(__path__=[str(folder)])
    sys.path[:0] = [x for x in dict.fromkeys(map(str, [folder, (folder / file).parent])) if x not in sys.path]
    name = ".".join([package, *(part.replace(".", "_") for part in Path(file).with_suffix("").parts)])
    spec = importlib.util.spec_from_file_location(name, folder / file)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def built(solution: Solution) -> Callable[..., Any]:
    """The entry point, compiled if it must be."""
    file, _, name = solution.spec.entry_point.rpartition("::")
    if not file.endswith((".py", *_COMPILED, ".h", ".hpp", ".cuh")):
        raise UsageError(f"its entry point is in {file}, and only Python, C++ and CUDA can be built")
    folder = _written({each.path: each.content for each in solution.sources})
    sources = [str(folder / each.path) for each in solution.sources if each.path.endswith(_COMPILED)]
    return entry_point(
        imported(folder, file) if file.endswith(".py") else _compiled(folder, sources, solution.spec), name
    )


def entry_point(module: Any, name: str) -> Callable[..., Any]:
    if not callable(function := getattr(module, name, None)):
        raise UsageError(f"it does not define {name}")
    return function


def _compiled(folder: Path, sources: list[str], spec: Spec) -> Any:
    """Build it with its benchmark's default flags. Both builders lock their folder, and keep what they have built."""
    cuda = [each for each in sources if each.endswith(".cu")]
    if (cuda or {"cudnn", "cublas", "cutlass"} & {*spec.languages}) and not torch.cuda.is_available():
        raise Unavailable("it is written for CUDA, and so needs a GPU")
    by_torch = spec.binding == "torch" or (not spec.binding and bool(spec.languages))
    usual = _FLAGS_OF_SOL if spec.languages else {} if by_torch else _FLAGS_OF_TVM
    flags = (usual if torch.cuda.is_available() else {}) | (spec.compile_options or {})
    (build := folder / f"build-{_digest(repr(spec), torch.__version__, sys.version)}").mkdir(exist_ok=True)
    cutlass = [
        f"{root}/{x}" for root in [os.environ.get("CUTLASS_DIR")] if root for x in ("include", "tools/util/include")
    ]
    options = {
        "name": f"solution_{folder.name}",
        "build_directory": str(build),
        "extra_include_paths": [str(folder), *cutlass],
        "extra_cflags": flags.get("cflags"),
        "extra_cuda_cflags": flags.get("cuda_cflags"),
        "extra_ldflags": list(flags.get("ld_flags", ())),
    }
    if by_torch:
        from torch.utils import cpp_extension

        return cpp_extension.load(sources=sources, with_cuda=torch.cuda.is_available(), **options)
    import tvm_ffi.cpp

    plain = [each for each in sources if each not in cuda]
    return tvm_ffi.load_module(tvm_ffi.cpp.build(cpp_files=plain, cuda_files=cuda, **options))


def _written(files: Mapping[str, str]) -> Path:
    """A folder with these files. Triton and tracebacks read source from disk, and every process finds the same."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "ulp-auditor" / "definitions" / _digest(repr(sorted(files.items())))
    for name, text in files.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, text.encode())
    return folder


def _digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
