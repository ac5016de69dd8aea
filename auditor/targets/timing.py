"""Timing a kernel in this process, by CUDA events where its work is on a GPU."""

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from auditor.errors import Unavailable
from auditor.targets.call import Call
from auditor.targets.invoke import Invoker, describe

_IDLE_WAIT = 1e-4
"""Waiting for a GPU that is already idle takes less than this many seconds."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    """The mean of one call, with the calls back to back."""
    clock: Literal["device events", "host clock"]


def time_calls(invoker: Invoker, call: Call, warm_ups: int, iterations: int) -> Timing | str:
    """The time of a call whose operands are already in place, or what went wrong in repeating it."""

    def repeat(count: int) -> Any:
        result = None
        for _ in range(count):
            result = invoker.launch(arguments)
        return result

    try:
        arguments = invoker.place(call)
        with np.errstate(all="ignore"):
            _wait_for(repeat(warm_ups))
            if invoker.arrays.device.startswith("CPU"):
                started = time.perf_counter()
                _wait_for(repeat(iterations))
                return Timing((time.perf_counter() - started) / iterations, "host clock")
            return _on_gpu(lambda: repeat(iterations), iterations)
    except Unavailable:
        raise
    except Exception as error:
        return f"exception: a repeated call raised {describe(error)}"


def _wait_for(result: Any) -> None:
    """Wait for a result of JAX, which may not even launch its work until it is asked."""
    if hasattr(result, "block_until_ready"):
        result.block_until_ready()


def _on_gpu(run: Callable[[], Any], iterations: int) -> Timing:
    """Events go through the driver, in whichever context the kernel's library has made current."""
    driver, context, device = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_int()

    def checked(name: str, *arguments: Any) -> None:
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} returned CUDA error {status}")

    checked("cuCtxGetCurrent", ctypes.byref(context))
    if not context:
        checked("cuDeviceGet", ctypes.byref(device), 0)
        checked("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
        checked("cuCtxSetCurrent", context)
    start, stop, milliseconds = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_float()
    for event in (start, stop):
        checked("cuEventCreate", ctypes.byref(event), 0)
    checked("cuCtxSynchronize")
    began = time.perf_counter()
    checked("cuEventRecord", start, None)
    result = run()
    checked("cuEventRecord", stop, None)
    checked("cuEventSynchronize", stop)
    stopped = time.perf_counter()
    _wait_for(result)
    checked("cuCtxSynchronize")
    ended = time.perf_counter()
    checked("cuEventElapsedTime", ctypes.byref(milliseconds), start, stop)
    for event in (start, stop):
        checked("cuEventDestroy_v2", event)
    # Work that outlasted the last event was on another stream, which the events did not see.
    if ended - stopped > _IDLE_WAIT + (stopped - began) / 100:
        return Timing((ended - began) / iterations, "host clock")
    return Timing(milliseconds.value / 1000 / iterations, "device events")
