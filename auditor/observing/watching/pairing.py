"""Pairing one recorded call of a module with the trusted module's code, on the same tensors."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from auditor.observing.judging import Unjudged
from auditor.observing.observer import Line
from auditor.observing.watching.own_code import Child, Key, OwnCode, answered, copied, run, tensors_in
from auditor.ops.examples import named_arguments
from auditor.ops.nesting import with_leaves


@dataclass(eq=False)
class Record:
    """One call of a module. It holds copies of the tensors."""

    module: Any
    name: str
    line: Line
    """Where it was called."""
    arguments: Any
    autocast: tuple[str, Any] | None
    result: Any = None
    children: list["Record"] = field(default_factory=list)
    tick: float = 0
    is_compiled: bool = False
    by_triton: bool = False

    def descendants(self) -> Iterator[tuple["Record", "Record"]]:
        """Each with its caller, in the order in which they were called."""
        for child in self.children:
            yield self, child
            yield from child.descendants()


@dataclass(frozen=True)
class Sink:
    got: Any
    expected: Any
    """What the trusted module really gave."""
    maker: Record
    line: Line


@dataclass(frozen=True)
class Pair:
    kernel: OwnCode
    reference: OwnCode
    tensors: dict[str, Any]
    sinks: dict[str, Sink]
    """In the order in which they were made."""
    children: list[tuple[Record, Any, Any]]
    """The calls that were answered, each with its trusted module and the arguments that this would have had."""
    owners: dict[str, str]
    """The module of each parameter among the tensors."""
    differing: list[str]
    """The parameters and buffers for which the trusted module has other values."""


def paired(record: Record, trusted: Any, arguments: Any, tied: dict[int, Any], whole: bool = False) -> Pair:
    """Run the trusted module, to see which of the recorded calls it makes too. With `whole`, it answers none.

    `tied` has the model's tensor for each of the trusted model's that is equal to it, by the latter's identity.
    """
    names, tensors, sinks = _Names(), dict[str, Any](), dict[str, Sink]()
    recorded, children = _by_key(record, trusted) if not whole else {}, list[tuple[Record, Any, Any]]()
    ours, theirs = dict[Key, Child](), dict[Key, Child]()

    def answer(key: Key, child: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any] | None:
        if key not in recorded or (links := _links(child, recorded[key][1].arguments, (args, kwargs))) is None:
            return None
        (caller, own), given = recorded[key], copied((args, kwargs), lambda x: x.detach().clone())
        mine, yours = tensors_in(own.arguments), tensors_in(given)
        made = {names.new(f"{key[0]} {argument}"): paths for argument, paths in links.items()}
        sinks.update({name: Sink(mine[x], yours[y], caller, own.line) for name, (x, y) in made.items()})
        sources = {path: names.new(f"{key[0]} result{path}") for path in tensors_in(own.result)}
        tensors.update({sources[path]: x for path, x in tensors_in(own.result).items()})
        for side, (calls, paths) in enumerate(((ours, list(mine)), (theirs, list(yours)))):
            calls[key] = Child(own.result, sources, {paths.index(x[side]): name for name, x in made.items()})
        children.append((own, child, with_leaves(given, "", {y: mine[x] for x, y in links.values()})))
        return (copied(own.result, torch.clone),)

    state = {name: _as_the_models(x, tied, record) for name, x in _state_of(trusted).items()}
    buffers = {name: state[name].clone() for name, _ in trusted.named_buffers(remove_duplicate=False)}
    with torch.no_grad():
        given, answers = copied(arguments, torch.clone), answered(trusted, recorded, answer)
        result = run(trusted, state | buffers, given, record.module.training, record.autocast, answers)

    got, expected = tensors_in(record.result), tensors_in(result)
    common = [(x, x) for x in got if x in expected] or list(zip(got, expected, strict=False))
    if not common and got:
        raise Unjudged("the trusted module returns no tensor")
    returned = {names.new(f"result{x}"): (x, y) for x, y in common}
    sinks |= {name: Sink(got[x], expected[y], record, None) for name, (x, y) in returned.items()}
    links = {
        names.new(argument): paths for argument, paths in (_links(trusted, record.arguments, arguments) or {}).items()
    }
    tensors |= {name: tensors_in(record.arguments)[x] for name, (x, _) in links.items()}

    inner = tuple(f"{name}." for name, _ in ours if all(key in ours for key in recorded if key[0] == name))
    own_state, state = (
        {x: each[x] for x in each if not x.startswith(inner)} for each in (_state_of(record.module), state)
    )
    mine = {id(x): name for name, x in own_state.items() if isinstance(x, torch.nn.Parameter)}
    shared = {id(x): names.new(mine[id(x)]) for x in {id(x): x for x in state.values()}.values() if id(x) in mine}
    tensors |= {shared[id(x)]: x for x in own_state.values() if id(x) in shared}

    def own_code(side: int, module: Any, given: Any, held: dict[str, Any], calls: dict[Key, Child]) -> OwnCode:
        return OwnCode(
            module,
            given,
            {paths[side]: name for name, paths in links.items()},
            {path: shared[id(x)] for path, x in held.items() if id(x) in shared},
            {
                path: x if x.requires_grad and not side else x.detach()
                for path, x in held.items()
                if id(x) not in shared
            },
            calls,
            {paths[side]: name for name, paths in returned.items()},
            tuple(sinks),
            record.module.training,
            record.autocast,
        )

    owners = {name: ".".join(filter(None, (record.name, mine[x].rpartition(".")[0]))) for x, name in shared.items()}
    differing = [name for name, x in state.items() if name in own_state and x is not own_state[name]]
    kernel = own_code(0, record.module, record.arguments, own_state, ours)
    return Pair(kernel, own_code(1, trusted, arguments, state, theirs), tensors, sinks, children, owners, differing)


class _Names(Counter[str]):
    def new(self, text: str) -> str:
        name = re.sub(r"\W+", "_", text).strip("_")
        name = f"x_{name}" if not name.isidentifier() or name in ("out", "grad_output", "self") else name
        self[name] += 1
        return name if self[name] == 1 else f"{name}__{self[name]}"


def _by_key(record: Record, trusted: Any) -> dict[Key, tuple[Record, Record]]:
    """The calls within a record that are of modules which the trusted one has too, each with its caller's."""
    counts, found, prefix = Counter[str](), {}, f"{record.name}." * bool(record.name)
    known = dict(trusted.named_modules())
    for caller, child in record.descendants():
        if child.name.startswith(prefix) and (name := child.name.removeprefix(prefix)) and name in known:
            found[name, counts[name]] = caller, child
            counts[name] += 1
    return found


def _links(trusted: Any, ours: Any, theirs: Any) -> dict[str, tuple[str, str]] | None:
    """The paths of the tensors that two calls of a module have in common, by argument. None if the calls differ.

    A mask is left out if only one of them has it, or has it as floats, since each kind of attention wants its own.
    """
    (mine, own), (yours, other) = (
        (named := named_arguments(trusted, *x), dict(zip(tensors_in(named), tensors_in(x).items(), strict=True)))
        for x in (ours, theirs)
    )
    plain = int | float | str
    if any(
        isinstance(x, plain) and isinstance(yours.get(name), plain) and x != yours[name] for name, x in mine.items()
    ):
        return None
    links = {}
    for name in own | other:
        (path, x), (their_path, y) = own.get(name, ("", None)), other.get(name, ("", None))
        if x is not None and y is not None and (x.shape, x.is_floating_point()) == (y.shape, y.is_floating_point()):
            links[name] = path, their_path
        elif "mask" not in name:
            return None
    return links


def _state_of(module: Any) -> dict[str, Any]:
    return dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers(remove_duplicate=False))


def _as_the_models(tensor: Any, tied: dict[int, Any], record: Record) -> Any:
    """A trusted tensor on the model's device, and a parameter in its format too."""
    if id(tensor) in tied:
        return tied[id(tensor)]
    like = next(
        (x for x in (*record.module.parameters(), *tensors_in(record.result).values()) if x.is_floating_point()), tensor
    )
    return tensor.detach().to(like.device, like.dtype if isinstance(tensor, torch.nn.Parameter) else tensor.dtype)
