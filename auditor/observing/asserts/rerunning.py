"""Measuring a reference that is too long to trace, or has a step with no rule, by running it again where it lies.

It runs in float64, and then with one more rounding of its inputs. One set of runs serves all the results that the test
holds, such as each of its gradients.
"""

from collections.abc import Iterable
from typing import Any

import torch

from auditor.observing.asserts.references import RecordedReference
from auditor.observing.asserts.replaying import calls_between, replayed, viewed
from auditor.observing.asserts.versions import Version, ancestors
from auditor.observing.judging import Unjudged, case_of
from auditor.ops.black_box import spread_of, unit_of_sums
from auditor.ops.case import Case
from auditor.ops.tracing.builder import Builder
from auditor.ops.tracing.torch.real import values_of
from auditor.ops.tracing.torch.table import format_of
from auditor.ops.tracing.torch.widening import WIDER
from oracles.backends.choice import backend_for
from oracles.contract import Contract, default_accumulator
from oracles.formats import FORMATS

RUNS, CAREFUL_RUNS = 2, 8
_MOST_APART = 0.1
_SLIGHT = 2.0**-8
"""What two products in a row may lose if they chop their operands to tf32."""


def is_slight(reference: RecordedReference, got: Any, expected: Any, contract: Contract) -> bool:
    """Whether a kernel that may work in tf32 or 16 bits errs by no more than that explains, beside the largest result.

    Noise on the inputs shows nothing of chopping, or of terms that cancel only in the kernel's own algorithm.
    """
    if not (_allows_tf32(contract) or any(x.is_floating_point and x.itemsize == 2 for x in reference.inputs.values())):
        return False
    error, sizes = (got.double() - expected.double()).abs(), expected.double().abs()
    return bool(error.norm() <= _SLIGHT * sizes.norm() and error.max() <= _SLIGHT * sizes.max())


def _allows_tf32(contract: Contract) -> bool:
    return contract.library == "triton" or contract.inputs == "tf32"


class Reruns:
    def __init__(self) -> None:
        self._runs: list[dict[Version, Any]] = []
        """The first has the true values."""
        self._formats: dict[Version, Any] = {}

    def case(
        self,
        reference: RecordedReference,
        held: Iterable[Version],
        got: Any,
        expected: Any,
        contract: Contract,
        reason: str,
        runs: int,
    ) -> Case:
        """`held` are the other results that the test may yet compare."""
        if not (got.is_floating_point() and expected.is_floating_point() and got.dtype.itemsize > 1):
            raise Unjudged(f"the reference {reason}, and its result is not of real numbers in 16 bits or more")
        formats = [format_of(x) for x in reference.inputs.values() if x.is_floating_point]
        unit = unit_of_sums(default_accumulator(*formats or [FORMATS["float32"]]), reference.tensors.values())
        true, *noisy = self._results(reference, held, unit, FORMATS["tf32"].unit * _allows_tf32(contract), runs)
        own = expected.to(true).sub(true).nan_to_num(0, 0, 0)
        if own.norm() > _MOST_APART * true.nan_to_num(0, 0, 0).norm():
            raise Unjudged("the reference gives quite other values in float64")
        with (backend := backend_for(true)).scope():
            gaps = torch.stack(noisy) - true
            spread = spread_of(backend, backend.finite(true), backend.finite(gaps), own, unit)
            spread = (spread + FORMATS["float32"].least_normal).where(gaps.isfinite().all(0), torch.nan)
        builder = Builder()
        inputs = {name: x for name, x in reference.tensors.items() if not x.is_complex()}
        for name, x in inputs.items():
            builder.input(name, tuple(x.shape), format_of(x.dtype))
        centre, limit = (
            builder.constant(values_of(x.reshape(-1).clone()), FORMATS["float64"]).reshape(true.shape)
            for x in (true.nan_to_num(0, 0, 0), spread)
        )
        estimate = centre.apply("estimate", limit, fmt=format_of(got.dtype), options=(reason,))
        return case_of("the result", builder.program({"out": [estimate]}, every_input=True), inputs)

    def _results(
        self, reference: RecordedReference, held: Iterable[Version], unit: float, in_float32: float, runs: int
    ) -> list[Any]:
        wanted = reference.expected.version
        if not self._has(reference):
            self._runs, self._formats = [], dict(reference.inputs)
        if len(self._runs) <= runs:
            outputs = self._runs[0].keys() if self._runs else self._with_others(reference, held)
            calls, values = calls_between(self._formats, outputs), replayed({}, self._formats)
            for run in range(len(self._runs), runs + 1):
                inputs = {}
                for version, dtype in self._formats.items():
                    inputs[version] = x = values[version].to(dtype).to(WIDER.get(dtype, dtype))
                    if run and (dtype.is_floating_point or dtype.is_complex) and dtype.itemsize > 1:
                        width = max(torch.finfo(dtype).eps / 2, unit, in_float32 * (dtype == torch.float32))
                        generator = torch.Generator(x.device).manual_seed(run * len(self._formats) + len(inputs))
                        noise = torch.empty_like(x.real).uniform_(-width, width, generator=generator)
                        inputs[version] = x * noise.add_(1)
                self._runs.append(replayed(inputs, outputs, calls, wide=True))
        dtype = WIDER.get(reference.expected.layout.dtype, reference.expected.layout.dtype)
        found = (viewed(replayed(run, [wanted], wide=True)[wanted], reference.expected, dtype) for run in self._runs)
        return [torch.view_as_real(x.resolve_conj()) if x.is_complex() else x for x in found]

    def _has(self, reference: RecordedReference) -> bool:
        """Whether the expected value follows from results that are kept, as a cast or a slice of one does."""
        kept = self._runs[0] if self._runs else {}
        rest = calls_between({*kept, *reference.inputs}, [reference.expected.version])
        return bool(kept) and not any(x in reference.inputs for call in rest for x in call.operands)

    def _with_others(self, reference: RecordedReference, held: Iterable[Version]) -> list[Version]:
        """Another result goes along if operators alone made it, partly by the same calls."""
        made = {x for versions in reference.calls.values() for x in versions if x.call and x.call.operands}
        others = [x for x in held if x.call and x not in reference.kernel_side and x not in reference.inputs]
        tainted, derived = set[Version](), set(made)
        for version in sorted(ancestors(others, reference.inputs) - reference.inputs.keys(), key=lambda x: x.number):
            if version.kind in ("kernel", "random") or not tainted.isdisjoint(version.parents):
                tainted.add(version)
            elif not derived.isdisjoint(version.parents):
                derived.add(version)
        outputs = [reference.expected.version, *(x for x in others if x in derived and x not in tainted)]
        shared = reference.kernel_side
        for call in calls_between({*reference.inputs, *shared}, outputs):
            self._formats |= {
                x: x.layout.dtype
                for x in call.operands
                if x not in self._formats and (x in shared or x.kind == "given")
            }
        return list(dict.fromkeys(outputs))
