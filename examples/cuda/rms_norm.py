"""Build rms_norm.cu, and declare its operator. It needs a GPU and nvcc.

auditor run examples/cuda/rms_norm.py
"""

from pathlib import Path

import torch
from torch.utils.cpp_extension import load

import auditor

load("example", [str(Path(__file__).with_suffix(".cu"))], is_python_module=False)


@auditor.op(x="rows hidden", weight="hidden")
def reference(x, weight):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


rms_norm = auditor.target(reference, layouts="contiguous")(torch.ops.example.rms_norm)
