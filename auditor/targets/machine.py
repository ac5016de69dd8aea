"""The machine that kernels run on: its GPUs, and the libraries that a process has loaded."""

import ctypes
import hashlib
import platform
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_info

import auditor
from auditor.errors import UsageError
from auditor.model.result import Environment

DEVICES = ("auto", "cpu", "cuda")
_NOTABLE = ("numpy", "mpmath", "scipy", "numba", "numba_cuda", "numba_cuda_mlir", "torch", "triton", "cupy", "jax")
_noted: set[str] = set()


@dataclass(frozen=True)
class Gpu:
    name: str
    memory: int


@cache
def gpus() -> tuple[Gpu, ...]:
    """The visible NVIDIA GPUs, from the driver itself, which needs no toolkit and makes no context."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return ()
    count, device, memory, name = ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return ()
    found = []
    for ordinal in range(count.value):
        driver.cuDeviceGet(ctypes.byref(device), ordinal)
        driver.cuDeviceGetName(name, len(name), device)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        found.append(Gpu(name.value.decode(), memory.value))
    return tuple(found)


def uses_gpu(device: str) -> bool:
    if device not in DEVICES:
        raise UsageError(f"the device must be one of {', '.join(DEVICES)}, not {device!r}")
    if device == "cuda" and not gpus():
        raise UsageError("the device is cuda, but the NVIDIA driver shows no GPU here; use auto or cpu")
    return device != "cpu" and bool(gpus())


def note_library(description: str) -> None:
    """Name in reports a library that a target has loaded, and that threadpoolctl may not know."""
    _noted.add(description)


def code_digest() -> str:
    """A digest of the loaded modules that are neither installed libraries nor the auditor's."""
    ours = Path(auditor.__file__).parents[1]
    skipped = (sys.prefix, sys.base_prefix, *(f"{ours / name}/" for name in ("auditor", "oracles", "strategies")))
    files = {vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")}
    own = [Path(x) for x in files if isinstance(x, str) and not x.startswith(skipped) and "site-packages" not in x]
    digests = sorted(hashlib.sha256(path.read_bytes()).digest() for path in own if path.is_file())
    return hashlib.sha256(b"".join(digests)).hexdigest()[:12]


def environment(device: str) -> Environment:
    versions = {"ulp-auditor": auditor.__version__, "python": platform.python_version()}
    versions |= {
        name: str(sys.modules[name].__version__) for name in _NOTABLE if hasattr(sys.modules.get(name), "__version__")
    }
    pools = threadpool_info()
    blas = [
        " ".join(
            filter(None, [Path(info["filepath"]).name, info["internal_api"], info["version"], info.get("architecture")])
        )
        for info in pools
        if info["user_api"] == "blas"
    ]
    threads = max((info["num_threads"] for info in pools), default=None)
    return Environment(device=device, versions=versions, blas=sorted({*blas, *_noted}), threads=threads)
