"""In the kernel's process: calling it on runs of codes, and screening the results where they lie.

Screening only ever accepts. What it doubts goes back to the worker, whose oracle alone can call a result wrong.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from auditor.engine.tables.figures import Figures, figures_of
from auditor.float_mode import default_float_mode
from auditor.ops.case import Case
from auditor.ops.reference import OUT
from auditor.targets.arrays.operations import library_holding
from auditor.targets.call import call_of
from auditor.targets.compiled import always_compiled
from auditor.targets.invoke import Invoker, describe
from oracles.arrays import Floats, Ints
from oracles.contract import Contract
from oracles.device.accuracy import errors_of
from oracles.device.estimate import Settings
from oracles.device.evaluation import Unsure, can_screen, estimates
from oracles.device.library import Library, Tensor
from oracles.device.survey import same_special, within_allowance
from oracles.formats import Format
from oracles.programs.pointwise import at_length
from oracles.programs.program import Program
from strategies.buffers import bits_dtype
from strategies.codes import runs

_HOST_TILE = 1 << 15
"""Without a GPU, results are screened so many at a time, which keeps the work in cache."""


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
        self._settings, self._fmt = Settings(contract, statistical=False, built_in=False), case.format_of(argument)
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
        lib = library_holding(arguments[self._argument]) or Library()
        x = self._loaded(lib, arguments[self._argument], self._fmt)  # before the kernel can write over it
        try:
            with np.errstate(all="ignore"):
                returned = always_compiled(lambda: invoker.launch(arguments), lambda: invoker.place(self._call))
            invoker.arrays.synchronize()
            results = self._results(lib, arguments, returned)
        except (Exception, SystemExit) as error:
            return describe(error)
        with default_float_mode(), lib.scope():
            return {name: self._screened(lib, name, x, got, codes, most) for name, got in results.items()}

    def _results(self, lib: Library, arguments: Mapping[str, Any], returned: Any) -> dict[str, Tensor]:
        """Each output, whether the kernel returns it, writes it into `out`, or changes its argument."""
        case = self._case
        fresh = [name for name in case.signature.outputs if name != self._argument]
        held = arguments.get(OUT, returned)
        arrays = dict(zip(fresh, held if isinstance(held, tuple | list) else [held], strict=bool(fresh)))
        arrays |= {name: arguments[name] for name in case.signature.outputs if name == self._argument}
        if odd := next((name for name, x in arrays.items() if tuple(x.shape) != case.shape(name)), None):
            raise ValueError(f"{odd} has shape {tuple(arrays[odd].shape)}")
        return {name: self._loaded(lib, x, case.format_of(name)) for name, x in arrays.items()}

    def _loaded(self, lib: Library, array: Any, fmt: Format) -> Tensor:
        """A copy, as a vector of float64."""
        with default_float_mode(), lib.scope():
            if lib.holds(array) and type(lib) is not Library:
                return lib.load(array, fmt).reshape(-1)
            return lib.upload(self._invoker.arrays.to_host(array, fmt).astype(np.float64).ravel())

    def _screened(self, lib: Library, output: str, x: Tensor, got: Tensor, codes: range, most: int) -> Screened:
        figures, doubts = Figures(), [(np.zeros(0, int), np.zeros(0), np.zeros(0))]
        for tile in runs([codes], _HOST_TILE) if type(lib) is Library else [codes]:
            part = slice(tile.start - codes.start, tile.stop - codes.start)
            if len(tile) not in self._programs:
                self._programs[len(tile)] = at_length(self._program, len(tile))
            program, results = self._programs[len(tile)], got[part]
            inputs = dict.fromkeys(self._case.operands, lib.xp.ones_like(results)) | {self._argument: x[part]}
            errors = errors_of(lib, program, output, inputs, results)
            figures.merge(figures_of(lib, errors, results, tile, self._fmt))
            if not (accepted := self._accepted(lib, program, output, inputs, results)).all():
                places = np.flatnonzero(~lib.fetch(accepted))
                sizes = lib.fetch(lib.xp.where(errors.nonfinite, math.inf, errors.ulps))
                doubts.append((places + tile.start, lib.fetch(results)[places], sizes[places]))
        doubted, values, sizes = map(np.concatenate, zip(*doubts, strict=True))
        kept = np.argpartition(-sizes, most)[:most] if len(sizes) > most else slice(None)
        return Screened(figures, len(sizes), doubted[kept], values[kept])

    def _accepted(
        self, lib: Library, program: Program, output: str, inputs: Mapping[str, Tensor], got: Tensor
    ) -> Tensor:
        out = self._case.format_of(output)
        with suppress(Unsure):
            if can_screen(program):
                formulas = estimates(lib, program, output, inputs.__getitem__, self._settings)
                finite = within_allowance(lib, formulas, got, out, self._settings.contract)
                return finite | same_special(lib, formulas[0].value, got, out)
        return got > math.inf
