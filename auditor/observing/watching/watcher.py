"""Following a model as it runs: which module and line each call belongs to, forward and backward."""

from typing import Any, Self

import torch
from torch._dynamo.eval_frame import skip_code

from auditor.observing.observer import Observer, Operator, is_plain, listening, tensors_among, users_line
from auditor.observing.watching.log import Log, Place
from auditor.observing.watching.modules import Modules
from auditor.observing.watching.nans import Nans
from auditor.observing.watching.operators import Operators

_MOST_PLACES = 1 << 18
_usual_call = torch.nn.Module.__call__


class Watcher(Observer):
    def __init__(self, log: Log, model: Any, reference: Any) -> None:
        super().__init__()
        self.log, self._model = log, model
        self._operators, self._nans, self._modules = Operators(self, log), Nans(log), Modules(self, log, reference)
        self._names: dict[Any, str] = {}
        self._running: list[str] = []
        self._forward: dict[int, Place] = {}
        """By the number of each of autograd's nodes."""
        self._restored: Any = None

    def __enter__(self) -> Self:
        if self._model is not None:
            self._take(self._model)
        self._restored, torch.nn.Module.__call__ = torch.nn.Module.__call__, _call_of_module
        self.log.start()
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        torch.nn.Module.__call__ = self._restored
        self._nans.conclude()
        if error[0] is None or issubclass(error[0], Exception):
            self._modules.judge_gradients()
        self._forward = {}

    def operator(self, func: Any, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Any:
        if operator.is_view or operator.is_blank:
            if torch._C._autograd._get_sequence_nr() - 1 not in self._forward:
                self._place()
            return func(*args, **kwargs)
        place = self._place()
        self.log.clock += 1
        given = tensors_among(args, *kwargs.values())
        if not all(map(is_plain, given)):
            self._operators.leave(operator, "it takes a sparse, nested, quantized or meta tensor")
            return func(*args, **kwargs)
        read = self._nans.reads(operator, given, place)
        result = self._operators.call(func, operator, args, kwargs, given, place)
        changed = [operator.named(args, kwargs).get(x) for x in operator.written] if result is None else result
        self._nans.writes(operator, [x for x in tensors_among(changed) if is_plain(x)], read, place)
        return result

    def exposed(self, tensor: Any) -> None:
        place = self._place()
        self._nans.exposed(tensor, place)
        self._modules.note_kernel(place)

    def compiled(self, inputs: list[Any], outputs: list[Any]) -> None:
        place = self._place()
        for tensor in outputs:
            self._nans.exposed(tensor, place)
        self._modules.note_compiled(place)

    def module(self, module: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Call a module. One that is no part of the model belongs to its caller."""
        if self._model is None and not self._running and module not in self._names:
            self._take(module)
        if (name := self._names.get(module)) is None:
            return _usual_call(module, *args, **kwargs)
        self.log.layer(name)
        self._running.append(name)
        try:
            if torch._C._current_autograd_node():  # it is computed again, for a checkpoint
                return _usual_call(module, *args, **kwargs)
            return self._modules.call(module, name, args, kwargs, _usual_call)
        finally:
            self._place()
            self._running.pop()

    def _take(self, model: Any) -> None:
        self._names |= {module: name for name, module in model.named_modules()}
        with self.aside():
            self._modules.take(model)

    def _place(self) -> Place:
        place = Place(self._running[-1] if self._running else "", users_line())
        if (node := torch._C._current_autograd_node()) is None or self._running:
            if len(self._forward) > _MOST_PLACES:
                self._forward = dict(list(self._forward.items())[_MOST_PLACES // 2 :])
            self._forward.setdefault(torch._C._autograd._get_sequence_nr() - 1, place)
            return place
        self._modules.has_gradients = True
        forward = self._forward.get(node._sequence_nr(), place)
        return Place(forward.module, place.line or forward.line, True)


def _call_of_module(module: Any, *args: Any, **kwargs: Any) -> Any:
    """Under `torch.compile` it does nothing, so that the same code is compiled."""
    if not (torch.compiler.is_compiling() or torch._C._dynamo.eval_frame.get_eval_frame_callback()):
        for observer in listening()[::-1]:
            if isinstance(observer, Watcher):
                return observer.module(module, args, kwargs)
    return _usual_call(module, *args, **kwargs)


skip_code(_call_of_module.__code__)
