"""The targets that are a benchmark's problem and its solution. Each is written as a scheme and then their files."""

from types import ModuleType

from auditor.targets import definitions, kernelbench


def benchmark_of(source: str) -> ModuleType | None:
    """The package that reads this source. It has `files_of`, `source_of` and a module `declaring`."""
    return next((each for each in (kernelbench, definitions) if source.startswith(each.SCHEME)), None)
