"""Reading a choice of formats, fills, severities or a contract, as a decorator or a command line gives it."""

import ast
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from auditor.errors import UsageError
from auditor.model.result import FailOn
from auditor.ops.op import Op
from oracles.contract import PRESETS, Contract
from oracles.formats import FORMATS, Format, format_named
from strategies.fills import FILLS


def listed(value: Any) -> list[Any]:
    """None, one choice or several, as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]


def known_fills(names: Iterable[str] | str) -> tuple[str, ...]:
    fills = tuple(listed(names))
    if unknown := [name for name in fills if name not in FILLS]:
        raise UsageError(f"unknown fill {unknown[0]!r}; the fills are {', '.join(FILLS)}")
    return fills


def failing_outcomes(names: Iterable[str] | str) -> tuple[FailOn, ...]:
    """What fails a run, from names or from text such as "wrong,incomplete"."""
    asked = [word for name in listed(names) for word in str(name).lower().replace(",", " ").split()]
    if not asked or not set(asked) <= set(get_args(FailOn)):
        raise UsageError(f"--fail-on takes one or more of {', '.join(get_args(FailOn))}, not {','.join(asked)!r}")
    return tuple(name for name in get_args(FailOn) if name in asked)


def known_format(name: object) -> Format:
    try:
        return format_named(name)
    except ValueError as error:
        raise UsageError(str(error)) from None


def format_entry(entry: object) -> Format | dict[str, Format]:
    """One format, or formats by operand from a mapping or from text such as "a=e4m3,b=e5m2,out=bf16"."""
    if isinstance(entry, str) and "," in entry and not all("=" in pair for pair in entry.split(",")):
        raise UsageError(f"{entry!r} is neither one format nor a mix such as a=f16,b=bf16: give several one by one")
    if isinstance(entry, str) and "=" in entry:
        entry = {name.strip(): fmt for name, _, fmt in (pair.partition("=") for pair in entry.split(","))}
    if isinstance(entry, Mapping):
        return {name: known_format(fmt) for name, fmt in entry.items()}
    return known_format(entry)


def resolve_formats(op: Op, entry: object, outputs: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The label of an audit, and the formats of its inputs and of "out". `outputs` is by the first input's format."""
    given, inputs = format_entry(entry), op.signature.inputs
    named = dict(given) if isinstance(given, dict) else dict.fromkeys(inputs, given)
    named = {"out" if name in op.signature.outputs and name not in inputs else name: x for name, x in named.items()}
    if set(named) - {"out"} != set(inputs):
        raise UsageError(f"{op.name} takes formats for {', '.join(inputs)} and optionally out, not {', '.join(named)}")
    first = named[inputs[0]]
    usual = FORMATS[outputs.get(first.name, "int32" if first.integer else first.name)]
    formats = {name: named[name] for name in inputs} | {"out": named.get("out", usual)}
    plain = formats == dict.fromkeys(inputs, first) | {"out": usual}
    label = first.name if plain else ",".join(f"{name}={fmt}" for name, fmt in formats.items())
    if refusal := op.refusal(formats):
        raise UsageError(f"{op.name} in {label}: {refusal}")
    return label, {name: fmt.name for name, fmt in formats.items()}


def contract_of(choice: object) -> Contract:
    """A Contract, a preset's name, or text such as 'Contract(accumulate="float16")' or 'accumulate=float16'."""
    if isinstance(choice, Contract):
        return choice
    text = str(choice).strip().removeprefix("contract=")
    if preset := PRESETS.get(text.strip("\"'")):
        return preset
    if "=" not in text and not text.endswith("Contract()"):
        raise UsageError(f"unknown contract {text!r}; the presets are {', '.join(PRESETS)}")
    try:
        call = ast.parse(text if text.endswith(")") else f"Contract({text})", mode="eval").body
        if not isinstance(call, ast.Call) or call.args:
            raise ValueError("write it as Contract(field=value, ...)")
        fields = {
            str(k.arg): k.value.id if isinstance(k.value, ast.Name) else ast.literal_eval(k.value)
            for k in call.keywords
        }
        return Contract(**fields)  # type: ignore[arg-type]
    except (SyntaxError, ValueError, TypeError) as error:
        raise UsageError(
            f"cannot read the contract {text!r}: {str(error).removeprefix('Contract.__init__() ')}"
        ) from None
