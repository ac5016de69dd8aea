"""Seeing what running PyTorch code does: its operators, the memory that it gives kernels, and its compiled graphs."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache, wraps
from types import CodeType, FrameType
from typing import Any, NamedTuple, Self

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from auditor.float_mode import default_float_mode
from auditor.import_hooks import on_import
from auditor.ops.tracing.source import is_users, origin_among
from auditor.ops.tracing.torch.kernels import ATTENTIONS
from oracles.programs.program import Origin

Line = tuple[CodeType, int] | None
"""Some code, and the offset of an instruction in it. A frame is slow to tell the number of its line."""

_STATISTICS = ("running_mean", "running_var")
"""Batch norm changes these, although its schemas do not all say so."""
_OVERWRITING = ("copy_", "fill_", "zero_")
_active: list["Observer"] = []


class Operator(NamedTuple):
    """What an operator's schema and tags say of it."""

    name: str
    is_foreign: bool
    """It is none of PyTorch's own, so nothing says what it should compute."""
    is_view: bool
    is_blank: bool
    is_random: bool
    takes_only_shapes: bool
    overwrites: bool
    """It reads nothing of what it writes to."""
    arguments: tuple[str, ...]
    written: tuple[str, ...]

    def named(self, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self.arguments, args, strict=False)) | kwargs


@cache
def operator_of(func: Any) -> Operator:
    if not hasattr(func, "_schema"):  # a higher-order one, such as FlexAttention
        return Operator(func.name(), True, False, False, False, False, False, (), ())
    name, arguments = func.__name__.partition(".")[0], func._schema.arguments
    written = [x for x in arguments if (x.alias_info and x.alias_info.is_write) or x.name in _STATISTICS]
    may_copy = func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    is_view = (func.is_view and not may_copy) or torch.Tag.inplace_view in func.tags or name == "_unsafe_view"
    is_seeded = torch.Tag.nondeterministic_seeded in func.tags
    return Operator(
        name if func.namespace == "aten" else f"{func.namespace}.{name}",
        is_foreign=func.namespace not in ("aten", "prims", "prim", "profiler"),
        is_view=is_view or func.namespace in ("prim", "profiler"),
        is_blank=name.removeprefix("new_").startswith("empty"),
        is_random=is_seeded and name.removesuffix("_backward") not in (*ATTENTIONS, "scaled_dot_product_attention"),
        takes_only_shapes=name.endswith("_like") or name.startswith("new_"),
        overwrites=name in _OVERWRITING or any(x.is_out for x in written),
        arguments=tuple(x.name for x in arguments),
        written=tuple(x.name for x in written if "backward" not in name or x.name not in _STATISTICS),
    )


def is_plain(value: Any) -> bool:
    """Whether it is a tensor with memory of its own that holds its numbers."""
    return (
        isinstance(value, torch.Tensor)
        and value.layout == torch.strided
        and (value.is_cuda or value.is_cpu)
        and not (value.is_nested or value.is_quantized)
        and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and torch._C._has_storage(value)
    )


def tensors_among(*values: Any) -> list[Any]:
    """The tensors of an operator's arguments or results."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_among(*value)
    return found


def mapped(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    """An operator's arguments, with each one of this kind replaced."""
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([mapped(each, kind, function) for each in value])
    return {name: mapped(x, kind, function) for name, x in value.items()} if type(value) is dict else value


def users_line() -> Line:
    """The innermost line of the user's that is running. A backward pass has one only inside a function of theirs."""
    frame: FrameType | None = sys._getframe(2)
    while frame and (code := frame.f_code).co_name != "_engine_run_backward":
        if is_users(code.co_filename):
            return code, frame.f_lasti
        frame = frame.f_back
    return None


@lru_cache(1 << 12)
def origin_at(call: str, line: Line) -> Origin:
    if not line:
        return Origin(call)
    code, offset = line
    number = next((number for start, end, number in code.co_lines() if start <= offset < end), None)
    return origin_among(call, [(code, number or code.co_firstlineno)])


class Observer(TorchDispatchMode):
    """It calls the three methods that a subclass gives, but never for what those do themselves."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()
        self.busy = False
        self.has_seen_triton = False

    def operator(self, func: Any, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call an operator, and return its result."""
        raise NotImplementedError

    def exposed(self, tensor: Any) -> None:
        """Something has taken a tensor's address, so a kernel may read and write it."""

    def compiled(self, inputs: list[Any], outputs: list[Any]) -> None:
        """A graph of `torch.compile` has run. Its inputs are storages, since it may have let the tensors go."""

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or `torch.compile` would run eagerly

    def __enter__(self) -> Self:
        if not _active:
            torch.Tensor.data_ptr = data_ptr
        _active.append(self)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        _active.remove(self)
        if not _active:
            del torch.Tensor.data_ptr

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if types and any(kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented  # the subclass makes its own calls, on plain tensors
        if self.busy or _is_capturing():
            return func(*args, **kwargs or {})
        self.busy = True
        try:
            return self.operator(func, operator_of(func), args, kwargs or {})
        finally:
            self.busy = False

    @contextmanager
    def aside(self) -> Iterator[None]:
        """For work of our own, which no mode sees, and which draws none of the program's random numbers."""
        before, gpus = [x.busy for x in _active], [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
        with ExitStack() as stack:
            for observer, busy in zip(_active, before, strict=True):
                stack.callback(setattr, observer, "busy", busy)
                observer.busy = True
            for context in (_disable_current_modes(), torch.random.fork_rng(gpus), default_float_mode()):
                stack.enter_context(context)
            stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
            torch.set_autocast_cache_enabled(False)
            for device in ("cpu", "cuda"):
                stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
                torch.set_autocast_enabled(device, False)
            yield


def _is_capturing() -> bool:
    """Nothing runs while a CUDA graph is captured, and nothing may wait for the GPU."""
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def listening() -> list[Observer]:
    """The observers of this thread. There are none while something compiles."""
    modes = [torch._C._get_dispatch_stack_at(at) for at in range(torch._C._len_torch_dispatch_stack())]
    return [x for x in modes if isinstance(x, Observer) and not x.busy and not _is_capturing()]


unseen = torch._C._DisableTorchDispatch
"""Within this, no mode sees an operator."""


@contextmanager
def _unseen(observer: Observer) -> Iterator[None]:
    observer.busy = True
    try:
        with unseen():
            yield
    finally:
        observer.busy = False


def data_ptr(tensor: Any) -> int:
    """It has the name of the method that it replaces, since the tracer knows that by its name."""
    if not torch.compiler.is_compiling():
        _tell_of_address(tensor, sys._getframe(1).f_code.co_filename)
    return torch._C.TensorBase.data_ptr(tensor)


@torch.compiler.disable
def _tell_of_address(tensor: Any, caller: str) -> None:
    for observer in _active:
        observer.has_seen_triton |= "/triton/" in caller and tensor.is_cuda
    for observer in listening() if is_plain(tensor) else ():
        with _unseen(observer):
            observer.exposed(tensor)


def _see_compiled_graphs(module: Any) -> None:
    usual = module.CompiledFxGraph.__call__

    @wraps(usual)
    def call(self: Any, inputs: list[Any]) -> Any:
        if not (observers := listening()):
            return usual(self, inputs)
        storages = [x.untyped_storage() for x in inputs if is_plain(x)]
        outputs = usual(self, inputs)
        for observer in observers:
            with _unseen(observer):
                observer.compiled(storages, list(filter(is_plain, outputs)))
        return outputs

    module.CompiledFxGraph.__call__ = call


def _leave_autotuning_alone(module: Any) -> None:
    """An observer's time would count in each configuration's, and so change which one is chosen."""
    usual = module.Autotuner._bench

    @wraps(usual)
    def bench(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not (observers := listening()):
            return usual(self, *args, **kwargs)
        for tensor in tensors_among(args, *kwargs.values()):
            tensor.data_ptr()
        with ExitStack() as stack:
            for observer in observers:
                stack.enter_context(_unseen(observer))
            return usual(self, *args, **kwargs)

    module.Autotuner._bench = bench


on_import("torch._inductor.output_code", _see_compiled_graphs)
on_import("triton.runtime.autotuner", _leave_autotuning_alone)
