"""Keeping a function under `torch.compile` compiled.

After a few shapes Dynamo stops compiling and runs the function eagerly, and an audit would then test PyTorch instead.
"""

import sys
from collections.abc import Callable
from typing import Any


def always_compiled(launch: Callable[[], Any], restore: Callable[[], object]) -> Any:
    """Launch a kernel. If Dynamo would give up on it, Dynamo starts afresh, and the launch is made again.

    `restore` puts the operands back as they were. A kernel that cannot be compiled at all raises.
    """
    if not (dynamo := sys.modules.get("torch._dynamo")):
        return launch()
    with dynamo.config.patch(fail_on_recompile_limit_hit=True, suppress_errors=False):
        try:
            return launch()
        except dynamo.exc.FailOnRecompileLimitHit:
            dynamo.reset()
            restore()
            return launch()
