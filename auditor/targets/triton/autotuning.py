"""Auditing each configuration of an autotuned kernel, and not just the one that is fastest today.

Each autotuner becomes one of the target's `configs`, so a case says which configuration runs. Nothing is timed.
"""

import copy
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from auditor.errors import Unsupported
from auditor.targets.reachable import reachable

PREFIX = "autotuned "
"""It begins the name of each of these parameters. No argument of a function can have such a name."""
_WHEN, _EARLIER, _NOW = f"{PREFIX}when", "in an earlier call", "in this call"


class Autotuners:
    """Those that a function leads to. With `backward`, also those in the `backward` of an autograd.Function."""

    def __init__(self, function: Callable[..., Any], backward: bool) -> None:
        self._tuners: dict[str, Any] = {}
        module = sys.modules.get("triton.runtime.autotuner")
        for tuner in reachable(function, module.Autotuner, skip=() if backward else ["backward"]) if module else ():
            name = PREFIX + tuner.base_fn.__name__
            while name in (*self._tuners, _WHEN):
                name += "'"
            self._tuners |= {name: tuner} if len(tuner.configs) > 1 else {}

    @property
    def configs(self) -> dict[str, tuple[str, ...]]:
        """A call that tunes runs the kernel more than once, and one that does not skips `reset_to_zero`."""
        own = {name: tuple(_by_text(tuner)) for name, tuner in self._tuners.items()}
        return own | {_WHEN: (_EARLIER, _NOW)} if own else {}

    @contextmanager
    def pinned(self, arguments: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Hold each autotuner to the configuration that these arguments name, and give the kernel's own arguments."""
        chosen = {name: tuner for name, tuner in self._tuners.items() if name in arguments}
        for name, tuner in chosen.items():
            tuner.run = partial(_run, tuner, _by_text(tuner)[arguments[name]], arguments[_WHEN] == _NOW)
        try:
            yield {name: value for name, value in arguments.items() if not name.startswith(PREFIX)}
        finally:
            for tuner in chosen.values():
                vars(tuner).pop("run", None)


def _by_text(tuner: Any) -> dict[str, Any]:
    """Each configuration, under the settings in which they differ."""
    settings = [config.all_kwargs() for config in tuner.configs]
    varied = [
        x for x in {key: None for each in settings for key in each} if len({repr(y.get(x)) for y in settings}) > 1
    ]
    texts = (" ".join(f"{x}={each[x]}" for x in varied if x in each) or "default" for each in settings)
    return dict(zip(texts, tuner.configs, strict=True))


def _run(tuner: Any, wanted: Any, tuning: bool, *args: Any, **kwargs: Any) -> Any:
    """Launch as the autotuner does when this configuration wins.

    One that it would prune or could not compile declines the case. The first stands for the first that can run, since
    shrinking starts from it.
    """
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.runtime.errors import OutOfResources, PTXASError

    tuner.nargs, first = dict(zip(tuner.arg_names, args, strict=False)), wanted is next(iter(_by_text(tuner).values()))
    usable, tuner.nargs = tuner.prune_configs(kwargs), None
    for config in usable if first else [each for each in usable if each == wanted]:
        single = copy.copy(tuner)
        single.configs, single.cache, single.cache_results = [config] * (1 + tuning), {}, False
        single.prune_configs = lambda kwargs, config=config: [config]
        single.do_bench = lambda launch, **options: launch() or [0.0]
        tuner.best_config = config
        try:
            return type(tuner).run(single, *args, **kwargs)
        except (OutOfResources, CompileTimeAssertionFailure, PTXASError):
            if first and config is usable[-1]:
                raise
    raise Unsupported("its autotuner would not choose this configuration for these arguments")


def script(params: Mapping[str, Any]) -> Iterator[str]:
    """Lines of a program that hold the autotuners to the configurations of a case."""
    for name, text in params.items():
        if name.startswith(PREFIX) and name != _WHEN:
            kernel, count = name.removeprefix(PREFIX).rstrip("'"), 1 + (params[_WHEN] == _NOW)
            yield f"""
for tuner in gc.get_objects():  # only this configuration may run
    if type(tuner).__name__ == "Autotuner" and tuner.base_fn.__name__ == {kernel!r}:
        texts = ({{f"{{x}}={{y}}" for x, y in each.all_kwargs().items()}} for each in tuner.configs)
        chosen = [each for each, own in zip(tuner.configs, texts) if own.issuperset({text.split()!r})]
        tuner.configs = (chosen or tuner.configs)[:1] * {count}
        tuner.do_bench = lambda launch, **options: launch() or [0]"""
