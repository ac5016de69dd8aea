"""Whatever goes wrong as a benchmark's file is loaded, in one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from auditor.errors import Unavailable, Unsupported, UsageError
from auditor.targets.invoke import describe, lacks_gpu


@contextmanager
def explained(path: Path, named: bool = False) -> Iterator[None]:
    """With `named`, our own messages get the file's name in front of them."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    try:
        yield
    except (UsageError, Unavailable) as error:
        raise type(error)(f"{path}: " * named + str(error)) from None
    except Unsupported as error:
        raise UsageError(f"{path}: on its own inputs, {error}") from None
    except ModuleNotFoundError as error:
        raise Unavailable(f"{path} needs {error.name}, which is not installed") from None
    except (Exception, SystemExit) as error:
        if lacks_gpu(text := describe(error)):
            raise Unavailable(f"{path} needs a GPU: {text}") from None
        raise UsageError(f"{path} does not load: {text}") from None
