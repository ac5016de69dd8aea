"""Gradients as an array library itself takes them: of a kernel, or of a reference that is run for comparison."""

from collections.abc import Callable, Sequence
from typing import Any

from auditor.errors import UsageError
from auditor.ops.running import results_in

DIFFERENTIATING = ("torch", "jax")


def gradients_by(library: str, function: Callable[..., Any], wanted: Sequence[str]) -> Callable[..., Any]:
    """A function of the same named arguments and `grad_output`, which gives the gradients of the wanted ones."""

    def gradients(*, grad_output: Any = None, **arguments: Any) -> tuple[Any, ...]:
        if library not in DIFFERENTIATING:
            raise UsageError(f"{library} has no autograd, so this gradient can be audited against, but not called")
        seeds = list(grad_output) if isinstance(grad_output, tuple | list) else [grad_output]
        return (_by_torch if library == "torch" else _by_jax)(function, arguments, wanted, seeds)

    return gradients


def _by_torch(function: Any, arguments: dict[str, Any], wanted: Sequence[str], seeds: list[Any]) -> tuple[Any, ...]:
    import torch

    class Alias(torch.autograd.Function):
        """The same memory as a tensor that is no leaf, so that the function may change it in place."""

        forward = staticmethod(lambda context, x: x.detach())
        backward = staticmethod(lambda context, grad: grad)

    leaves = [arguments[name].detach().requires_grad_() for name in wanted]
    with torch.enable_grad():
        given = dict(zip(wanted, map(Alias.apply, leaves), strict=True))
        outputs = list(results_in(function(**arguments | given)).values())
        outputs += [
            x
            for x in given.values()
            if type(x.grad_fn).__name__ != "AliasBackward" and not any(x is y for y in outputs)
        ]
    pairs = [
        (y, seed)
        for y, seed in zip((y for y in outputs if y.is_floating_point()), seeds, strict=False)
        if y.requires_grad
    ]
    if not pairs:
        raise UsageError("with backward=True the result must have a gradient: return it from an autograd.Function")
    found = torch.autograd.grad([y for y, _ in pairs], leaves, [seed for _, seed in pairs], allow_unused=True)
    return tuple(torch.zeros_like(leaf) if grad is None else grad for leaf, grad in zip(leaves, found, strict=True))


def _by_jax(function: Any, arguments: dict[str, Any], wanted: Sequence[str], seeds: list[Any]) -> tuple[Any, ...]:
    import jax

    def floats(*values: Any) -> list[Any]:
        outputs = results_in(function(**arguments | dict(zip(wanted, values, strict=True)))).values()
        return [y for y in outputs if jax.numpy.issubdtype(y.dtype, jax.numpy.floating)]

    outputs, pullback = jax.vjp(floats, *(arguments[name] for name in wanted))
    return tuple(pullback([jax.numpy.ones_like(outputs[0])] if seeds[0] is None else seeds))
