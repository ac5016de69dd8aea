"""One pass of the device over every element of a result, a tile at a time."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from auditor.checking.device.calls import Call
from auditor.model.profile import greatest
from auditor.targets.arrays import to_host
from oracles.contract import Contract
from oracles.device.estimate import Settings
from oracles.device.evaluation import estimates
from oracles.device.library import Library, Tensor
from oracles.device.survey import Survey, Worst, survey
from oracles.formats import STORAGE
from oracles.judging.metrics import Tally
from oracles.programs.slicing import Box, index_of, sliced, tile_shape, tiles, whole


@dataclass
class Screening:
    tally: Tally = field(default_factory=Tally)
    frobenius: float | None = None
    worst: tuple[str, Worst] | None = None
    """Its output, and its place in the whole of that."""
    doubts: list[tuple[str, Box, Survey]] = field(default_factory=list)
    """The tiles with elements that were not accepted."""


def screen(lib: Library, call: Call, contract: Contract, statistical: bool, most: int) -> Screening:
    """No step of a tile has more than `most` elements, where the program can be cut so far."""
    found = Screening()
    settings = Settings(call.case.op.specific(call.case, contract), statistical, built_in=not call.case.program)
    with lib.scope():
        for output in call.results:
            shape = call.program.output(output).shape
            stack = len(shape) - (call.matrix_rank or len(shape))
            squares = np.zeros((2, *shape[:stack]))
            for box in tiles(whole(shape), tile_shape(call.program, output, most, call.uncut)):
                seen = _of_tile(lib, call, output, box, settings, len(shape) - stack)
                found.tally.merge(seen.tally)
                squares[:, *index_of(box[:stack])] += seen.squares
                if not found.worst or seen.worst.ratio > found.worst[1].ratio:
                    place = tuple(axis[at] for axis, at in zip(box, seen.worst.place, strict=True))
                    found.worst = output, replace(seen.worst, place=place)
                found.doubts += [(output, box, seen)] * (seen.worst.ratio > 1)
            errors, truths = squares.reshape(2, -1)
            if truths.any():
                found.frobenius = greatest(found.frobenius, math.sqrt((errors[truths > 0] / truths[truths > 0]).max()))
    return found


def _of_tile(lib: Library, call: Call, output: str, box: Box, settings: Settings, matrix_rank: int) -> Survey:
    piece, out = sliced(call.program, output, box), STORAGE[call.program.output(output).fmt]

    def load(array: Any, own: Box) -> Tensor:
        part = array[index_of(own)]
        if lib.holds(array) and (fmt := STORAGE[str(array.dtype).removeprefix("torch.")]).bits % 8 == 0:
            return lib.load(part, fmt)
        return lib.upload(np.asarray(to_host(part), np.float64))

    formulas = estimates(lib, piece.program, output, lambda name: load(call.inputs[name], piece.inputs[name]), settings)
    return survey(lib, formulas, load(call.results[output], box), out, settings.contract, matrix_rank)
