"""The files of FlashInfer-Bench and SOL-ExecBench, as far as an audit needs them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, convert

from auditor.errors import UsageError

T = TypeVar("T")
Size = Annotated[int, Meta(ge=0)]


class Axis(Struct):
    type: Literal["const", "var", "expr"]
    value: Size | None = None
    """FlashInfer leaves out a constant that it did not see, which is then taken to vary."""
    expression: str | None = None


class Operand(Struct):
    shape: list[str | Size] | None
    """None for a Python scalar."""
    dtype: str
    description: str | None = None
    optional: bool = False


class Definition(Struct):
    axes: dict[str, Axis]
    inputs: dict[str, Operand]
    outputs: dict[str, Operand]
    reference: str
    name: str
    constraints: list[str] | None = None
    custom_inputs_entrypoint: str | None = None


class Origin(Struct):
    """Where a workload takes one input from."""

    type: Literal["random", "scalar", "safetensors", "custom"]
    value: bool | int | float | str | None = None
    path: str = ""
    tensor_key: str = ""


class Workload(Struct):
    axes: dict[str, Size]
    inputs: dict[str, Origin] = {}
    uuid: str = ""


class Spec(Struct):
    entry_point: Annotated[str, Meta(pattern=r"^.+::\w+$")]
    language: str = ""
    """FlashInfer-Bench's. SOL-ExecBench has a list."""
    languages: list[str] = []
    destination_passing_style: bool = True
    binding: Literal["torch", "tvm-ffi"] | None = None
    compile_options: dict[str, list[str]] | None = None


class Source(Struct):
    path: str
    content: str


class Solution(Struct):
    spec: Spec
    sources: list[Source]

    def __post_init__(self) -> None:
        paths = [PurePosixPath(each.path) for each in self.sources]
        if odd := [path for path in paths if path.is_absolute() or ".." in path.parts or not path.parts]:
            raise ValueError(f"the path {odd[0]} of a source is not inside the solution's folder")
        if odd := [path for path in paths if paths.count(path) > 1 or any(path in x.parents for x in paths)]:
            raise ValueError(f"two sources have the path {odd[0]}")
        if PurePosixPath(entry := self.spec.entry_point.rpartition("::")[0]) not in paths:
            raise ValueError(f"its entry point is in {entry}, which is none of its sources")


_MARKS = {"a solution": "sources", "a definition": "outputs", "a workload": "uuid", "a trace": "workload"}


def read(path: Path, kind: type[T]) -> T:
    """A definition or a solution."""
    wanted = f"a {kind.__name__.lower()}"
    with _reading(path, wanted):
        content = json.loads(path.read_bytes())
        found = next((x for x, key in _MARKS.items() if isinstance(content, dict) and key in content), wanted)
        if found != wanted:
            raise UsageError(f"{path} is {found}, where {wanted} should be: give definition:DEFINITION.json:SOLUTION")
        return convert(content, kind, strict=False)


def read_workloads(path: Path, definition: Definition) -> list[Workload]:
    """Each line is a workload, or a trace that holds one."""
    with _reading(path, "a list of workloads"):
        lines = (content := path.read_bytes()).decode(json.detect_encoding(content)).split("\n")
    workloads = []
    for number, line in filter(lambda pair: pair[1].strip(), enumerate(lines, 1)):
        with _reading(f"line {number} of {path}", f"a workload of {definition.name}"):
            entry = convert(json.loads(line), dict[str, Any])
            workloads.append(workload := convert(entry.get("workload", entry), Workload, strict=False))
            if odd := [x for x, axis in definition.axes.items() if axis.type == "var" and x not in workload.axes]:
                raise ValueError(f"it gives no size for {odd[0]}")
    return workloads


@contextmanager
def _reading(place: Path | str, wanted: str) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"cannot read {place}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{place} is not {wanted}: {error}") from None
