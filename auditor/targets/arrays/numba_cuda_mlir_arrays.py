"""The device arrays of numba-cuda-mlir. They work like numba-cuda's, but neither's kernels take the other's."""

import importlib

from auditor.errors import Unavailable
from auditor.numba_support import MLIR_NEEDS_A_GPU
from auditor.targets.arrays.host import HostArrays
from auditor.targets.arrays.numba_arrays import DeviceArrays


def adapter(gpu: bool) -> HostArrays:
    if not gpu:
        raise Unavailable(MLIR_NEEDS_A_GPU)
    return DeviceArrays(importlib.import_module("numba_cuda_mlir.cuda"), "numba-cuda-mlir")
