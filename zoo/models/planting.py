"""What a fault is, and the pieces that the faults of both models share."""

from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType


@dataclass(frozen=True)
class Fault:
    """A bug that `plant(model)` puts into one model instance; `module` is the innermost module that is then wrong."""

    name: str
    model: str
    kind: str
    module: str
    plant: Callable


def collector(model_name, faults):
    """Give a decorator that adds a change of one module, `change(module)`, to the list of faults."""

    def fault(kind, module):
        def add(change):
            def plant(model):
                replacement = change(model.get_submodule(module))
                if replacement is not None:
                    model.set_submodule(module, replacement.train(model.training))

            plant.__doc__ = change.__doc__
            faults.append(Fault(change.__name__, model_name, kind, module, plant))
            return change

        return add

    return fault


def bind(module, forward):
    """Give this one module another forward."""
    module.forward = MethodType(forward, module)


def heads(attention, x):
    """Project to queries, keys and values, each of shape (batch, head, token, channel)."""
    projections = attention.q_proj, attention.k_proj, attention.v_proj
    return [project(x).unflatten(-1, (-1, attention.head_dim)).transpose(1, 2) for project in projections]


def merge(attention, mixed):
    """Join the heads and project them, giving what an attention module returns."""
    return attention.o_proj(mixed.transpose(1, 2).flatten(2)), None
