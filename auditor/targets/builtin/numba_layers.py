"""Our own Numba CUDA kernels for the ready-made ops. Each also has a target that gives it its optional tensor."""

import importlib
from typing import Any

from auditor.ops.functions import taking
from auditor.targets.declare import target

_REAL = ["float64", "float32", "float16", "bfloat16"]
_ATTENTION: dict[str, Any] = {"options": {"causal": [False, True, "bottom-right"]}, "limits": {"d": (1, 2048)}}


def _target(op: str, module: str, parameters: str, **keywords: Any) -> Any:
    """The host function in `auditor.kernels`, imported at its first call so that listing targets needs no Numba."""

    def launch(out: Any, **arguments: Any) -> None:
        outputs = {"out": out[0], "summed": out[1]} if "residual" in arguments else {"out": out}
        getattr(importlib.import_module(f"auditor.kernels.{module}"), op)(**outputs, **arguments)

    declare = target(op, dtypes=_REAL, arrays="numba", **keywords)
    return declare(taking(op, [*parameters.split(), "out", "formats"], launch))


layer_norm = _target("layer_norm", "norms", "x weight bias eps")
add_layer_norm = _target("layer_norm", "norms", "x residual weight bias eps")
rms_norm = _target("rms_norm", "norms", "x weight eps")
add_rms_norm = _target("rms_norm", "norms", "x residual weight eps")
attention = _target("attention", "attention", "q k v causal scale window softcap", **_ATTENTION)
masked_attention = _target("attention", "attention", "q k v mask causal scale window softcap", **_ATTENTION)
