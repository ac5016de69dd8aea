"""A few outputs of a built-in op, as the case of a program, so that what is done for references serves it too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from auditor.ops.case import Case
from auditor.ops.traced import fixed_case
from auditor.ops.tracing.builder import Builder, Value
from oracles.arrays import Array


@dataclass(frozen=True)
class Excerpt:
    case: Case
    """It has one output, or one for each part of a complex one."""
    pick: Callable[[Array], Array]
    """Picks these outputs from any array of their block's shape."""

    @staticmethod
    def of(
        builder: Builder,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Sequence[Value]],
        pick: Callable[[Array], Array],
    ) -> "Excerpt":
        program = builder.program(outputs)
        return Excerpt(fixed_case("excerpt", program, inputs, program.output(next(iter(outputs))).fmt), pick)

    def results(self, block: Array) -> dict[str, Array]:
        """The results of its outputs, from those of its block."""
        chosen, names = self.pick(block), self.case.signature.outputs
        return dict(zip(names, (chosen.real, chosen.imag) if len(names) == 2 else (chosen,), strict=True))
