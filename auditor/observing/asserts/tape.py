"""Recording how each tensor of a test was made. Only what no call can make again is copied."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch

from auditor.observing.asserts.entries import Entries, Entry
from auditor.observing.asserts.versions import Call, Launch, Layout, Version, View, views_among
from auditor.observing.observer import Operator, is_plain, mapped, tensors_among, users_line

_MOST_ITEMS = 8


class Tape:
    def __init__(self, file: str) -> None:
        """`file` is the test's."""
        self.entries = Entries(file, self.view)
        self._versions: WeakKeyDictionary[Any, Version] = WeakKeyDictionary()
        self._items: deque[tuple[Any, Any]] = deque(maxlen=_MOST_ITEMS)
        self._launches: list[Launch] = []
        self._launch: Launch | None = None
        """Addresses that are taken with no operator between them are those of one launch."""

    def item(self, number: float) -> Any:
        """The latest tensor whose `item()` was this number, or None. Each serves once."""
        at = next((at for at in reversed(range(len(self._items))) if self._items[at][0] == number), None)
        if at is None:
            return None
        tensor = self._items[at][1]
        del self._items[at]
        return tensor

    def close(self) -> None:
        self._items.clear()
        for launch in self._launches:  # or its operands would wait for the garbage collector
            launch.operands, launch.entry = [], None
        self._versions.clear()
        self.entries.close()

    def known(self, tensor: Any) -> Version | None:
        return self._versions.get(tensor.untyped_storage())

    def view(self, tensor: Any, is_read: bool = True) -> View:
        """A tensor as it is now. Memory that is read although no operator has written it is a kernel's result."""
        storage, layout = tensor.untyped_storage(), Layout.of(tensor)
        version = self._versions.get(storage)
        if version and version.checksum is not None:
            is_same, version.checksum = version.checksum.equal(_checksum(storage)), None
            version = version.before if is_same else version
        if (
            version is None
            or _size(version.layout) != storage.nbytes() // (unit := version.layout.dtype.itemsize) * unit
        ):
            version = _new("given", tensor)
        elif version.kind == "blank" and is_read:
            version = _new("kernel", tensor)
        if version.values is None and version.kind not in ("computed", "blank"):
            version.values = _whole(tensor, version.layout).clone()
        self._versions[storage] = version
        return View(version, layout, tensor.is_conj())

    def begun(self, func: Any, operator: Operator, args: Any, kwargs: dict[str, Any]) -> Callable[[Any], None] | None:
        """Note an operator's arguments before its call, and give what notes its result."""
        if operator.is_view or operator.is_blank:
            self._entry()
            return self._allocated if operator.is_blank else None
        if self._is_copy_of_bytes(operator, args):
            return None
        if operator.name in ("_local_scalar_dense", "item") and is_plain(args[0]):
            return lambda number: self._items.append((number, args[0].detach().reshape(())))
        self._launch, given, views = None, operator.named(args, kwargs), {}
        tensors = tensors_among(args, *kwargs.values())
        if operator.is_foreign or not all(map(is_plain, tensors)):
            operands = [self.view(x, is_read=False).version for x in tensors if is_plain(x)]
            written = [given.get(name) for name in operator.written]
            return lambda result: self.launched(operands, list(filter(is_plain, tensors_among(result, written))))
        for name, value in given.items():
            if operator.takes_only_shapes or (name in operator.written and operator.overwrites):
                views[name] = mapped(value, torch.Tensor, lambda x: self._unread(x, operator.takes_only_shapes))
            else:
                views[name] = mapped(value, torch.Tensor, lambda x, own=name: self.view(x, own not in operator.written))  # type: ignore[misc]
        return partial(self._ended, func, operator, given, views)

    def _ended(self, func: Any, operator: Operator, given: dict[str, Any], views: dict[str, Any], result: Any) -> None:
        written = tensors_among([given.get(name) for name in operator.written])
        if "out" in operator.written and is_plain(out := given["out"]) and Layout.of(out) != views["out"].layout:
            views["out"] = View(_new("blank", out), Layout.of(out))  # it was resized
        operands, line = [x.version for x in views_among(views)], users_line()
        taken = {x.untyped_storage() for x in tensors_among(*given.values())}
        results = list(result) if isinstance(result, list | tuple) else [result]
        fresh = [(at, x) for at, x in enumerate(results) if is_plain(x) and x.untyped_storage() not in taken]
        if operator.is_random:
            has_data = not (operator.takes_only_shapes or written) and operands
            for tensor in (*written, *(x for _, x in fresh)):
                self._versions[tensor.untyped_storage()] = _new("random" if has_data else "given", tensor, line=line)
                self.view(tensor)
            return
        is_backward = torch._C._current_autograd_node() is not None
        call = Call(func, operator, views, operands, line, is_backward, self._entry())
        for tensor, view in zip(written, views_among([views.get(name) for name in operator.written]), strict=True):
            version = Version("computed", view.version.layout, tensor.device, call, before=view.version)
            self._versions[tensor.untyped_storage()] = version
        for at, tensor in fresh:
            if not ((version := self.known(tensor)) and version.call is call):  # type: ignore[assignment]
                self._versions[tensor.untyped_storage()] = version = _new("computed", tensor, call=call)
            version.places += ((at, Layout.of(tensor)),)

    def _is_copy_of_bytes(self, operator: Operator, args: Any) -> bool:
        """A storage that is copied whole keeps its version, as under `deepcopy` and in Triton's interpreter."""
        if operator.name != "copy_" or not all(
            is_plain(x) and x.dtype == torch.uint8 and x.ndim == 1 for x in args[:2]
        ):
            return False
        new, old = (x.untyped_storage() for x in args[:2])
        if not (new.device == old.device and new.nbytes() == old.nbytes() == len(args[0]) == len(args[1])):
            return False
        if new is not old and old in self._versions:
            self._versions[new] = self.view(args[1]).version
        elif new is not old:
            self._versions.pop(new, None)
        return True

    def _allocated(self, tensor: Any) -> None:
        if is_plain(tensor):
            self._versions[tensor.untyped_storage()] = _new("blank", tensor)

    def _entry(self) -> Entry | None:
        return None if torch._C._current_autograd_node() else self.entries.current()

    def exposed(self, tensor: Any) -> None:
        """Whether a kernel changes it is found out when it is next read."""
        storage, launch = tensor.untyped_storage(), self._launch or self._begin()
        version = self._versions.get(storage)
        if not (version and version.kind == "kernel" and version.values is None):
            launch.operands.append(before := self.view(tensor, is_read=False).version)
            version = self._versions[storage] = Version("kernel", before.layout, before.device, before=before)
            version.checksum = None if before.kind == "blank" else _checksum(storage)
        elif version.launches[-1:] != [launch]:
            launch.operands.append(version)
        if version.launches[-1:] != [launch]:
            version.launches.append(launch)

    def launched(self, operands: list[Version], results: list[Any]) -> None:
        """A call that is none of PyTorch's operators has given these results."""
        (launch := self._begin()).operands += operands
        self._launch = None
        for tensor in results:
            self._versions[tensor.untyped_storage()] = _new("kernel", tensor, launches=[launch])

    def of_storages(self, storages: list[Any]) -> list[Version]:
        found = [version for storage in storages if (version := self._versions.get(storage))]
        return found + [x.before for x in found if x.checksum is not None and x.before]

    def _begin(self) -> Launch:
        self._launch = Launch(self._entry())
        self._launches.append(self._launch)
        return self._launch

    def _unread(self, tensor: Any, only_its_shape: bool) -> View:
        if only_its_shape:
            return View(
                Version("blank", layout := Layout.of(torch.empty_like(tensor, device="meta")), tensor.device), layout
            )
        layout = Layout.of(tensor)
        is_whole = layout.fills(tensor.untyped_storage().nbytes())
        return View(_new("blank", tensor), layout) if is_whole else self.view(tensor, is_read=False)


def _new(kind: Any, tensor: Any, **fields: Any) -> Version:
    layout, size = Layout.of(tensor), tensor.untyped_storage().nbytes()
    layout = layout if layout.fills(size) else Layout(tensor.dtype, (size // tensor.dtype.itemsize,), (1,))
    return Version(kind, layout, tensor.device, **fields)


def _size(layout: Layout) -> int:
    return int(torch.Size(layout.shape).numel() * layout.dtype.itemsize)


def _whole(tensor: Any, layout: Layout) -> Any:
    empty = torch.empty(0, dtype=layout.dtype, device=tensor.device)
    return empty.set_(tensor.untyped_storage(), 0, layout.shape, layout.strides)


def _checksum(storage: Any) -> Any:
    data = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    words = len(data) // 8 * 8
    return torch.cat([data[:words].view(torch.int64).sum()[None], data[words:]])
