"""hipBLASLt's scales, bias and activation, which make a problem more than a plain product."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from auditor.bench.settings import Settings
from auditor.errors import UsageError
from auditor.ops.case import Case
from auditor.ops.library.gemm_scales import scales_named
from auditor.ops.op import Op
from oracles.arrays import Array
from oracles.formats import Format
from strategies.signature import Signature

_ACTIVATIONS = {"none": None, "relu": "relu", "gelu": "gelu_tanh", "swish": "silu"}
"""hipBLASLt's gelu is the tanh approximation."""
_SCALES = {"": "tensor", "1": "tensor", "s": "tensor", "2": "row", "v": "row", "3": "mx", "b": "mx"}
_FLAGS = ("activation_type", "bias_vector", "scalea", "scaleb")


@dataclass(frozen=True)
class Extras:
    scales: Mapping[str, str] = field(default_factory=dict)
    """For each operand that has one, as the keyword `scales` names it."""
    bias: bool = False
    activation: str | None = None

    def __str__(self) -> str:
        scales = [f"{kind} scale of {operand}" for operand, kind in self.scales.items()]
        return ", ".join(filter(None, [*scales, "bias" * self.bias, self.activation]))

    def lacking_in(self, signature: Signature) -> str | None:
        """Why a kernel cannot compute this. One that takes a scale for each row can be given equal ones."""
        tensors, activation = signature.tensors, signature.params.get("activation")
        for operand, kind in self.scales.items():
            fitting = [scales_named(each)[operand] for each in (kind, "row" if kind == "tensor" else kind)]
            if not (scale := tensors.get(f"scale_{operand}")) or (scale.axes, scale.dtype) not in fitting:
                return f"takes no {kind} scale of {operand}"
        if self.bias and ("bias" not in tensors or tensors["bias"].axes != ("m",)):
            return "takes no bias along m"
        if self.activation not in (activation.choices if activation else [None]):
            return f"does not apply {self.activation}" if self.activation else "always applies an activation"
        return None

    def values_in(self, case: Case) -> dict[str, Array]:
        """The random scales and bias of a case, as far as this problem has them."""
        names = [*(f"scale_{operand}" for operand in self.scales), *["bias"] * self.bias]
        values = {name: case.operands[name] for name in names}
        whole = (f"scale_{operand}" for operand, kind in self.scales.items() if kind == "tensor")
        return values | {name: np.resize(values[name].ravel()[:1], values[name].shape) for name in whole}


def extras_of(settings: Settings, op: Op, out: Format) -> Extras:
    if not (asked := [name for name in _FLAGS if not settings.off(name)]):
        return Extras()
    if op.name != "gemm":
        raise UsageError(f"{settings.spelling(asked[0])} goes with a matrix product, not with {op.name}")
    if (activation := settings.text("activation_type", "none").lower()) not in _ACTIVATIONS:
        raise settings.refusal("activation_type", f"the activations that are audited are {', '.join(_ACTIVATIONS)}")
    typed = "bias_vector" in asked and settings.text("bias_type", "default") != "default"
    if typed and settings.format("bias_type") != out:
        settings.note(f"the bias is in {out}, like the result")
    scales = {operand: _scale(settings, flag) for operand in "ab" if (flag := f"scale{operand}") in asked}
    return Extras(scales, "bias_vector" in asked, _ACTIVATIONS[activation])


def _scale(settings: Settings, flag: str) -> str:
    if (mode := settings.value(flag).lower()) not in _SCALES:
        raise settings.refusal(flag, "the modes that are audited are 1 (one scale), 2 (a vector) and 3 (MX blocks)")
    return _SCALES[mode]
