"""Number formats, as rows of one table."""

import importlib
import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Format:
    """A set of numbers. The numerical fields of a complex format describe each of its two parts."""

    name: str
    bits: int
    precision: int
    """Significant bits, the leading one included."""
    emin: int
    """Exponent of the least normal number."""
    largest: float
    aliases: tuple[str, ...] = ()
    has_inf: bool = True
    has_nan: bool = True
    has_zero: bool = True
    signed: bool = True
    integer: bool = False
    part: str | None = None
    """For a complex format, the format of its real and imaginary parts."""
    stored: bool = True
    """False for a format that exists only as a narrowing inside a kernel."""

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        # Importing ml_dtypes takes over a second, in each of a run's processes, so only its own formats pay for it.
        home = np if hasattr(np, self.name) else importlib.import_module("ml_dtypes")
        return np.dtype(getattr(home, self.name))

    @cached_property
    def real(self) -> "Format":
        """The format of one part: itself, unless it is complex."""
        return FORMATS[self.part] if self.part else self

    @cached_property
    def emax(self) -> int:
        return math.frexp(self.largest)[1] - 1

    @cached_property
    def grain(self) -> int:
        """Every finite member is a multiple of 2**grain."""
        return self.emin - self.precision + 1

    @cached_property
    def least(self) -> float:
        """The least positive member."""
        return math.ldexp(1.0, self.grain)

    @cached_property
    def least_normal(self) -> float:
        return 1.0 if self.integer else math.ldexp(1.0, self.emin)

    @cached_property
    def lowest(self) -> float:
        if not self.signed:
            return 0.0 if self.has_zero else self.least
        return -self.largest - 1 if self.integer else -self.largest

    @cached_property
    def unit(self) -> float:
        """The unit roundoff u: the largest relative error of rounding to nearest."""
        return math.ldexp(1.0, -self.precision)

    @cached_property
    def accumulator(self) -> "Format":
        """The narrowest format in which the "ieee" contract lets a kernel add up inputs of this format."""
        if self.integer:
            return FORMATS["int32"]
        return self if self.precision >= 24 else FORMATS["float32"]


def _finite(name: str, bits: int, precision: int, emin: int, largest: float, *aliases: str, **flags: Any) -> Format:
    return Format(name, bits, precision, emin, largest, aliases, has_inf=False, **flags)


def _integer(name: str, bits: int, *aliases: str) -> Format:
    # An integer is a float whose members are all subnormal, with a spacing of one.
    return _finite(name, bits, bits, bits - 1, 2.0 ** (bits - 1) - 1, *aliases, has_nan=False, integer=True)


def _unsigned(name: str, bits: int, *aliases: str) -> Format:
    return replace(_integer(name, bits + 1, *aliases), bits=bits, signed=False)


_FLOAT64 = Format("float64", 64, 53, -1022, (2 - 2.0**-52) * 2.0**1023, ("f64_r", "f64", "fp64", "double", "d"))
_FLOAT32 = Format("float32", 32, 24, -126, (2 - 2.0**-23) * 2.0**127, ("f32_r", "f32", "fp32", "single", "s"))

FORMATS: dict[str, Format] = {
    fmt.name: fmt
    for fmt in (
        _FLOAT64,
        _FLOAT32,
        Format("float16", 16, 11, -14, 65504.0, ("f16_r", "f16", "fp16", "half", "h")),
        Format("bfloat16", 16, 8, -126, (2 - 2.0**-7) * 2.0**127, ("bf16_r", "bf16")),
        replace(_FLOAT32, name="complex64", bits=64, part="float32", aliases=("f32_c", "c64", "c")),
        replace(_FLOAT64, name="complex128", bits=128, part="float64", aliases=("f64_c", "c128", "z")),
        _finite("float8_e4m3fn", 8, 4, -6, 448.0, "f8_r", "f8", "e4m3"),
        Format("float8_e5m2", 8, 3, -14, 57344.0, ("bf8_r", "bf8", "e5m2")),
        _finite("float8_e4m3fnuz", 8, 4, -7, 240.0, "f8_fnuz_r", "e4m3fnuz"),
        _finite("float8_e5m2fnuz", 8, 3, -15, 57344.0, "bf8_fnuz_r", "e5m2fnuz"),
        _finite("float8_e8m0fnu", 8, 1, -127, 2.0**127, "e8_r", "e8m0", has_zero=False, signed=False),
        _finite("float6_e2m3fn", 6, 4, 0, 7.5, "f6_r", "fp6", "e2m3", has_nan=False),
        _finite("float6_e3m2fn", 6, 3, -2, 28.0, "bf6_r", "bf6", "e3m2", has_nan=False),
        _finite("float4_e2m1fn", 4, 2, 0, 6.0, "f4_r", "fp4", "e2m1", has_nan=False),
        _integer("int4", 4, "i4"),
        _unsigned("uint4", 4, "u4"),
        _integer("int8", 8, "i8_r", "i8"),
        _unsigned("uint8", 8, "u8_r", "u8"),
        _integer("int32", 32, "i32_r", "i32"),
        Format("tf32", 19, 11, -126, (2 - 2.0**-10) * 2.0**127, ("xf32_r", "xf32", "tfloat32"), stored=False),
    )
}
STORAGE: dict[str, Format] = FORMATS | {
    fmt.name: fmt
    for fmt in (
        _integer("int16", 16),
        _integer("int64", 64),
        *(_unsigned(f"uint{bits}", bits) for bits in (16, 32, 64)),
        replace(_integer("bool", 2), bits=8, signed=False),
    )
}
"""Also what indices, flags and packed bits are stored in. No audit runs in those."""
_BY_ANY_NAME = {name: fmt for fmt in FORMATS.values() for name in (fmt.name, *fmt.aliases)}


@cache
def format_of(dtype: np.dtype[Any]) -> Format:
    return STORAGE[dtype.name]


def format_named(name: object) -> Format:
    """The format with this name or alias. A NumPy, ml_dtypes, JAX or PyTorch dtype stands for its name."""
    text = str(getattr(name, "__name__", name)).strip().lower().removeprefix("torch.")
    if text not in _BY_ANY_NAME:
        raise ValueError(f"unknown format {text!r}; the formats are {', '.join(FORMATS)}")
    return _BY_ANY_NAME[text]
