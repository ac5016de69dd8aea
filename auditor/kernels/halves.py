"""The codec, with short cuts between float32 and the two 16-bit formats. They give the same numbers.

The general steps take longer than a 16-bit element takes to arrive from memory, so they would set the speed of a
kernel that only streams its operands.
"""

from typing import Any

import numpy as np

from auditor.kernels import codec
from auditor.kernels.device import cuda
from auditor.kernels.intrinsics import bfloat16_bits, float16_bits, float16_value
from oracles.formats import Format

_DECODERS = {("float16", np.float32): float16_value}
_ENCODERS = {("float16", np.float32): float16_bits, ("bfloat16", np.float32): bfloat16_bits}
_FIRST_WITH_BFLOAT16 = (8, 0)


def decoder(fmt: Format, number: Any) -> Any:
    return _DECODERS.get((fmt.name, number)) or codec.decoder(fmt, number)


def encoder(fmt: Format, number: Any) -> Any:
    lacking = fmt.name == "bfloat16" and cuda.get_current_device().compute_capability < _FIRST_WITH_BFLOAT16
    return (not lacking and _ENCODERS.get((fmt.name, number))) or codec.encoder(fmt, number)
