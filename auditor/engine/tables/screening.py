"""In the kernel's process: calling it on runs of codes, and screening the results where they lie.

Screening only ever accepts. What it doubts goes back to the worker, whose oracle alone can call a result wrong.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditor.engine.tables.figures import Figures, figures_of
from auditor.float_mode import default_float_mode
from auditor.ops.case import Case
from auditor.ops.running import OUT
from auditor.targets.arrays.reading import in_place
from auditor.targets.call import call_of
from auditor.targets.compiled import always_compiled
from auditor.targets.invoke import Invoker, describe
from oracles.arrays import Floats, Ints
from oracles.backends.choice import backend_for, on_gpu
from oracles.backends.host import HOST, Backend, Tensor
from oracles.contract import Contract
from oracles.formats import Format
from oracles.measured.accuracy import errors_of
from oracles.programs.pointwise import at_length
from oracles.programs.program import Program
from oracles.resident import Resident
from strategies.buffers import bits_dtype


@dataclass(frozen=True)
class Screened:
    """One output, for one run of codes."""

    figures: Figures
    count: int
    """Of the results that were doubted."""
    codes: Ints
    got: Floats
    """Those results, or as many of the furthest off as were asked for."""


@dataclass(frozen=True, eq=False)
class Setup:
    source: str
    case: Case
    """It gives the sizes, the parameters and the program. Its argument's values are replaced for each call."""
    argument: str
    contract: Contract


class Screener:
    def __init__(self, invoker: Invoker, setup: Setup) -> None:
        case, argument, contract = setup.case, setup.argument, setup.contract
        assert case.op.program
        self._invoker, self._case, self._argument, self._program = invoker, case, argument, case.op.program
        self._contract, self._fmt = contract, case.format_of(argument)
        self._call, arena = call_of(case, invoker.target)
        self._codes = arena.in_image[argument].of(arena.image, bits_dtype(self._fmt.dtype))
        self._places = np.arange(self._codes.size, dtype=self._codes.dtype).reshape(self._codes.shape)
        self._programs: dict[int, Program] = {}

    def screen(self, codes: range, most: int) -> dict[str, Screened] | str:
        """By output. If the call gave no result, what went wrong."""
        invoker = self._invoker
        short = len(codes) < self._codes.size
        np.add(np.minimum(self._places, len(codes) - 1) if short else self._places, codes.start, out=self._codes)
        arguments = invoker.place(self._call)
        backend = backend_for(given) if on_gpu(given := arguments[self._argument]) else HOST
        x = self._loaded(backend, given, self._fmt)  # before the kernel can write over it
        try:
            with np.errstate(all="ignore"):
                returned = always_compiled(lambda: invoker.launch(arguments), lambda: invoker.place(self._call))
            invoker.arrays.synchronize()
            results = self._results(backend, arguments, returned)
        except (Exception, SystemExit) as error:
            return describe(error)
        with default_float_mode(), backend.scope():
            return {name: self._screened(backend, name, x, got, codes, most) for name, got in results.items()}

    def _results(self, backend: Backend, arguments: Mapping[str, Any], returned: Any) -> dict[str, Tensor]:
        """Each output, whether the kernel returns it, writes it into `out`, or changes its argument."""
        case = self._case
        fresh = [name for name in case.signature.outputs if name != self._argument]
        held = arguments.get(OUT, returned)
        arrays = dict(zip(fresh, held if isinstance(held, tuple | list) else [held], strict=bool(fresh)))
        arrays |= {name: arguments[name] for name in case.signature.outputs if name == self._argument}
        if odd := next((name for name, x in arrays.items() if tuple(x.shape) != case.shape(name)), None):
            raise ValueError(f"{odd} has shape {tuple(arrays[odd].shape)}")
        return {name: self._loaded(backend, x, case.format_of(name)) for name, x in arrays.items()}

    def _loaded(self, backend: Backend, array: Any, fmt: Format) -> Tensor:
        """A copy, as a vector of float64."""
        with default_float_mode(), backend.scope():
            held = in_place(array) if backend.is_gpu else None
            values = (
                held
                if isinstance(held, Resident) and held.dtype == fmt.dtype
                else self._invoker.arrays.to_host(array, fmt)
            )
            return backend.load(values).reshape(-1)

    def _screened(self, backend: Backend, output: str, x: Tensor, got: Tensor, codes: range, most: int) -> Screened:
        if len(codes) not in self._programs:
            self._programs[len(codes)] = at_length(self._program, len(codes))
        got, values = got[: len(codes)], {name: np.broadcast_to(1.0, len(codes)) for name in self._case.operands}
        inputs: dict[str, Any] = values | {self._argument: Resident(x[: len(codes)], np.dtype(float), backend.fetch)}
        errors = errors_of(backend, self._programs[len(codes)], output, inputs, got, self._contract)
        places = backend.xp.argwhere(~errors.accepted)[:, 0]
        sizes = backend.fetch(backend.xp.where(errors.nonfinite[places], math.inf, errors.ulps[places]))
        kept = np.argpartition(-sizes, most)[:most] if len(sizes) > most else slice(None)
        figures = figures_of(backend, errors, got, codes, self._fmt)
        return Screened(
            figures, len(sizes), backend.fetch(places)[kept] + codes.start, backend.fetch(got[places])[kept]
        )
