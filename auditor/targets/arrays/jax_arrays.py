"""JAX's arrays, on the CPU or on a GPU. They have no strides and cannot be written to, so operands are copies."""

from typing import Any

import jax
import numpy as np

from auditor.errors import Unavailable
from auditor.targets.arrays.host import HostArrays
from oracles.formats import STORAGE
from strategies.buffers import View

_MOST_SHAPES = 1000
"""JAX keeps the code for every shape, until the process runs out of memory maps."""


class JaxArrays(HostArrays):
    def __init__(self, gpu: bool) -> None:
        try:
            self._place = jax.devices("cuda" if gpu else "cpu")[0]
        except RuntimeError:
            fix = 'pip install "jax[cuda13]", or pass --device cpu' if gpu else "unset JAX_PLATFORMS"
            raise Unavailable(f"JAX cannot use this {'GPU' if gpu else 'CPU'}: {fix}") from None
        self.device = self._place.device_kind if gpu else "CPU"
        self._x64 = jax.config.jax_enable_x64
        self._shapes: set[tuple[int, ...]] = set()

    def view(self, view: View) -> Any:
        # Without x64 JAX silently narrows. It is on for this call only, since it changes a kernel's default types.
        if STORAGE[view.dtype].real.bits == 64:
            jax.config.update("jax_enable_x64", True)
        self._shapes.add(view.shape)
        if len(self._shapes) > _MOST_SHAPES:
            self._shapes.clear()
            jax.clear_caches()
        return jax.device_put(view.of(self.memory).copy(), self._place)

    def synchronize(self) -> None:
        """Reading the result is what waits for the kernel. This round trip fails once a CUDA error has stuck."""
        jax.config.update("jax_enable_x64", self._x64)
        np.asarray(jax.device_put(np.zeros(1, np.uint8), self._place))


def adapter(gpu: bool) -> HostArrays:
    return JaxArrays(gpu)
