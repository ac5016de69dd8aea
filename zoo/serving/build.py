"""Builds `kernels.cu` on first use, and calls its launchers on PyTorch's tensors."""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import torch

import auditor

SOURCE = Path(__file__).with_name("kernels.cu")
FLAGS = ["-O2", "-shared", "-Xcompiler", "-fPIC", "-arch=native"]
SCALARS = {bool: ctypes.c_bool, int: ctypes.c_longlong, float: ctypes.c_float, type(None): ctypes.c_void_p}


@functools.cache
def library():
    if not torch.cuda.is_available():
        raise auditor.Unsupported("the CUDA C++ kernels need a GPU")
    nvcc = shutil.which("nvcc") or shutil.which(
        "nvcc", path=Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    )
    if nvcc is None:
        raise auditor.Unsupported("the CUDA C++ kernels need nvcc")
    key = hashlib.sha256(repr((SOURCE.read_bytes(), FLAGS, torch.cuda.get_device_capability())).encode()).hexdigest()
    built = Path(tempfile.gettempdir(), f"ulp-auditor-serving-{os.getuid()}-{key[:16]}.so")
    if not built.exists():
        # Several processes may build at once, so each renames a whole file into place.
        with tempfile.TemporaryDirectory() as folder:
            own = Path(folder, built.name)
            done = subprocess.run([nvcc, *FLAGS, SOURCE, "-o", own], capture_output=True, text=True)
            if done.returncode:
                raise auditor.Unsupported(f"nvcc could not build {SOURCE.name}: {done.stderr.strip()}")
            own.replace(built)
    return ctypes.CDLL(str(built))


def launch(name, *arguments):
    """Calls a launcher with these arguments, and then PyTorch's current stream."""
    launcher = getattr(library(), name)
    values = [ctypes.c_void_p(a.data_ptr()) if torch.is_tensor(a) else SCALARS[type(a)](a) for a in arguments]
    if error := launcher(*values, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)):
        raise RuntimeError(f"{name} failed with CUDA error {error}")
