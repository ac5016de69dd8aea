"""The lines of a script that set its libraries up, and that find its kernel without the auditor."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from auditor.engine.script.arrays import Arrays
from auditor.errors import Unavailable
from auditor.model.result import Environment
from auditor.targets import builtin, definitions, kernelbench, pickling
from auditor.targets.builtin import shared_blas
from auditor.targets.target import BACKWARD, Target
from auditor.targets.triton import interpreter

_STANDARD = ("ctypes", "faulthandler", "gc", "mmap", "os", "runpy", "sys")
_STAND_IN = """\
# The kernel's file may use the auditor's decorators, which do nothing here.
auditor = sys.modules["auditor"] = sys.modules["auditor.strategies"] = MagicMock(Unsupported=NotImplementedError)
auditor.op = lambda *args, **kwargs: lambda f: MagicMock(wraps=f, also=lambda formula: f)
auditor.target = lambda *args, **kwargs: lambda f: f"""


def with_imports(script: str) -> str:
    """The script, with the imports that its lines need after its first paragraph."""
    head, _, rest = script.partition("\n\n")
    lines = [f"import {name}" for name in _STANDARD if re.search(rf"(?<![\w.]){name}\.", rest)]
    lines += ["from math import inf, nan"] * bool(re.search(r"\b(inf|nan)\b", rest))
    lines += ["from unittest.mock import MagicMock"] * ("MagicMock" in rest)
    lines += ["\nimport numpy as np"] * ("np." in rest.replace("jnp.", "") and "import numpy as np" not in rest)
    lines += ["\nimport ml_dtypes"] * ("ml_dtypes." in rest)
    return "\n".join([head, *lines, "", rest])


def before_imports(environment: Environment, arrays: Arrays) -> Iterator[str]:
    if interpreter.SWITCH in environment.switches:
        yield f'os.environ["{interpreter.SWITCH}"] = "1"'
    if arrays.library == "numba" and not arrays.gpu:
        yield 'os.environ["NUMBA_ENABLE_CUDASIM"] = "1"  # it was found without a GPU'
    if arrays.package == "numba" and arrays.gpu:
        yield "import numpy\nnumpy.row_stack = numpy.vstack  # numba-cuda 0.30 needs it, and NumPy 2.5 lacks it"
    if arrays.library == "jax" and not arrays.gpu:
        yield 'os.environ["JAX_PLATFORMS"] = "cpu"'


def switches(environment: Environment) -> Iterator[str]:
    for name, value in environment.switches.items():
        library, _, own = name.partition(".")
        if library == "jax":
            yield f"import jax\njax.config.update({own!r}, {value!r})"
        elif library == "torch" and (name in environment.carried or not own.endswith("fp32_precision")):
            yield f"{name} = {value!r}" if own.startswith("backends") else f"{name}({value!r})"


def definition(target: Target, source: str) -> list[str]:
    """Lines after which `kernel` is the target's function."""
    source = source.removesuffix(BACKWARD)
    file, joint, name = source.rpartition("::")
    if source.startswith(kernelbench.SCHEME):
        return _of_kernelbench(target, kernelbench.files_of(source))
    if source.startswith((shared_blas.SCHEME, definitions.SCHEME)):
        return ["from auditor.targets.loading import load", "", f"kernel = load({source!r})[0].function"]
    if declaration := builtin.matching(source).get(source):
        return _copied(declaration.function) or [
            "from auditor.targets.builtin import matching",
            "",
            f"kernel = matching({source!r})[{source!r}].function",
        ]
    if file.endswith(pickling.SUFFIX) or not (joint or ":" in source):
        raise Unavailable("a script can import only a function that is at the top level of a file")
    if joint:
        path = Path(file)
        root = next(
            folder for folder in path.parents if not (folder / "__init__.py").exists() or folder == folder.parent
        )
        module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    else:
        root, (module, _, name) = Path(), source.partition(":")
    folders = list(dict.fromkeys([str(root), "."]))
    importable = all(part.isidentifier() for part in module.split("."))
    found = f"from {module} import {name} as kernel" if importable else f"kernel = runpy.run_path({file!r})[{name!r}]"
    return [_STAND_IN, f"sys.path[:0] = {folders!r}", found]


def _of_kernelbench(target: Target, files: list[Path]) -> list[str]:
    lines = [f"names = runpy.run_path({str(files[0])!r})"]
    lines += [f"names = runpy.run_path({str(file)!r}, names)" for file in files[1:]]
    return [*lines, target.construction]


def _copied(function: Any) -> list[str]:
    """The source of one of our own targets, if it needs nothing of ours but other such functions."""
    lines, waiting, seen = [], [function], {function}
    for each in waiting:
        if not inspect.isfunction(each) or each.__closure__ or each.__name__ == "<lambda>":
            return []
        tree: Any = ast.parse(textwrap.dedent(inspect.getsource(each))).body[0]
        tree.decorator_list, tree.returns, tree.name = [], None, "kernel" if each is function else tree.name
        for argument in (node for node in ast.walk(tree) if isinstance(node, ast.arg)):
            argument.annotation = None
        if "auditor" in (text := ast.unparse(tree)):
            return []
        lines += ["", text, ""]
        local = {*each.__code__.co_varnames, *each.__code__.co_cellvars}
        for name in {x.id for x in ast.walk(tree) if isinstance(x, ast.Name)} & each.__globals__.keys() - local:
            if isinstance(value := each.__globals__[name], ModuleType) and not value.__name__.startswith("auditor"):
                lines.insert(0, f"import {value.__name__} as {name}")
            elif getattr(value, "__module__", None) != each.__module__:
                return []
            elif value not in seen:
                seen.add(value)
                waiting.append(value)
    return lines
