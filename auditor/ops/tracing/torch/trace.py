"""Tracing PyTorch's operators as they are dispatched.

PyTorch computes the views of the reference's tensors. Every other operator goes to a rule, or else is opened by
PyTorch's own decomposition.
"""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from auditor.ops.tracing.builder import BOOL, Builder, Shape, Value
from auditor.ops.tracing.operations.elementwise import bitcast, detach
from auditor.ops.tracing.operations.reductions import all_of
from auditor.ops.tracing.refusal import Refusal
from auditor.ops.tracing.source import REPLAYED, calling_frames
from auditor.ops.tracing.torch import (  # noqa: F401  (they fill the table)
    arrays,
    indexing,
    kernels,
    losses,
    norms,
    pointwise,
    polynomials,
    pools,
    products,
    reductions,
    scatters,
)
from auditor.ops.tracing.torch.bypasses import Bypasses, NeedsDevice
from auditor.ops.tracing.torch.real import copy_of, kept, values_of  # noqa: F401  (the front end's other parts)
from auditor.ops.tracing.torch.storage import CPU, Storage, with_history_of
from auditor.ops.tracing.torch.table import FACTORIES, RULES, Updating, format_of, promoted
from auditor.ops.tracing.torch.widening import in_float64  # noqa: F401
from auditor.ops.tracing.trace import Traced
from oracles.programs.slicing import strides_of

_PLACEMENT = {"device", "layout", "pin_memory", "memory_format", "non_blocking", "requires_grad"}
_REALLOCATING = ("resize", "resize_as", "set")
_KEEPING_ORDER = ("_to_copy", "clone", "flip", "empty_like", "zeros_like", "ones_like", "full_like")
_SUMMING_IN_OUT = ("sum", "prod", "mean", "cumsum", "cumprod")
"""They compute in the dtype of `out`."""
_AUTOCAST_WITHIN = ("einsum", "bilinear", "cross_entropy_loss", "nll_loss_nd")
"""Where autocast passes these over, it acts on the operators that they are made of, which their rules would hide."""
_MOST_NESTED, _MOST_COPIED = 50, 1 << 20

ARRAY = torch.Tensor


def trace(builder: Builder, function: Callable[..., Any], arguments: Mapping[str, Any]) -> Traced:
    """If the reference insists that the caller's tensors are on their GPU, it is traced again with stand-ins there."""
    on_gpu = any(getattr(x, "is_cuda", False) for x in builder.call.originals.values())
    try:
        with _released(Storage(builder)) as storage:
            return _traced(storage, function, arguments, on_gpu)
    except (NeedsDevice, Exception) as error:
        if not (builder.call.originals if isinstance(error, NeedsDevice) else on_gpu):
            raise
    with _released(Storage(builder, placed=True)) as storage:
        return _traced(storage, function, arguments, on_gpu)


@contextmanager
def _released(storage: Storage) -> Iterator[Storage]:
    try:
        yield storage
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)  # or their variables would pass for tables that were kept
        raise
    finally:
        _forget_casts()
        with torch._C.DisableTorchFunction():
            storage.release()


def _traced(storage: Storage, function: Callable[..., Any], arguments: Mapping[str, Any], on_gpu: bool) -> Traced:
    builder, inputs = storage.builder, {name: x for name, x in arguments.items() if isinstance(x, Value)}
    # Inference mode hands composite operators over whole. For a gradient, no_grad must still be seen.
    enabled, bypasses = builder.differentiated or torch.is_grad_enabled(), Bypasses(storage, on_gpu)
    _forget_casts()
    with torch.inference_mode(), torch.set_grad_enabled(enabled), _uncompiled():
        with torch._C.DisableTorchFunction():
            given = {x: storage.argument(inputs[x], builder.call.originals.get(x), x in builder.wanted) for x in inputs}
        with bypasses, _Tracer(storage, bypasses):
            returned = function(**{**arguments, **given})
        bypasses.take_back()
        with torch._C.DisableTorchFunction():
            after = {name: storage.whole(x) for name, x in given.items()}
            changed = {name: value for name, value in after.items() if value is not inputs[name]}
            return Traced(_mapped(returned, torch.Tensor, storage.read), changed)


def _forget_casts() -> None:
    """An observer switches autocast's cache off, since autocast may hold its lock while an operator is judged."""
    if torch.is_autocast_cache_enabled():
        torch.clear_autocast_cache()


def _uncompiled() -> Any:
    """In a reference under torch.compile, Dynamo would set about compiling the tracer."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def _mapped(tree: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(tree, (list, tuple)):
        mapped = [_mapped(each, kind, function) for each in tree]
        return mapped if isinstance(tree, list) else tuple(mapped)
    return function(tree) if issubclass(type(tree), kind) else tree


@cache
def _names(func: Any) -> tuple[str, str | None, bool]:
    """An operator's name, its rule's name if it has one, and whether it works in place."""
    name, _, overload = func.__name__.partition(".")
    name = "copy_" if name == "copy_to" else name
    in_place = name in ("__ilshift__", "__irshift__") or (name.endswith("_") and not name.endswith("__"))
    plain = (name.replace("__i", "__") if name.endswith("__") else name[:-1]) if in_place else name
    known = func.namespace in ("aten", "prims")
    return plain, next((key for key in (f"{plain}.{overload}", plain) if known and key in RULES), None), in_place


class _Tracer(TorchDispatchMode):
    def __init__(self, storage: Storage, bypasses: Bypasses) -> None:
        super().__init__()
        self._builder, self._storage, self._bypasses, self._depth = storage.builder, storage, bypasses, 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operator would import Dynamo, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            if func is torch.ops.aten.lift_fresh.default and args[0].numel() <= _MOST_COPIED:
                args = [
                    args[0].clone()
                ]  # its memory may be that of a NumPy array, which the reference can still change
            return self._dispatch(func, _mapped(args, torch.Tensor, self._storage.traced), dict(kwargs or {}))

    def _dispatch(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        (name, rule, in_place), storage = _names(func), self._storage
        if not self._depth:
            self._builder.at(REPLAYED.get() or name.strip("_"))
        if name in ("_local_scalar_dense", "item", "is_nonzero"):
            value = storage.read(args[0])
            return self._builder.concrete(value.to(BOOL) if name == "is_nonzero" else value).item()
        if name == "equal":
            a, b = promoted(*map(storage.read, args))
            return a.shape == b.shape and bool(self._builder.concrete(all_of(a.equals(b))))
        if name == "detach":
            if in_place:
                storage.write(args[0], detach(storage.read(args[0])))
                storage.requires_grad(args[0], False)
                return args[0]
            return storage.alias(args[0], self._cut() or detach)
        if func is torch.ops.aten.view.dtype:
            return storage.alias(args[0], partial(bitcast, fmt=format_of(args[1])))
        autocast = [x for x in self._bypasses.autocast if not _has_autocast(func, x)]
        if rule and not (autocast and name in _AUTOCAST_WITHIN):
            return self._by_rule(func, args, kwargs)
        outer, self._bypasses.autocast = self._bypasses.autocast, autocast
        self._depth += 1
        try:
            return self._opened(func, name, args, kwargs)
        finally:
            self._depth -= 1
            self._bypasses.autocast = outer

    def _by_rule(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        (name, rule, in_place), storage = _names(func), self._storage
        assert rule
        out = args[0] if in_place else kwargs.pop("out", None)
        options = {key: _mapped(x, torch.Tensor, storage.read) for key, x in kwargs.items() if key not in _PLACEMENT}
        if out is not None and name in _SUMMING_IN_OUT:
            options["dtype"] = options.get("dtype") or out.dtype
        tensors: list[Any] = []
        operands = _mapped(args, torch.Tensor, lambda x: tensors.append(x) or storage.read(x))  # type: ignore[func-returns-value]
        result = RULES[rule](*[self._builder] * (rule in FACTORIES), *operands, **options)
        if isinstance(result, Updating):
            for position, values in result.arguments.items():
                storage.write(args[position], values, with_history_of)
            result = result.returned
        cut = self._cut()
        recorded = torch.is_grad_enabled() and not name.endswith("_like") and not name.startswith("new_")
        requires_grad = recorded and any(map(storage.requires_grad, tensors))
        if out is not None:
            storage.write(out, result, with_history_of if cut is detach else cut and (lambda old, new: cut(new)))
            storage.requires_grad(out, (requires_grad and out.is_floating_point()) or None)
            return out
        device = kwargs.get("device")
        if device is None or (device == CPU and not storage.placed):  # that is what a stand-in says of itself
            device = storage.device_of(tensors)

        def stand_in(value: Value) -> Any:
            strides = _strides(func, value.shape, tensors, kwargs.get("memory_format"))
            return storage.tensor(cut(value) if cut else value, device, strides, requires_grad)

        return _mapped(result, Value, stand_in)

    def _cut(self) -> Callable[[Value], Value] | None:
        """What becomes of a result's gradient: none under no_grad, and an unknown one inside an autograd.Function."""
        if not self._builder.differentiated:
            return None
        if any(frame.f_code.co_filename.endswith("torch/autograd/function.py") for frame in calling_frames()):
            return _refusing_gradients
        return None if torch.is_grad_enabled() else detach

    def _opened(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        result = NotImplemented
        if _is_composite(func):
            with self, _without_onednn() if name == "lstm" else nullcontext(), _autocasting(self._bypasses.autocast):
                result = func.decompose(*args, **kwargs)
        if name == "lstm" and isinstance(args[1], list):  # PyTorch 2.11's decomposition leaves its states an extra axis
            with self:
                return result[0], *(x.reshape(start.shape) for x, start in zip(result[1:], args[1], strict=True))
        if result is not NotImplemented:
            return result
        if torch.Tag.nondeterministic_seeded in func.tags:
            raise Refusal.random(name)
        if name in _REALLOCATING:
            raise Refusal.no_rule(f"{name}_")
        if torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if func.is_view or name == "_unsafe_view":
            return self._view(func, name, args, kwargs)
        if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(func.tags):
            raise Refusal.reads_data()
        from torch._decomp import decomposition_table

        if func in decomposition_table and self._depth <= _MOST_NESTED:
            with self:
                result = decomposition_table[func](*args, **kwargs)
        if result is NotImplemented:
            raise Refusal.no_rule(f"{func.namespace}.{name}")
        return result

    def _view(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Most results are packed here, where PyTorch's may be permuted, so a view that it allows may need a copy."""
        if name in ("_neg_view", "_conj", "view_as_complex"):
            raise Refusal.no_rule(name)
        base = self._storage.alias(args[0], cut) if (cut := self._cut()) else args[0]
        try:
            return func(base, *args[1:], **kwargs)
        except RuntimeError:
            if name != "view":
                raise
        return self._storage.copy_for_view(base, self._storage.read(base).reshape(args[1]))


@contextmanager
def _without_onednn() -> Iterator[None]:
    """On a CPU, PyTorch would hand a whole layer to oneDNN, as one operator that has no decomposition."""
    before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = before


@contextmanager
def _autocasting(devices: list[str]) -> Iterator[None]:
    """The dispatcher turns autocast off for a handler, where a composite operator would have run with it on."""
    for device in devices:
        torch.set_autocast_enabled(device, True)
    try:
        yield
    finally:
        for device in devices:
            torch.set_autocast_enabled(device, False)


@cache
def _has_autocast(func: Any, device: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), f"Autocast{device.upper()}"))


@cache
def _is_composite(func: Any) -> bool:
    return bool(func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd))


def _strides(func: Any, shape: Shape, operands: list[Any], memory_format: Any) -> Shape | None:
    """Those of a result that is not row-major. An elementwise one takes its order from its first whole operand."""
    name = _names(func)[0]
    if memory_format in (torch.channels_last, torch.channels_last_3d):
        order = [0, *range(2, len(shape)), 1]
    elif memory_format == torch.contiguous_format or all(x.is_contiguous() for x in operands):
        return None
    elif name in _KEEPING_ORDER or (torch.Tag.pointwise in func.tags and name != "masked_fill"):
        first = next((x.stride() for x in operands if x.shape == shape and all(x.stride())), strides_of(shape))
        order = sorted(range(len(shape)), key=lambda axis: -first[axis])
    else:
        return None
    long, packed = [axis for axis in order if shape[axis] > 1], strides_of([shape[axis] for axis in order])
    return None if long == sorted(long) or not all(shape) else tuple(packed[order.index(x)] for x in range(len(shape)))


def _refusing_gradients(value: Value) -> Value:
    def refuse(grad: Value) -> Any:
        raise Refusal.own_gradient()

    return value if value.fmt.integer else value.builder.with_gradient(value, [], refuse)
