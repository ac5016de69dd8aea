"""Cases and summaries of format 1, rewritten as they are read. docs/files.md says what differs."""

import re
from typing import Any

import msgspec

from auditor.model.cause import Cause, Condition, Feature
from auditor.ops.library import OPS
from strategies.layouts import shortest_order

Json = dict[str, Any]

_CLASSES = {"nan": ("nan", "inf"), "range": ("large", "tiny"), "old-output": ("old",)}
"""A failure with an Inf was put down to a finding about NaN, if it failed with NaN in its place too."""
_EDGE_NEED = re.compile(r"(NaN|[+-]Inf|subnormal values).* in |(m|n|k|batch) = 0")
_WORK_MARGIN = 0.9


def summary(content: Json) -> Json:
    for audit in content["audits"]:
        for finding in audit.get("findings", ()):
            _add_severity(finding)
    return content


def case(content: Json) -> Json:
    if content["op"] not in OPS:
        raise ValueError(f"unknown op {content['op']!r}")
    batched, choices = "batch" in content["dims"], dict(content.get("options", {}))
    scales = {operand: choices.pop(f"scale_{operand}", "tensor") for operand in "ab"}
    if batched and choices.get("axis", -1) >= 0:  # it counted the axes of one matrix
        choices["axis"] += 1
    whole = OPS[content["op"]].signature
    scalars = {name: content[name] for name in ("alpha", "beta") if name in whole.params}
    if whole.outputs[0] not in content["operands"] and scalars.get("beta") == [0, 0]:
        del scalars["beta"]
    takes = [*content["operands"], *scalars, *choices]
    signature = OPS[content["op"]].offering(takes, scales).variant(takes, (int(batched),) * 2).signature
    for name, stored in content["operands"].items():
        stored["member"] = name
        if stored.get("layout"):
            stored["layout"] = _layout(stored["layout"], len(stored["shape"]), batched and name in signature.tensors)
    observed = content.get("observed")
    _add_severity(content["finding"])
    return content | {
        "signature": msgspec.to_builtins(signature),
        "scalars": scalars,
        "choices": choices,
        "cause": msgspec.to_builtins(_cause(content["cause"])),
        "observed": {signature.outputs[0]: observed | {"member": "observed"}} if observed else {},
    }


def _add_severity(finding: Json) -> None:
    edge = any(_EDGE_NEED.match(need) for need in finding.get("needs", ()))
    harmful = finding["kind"] in ("memory", "crash", "hang")
    finding["severity"] = "precision" if finding.get("accept") else "edge" if edge and not harmful else "wrong"
    for other in finding.get("also", ()):
        _add_severity(other)


def _layout(old: Json, rank: int, batched: bool) -> Json:
    """`gap` came before the batch axis, wherever that was, and `pad` before any other."""
    old, batched = dict(old), batched and rank > 1
    column, interleaved = old.pop("order", "row") == "column", old.pop("interleaved", False)
    nesting = [-1] if rank - batched == 1 else [-2, -1] if column else [-1, -2]
    if batched:
        nesting.insert(1 if interleaved else len(nesting), -rank)
    if batched and nesting[1] == -rank:
        old |= {"pad": old.get("gap", 0), "gap": old.get("pad", 0)}
    return old | {"order": shortest_order(nesting)}


def _cause(old: Json) -> Cause:
    """Only the defining needs decided which failures belonged to a finding, so only they become conditions."""
    needs = [need for need in old.get("needs", ()) if need.get("defining", True)]
    conditions = tuple(Condition(need["text"], _features(need)) for need in needs)
    kept = {name: old[name] for name in ("text", "relaxation", "slight", "rate") if name in old}
    return Cause(old["family"], conditions=conditions, **kept)


def _features(need: Json) -> tuple[Feature, ...]:
    name, subjects, size = need["feature"], need.get("subjects", ()), need.get("size", 0)
    if name in ("size", "ragged", "room"):
        return (Feature("size", subjects[0], least=size, tile=need.get("tile", 0)),)
    if name in ("one", "empty"):
        return tuple(Feature("size", dim, least=int(name == "one"), most=int(name == "one")) for dim in subjects)
    if name == "work":
        return (Feature("cost", least=int(size * _WORK_MARGIN)),)
    if name in ("layout", "option"):
        return tuple(Feature("layout" if name == "layout" else "choice", subject) for subject in subjects)
    if name == "invalid":
        return tuple(Feature("choice", "invalid", subject) for subject in subjects)
    if name in ("alpha", "beta", "alpha=0"):
        return (Feature("scalar", *name.split("=")),)
    if name in ("unsorted", "duplicates", "empty-column", "unstored"):
        return (Feature("trait", name),)
    return tuple(Feature("values", detail=kind) for kind in _CLASSES.get(name, (name,)))
