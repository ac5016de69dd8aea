"""The codec, with short cuts between float32 and the two 16-bit formats. They give the same numbers.

The general steps take longer than a 16-bit element takes to arrive from memory, so they would set the speed of a
kernel that only streams its operands.
"""

from typing import Any

import numpy as np

from auditor.kernels import codec
from auditor.kernels.device import Number, device
from auditor.kernels.intrinsics import float16_bits, float16_value, reinterpreter
from oracles.formats import Format

_as_bits = reinterpreter(np.float32, np.uint32)


@device
def _bfloat16_bits(value: Number) -> int:
    """The upper half of a float32, rounded to nearest even. A carry out of the largest number gives Inf."""
    bits = _as_bits(value)
    rounded = np.uint32(bits + 0x7FFF + (bits >> 16 & 1))
    return np.uint16(0x7FFF if value != value else rounded >> 16)  # type: ignore[return-value]


_DECODERS = {("float16", np.float32): float16_value}
_ENCODERS = {("float16", np.float32): float16_bits, ("bfloat16", np.float32): _bfloat16_bits}


def decoder(fmt: Format, number: Any) -> Any:
    return _DECODERS.get((fmt.name, number)) or codec.decoder(fmt, number)


def encoder(fmt: Format, number: Any) -> Any:
    return _ENCODERS.get((fmt.name, number)) or codec.encoder(fmt, number)
