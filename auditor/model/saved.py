"""A finding with its case, and the file that holds both. It replays from its bits, with no generator involved."""

import hashlib
import io
import math
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from auditor.errors import UsageError
from auditor.model.case import Case
from auditor.model.files import FORMAT, read_json, to_json, write_atomically
from auditor.model.finding import Cause, Finding
from auditor.model.result import Environment
from oracles.arrays import Array
from oracles.contract import Contract
from oracles.formats import FORMATS, format_named
from strategies.layouts import Layout
from strategies.space import MOST_ELEMENTS

_MOST_INLINE = 512

Size = Annotated[int, Meta(ge=0)]


@dataclass(frozen=True)
class Saved:
    target: str
    dtype: str
    finding: Finding
    cause: Cause
    case: Case
    contract: Contract
    observed: Array | None
    environment: Environment
    source: str | None = None
    """The target's file, relative to the case's own folder. It is tried if `target` is not found in the project."""
    overridden: bool = False
    """Whether the run chose the contract, rather than the target."""
    replaces: tuple[str, ...] = ()
    """The ids of this run's earlier findings that turned out to be the same bug. It is not stored."""


class _Stored(Struct, omit_defaults=True):
    dtype: str
    shape: list[Size]
    bits: list[str] | None = None
    """In hexadecimal, row by row, a complex number's parts in turn. None if they are in the .npz file."""
    layout: Layout | None = None


class _File(Struct, kw_only=True):
    format: int
    target: str
    source: str | None = None
    op: str
    dtype: str
    contract: dict[str, Any]
    contract_overridden: bool = False
    finding: Finding
    cause: Cause
    dims: dict[str, Size]
    alpha: tuple[float, float]
    beta: tuple[float, float]
    options: dict[str, str | int] = {}
    out: str
    operands: dict[str, _Stored]
    observed: _Stored | None = None
    npz: str | None = None
    environment: Environment


def save(saved: Saved, path: Path) -> None:
    large: dict[str, Any] = {}

    def stored(name: str, values: Array, layout: Layout | None = None) -> _Stored:
        width = FORMATS[values.dtype.name].real.dtype.itemsize
        bits = np.ascontiguousarray(values).reshape(-1).view(f"u{width}")
        if bits.size > _MOST_INLINE:
            large[name] = bits
        inline = None if name in large else [f"0x{code:0{2 * width}x}" for code in bits.tolist()]
        return _Stored(values.dtype.name, list(values.shape), inline, layout)

    case = saved.case
    operands = {name: stored(name, values, case.layouts.get(name)) for name, values in case.operands.items()}
    observed = None if saved.observed is None else stored("observed", saved.observed)
    npz = None
    if large:
        # Its name follows its content and it is written first, so the JSON never points at the wrong bits.
        np.savez_compressed(buffer := io.BytesIO(), **large)
        npz = f"{path.stem}.{hashlib.sha256(buffer.getvalue()).hexdigest()[:8]}.npz"
        write_atomically(path.with_name(npz), buffer.getvalue())
    content = _File(
        format=FORMAT,
        target=saved.target,
        source=saved.source,
        op=case.op,
        dtype=saved.dtype,
        contract=saved.contract.changes(),
        contract_overridden=saved.overridden,
        finding=replace(saved.finding, state="fixed" if saved.finding.state == "fixed" else "new", case=None),
        cause=saved.cause,
        dims=dict(case.dims),
        alpha=(case.alpha.real, case.alpha.imag),
        beta=(case.beta.real, case.beta.imag),
        options=dict(case.options),
        out=case.out,
        operands=operands,
        observed=observed,
        npz=npz,
        environment=saved.environment,
    )
    write_atomically(path, to_json(content))


def load(path: Path) -> Saved:
    file = read_json(path, _File, "saved case")
    try:
        operands = {name: _array(name, stored, file, path) for name, stored in file.operands.items()}
        observed = _array("observed", file.observed, file, path) if file.observed else None
        layouts = {name: stored.layout for name, stored in file.operands.items() if stored.layout}
        for name, layout in layouts.items():
            if not {*layout.reversed, *layout.broadcast} <= set(range(-operands[name].ndim, 0)):
                raise ValueError(f"the layout of {name} names an axis that it lacks")
        alpha, beta = (complex(*parts) if parts[1] else parts[0] for parts in (file.alpha, file.beta))
        case = Case(file.op, file.dims, operands, format_named(file.out).name, layouts, alpha, beta, file.options)
        contract = Contract(**file.contract)
        Contract(**file.cause.relaxation)  # type: ignore[arg-type]
    except UsageError:
        raise
    except FileNotFoundError:
        raise UsageError(f"{path} keeps its large operands in {file.npz}, which is not beside it") from None
    except (ValueError, TypeError, KeyError, OverflowError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{path} is damaged: {error}") from None
    return Saved(
        file.target,
        file.dtype,
        file.finding,
        file.cause,
        case,
        contract,
        observed,
        file.environment,
        file.source,
        file.contract_overridden,
    )


def _array(name: str, stored: _Stored, file: _File, path: Path) -> Array:
    fmt, count = format_named(stored.dtype), math.prod(stored.shape)
    if math.prod(max(size, 1) for size in stored.shape) > MOST_ELEMENTS:
        raise UsageError(f"{path}: {name} has shape {stored.shape}, past the limit of {MOST_ELEMENTS:,} elements")
    unsigned = np.dtype(f"u{fmt.real.dtype.itemsize}")
    if stored.bits is not None:
        bits = np.array([int(code, 16) for code in stored.bits], unsigned)
    else:
        with zipfile.ZipFile(path.with_name(Path(file.npz or "its .npz file").name)) as archive:
            # The header is skipped, not obeyed: the JSON says what the bits are, so nothing is ever unpickled.
            expected, member = count * fmt.dtype.itemsize, archive.getinfo(f"{name}.npy")
            if not 0 < member.file_size - expected <= 4096:
                raise ValueError(f"{name} in {file.npz} does not have shape {stored.shape}")
            bits = np.frombuffer(archive.read(member)[member.file_size - expected :], unsigned)
    if bits.nbytes != count * fmt.dtype.itemsize:
        raise ValueError(f"{name} has {bits.size} codes, which does not suit its shape {stored.shape}")
    return bits.view(fmt.dtype).reshape(stored.shape)
