"""Reading command lines and profile-log lines into flags. A line is only data: nothing in it is run or expanded."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from auditor.bench import clients
from auditor.bench.clients import Client
from auditor.errors import UsageError

_FLAG = re.compile(r"(--[A-Za-z][\w-]*)(?:=(.*))?|(-[A-Za-z])=?(.*)")
_SHELL = re.compile(r"[|;&#<]|\d?>")
_ENTRY = re.compile(r"""(\w+)["']?\s*:\s*("[^"]*"|'[^']*'|[^,}]*)""")
_LOGGED_FUNCTION = re.compile(r"rocblas_(hsh|hss|tst|tss|[hsdcz])?(gem[mv].*?)(?:_64)?")
_MIXED = {"h": "f16_r", "t": "bf16_r", "s": "f32_r"}


@dataclass(frozen=True)
class Flag:
    spelling: str
    """As the user wrote it."""
    value: str | None
    """None for a bare switch."""


@dataclass(frozen=True)
class Command:
    client: Client
    flags: dict[str, Flag]
    """By the names in `clients`."""
    profiled: bool = False


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, joined with those that a backslash continues it into."""
    start, held = 0, ""
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        start, held = start if held else number, f"{held} {line.strip()}"
        if held.strip().startswith("#") or not held.strip():
            held = ""
        elif held.endswith("\\"):
            held = held[:-1]
        else:
            yield start, held.strip()
            held = ""


def commands_on(line: str) -> list[str]:
    """The parts of a line that each run a bench program, as in `first && second`, or else the whole line."""
    parts = [
        part for part in re.split(r"&&|;", line.partition(" #")[0]) if any(map(clients.client_named, part.split()))
    ]
    return parts if len(parts) > 1 else [line]


def from_line(line: str) -> Command:
    """Read one line's command. Whatever a logger has put in front, such as a time or a rank, is passed over."""
    words = re.sub(r"&&|[;|]", r" \g<0> ", line).split()
    for at, word in enumerate(words):
        if clients.client_named(word):
            return from_words(list(takewhile(lambda word: not _SHELL.match(word), words[at:])))
    if "{" in line and line.endswith("}"):
        return _from_profile(line[line.index("{") :])
    raise UsageError("it is neither a command line of one of AMD's bench programs nor a line of a profile log")


def from_words(words: Sequence[str]) -> Command:
    """Flags, perhaps after a program's name. Without one, the function or the spelling says whose they are."""
    client = clients.client_named(words[0]) if words else None
    given: list[Flag] = []
    for word in (word.strip("\"'") for word in words[client is not None :]):
        if flag := None if word.lower() in ("-inf", "-nan") else _FLAG.fullmatch(word):
            given.append(Flag(flag[1] or flag[3], flag[2] or flag[4] or None))
        elif given and given[-1].value is None:
            given[-1] = Flag(given[-1].spelling, word)
        else:
            raise UsageError(f"{word[:40]!r} is neither a flag nor a flag's one value")
    if not client:
        function = next((flag.value for flag in given if flag.spelling in ("-f", "--function")), None)
        spelt = any(flag.spelling in ("--transA", "--transB", "--api_method", "--algo_method") for flag in given)
        client = clients.BY_FUNCTION.get(function or "matmul" * spelt, clients.ROCBLAS)
    return Command(client, _named(given, client))


def _named(given: list[Flag], client: Client) -> dict[str, Flag]:
    aliases = {**clients.ALIASES, **client.aliases}
    return {aliases.get(name := flag.spelling.lstrip("-").lower(), name): flag for flag in given}


def _from_profile(line: str) -> Command:
    entries = {key: value.strip().strip("\"'") for key, value in _ENTRY.findall(line)}
    if logged := entries.pop("rocblas_function", None):
        if not (parts := _LOGGED_FUNCTION.fullmatch(logged)):
            raise UsageError(f"{logged[:40]} is neither a gemm nor a gemv")
        letters, entries["function"] = parts[1] or "", parts[2]
        if len(letters) == 3:
            entries |= dict(zip(("a_type", "compute_type", "c_type"), map(_MIXED.__getitem__, letters), strict=True))
        elif letters:
            entries["precision"] = letters
    if "function" not in entries:
        raise UsageError("a profile line needs a rocblas_function")
    client = clients.BY_FUNCTION.get(entries["function"], clients.ROCBLAS)
    return Command(client, _named([Flag(key, value) for key, value in entries.items()], client), profiled=True)
