"""Strict JSON, written atomically."""

import json
import math
import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from auditor.errors import UsageError

T = TypeVar("T")

FORMAT = 2
"""The version of summaries and cases. Adding a field with a default needs no new version."""


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens, `path` holds either what it held before or all of `content`."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def to_json(value: object) -> bytes:
    """Indented JSON, with each list of numbers or strings on one line, and "inf" and "nan" as strings."""
    return (_text(msgspec.to_builtins(value), "\n") + "\n").encode()


def _text(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict) and value:
        return "{" + ",".join(f"{inner}{json.dumps(k)}: {_text(v, inner)}" for k, v in value.items()) + indent + "}"
    if isinstance(value, list | tuple):
        if any(isinstance(item, dict | list | tuple) for item in value):
            return "[" + ",".join(inner + _text(item, inner) for item in value) + indent + "]"
        return "[" + ", ".join(_text(item, inner) for item in value) + "]"
    return json.dumps(str(value) if isinstance(value, float) and not math.isfinite(value) else value)


def read_json(path: Path, kind: type[T], what: str, from_format_1: Callable[[Any], Any] = lambda content: content) -> T:
    """Read a versioned file, or say in one line why it cannot be read."""
    try:
        content = json.loads(path.read_bytes())
        version = content.get("format") if isinstance(content, dict) else None
        if not isinstance(version, int) or version < 1:
            raise ValueError('its "format" is missing, or is not a positive integer')
        if version <= FORMAT:
            return msgspec.convert(from_format_1(content) if version == 1 else content, kind, strict=False)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except KeyError as error:
        raise UsageError(
            f"{path} is damaged, or is not a {what}: it is missing required field `{error.args[0]}`"
        ) from None
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(f"{path} is damaged, or is not a {what}: {error}") from None
    raise UsageError(f"{path} has format {version}, and this release reads up to {FORMAT}: upgrade ulp-auditor")
