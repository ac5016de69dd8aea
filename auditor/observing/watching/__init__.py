"""`auditor.watch`: finding the first wrong call in a running model."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from auditor.errors import UsageError
from auditor.model.files import write_atomically
from auditor.model.observed import Coverage, Watched, WrongCall
from auditor.model.result import USUAL_FAIL_ON, Result
from auditor.reporting.watched import watched_page, watched_text
from auditor.targets.choices import contract_of, failing_outcomes
from oracles.contract import Contract


class Watch:
    """What `watch` gives. Print it once its block has ended."""

    def __init__(self, watcher: Any, out: Path | None) -> None:
        self._watcher, self._out = watcher, out
        self.result: Watched = watcher.log.result

    def __enter__(self) -> Self:
        self._watcher.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._watcher.__exit__(*error)
        if self._out:
            self.save(self._out)

    @property
    def findings(self) -> list[WrongCall]:
        """In the order in which they happened, the minor ones too."""
        return self.result.findings

    @property
    def first(self) -> WrongCall | None:
        """The first finding that is not allowed."""
        return next(iter(self.result.red), None)

    @property
    def ok(self) -> bool:
        return not self.first

    def search(self, finding: WrongCall | None = None, **options: Any) -> Result:
        """Search the call of a finding, by default the first. It takes the options of `auditor.audit`."""
        from auditor.api import audit

        if not (call := self._watcher.log.call_of(finding or self.first)):
            raise UsageError("there is no wrong call to search")
        return audit(call.declaration(), **options)

    def save(self, out: str | os.PathLike[str]) -> None:
        """Write watch.html into a folder, and the first few wrong calls as cases."""
        self._watcher.log.save(folder := Path(out))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / "watch.html", watched_page(self.result).encode())
        except OSError as error:
            raise UsageError(f"cannot write to {folder}: {error.strerror}") from None

    def __repr__(self) -> str:
        return watched_text(self.result)


def watch(
    model: Any = None,
    reference: Any = None,
    *,
    contract: Contract | str | None = None,
    fail_on: Iterable[str] | str = USUAL_FAIL_ON,
    seconds: float | None = None,
    out: str | os.PathLike[str] | None = None,
) -> Watch:
    """Judge the calls that PyTorch code makes within a `with` block, each on its own inputs.

    Args:
        model: The module whose `named_modules()` name the findings. The default is the outermost one that is called.
        reference: A trusted model. Each module is then judged against the one of the same name in it too.
        contract: The arithmetic to allow. The default is what PyTorch and Triton do unless told otherwise.
        fail_on: The severities that make it not `ok`, as for `check`.
        seconds: The time for samples of repeated calls, beyond a quarter of the block's own. The default is 10 on a CPU
            and none on a GPU. With `math.inf`, every call is sampled.
        out: A folder for the report and the wrong calls. By default nothing is written.

    Returns:
        The watch, which has `ok`, `first` and `findings`.
    """
    try:
        import torch
    except ModuleNotFoundError:
        raise UsageError("watch is for PyTorch, which is not installed: pip install torch") from None
    from auditor.observing.watching.log import Log
    from auditor.observing.watching.watcher import Watcher

    for name, given in (("model", model), ("reference", reference)):
        if not (given is None or isinstance(given, torch.nn.Module)):
            raise UsageError(f"the {name} must be a torch.nn.Module, not a {type(given).__name__}")
    if not (seconds is None or (isinstance(seconds, int | float) and seconds >= 0)):
        raise UsageError(f"seconds must be a number that is not negative, not {seconds!r}")
    result = Watched(fail_on=failing_outcomes(fail_on), operators=Coverage(), modules=Coverage())
    log = Log(result, None if contract is None else contract_of(contract), seconds)
    return Watch(Watcher(log, model, reference), None if out is None else Path(out))
