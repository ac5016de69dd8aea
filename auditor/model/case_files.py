"""The file that holds a finding and its case. It replays from its bits, with no generator involved."""

import hashlib
import io
import math
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from auditor.errors import UsageError
from auditor.model import format1
from auditor.model.cause import Cause
from auditor.model.files import FORMAT, read_json, to_json, write_atomically
from auditor.model.finding import Finding
from auditor.model.result import Environment
from auditor.model.saved import Saved
from auditor.ops.case import Case
from auditor.ops.op import Op
from auditor.ops.traced import Calling, TracedOp
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import STORAGE, format_named, format_of
from oracles.programs.program import Origin, Program, Step
from oracles.programs.validation import program_flaw
from strategies.buffers import BOUNDARY
from strategies.layouts import Layout
from strategies.repeating import MOST_REPEATING, Repeating
from strategies.signature import Signature
from strategies.space import MOST_ELEMENTS

_MOST_INLINE = 512
_MOST_COST = 1 << 40
_MOST_SPREAD = 1 << 16

Size = Annotated[int, Meta(ge=0)]


class _Stored(Struct, omit_defaults=True):
    dtype: str
    shape: list[Size]
    bits: list[str] | None = None
    """In hexadecimal, row by row, a complex number's parts in turn. None if they are in the .npz file."""
    member: str | None = None
    """Their name in the .npz file."""
    layout: Layout | None = None
    repeating: Repeating | None = None
    """The recipe of a large operand, which has no bits here."""


class _Traced(Struct):
    """A reference as it was traced for one call."""

    signature: Signature
    calling: Calling
    steps: tuple[Step, ...]
    outputs: dict[str, tuple[int, ...]]
    constants: list[_Stored]
    origins: tuple[Origin, ...]
    seed: Size = 0


class _Call(Struct, kw_only=True):
    dims: dict[str, Size]
    scalars: dict[str, tuple[float, float]] = {}
    choices: dict[str, bool | int | float | str | None] = {}
    out: str
    operands: dict[str, _Stored]
    traced: _Traced | None = None


class _File(_Call, kw_only=True):
    format: int
    target: str
    source: str | None = None
    op: str
    dtype: str
    contract: dict[str, Any]
    contract_overridden: bool = False
    run: str | None = None
    finding: Finding
    cause: Cause
    signature: Signature
    earlier_calls: list[_Call] = []
    observed: dict[str, _Stored] = {}
    passed: list[str] = []
    npz: str | None = None
    environment: Environment


def case_paths(places: Iterable[Path]) -> list[Path]:
    """The case files that files and folders stand for. A run's folder stands for its cases."""
    paths = []
    for place in places:
        if not place.exists():
            raise UsageError(f"there is no file or folder {place}")
        found = sorted(path for path in place.rglob("*.json") if path.name != "summary.json")
        paths += found if place.is_dir() else [place]
    return list(dict.fromkeys(paths))


def save(saved: Saved, path: Path) -> None:
    large: dict[str, Any] = {}

    def stored(values: Array, layout: Layout | None = None) -> _Stored:
        if isinstance(values, Repeating):
            return _Stored(values.fmt, list(values.shape), layout=layout, repeating=values)
        width = format_of(values.dtype).real.dtype.itemsize
        bits = np.ascontiguousarray(values).reshape(-1).view(f"u{width}")
        if bits.size <= _MOST_INLINE:
            codes = [f"0x{code:0{2 * width}x}" for code in bits.tolist()]
            return _Stored(values.dtype.name, list(values.shape), codes, layout=layout)
        large[member := f"array{len(large)}"] = bits
        return _Stored(values.dtype.name, list(values.shape), member=member, layout=layout)

    def traced(case: Case) -> _Traced | None:
        if not (isinstance(op := case.op, TracedOp) and (program := op.program)):
            return None
        constants, outputs = list(map(stored, program.constants)), dict(program.outputs)
        return _Traced(op.signature, op.calling, program.steps, outputs, constants, program.origins, case.seed)

    def call(case: Case) -> _Call:
        scalars = [name for name, param in case.signature.params.items() if param.kind == "scalar"]
        return _Call(
            dims=dict(case.dims),
            scalars={name: (float(x.real), float(x.imag)) for name, x in case.params.items() if name in scalars},
            choices={name: value for name, value in case.params.items() if name not in scalars},
            out=case.out,
            operands={name: stored(values, case.layouts.get(name)) for name, values in case.operands.items()},
            traced=traced(case),
        )

    state = "fixed" if saved.finding.state == "fixed" else "new"
    content = _File(
        format=FORMAT,
        target=saved.target,
        source=saved.source,
        op=saved.case.op.name,
        dtype=saved.dtype,
        contract=saved.contract.changes(),
        contract_overridden=saved.overridden,
        run=saved.run,
        finding=replace(saved.finding, state=state, case=None, failed=[]),
        cause=saved.cause,
        signature=saved.case.signature,
        earlier_calls=list(map(call, saved.earlier_calls)),
        observed={name: stored(values) for name, values in saved.observed.items()},
        passed=sorted(saved.passed),
        environment=saved.environment,
        **asdict(call(saved.case)),
    )
    if large:
        # Its name follows its content and it is written first, so the JSON never points at the wrong bits.
        np.savez_compressed(buffer := io.BytesIO(), **large)
        digest = hashlib.sha256(b"".join(bits.tobytes() for bits in large.values())).hexdigest()[:8]
        content.npz = f"{path.stem}.{digest}.npz"
        write_atomically(path.with_name(content.npz), buffer.getvalue())
    fields = asdict(content)
    write_atomically(path, to_json({name: fields[name] for name in ("format", "target", "op", "finding")} | fields))


def load(path: Path) -> Saved:
    """A saved case of any format, checked against its own signature. A built-in op's oracle comes with the target."""
    file = read_json(path, _File, "saved case", format1.case)
    try:
        case, *earlier = (_case(call, file, path) for call in (file, *file.earlier_calls))
        observed = {name: _array(name, stored, file, path) for name, stored in file.observed.items()}
        contract = Contract(**file.contract)
        file.cause.relaxed(contract)
    except UsageError:
        raise
    except FileNotFoundError:
        raise UsageError(f"{path} keeps its large operands in {file.npz}, which is not beside it") from None
    except (
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        OSError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UsageError(f"{path} is damaged: {error}") from None
    return Saved(
        file.target,
        file.dtype,
        file.finding,
        file.cause,
        case,
        contract,
        file.environment,
        observed,
        tuple(earlier),
        frozenset(file.passed),
        file.source,
        file.contract_overridden,
        file.run,
    )


def _case(call: _Call, file: _File, path: Path) -> Case:
    op, traced = Op(file.signature), call.traced
    if traced:
        constants = tuple(_array("a constant", stored, file, path) for stored in traced.constants)
        op = TracedOp(
            traced.signature, Program(traced.steps, traced.outputs, constants, traced.origins), traced.calling
        )
    most = MOST_REPEATING if any(stored.repeating for stored in call.operands.values()) else MOST_ELEMENTS
    if op.cost(call.dims) > _MOST_COST or op.signature.largest_tensor(call.dims) > most:
        raise UsageError(f"{path}: {call.dims} is past the limit of {most:,} elements an operand")
    operands = {name: _array(name, stored, file, path) for name, stored in call.operands.items()}
    layouts = {name: stored.layout for name, stored in call.operands.items() if stored.layout}
    for name, layout in layouts.items():
        _check_layout(name, layout, operands[name].shape)
    scalars = {name: complex(*parts) if parts[1] else parts[0] for name, parts in call.scalars.items()}
    case = Case(
        op,
        call.dims,
        operands,
        format_named(call.out).name,
        layouts,
        scalars | call.choices,
        traced.seed if traced else 0,
    )
    if flaw := op.flaw(case) or (op.program and program_flaw(op.program, case.operands, op.signature.outputs)):
        raise ValueError(flaw)
    return case


def _check_layout(name: str, layout: Layout, shape: tuple[int, ...]) -> None:
    if not {*layout.order, *layout.reversed, *layout.broadcast} <= set(range(-len(shape), 0)):
        raise ValueError(f"the layout of {name} names an axis that it lacks")
    distances = (layout.pad, layout.step - 1, layout.gap, layout.offset, layout.align - 1)
    if not (0 <= min(distances) <= max(distances) <= _MOST_SPREAD and layout.far in (0, 31, 32)):
        raise ValueError(f"the layout of {name} has a distance that is negative or past the limit of {_MOST_SPREAD:,}")
    if layout.fence_after < 0 or BOUNDARY % max(layout.fence_after, 1):
        raise ValueError(f"the fence after {name} must be a power of two up to {BOUNDARY}")
    if any(size * abs(stride) > 16 * MOST_ELEMENTS for size, stride in zip(shape, layout.strides(shape), strict=True)):
        raise ValueError(f"the layout of {name} spreads it past the limit of {16 * MOST_ELEMENTS:,} elements")


def _array(name: str, stored: _Stored, file: _File, path: Path) -> Array:
    fmt, count = STORAGE.get(stored.dtype) or format_named(stored.dtype), math.prod(stored.shape)
    if large := stored.repeating:
        if (
            (large.fmt, list(large.shape)) != (fmt.name, stored.shape)
            or not 0 < count <= MOST_REPEATING
            or not large.scale > 0
        ):
            raise ValueError(f"the recipe of {name} does not suit its shape {stored.shape} and its format")
        return cast(Array, large)
    if math.prod(max(size, 1) for size in stored.shape) > MOST_ELEMENTS:
        raise UsageError(f"{path}: {name} has shape {stored.shape}, past the limit of {MOST_ELEMENTS:,} elements")
    if not fmt.stored:
        raise ValueError(f"{name} is {fmt}, which is not a format of arrays")
    unsigned = np.dtype(f"u{fmt.real.dtype.itemsize}")
    if stored.bits is not None:
        bits = np.array([int(code, 16) for code in stored.bits], unsigned)
    else:
        with zipfile.ZipFile(path.with_name(Path(file.npz or "its .npz file").name)) as archive:
            # The header is skipped, not obeyed: the JSON says what the bits are, so nothing is ever unpickled.
            expected, member = count * fmt.dtype.itemsize, archive.getinfo(f"{stored.member}.npy")
            if not 0 < member.file_size - expected <= 4096:
                raise ValueError(f"{name} in {file.npz} does not have shape {stored.shape}")
            bits = np.frombuffer(archive.read(member)[member.file_size - expected :], unsigned)
    if bits.nbytes != count * fmt.dtype.itemsize:
        raise ValueError(f"{name} has {bits.size} codes, which does not suit its shape {stored.shape}")
    return bits.view(fmt.dtype).reshape(stored.shape)
