"""The same kernel, launched as it must be: `auditor replay audit-out --target examples/rms_norm_fixed.py`."""

import numpy as np
from rms_norm import MOST_THREADS, kernel, rms_norm

import auditor


@auditor.target(rms_norm, dtypes=["float32", "float16"], arrays="numba")
def fused_rms_norm(x, weight, eps, out):
    kernel[x.shape[0], MOST_THREADS](x, weight, np.float32(eps), out)
