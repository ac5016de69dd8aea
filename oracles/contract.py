"""What arithmetic a kernel may use. docs/contracts.md states each field, and docs/bounds.md proves its bound."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from itertools import groupby
from typing import Any, Literal

from oracles.formats import FORMATS, Format, format_named

LIBRARIES = ("pytorch", "triton", "jax", "cublas")
MOST_PIECE_PRODUCTS = 9
"""Under `input_bits`, each product may be made of this many."""
PIECES_EXCESS = 2.0**-5
"""A piece that is rounded up is larger than its entry, so their products' sizes may pass a term's by this share."""

_CHOICES = {
    "subnormals": ("keep", "flush"),
    "rounding": ("nearest", "any"),
    "zero_alpha": ("ignore", "multiply"),
    "intermediates": ("reference", "accumulator"),
    "max_of_nan": ("either", "nan"),
    "library": (None, *LIBRARIES),
}
_SHIFTS = sorted(range(-12, 13), key=lambda lines: (abs(lines), -lines))
_STRICTER = {"intermediates": "accumulator", "max_of_nan": "nan"}
_RANGES = {
    "accumulate_bits": (2, 53),
    "promote_every": (1, 1 << 30),
    "input_bits": (8, 53),
    "normwise_bits": (2, 200),
    "transform_bits": (2, 200),
    "absolute_bits": (2, 200),
    "extra_roundings": (0, 1 << 20),
    "exp_ulps": (4, 1 << 40),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Contract:
    """The arithmetic that a kernel may use. The defaults are the "ieee" contract, and each field relaxes it.

    "ieee" allows any order of summation, fused or not, in an accumulator of at least float32 (float64 for float64),
    which may chop where the inputs are narrower than it, then one rounding to the output. Subnormals are kept, NaN and
    Inf propagate, and alpha = 0 and beta = 0 ignore their operands.
    """

    accumulate: str | None = None
    """The format of products and partial sums."""
    accumulate_bits: int | None = None
    """The significant bits that the accumulator really keeps. It chops the rest, as float8 tensor cores do."""
    promote_every: int | None = None
    """With `accumulate_bits`: after so many terms, the total moves to an accumulator of full precision."""
    inputs: str | None = None
    """A format to which the inputs may first be rounded or chopped."""
    input_bits: int | None = None
    """The bits that a product keeps of each factor, where it splits them into narrower pieces as 3xTF32 does."""
    scaled_inputs: bool = False
    """A product's inputs may be multiplied by alpha and the scales, or by their roots, before they are narrowed."""
    normwise_bits: int | None = None
    """A term may err by 2**-bits of its row's largest entry times its column's, as with Ozaki's fixed slices."""
    transform_bits: int | None = None
    """A convolution's term may err by 2**-bits of its largest input times its largest weight, as with an FFT."""
    absolute_bits: int | None = None
    """A function such as tanh or log1p may err by 2**-bits however small its value is, as 2·sigmoid(2x) − 1 does."""
    scalars: str | None = None
    """A format to which alpha, beta and the scales may first be rounded or chopped."""
    subnormals: Literal["keep", "flush"] = "keep"
    """With "flush", a subnormal input, intermediate or result may become zero."""
    rounding: Literal["nearest", "any"] = "nearest"
    """With "any", every step, the last one too, may round in either direction."""
    extra_roundings: int = 0
    """How many more times a value may be rounded to the output format on its way to the result.

    In a softmax, that is a value past the exponential: x − max is the accumulator's.
    """
    saturate: bool = False
    """A result past the output format's range may be its largest number."""
    exp_ulps: float = 4
    """The error of one exponential."""
    prescale: bool = False
    """A softmax may scale before it subtracts, as exp2(x·L − max·L) and exp(x − logsumexp) do."""
    differences: str | None = None
    """A format to which a softmax may round x − max."""
    skip_zeros: bool = False
    """A product with a zero factor may be skipped, so that 0·NaN vanishes."""
    zero_alpha: Literal["ignore", "multiply"] = "ignore"
    """With "multiply", alpha = 0 may multiply the product, so that a NaN in it survives."""
    complex_3m: bool = False
    """A complex product may use three real multiplications, which is only normwise stable."""
    skip_casts: bool = False
    """A reference's cast to a floating-point format of 8 bits or fewer may be skipped, as a wider one always may."""
    intermediates: Literal["reference", "accumulator"] = "reference"
    """With "accumulator", a kernel may not round to a narrower format where its reference does, but only at the end."""
    max_of_nan: Literal["either", "nan"] = "either"
    """With "nan", a reference's maximum, minimum, clamp or ReLU must keep a NaN, which fmax would drop."""
    narrowed: str = ""
    """Calls of the reference that may be narrower than it has them, with commas between.

    "rms_norm+2 mean to bfloat16" lets the mean two lines below the start of rms_norm round its result, and with "in"
    for "to" it may also accumulate in that format. The call "*" is any on that line.
    """
    library: str | None = None
    """A library whose habits are allowed too, each in just the kind of step and the formats in which it has it."""

    def __post_init__(self) -> None:
        for name in ("accumulate", "inputs", "scalars", "differences"):
            if (value := getattr(self, name)) is not None:
                fmt = format_named(value).real
                if fmt.integer or not fmt.signed:
                    raise ValueError(f"{name} must be a signed floating-point format, not {fmt}")
                object.__setattr__(self, name, fmt.name)
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {getattr(self, name)!r}")
        for name, (least, most) in _RANGES.items():
            value, kinds = getattr(self, name), (int, float) if name == "exp_ulps" else int
            if name in self.changes() and not (isinstance(value, kinds) and least <= value <= most):
                raise ValueError(f"{name} must be a number from {least} to {most}, not {value!r}")
        for name in ("saturate", "prescale", "skip_zeros", "complex_3m", "scaled_inputs", "skip_casts"):
            if not isinstance(getattr(self, name), bool):
                raise ValueError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if not isinstance(self.narrowed, str):
            raise ValueError(f'narrowed must be text such as "rms_norm+2 mean to bfloat16", not {self.narrowed!r}')
        _narrowings(self.narrowed)
        if self.promote_every and not self.accumulate_bits:
            raise ValueError("promote_every goes with accumulate_bits, the precision of the terms in between")

    def narrowings(
        self, calls: Collection[tuple[str, str]]
    ) -> dict[tuple[str, str], tuple[Format | None, Format | None]]:
        """For each place and call of a reference: the formats to which it may round, and in which it may compute."""
        found = _moved_onto(_narrowings(self.narrowed), calls)
        return {
            (place, call): (
                found.get((place, call, "to")) or found.get((place, "*", "to")),
                found.get((place, call, "in")) or found.get((place, "*", "in")),
            )
            for place, call in calls
        }

    def declaration(self) -> str:
        """The line that declares it in `@auditor.target`."""
        return f'contract="{self}"' if self in PRESETS.values() else f"contract={self!r}"

    def changes(self) -> dict[str, Any]:
        """The fields that differ from "ieee"."""
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self.changes().items())
        return f"Contract({listed})".replace("'", '"')

    def __str__(self) -> str:
        return next((name for name, preset in PRESETS.items() if preset == self), repr(self))

    @property
    def flushes(self) -> bool:
        return self.subnormals == "flush"

    @property
    def operand_formats(self) -> list[Format]:
        """To which a product's operands may be chopped. Pieces lose whatever is below float32's least normal."""
        formats, bits = [FORMATS[self.inputs]] if self.inputs else [], self.input_bits
        if bits:
            pieces = FORMATS["bfloat16"]
            formats.append(
                replace(pieces, name=f"{bits} bits", precision=bits, emin=pieces.emin + bits - 1, stored=False)
            )
        return formats


@cache
def _narrowings(text: str) -> dict[tuple[str, str, str], Format]:
    found = {}
    for entry in filter(str.strip, text.split(",")):
        if len(words := entry.split()) != 4 or words[2] not in ("to", "in") or format_named(words[3]).integer:
            raise ValueError(f'each entry of narrowed must be like "rms_norm+2 mean to bfloat16", not {entry!r}')
        found[words[0], words[1], words[2]] = format_named(words[3]).real
    return found


def _moved_onto(
    entries: Mapping[tuple[str, str, str], Format], calls: Collection[tuple[str, str]]
) -> dict[tuple[str, str, str], Format]:
    """Move each function's entries up or down together, as little as it takes for most of them to name its calls.

    So they outlast a decorator or a comment that is added above them.
    """
    present, moved = {*calls, *((place, "*") for place, _ in calls)}, dict[tuple[str, str, str], Format]()

    def shifted(place: str, lines: int) -> str:
        return re.sub(r"\+(\d+)$", lambda line: f"+{int(line[1]) + lines}", place)

    for _, same in groupby(sorted(entries), key=lambda entry: entry[0].partition("+")[0]):
        own = list(same)
        lines = max(_SHIFTS, key=lambda lines: sum((shifted(place, lines), call) in present for place, call, _ in own))
        moved |= {(shifted(entry[0], lines), *entry[1:]): entries[entry] for entry in own}
    return moved


PRESETS = {
    "ieee": Contract(),
    "tf32": Contract(inputs="tf32"),
    "hopper-fp8": Contract(accumulate_bits=14),
    "fast-math": Contract(subnormals="flush", exp_ulps=8, prescale=True),
    **{name: Contract(library=name) for name in LIBRARIES},
}


@dataclass(frozen=True)
class Arithmetic:
    """The steps of a computation that round to one format."""

    fmt: Format
    chops: bool
    flushes: bool
    run: int | None = None
    """After so many terms, a total moves to a float32 accumulator."""
    pieces: int = 1
    """How many products of pieces each term may be."""

    def additions(self, terms: Any) -> Any:
        """How many of these steps a sum of so many terms is worth, in any array library."""
        terms = terms * self.pieces if self.pieces > 1 else terms
        if not self.run:
            return terms
        least = (terms + self.run - abs(terms - self.run)) / 2
        return least + terms * (2 * FORMATS["float32"].unit / self.unit)

    @property
    def unit(self) -> float:
        """u: the relative error of one step."""
        return self.fmt.unit * (2 if self.chops else 1)

    @property
    def grain(self) -> int:
        """Below 2**grain, bits are lost to underflow."""
        return self.fmt.emin if self.flushes else self.fmt.grain

    @property
    def underflow(self) -> int:
        """log2 η: the absolute error of one step. Flushing doubles it, because then additions underflow too."""
        return self.grain + (1 if self.flushes else 0 if self.chops else -1)


def is_stricter(field: str, value: Any) -> bool:
    """Whether this choice forbids something that "ieee" allows. A wider accumulator may too."""
    return field in _STRICTER and value == _STRICTER[field]


def allows_more(field: str, value: Any, before: Any) -> bool:
    """Whether a field's value allows anything that its value `before` did not."""
    if field == "promote_every":
        return (value or math.inf) > (before or math.inf)
    if value == before or before is None:
        return value != before
    if is_stricter(field, value):
        return False
    if field == "narrowed":
        return not _narrowings(value).items() <= _narrowings(before).items()
    if isinstance(value, str) and value in FORMATS and before in FORMATS:
        new, old = FORMATS[value], FORMATS[before]
        return new.precision < old.precision or new.emax < old.emax
    if isinstance(value, int | float) and isinstance(before, int | float):
        return value < before if field.endswith("_bits") else value > before
    return True


def default_accumulator(*inputs: Format) -> Format:
    """The "ieee" accumulator for these input formats."""
    return max((fmt.accumulator for fmt in inputs), key=lambda fmt: fmt.precision)


@cache
def accumulation(contract: Contract, *inputs: Format) -> Arithmetic:
    """The least accurate arithmetic in which the contract lets a kernel add up inputs of these formats."""
    fmt = format_named(contract.accumulate) if contract.accumulate else default_accumulator(*inputs).real
    wide = fmt.precision >= FORMATS["float32"].precision
    if bits := contract.accumulate_bits:
        bits = min(bits, fmt.precision)
        fmt = replace(fmt, precision=bits, largest=min(fmt.largest, math.ldexp(2 - 2.0 ** (1 - bits), fmt.emax)))
    narrowed = [format_named(contract.inputs)] if contract.inputs else []
    narrower = min(each.precision for each in (*inputs, *narrowed)) < fmt.precision
    chops = narrower or bool(bits or contract.input_bits) or contract.rounding == "any"
    pieces = MOST_PIECE_PRODUCTS if contract.input_bits else 1
    return Arithmetic(fmt, chops, contract.flushes, contract.promote_every if wide else None, pieces)


def output_rounding(contract: Contract, out: Format) -> Arithmetic:
    """The arithmetic of the contract's extra roundings."""
    return Arithmetic(out.real, contract.rounding == "any", contract.flushes)
