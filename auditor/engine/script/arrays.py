"""The lines of a script that make each library's arrays."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from auditor.errors import Unavailable
from auditor.targets.call import Call
from oracles.arrays import Array
from oracles.formats import STORAGE
from oracles.formats.rounding import unusual_nans
from strategies.buffers import PAGE, View
from strategies.layouts import Layout
from strategies.repeating import Repeating

_MOST_NESTED, _LEAST_RUN, _WIDTH = 32, 6, 110

_TORCH = """
def view(memory, dtype, shape, strides, start):
    return torch.empty(0, dtype=dtype, device=memory.device).set_(memory.untyped_storage(), start, shape, strides)


def place(values, dtype, shape, strides, start):
    return view(memory, dtype, shape, strides, start).copy_(torch.tensor(values, dtype=dtype).reshape(shape))
"""
_NUMPY = """
def view(memory, dtype, shape, strides, start):
    size = np.dtype(dtype).itemsize
    return np.ndarray(shape, dtype, memory, start * size, [stride * size for stride in strides])


def place(values, dtype, shape, strides, start):
    (array := view(memory, dtype, shape, strides, start))[...] = np.reshape(values, shape)
    return array
"""
_ON_DEVICE = {
    "cupy": "cupy.ndarray(array.shape, array.dtype, device.data + start, array.strides)",
    "numba": (
        "cuda.from_cuda_array_interface(\n        array.__array_interface__ | "
        '{"data": (device.__cuda_array_interface__["data"][0] + start, False), "strides": array.strides}\n    )'
    ),
}
_SYNCHRONIZE = {
    "torch": "torch.cuda.synchronize()",
    "cupy": "cupy.cuda.Device().synchronize()",
    "numba": "cuda.synchronize()",
}
_IMPORTS = {"torch": "import torch", "jax": "import jax\nimport jax.numpy as jnp", "numpy": "import numpy as np"}
_IMPORTS |= {"cupy": "import cupy\nimport numpy as np", "numba": "import numpy as np\nfrom numba import cuda"}
_IMPORTS["numba_cuda_mlir"] = _IMPORTS["numba"].replace("numba", "numba_cuda_mlir")


def literal(value: Any) -> str:
    """A number, a flag or a text as Python. `inf` and `nan` come from `math`."""
    if isinstance(value, np.generic):
        return f"np.{value.dtype.name}({literal(value.item())})"
    return f"complex({value.real}, {value.imag})" if isinstance(value, complex) else repr(value)


class Arrays:
    """With `separate`, each is an ordinary array of its own. Otherwise they lie in one buffer, as in the arena."""

    def __init__(self, library: str, device: str, calls: Sequence[Call], native_bfloat16: bool, separate: bool) -> None:
        self.package, library = library, library.removesuffix("_cuda_mlir")  # the two Numbas differ only in the import
        self.library, self.gpu = library, library != "numpy" and not device.lower().startswith(("cpu", "unknown"))
        self.separate = separate or library == "jax"
        self._native, self._size = native_bfloat16, max(call.size for call in calls)
        self._fenced = not self.gpu and any(call.fences for call in calls)
        self._copied = library in _ON_DEVICE and self.gpu and not separate
        self._wide = any("64" in name or "128" in name for call in calls for name in call.formats)

    @property
    def imports(self) -> list[str]:
        return [
            _IMPORTS[self.package],
            *['jax.config.update("jax_enable_x64", True)'] * (self.library == "jax" and self._wide),
        ]

    @property
    def setup(self) -> list[str]:
        if self.separate:
            return []
        if self._fenced:
            module = "torch" if self.library == "torch" else "np"
            made = f"{module}.frombuffer(mmap.mmap(-1, {self._size}), dtype={module}.uint8)\nmemory[:] = 255"
        elif self.library == "torch":
            made = f"torch.full([{self._size}], 255, dtype=torch.uint8{', device=' + repr('cuda') if self.gpu else ''})"
        else:
            made = f"np.full({self._size}, 255, np.uint8)"
        lines = ["# The operands lie in one buffer, with NaN all around them.", f"memory = {made}", ""]
        lines.append(_TORCH if self.library == "torch" else _NUMPY)
        if self._copied:
            lines += ["", "def on_device(array):", "    start = array.ctypes.data - memory.ctypes.data"]
            lines.append(f"    return {_ON_DEVICE[self.library]}\n")
        return lines

    def made(self, view: View, call: Call, large: Repeating | None = None) -> str:
        """An array with the values that the call has at this view. A broadcast axis has them once."""
        if view.pairs:
            raise Unavailable("a script cannot spell out values that are packed two to a byte")
        once = replace(
            view,
            shape=tuple(
                size if stride else min(size, 1) for size, stride in zip(view.shape, view.strides, strict=True)
            ),
        )
        if large:
            listed, dtype, cast = _repeated(large, once), view.dtype, ""
        else:
            values, cast = _values(once, call), ""
            if view.itemsize <= 8 and len(unusual_nans(values, STORAGE[view.dtype])):  # only bits can spell those
                values, cast = values.view(f"u{view.itemsize}"), f".view({self._dtype(view.dtype)})"
            listed, dtype = _listed(values, hex if cast else literal), values.dtype.name
        if self.separate:
            return self._separate(f"{listed}, dtype={self._dtype(dtype)}", cast, view)
        made = f"place({listed}, {self._place(replace(once, dtype=dtype))}){cast}"
        if once.shape == view.shape:
            return made
        return f"{made}.expand({view.shape})" if self.library == "torch" else f"np.broadcast_to({made}, {view.shape})"

    def view(self, memory: str, view: View) -> str:
        return f"view({memory}, {self._place(view)})"

    def copy(self, array: str) -> str:
        return f"{array}.{'clone' if self.library == 'torch' else 'copy'}()"

    def passed(self, variable: str, view: View) -> str:
        if self.separate or self.library not in _ON_DEVICE:
            return variable
        variable += f'.view("u{view.itemsize}")' * self._as_bits(view.dtype)
        return f"on_device({variable})" if self.gpu else f"cuda.devicearray.FakeCUDAArray({variable})"

    def fetched(self, result: str, dtype: str) -> str:
        if self.library not in _ON_DEVICE:
            return result
        host = f"{result}.{'get' if self.library == 'cupy' else 'copy_to_host'}()"
        return host + f".view({self._dtype(dtype)})" * self._as_bits(dtype)

    def around(self, call: Call, launch: Sequence[str]) -> Iterator[str]:
        """The lines that make a call, and wait for it."""
        start = "memory.data_ptr()" if self.library == "torch" else "memory.ctypes.data"
        for page in call.fences if self._fenced else ():
            yield f"ctypes.CDLL(None).mprotect(ctypes.c_void_p({start} + {page}), {PAGE}, 0)  # nothing may read there"
        if self._copied:
            yield f"device = {'cupy.asarray' if self.library == 'cupy' else 'cuda.to_device'}(memory)"
        yield from launch
        if self._copied:
            yield f"memory[:] = device.{'get' if self.library == 'cupy' else 'copy_to_host'}()"
        elif self.library == "jax":
            yield "jax.block_until_ready(result)"
        elif self.gpu:
            yield self.synchronize

    @property
    def synchronize(self) -> str:
        return _SYNCHRONIZE[self.library]

    def gradients(self, launch: str, wanted: Sequence[str], seeds: str) -> list[str]:
        names = ", ".join(wanted)
        if self.library == "jax":
            return [f"result = jax.vjp(lambda {names}: {launch}, {names})[1]({seeds})"]
        outputs = f"[y for y in {launch} if y.requires_grad]" if seeds.startswith("(") else launch
        return [
            *(f"{name} = {name}.detach().requires_grad_()" for name in wanted),
            f"outputs = {outputs}",
            f"result = torch.autograd.grad(outputs, [{names}], {seeds}, materialize_grads=True)",
        ]

    def _separate(self, values: str, cast: str, view: View) -> str:
        maker = {"torch": "torch.tensor", "jax": "jnp.array"}.get(self.library, "np.array")
        device = ', device="cuda"' * (self.gpu and self.library == "torch")
        made = f"{maker}({values}{device}){cast}"
        made += f".reshape({view.shape})" * (not _nested(math.prod(view.shape), view.dtype))
        if self.library not in _ON_DEVICE:
            return made
        made += f'.view("u{view.itemsize}")' * self._as_bits(view.dtype)
        return f"{'cupy.asarray' if self.library == 'cupy' else 'cuda.to_device'}({made})"

    def _as_bits(self, dtype: str) -> bool:
        return STORAGE[dtype].dtype.isbuiltin != 1 and not (
            dtype == "bfloat16" and (self._native or self.library == "cupy")
        )

    def _place(self, view: View) -> str:
        return f"{self._dtype(view.dtype)}, {view.shape}, strides={view.strides}, start={view.start // view.itemsize}"

    def _dtype(self, name: str) -> str:
        own = {"torch": "torch", "jax": "jnp"}.get(self.library)
        return f"{own or ('np' if STORAGE[name].dtype.isbuiltin == 1 else 'ml_dtypes')}.{name}"


def _repeated(values: Repeating, view: View) -> str:
    """They fill the view's memory in order, from its lowest address."""
    if view.strides == Layout().strides(view.shape):
        return f"np.resize({values.expression}, {view.shape})"
    first, strides = (view.start - view.flat().start) // view.itemsize, tuple(4 * stride for stride in view.strides)
    filled = f"np.resize({values.expression}, {view.flat().shape})"
    return f"np.lib.stride_tricks.as_strided({filled}[{first}:], {view.shape}, {strides}).copy()"


def _values(view: View, call: Call) -> Array:
    """A far layout has only some windows of its memory in the image."""
    places = sum(
        np.ix_(*(np.arange(size) * stride for size, stride in zip(view.shape, view.byte_strides, strict=True))),
        view.start,
    )
    starts, addresses, _ = np.array(call.windows).T
    window = np.searchsorted(addresses, places, side="right") - 1
    at = np.asarray(places - addresses[window] + starts[window])[..., None] + np.arange(view.itemsize)
    return np.ascontiguousarray(call.image[at.clip(max=len(call.image) - 1)]).view(STORAGE[view.dtype].dtype)[..., 0]


@np.errstate(invalid="ignore")
def _listed(values: Array, spelt: Callable[[Any], str]) -> str:
    """A small array as nested lists, and a larger one in a row, with its runs written as products."""
    fmt = STORAGE[values.dtype.name]
    plain = values if values.dtype.isbuiltin == 1 else values.astype(np.int64 if fmt.integer else np.float64)
    if _nested(plain.size, fmt.name):
        return _wrapped(_nested_lists(plain.tolist(), spelt))
    runs = [(text, len(list(run))) for text, run in groupby(map(spelt, plain.ravel().tolist()))]
    lists = []
    for long, own in groupby(runs, key=lambda run: run[1] >= _LEAST_RUN):
        if long:
            lists += [f"[{text}] * {count}" for text, count in own]
        else:
            lists.append(f"[{', '.join(text for text, count in own for _ in range(count))}]")
    many = len(lists) > _MOST_NESTED  # Python's parser nests each +
    return _wrapped(f"[{', '.join(f'*{each}' for each in lists)}]" if many else " + ".join(lists) or "[]")


def _nested_lists(value: Any, spelt: Callable[[Any], str]) -> str:
    return f"[{', '.join(_nested_lists(x, spelt) for x in value)}]" if isinstance(value, list) else spelt(value)


def _nested(size: int, dtype: str) -> bool:
    return 0 < size <= _MOST_NESTED and not STORAGE[dtype].part


def _wrapped(text: str) -> str:
    return "\n    ".join(textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False))
